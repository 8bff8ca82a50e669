//! What a namespace or a CRD says of its own deletion. Kubernetes sees what the caller may not, and
//! only it hears a live webhook say no.

use std::fmt;

use serde::Serialize;

use crate::{
    cluster::Object,
    inventory::reader::{items, text},
    report::{ObjectRef, truncate},
    why::cause::{Cause, Fix, NO_NEW_RISK, Priority, Suggestion, kubectl},
};

const FAILURES: [&str; 3] =
    ["NamespaceDeletionContentFailure", "NamespaceDeletionGroupVersionParsingFailure", "InstanceDeletionFailed"];
/// These only repeat the tree, so they are shown only where part of it could not be seen.
const INVENTORIES: [&str; 3] =
    ["NamespaceDeletionDiscoveryFailure", "NamespaceContentRemaining", "NamespaceFinalizersRemaining"];

#[derive(Serialize)]
pub struct Condition {
    object: ObjectRef,
    condition: String,
    says: String,
}

/// A finalizer in a namespace's `spec.finalizers`, besides Kubernetes' own.
#[derive(Serialize)]
pub struct SpecFinalizer {
    finalizer: String,
}

/// Returns the failures that `container` reports and, if asked, its lists of what is left.
pub fn conditions(container: &Object, with_inventories: bool) -> Vec<Condition> {
    let conditions = items(&container.value["status"]["conditions"]).iter().filter(|entry| entry["status"] == "True");
    let conditions = conditions.filter_map(|entry| {
        let (kind, says) = (text(&entry["type"]), truncate(text(&entry["message"]), 400));
        // A CRD also calls it a failure when it has waited a minute for finalizers.
        let is_failure = [kind, text(&entry["reason"])].iter().any(|word| FAILURES.contains(word));
        (is_failure || (with_inventories && INVENTORIES.contains(&kind))).then(|| Condition {
            object: container.reference(),
            condition: kind.into(),
            says: says.into(),
        })
    });
    conditions.collect()
}

pub fn spec_finalizers(namespace: &Object) -> Vec<SpecFinalizer> {
    let names = items(&namespace.value["spec"]["finalizers"]).iter().map(text);
    let holding = names.filter(|name| namespace.is_deleting() && *name != "kubernetes");
    holding.map(|name| SpecFinalizer { finalizer: name.into() }).collect()
}

impl Condition {
    fn is_denial(&self) -> bool {
        self.says.contains("denied the request") || self.says.contains("denied request")
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kubernetes last reported: {}", self.says)
    }
}

impl Cause for Condition {
    fn suggestion(&self) -> Option<Suggestion> {
        let (priority, action) = if self.is_denial() {
            (Priority::Blocker, "Meet the demand of the webhook or policy that refuses the deletion, or ask its owner.")
        } else {
            (
                Priority::Reported,
                "Follow up what Kubernetes reports. If something was forbidden, run this with more rights.",
            )
        };
        Some(Suggestion {
            priority,
            action: action.into(),
            risk: NO_NEW_RISK,
            kubectl: kubectl("describe", &self.object),
        })
    }

    fn fixes(&self) -> Vec<Fix> {
        let denial = self.is_denial().then(|| Fix::Manual("a live webhook or policy refuses the deletion".into()));
        denial.into_iter().collect()
    }
}

impl fmt::Display for SpecFinalizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "finalizer {} in spec.finalizers", self.finalizer)
    }
}

impl Cause for SpecFinalizer {
    fn suggestion(&self) -> Option<Suggestion> {
        let action = format!(
            "Bring back the controller behind {}. It takes its finalizer off through the namespace's /finalize.",
            self.finalizer
        );
        Some(Suggestion { priority: Priority::Holder, action, risk: NO_NEW_RISK, kubectl: Vec::new() })
    }

    fn fixes(&self) -> Vec<Fix> {
        vec![Fix::Manual(format!("the {self}, which only the namespace's /finalize removes"))]
    }
}
