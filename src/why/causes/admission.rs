//! An admission webhook that is down, and fails the writes that a deletion takes.

use std::fmt;

use serde::Serialize;

use crate::why::backend::{self, DeadService};
use crate::{
    cluster::{Kind, Object, Query},
    inspect::{
        plan_writer::{Entry, Pick},
        reader::BestEffortReader,
    },
    plan::{Scope, known},
    report::ObjectRef,
    why::{
        admission::Webhook,
        cause::{Cause, Fix, RescueStage, Suggestion},
        group::{DeletionState, ObjectGroup},
    },
};

#[derive(Serialize)]
pub struct Down {
    webhook: String,
    configuration: ObjectRef,
    operations: Vec<&'static str>,
    /// Whether it has `matchConditions`, which are not evaluated.
    conditional: bool,
    service: DeadService,
}

async fn reaches(reader: &BestEffortReader, webhook: &Webhook, group: &ObjectGroup) -> bool {
    if webhook.namespaces.is_empty() || group.api.scope == Scope::Cluster {
        return true;
    }
    let (name, labels) = (group.namespace().map(str::to_owned), webhook.namespaces.clone());
    let query = Query { name, labels, ..Query::all(Kind::known(known::NAMESPACES), None) };
    let note = |any: &mut bool, namespace: Object| *any |= group.namespaces.contains(namespace.name());
    reader.seen(reader.cluster.fold(&query, note).await).unwrap_or(true)
}

pub async fn of(reader: &BestEffortReader, webhooks: &[Webhook], group: &ObjectGroup) -> Vec<Down> {
    let api = &group.api;
    let judge = group.webhooks.iter().filter_map(|at| webhooks.get(*at)).map(async |webhook| {
        if webhook.service.is_null() && reaches(reader, webhook, group).await {
            reader.miss(format!("tell whether the webhook {} answers", webhook.name), "it is called by URL");
        }
        let service = backend::if_dead(reader, &webhook.service).await?;
        let (is_deleting, has_finalizers) = (group.state == DeletionState::Deleting, !group.finalizers.is_empty());
        reaches(reader, webhook, group).await.then(|| Down {
            webhook: webhook.name.clone(),
            configuration: webhook.configuration.clone(),
            operations: webhook.operations(&api.resource, api.scope, is_deleting, has_finalizers),
            conditional: webhook.is_conditional,
            service,
        })
    });
    futures::future::join_all(judge).await.into_iter().flatten().collect()
}

impl fmt::Display for Down {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { webhook, service, .. } = self;
        let (operations, configuration) = (self.operations.join(" and "), &self.configuration.name);
        let condition = if self.conditional { " that meets its matchConditions" } else { "" };
        write!(f, "webhook {webhook} (of {configuration}) fails every {operations}{condition}: {service}")
    }
}

impl Cause for Down {
    fn suggestion(&self) -> Option<Suggestion> {
        Some(backend::bring_back(&format!("the webhook {}", self.webhook), Some(&self.service), &self.configuration))
    }

    fn fixes(&self) -> Vec<Fix> {
        let pick = Pick::named(&self.configuration.resource, None, vec![self.configuration.name.clone()]);
        vec![Fix::Stage(RescueStage::Disarm, Entry::sure(format!("{} is down: {}.", self.webhook, self.service), pick))]
    }
}
