//! A Service that nothing answers on, or whose certificate is rejected, behind a webhook or an APIService.

use std::fmt;

use serde::Serialize;

use crate::{
    kubernetes::{
        service::{ENDPOINT_SLICES, NAME_LABEL},
        tls::{Bundle, Fault},
    },
    plan::{Resource, Scope, Selector},
    plan_writer::Is,
    report::ObjectRef,
    why::cause::{Fix, Priority, Risk, Suggestion, kubectl},
};

#[derive(Clone, Serialize)]
pub struct DeadService {
    #[serde(flatten)]
    pub service: ObjectRef,
    pub exists: bool,
    /// Nothing can then be installed there.
    #[serde(skip)]
    pub is_in_deleted_namespace: bool,
}

#[derive(Clone, Serialize)]
pub struct BadCertificate {
    /// It is not there where the `caBundle` alone shows the fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<ObjectRef>,
    pub fault: String,
}

impl BadCertificate {
    /// `trusted` is the `caBundle`.
    pub fn new(secret: Option<ObjectRef>, fault: &Fault, trusted: &Bundle) -> Self {
        let fault = match fault {
            Fault::UnknownIssuer if trusted.is_empty() => {
                "its caBundle is empty, so no CA matches the certificate".into()
            }
            Fault::UnknownIssuer => "the CA in its caBundle does not match the certificate".into(),
            other => other.to_string(),
        };
        Self { secret, fault }
    }

    pub fn suggestion(&self, server: &str, registration: &ObjectRef) -> Suggestion {
        let action = format!(
            "Give {server} a valid certificate, and its CA as the caBundle. If a plan has it in `certificates`, \
             `bookend install` does both."
        );
        let kubectl = kubectl("describe", self.secret.as_ref().unwrap_or(registration));
        Suggestion { priority: Priority::Blocker, action, risk: Risk::NothingNew, kubectl }
    }
}

impl fmt::Display for BadCertificate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.fault)?;
        self.secret.as_ref().map_or(Ok(()), |secret| write!(f, " ({secret})"))
    }
}

/// Suggests how to bring `server` back.
pub fn bring_back(server: &str, dead: Option<&DeadService>, registration: &ObjectRef) -> Suggestion {
    let (action, look_at) = match dead {
        Some(DeadService { service, is_in_deleted_namespace: true, .. }) => {
            let namespace = service.namespace.as_deref().unwrap_or_default();
            let action =
                format!("Use a rescue plan, since {server} cannot come back while {namespace} is being deleted.");
            (action, registration)
        }
        Some(DeadService { service, exists: true, .. }) => {
            (format!("Bring {server} back: get a pod ready behind the Service {}.", service.name), service)
        }
        Some(DeadService { service, exists: false, .. }) => {
            (format!("Bring {server} back: install again what had the Service {}.", service.name), registration)
        }
        None => (format!("Get {server} to answer again."), registration),
    };
    Suggestion { priority: Priority::Blocker, action, risk: Risk::NothingNew, kubectl: kubectl("describe", look_at) }
}

impl DeadService {
    /// A Service that is still there may only be waiting for a pod to restart.
    pub fn is_removed(&self) -> bool {
        !self.exists
    }

    /// Keeps a plan from running once the Service answers again.
    pub fn guard(&self) -> Fix {
        let ObjectRef { namespace, name, .. } = &self.service;
        let slices = Selector::of_kind(
            &Resource::known(ENDPOINT_SLICES),
            Scope::Namespaced,
            namespace.iter().cloned().collect(),
        );
        let ready =
            slices.labelled([(NAME_LABEL, name.as_str())]).with("endpoints[*].conditions.ready", Is::equal(true));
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
