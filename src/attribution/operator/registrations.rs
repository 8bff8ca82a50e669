//! The webhook configurations and APIServices that send the API server to the release's pods.

use futures::future::join_all;

use super::workloads::Operator;
use crate::{
    cluster::{Key, Object},
    helm::release::{Release, Source},
    inventory::reader::BestEffortReader,
    kubernetes::{managed_fields::authors, webhooks},
    plan::{installers::is_user_tool, known},
    report::ObjectRef,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    /// Helm deletes it, or leaves it as the chart asks.
    Chart(Source),
    /// Nothing else can want it once the operator has gone.
    Operator,
    /// A person's tool wrote it, or it also calls a server that is not the release's.
    Unclear,
}

pub struct Registration {
    pub object: ObjectRef,
    pub service: Key,
    pub owner: Owner,
    /// Whether it also has webhooks that the release does not serve.
    pub is_shared: bool,
    pub authors: Vec<String>,
}

pub async fn find(reader: &BestEffortReader, release: &Release, operator: &Operator) -> Vec<Registration> {
    let judge = |object: Object| {
        let targets = webhooks::services_called_by(&object);
        let is_ours = |target: &Option<Key>| target.as_ref().is_some_and(|service| operator.serves(service));
        let service = targets.iter().find(|target| is_ours(target))?.clone()?;
        let is_shared = !targets.iter().all(is_ours);
        let authors = authors(&object);
        let owner = match release.source_of(&object) {
            _ if release.is_anothers(&object) => return None,
            Some(source) => Owner::Chart(source),
            None if is_shared || authors.iter().any(|author| is_user_tool(author)) => Owner::Unclear,
            None => Owner::Operator,
        };
        Some(Registration { object: object.reference(), service, owner, is_shared, authors })
    };
    let resources = known::WEBHOOK_CONFIGURATIONS.into_iter().chain([known::API_SERVICES]);
    join_all(resources.map(|resource| reader.gather(resource, None, judge)))
        .await
        .into_iter()
        .flatten()
        .flatten()
        .collect()
}
