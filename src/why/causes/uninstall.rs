//! What only `bookend uninstall` gets a release out of: a kind that is not served, and its own unfinished run.

use std::fmt;

use serde::Serialize;

use crate::{
    helm::ways::Way,
    report::ObjectRef,
    why::cause::{Cause, Priority, Risk, Suggestion},
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct UnservedKind {
    pub api_version: String,
    pub kind: String,
    /// Another version at which the kind is served.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub served_as: Option<String>,
    /// Whether only a delete hook has it.
    pub in_hook: bool,
}

impl fmt::Display for UnservedKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = if self.in_hook { "a delete hook" } else { "its stored manifest" };
        write!(f, "{place} has the kind {} of {}, which the cluster ", self.kind, self.api_version)?;
        match &self.served_as {
            Some(served) => write!(f, "serves only at another version, such as {served}"),
            None => f.write_str("does not serve"),
        }
    }
}

impl Cause for UnservedKind {
    fn suggestion(&self) -> Option<Suggestion> {
        let verbs = if self.in_hook { "uninstall" } else { "upgrade, roll back or uninstall" };
        let action = format!(
            "Helm cannot {verbs} the release as it is. To keep the release, have the cluster serve {} of {} again, \
             if a CRD can. To remove it, take the way below.",
            self.kind, self.api_version
        );
        Some(Suggestion { priority: Priority::Blocker, action, risk: Risk::None, kubectl: Vec::new() })
    }
}

#[derive(Serialize)]
pub struct UnfinishedUninstall {
    pub release: String,
    /// The ConfigMap in which it keeps its decisions.
    pub journal: ObjectRef,
    pub purge: bool,
}

impl UnfinishedUninstall {
    /// `status` is the release's, and is empty once Helm has removed it.
    pub fn way(&self, status: &str) -> Way {
        Way::resume_uninstall(&self.release, self.journal.namespace.as_deref().unwrap_or_default(), status, self.purge)
    }
}

impl fmt::Display for UnfinishedUninstall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a `bookend uninstall` of {} has begun and not finished: {} is there", self.release, self.journal)
    }
}

impl Cause for UnfinishedUninstall {
    fn suggestion(&self) -> Option<Suggestion> {
        let action =
            "If it is still running, wait for it. Otherwise run it again, as below: it goes on where it stopped.";
        // Whatever else is found may be what stopped it.
        Some(Suggestion {
            priority: Priority::Transient,
            action: action.into(),
            risk: Risk::NothingNew,
            kubectl: Vec::new(),
        })
    }
}
