//! What a namespace or a CRD says of its own deletion. Kubernetes sees what the caller may not, and
//! only it hears a live webhook say no.

use std::fmt;

use serde::Serialize;

use crate::{
    cluster::Object,
    kubernetes::{conditions, namespace},
    report::{ObjectRef, truncate},
    why::cause::{Cause, Fix, Priority, Risk, Suggestion, kubectl},
};

const QUOTE_BYTES: usize = 400;
const FAILURES: [&str; 3] =
    [namespace::CONTENT_FAILURE, "NamespaceDeletionGroupVersionParsingFailure", "InstanceDeletionFailed"];
/// These only repeat the tree, so they are shown only where part of it could not be seen.
const INVENTORIES: [&str; 3] =
    ["NamespaceDeletionDiscoveryFailure", "NamespaceContentRemaining", "NamespaceFinalizersRemaining"];

#[derive(Serialize)]
pub struct ReportedCondition {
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
pub fn conditions(container: &Object, with_inventories: bool) -> Vec<ReportedCondition> {
    let mut reported = Vec::new();
    for condition in conditions::all(container).filter(|condition| condition.is_true()) {
        // A CRD also calls it a failure when it has waited a minute for finalizers.
        let is_failure = FAILURES.contains(&condition.name) || FAILURES.contains(&condition.reason);
        if is_failure || (with_inventories && INVENTORIES.contains(&condition.name)) {
            reported.push(ReportedCondition {
                object: container.reference(),
                condition: condition.name.to_owned(),
                says: truncate(condition.message, QUOTE_BYTES).to_owned(),
            });
        }
    }
    reported
}

pub fn spec_finalizers(container: &Object) -> Vec<SpecFinalizer> {
    if !container.is_deleting() {
        return Vec::new();
    }
    let others = namespace::spec_finalizers(container).into_iter().filter(|name| *name != "kubernetes");
    others.map(|name| SpecFinalizer { finalizer: name.into() }).collect()
}

impl ReportedCondition {
    fn is_denial(&self) -> bool {
        self.says.contains("denied the request") || self.says.contains("denied request")
    }
}

impl fmt::Display for ReportedCondition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kubernetes last reported: {}", self.says)
    }
}

impl Cause for ReportedCondition {
    fn identity(&self) -> Vec<String> {
        vec![self.says.clone()]
    }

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
            risk: Risk::NothingNew,
            kubectl: kubectl("describe", &self.object),
        })
    }

    fn fixes(&self) -> Vec<Fix> {
        if self.is_denial() {
            vec![Fix::Manual("a live webhook or policy refuses the deletion".into())]
        } else {
            Vec::new()
        }
    }
}

impl fmt::Display for SpecFinalizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "finalizer {} in spec.finalizers", self.finalizer)
    }
}

impl Cause for SpecFinalizer {
    fn identity(&self) -> Vec<String> {
        vec![self.finalizer.clone()]
    }

    fn suggestion(&self) -> Option<Suggestion> {
        let action = format!(
            "Bring back the controller behind {}. It takes its finalizer off through the namespace's /finalize.",
            self.finalizer
        );
        Some(Suggestion { priority: Priority::Holder, action, risk: Risk::NothingNew, kubectl: Vec::new() })
    }

    fn fixes(&self) -> Vec<Fix> {
        vec![Fix::Manual(format!("the {self}, which only the namespace's /finalize removes"))]
    }
}
