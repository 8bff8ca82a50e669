//! The Service behind a webhook or an APIService.

use std::fmt;

use serde::Serialize;
use serde_json::Value;

use crate::{
    cluster::{Kind, Object, Query},
    inventory::{
        gap::GapReason,
        reader::{BestEffortReader, items},
    },
    plan::{Labels, Resource, Scope, Selector},
    plan_writer::Is,
    report::ObjectRef,
    why::cause::{Fix, NO_NEW_RISK, Priority, Suggestion, kubectl},
};

const SLICES: &str = "endpointslices.discovery.k8s.io";
const SERVICE_LABEL: &str = "kubernetes.io/service-name";

/// A Service that nothing answers on.
#[derive(Clone, Serialize)]
pub struct DeadService {
    #[serde(flatten)]
    service: ObjectRef,
    exists: bool,
}

/// Looks up a `service` reference, and returns it only if it is known to be dead.
pub async fn if_dead(reader: &BestEffortReader, reference: &Value) -> Option<DeadService> {
    let (namespace, name) = (reference["namespace"].as_str()?, reference["name"].as_str()?);
    let resource = Resource::known("services");
    let found = reader.seen(reader.cluster.get(&Kind::Resource(resource.clone()), Some(namespace), name).await)?;
    let service = ObjectRef { resource, namespace: Some(namespace.to_owned()), name: name.to_owned() };
    let Some(found) = found else { return Some(DeadService { service, exists: false }) };
    if found.value["spec"]["type"] == "ExternalName" {
        reader.miss(format!("tell whether {service} answers"), GapReason::Other("it is outside the cluster".into()));
        return None;
    }
    let labels = Labels::equal_to([(SERVICE_LABEL, name)]);
    let slices = Query { labels, ..Query::all(Kind::known(SLICES), Some(namespace)).whole() };
    // An endpoint that does not say counts as ready.
    let note = |any: &mut bool, slice: Object| {
        *any |= items(&slice.value["endpoints"]).iter().any(|endpoint| endpoint["conditions"]["ready"] != false);
    };
    let is_ready = reader.seen(reader.cluster.fold(&slices, note).await)?;
    (!is_ready).then_some(DeadService { service, exists: true })
}

/// Suggests how to bring `server` back.
pub fn bring_back(server: &str, dead: Option<&DeadService>, registration: &ObjectRef) -> Suggestion {
    let (action, look_at) = match dead {
        Some(DeadService { service, exists: true }) => {
            (format!("Bring {server} back: get a pod ready behind the Service {}.", service.name), service)
        }
        Some(DeadService { service, exists: false }) => {
            (format!("Bring {server} back: install again what had the Service {}.", service.name), registration)
        }
        None => (format!("Get {server} to answer again."), registration),
    };
    Suggestion { priority: Priority::Blocker, action, risk: NO_NEW_RISK, kubectl: kubectl("describe", look_at) }
}

impl DeadService {
    /// A Service that is still there may only be waiting for a pod to restart.
    pub fn is_removed(&self) -> bool {
        !self.exists
    }

    /// Keeps a plan from running once the Service answers again.
    pub fn guard(&self) -> Fix {
        let ObjectRef { namespace, name, .. } = &self.service;
        let slices =
            Selector::of_kind(&Resource::known(SLICES), Scope::Namespaced, namespace.iter().cloned().collect());
        let ready =
            slices.labelled([(SERVICE_LABEL, name.as_str())]).with("endpoints[*].conditions.ready", Is::equal(true));
        Fix::RefuseIf(ready.saying(format!("The Service {name} is back. Print a new plan.")))
    }
}

impl fmt::Display for DeadService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ObjectRef { namespace, name, .. } = &self.service;
        let state = if self.exists { "has no ready endpoints" } else { "does not exist" };
        write!(f, "its Service {}/{name} {state}", namespace.as_deref().unwrap_or_default())
    }
}
