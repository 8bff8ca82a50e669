//! The cluster's admission webhooks and policies, and the writes that each of them intercepts.

mod matcher;

use std::collections::BTreeMap;

use futures::future::join_all;
use serde_json::Value;
use tokio::sync::OnceCell;

use self::matcher::Matcher;
pub use self::matcher::Write;
use super::backend::{self, DeadService};
use crate::{
    cluster::Object,
    inventory::reader::{BestEffortReader, admits, items, text},
    plan::known,
    report::ObjectRef,
};

const POLICIES: &str = "validatingadmissionpolicies.admissionregistration.k8s.io";
const BINDINGS: &str = "validatingadmissionpolicybindings.admissionregistration.k8s.io";

/// A webhook, or a policy together with one binding that enforces it.
pub struct Interceptor {
    pub name: String,
    /// The webhook's configuration, or the policy's binding.
    pub configuration: ObjectRef,
    /// Whether it has `matchConditions`, which are not evaluated.
    pub is_conditional: bool,
    pub mechanism: Mechanism,
    /// A write has to match all of these.
    matchers: Vec<Matcher>,
}

pub enum Mechanism {
    Webhook(Webhook),
    Policy {
        policy: ObjectRef,
        /// The message, or else the expression, of each of its validations.
        demands: Vec<String>,
    },
}

pub struct Webhook {
    pub fails_closed: bool,
    /// This is `null` for a webhook that is called by URL.
    service: Value,
    dead: OnceCell<Option<DeadService>>,
}

/// The operations on an object that one interceptor sees.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Interception {
    position: usize,
    pub operations: Vec<&'static str>,
}

pub struct Admission(Vec<Interceptor>);

impl Admission {
    pub async fn read(reader: &BestEffortReader) -> Self {
        let webhooks =
            known::WEBHOOK_CONFIGURATIONS.map(|resource| reader.gather(resource, None, |it| webhooks_in(&it)));
        let (webhooks, policies, bindings) = tokio::join!(
            join_all(webhooks),
            reader.gather(POLICIES, None, |policy| [(policy.name().to_owned(), policy)]),
            reader.gather(BINDINGS, None, Some),
        );
        let policies: BTreeMap<_, _> = policies.into_iter().flatten().collect();
        let enforced = bindings.iter().flatten().filter_map(|binding| enforced_by(binding, &policies));
        Self(webhooks.into_iter().flatten().flatten().chain(enforced).collect())
    }

    /// Finds what would intercept any of `writes`, which are all to one object.
    pub fn intercepting(&self, writes: &[Write]) -> Vec<Interception> {
        let interception = |(position, interceptor): (usize, &Interceptor)| {
            let operations: Vec<_> = writes.iter().filter(|it| interceptor.sees(it)).map(|it| it.operation).collect();
            (!operations.is_empty()).then_some(Interception { position, operations })
        };
        self.0.iter().enumerate().filter_map(interception).collect()
    }

    pub fn interceptor(&self, interception: &Interception) -> Option<&Interceptor> {
        self.0.get(interception.position)
    }
}

impl Interceptor {
    fn sees(&self, write: &Write) -> bool {
        // The API server exempts the objects that configure admission, so that they can always be repaired.
        let exempt = match self.mechanism {
            Mechanism::Webhook(_) => known::WEBHOOK_CONFIGURATIONS,
            Mechanism::Policy { .. } => [POLICIES, BINDINGS],
        };
        !write.resource.is_one_of(&exempt) && self.matchers.iter().all(|matcher| matcher.matches(write))
    }
}

impl Webhook {
    pub fn is_called_by_url(&self) -> bool {
        self.service.is_null()
    }

    /// Looks its Service up once, however many objects it covers.
    pub async fn dead_service(&self, reader: &BestEffortReader) -> Option<DeadService> {
        self.dead.get_or_init(|| backend::if_dead(reader, &self.service)).await.clone()
    }
}

fn webhooks_in(configuration: &Object) -> Vec<Interceptor> {
    let read = |webhook: &Value| Interceptor {
        name: text(&webhook["name"]).to_owned(),
        configuration: configuration.reference(),
        is_conditional: !items(&webhook["matchConditions"]).is_empty(),
        mechanism: Mechanism::Webhook(Webhook {
            fails_closed: webhook["failurePolicy"] != "Ignore",
            service: webhook["clientConfig"]["service"].clone(),
            dead: OnceCell::new(),
        }),
        matchers: vec![Matcher::of_webhook(webhook)],
    };
    items(&configuration.value["webhooks"]).iter().map(read).collect()
}

/// A binding that only warns or audits cannot hold anything.
fn enforced_by(binding: &Object, policies: &BTreeMap<String, Object>) -> Option<Interceptor> {
    let bound = &binding.value["spec"];
    let policy = policies.get(text(&bound["policyName"])).filter(|_| admits(&bound["validationActions"], "Deny"))?;
    let spec = &policy.value["spec"];
    let demand =
        |validation: &Value| validation["message"].as_str().unwrap_or(text(&validation["expression"])).to_owned();
    let demands = items(&spec["validations"]).iter().map(demand).collect();
    Some(Interceptor {
        name: policy.name().to_owned(),
        configuration: binding.reference(),
        is_conditional: !items(&spec["matchConditions"]).is_empty(),
        mechanism: Mechanism::Policy { policy: policy.reference(), demands },
        matchers: vec![Matcher::of_policy(&spec["matchConstraints"]), Matcher::of_policy(&bound["matchResources"])],
    })
}
