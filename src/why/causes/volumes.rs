//! A claim that pods still use, or a volume that is still claimed.

use std::fmt;

use serde::Serialize;

use crate::{
    kubernetes::finalizers::{CLAIM_PROTECTION, VOLUME_PROTECTION},
    plan::known,
    report::{ObjectRef, words},
    why::{
        cause::{Cause, Fix, Priority, Risk, Suggestion},
        group::{DeletionState, ObjectGroup},
    },
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct InUse {
    finalizer: &'static str,
    /// Whether a user has not been deleted, so that waiting will not help.
    has_live_user: bool,
    /// A sample of the live users. It is empty in a tree, where they are under this cause.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    used_by: Vec<ObjectRef>,
    /// A sample of the live users, if all of them are pods that have finished.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    finished: Vec<ObjectRef>,
}

/// Returns the protection on a group of claims or volumes that are being deleted.
pub fn of(group: &ObjectGroup) -> Option<InUse> {
    if group.state != DeletionState::Deleting {
        return None;
    }
    let finalizer =
        [CLAIM_PROTECTION, VOLUME_PROTECTION].into_iter().find(|name| group.finalizers.contains_key(*name))?;
    Some(InUse { finalizer, has_live_user: false, used_by: Vec::new(), finished: Vec::new() })
}

impl InUse {
    /// Takes a group of pods or claims that are not being deleted.
    pub fn by(users: &ObjectGroup) -> Self {
        let finalizer = if users.api.resource == known::CLAIMS { VOLUME_PROTECTION } else { CLAIM_PROTECTION };
        let used_by = users.references().collect();
        Self { finalizer, has_live_user: true, used_by, finished: Vec::new() }.with_users(&[users])
    }

    /// Takes the groups of its users that are not being deleted.
    pub fn with_users(self, live: &[&ObjectGroup]) -> Self {
        let mut finished = Vec::new();
        if live.iter().all(|users| users.circumstances.has_finished) {
            finished.extend(live.iter().flat_map(|users| users.references()));
        }
        Self { has_live_user: !live.is_empty(), finished, ..self }
    }

    /// Deletes the finished pods of one namespace, since one command reaches no further.
    fn delete_finished(&self) -> Option<Suggestion> {
        let namespace = self.finished.first()?.namespace.as_ref()?;
        let pods = self.finished.iter().filter(|pod| pod.namespace.as_ref() == Some(namespace));
        let mut kubectl = vec!["delete".to_owned(), known::PODS.to_owned()];
        kubectl.extend(pods.map(|pod| pod.name.clone()));
        kubectl.extend(["-n".to_owned(), namespace.clone()]);
        Some(Suggestion {
            priority: Priority::Holder,
            action: "Delete each pod that has finished, since it holds the claim for as long as it exists. Then run \
                     this again."
                .into(),
            risk: Risk::Of(
                "The pod's log is lost, and the claim goes. If its volume's reclaim policy is Delete, so does the data.",
            ),
            kubectl,
        })
    }

    /// The resource whose objects can hold it.
    pub fn users(&self) -> &'static str {
        if self.finalizer == CLAIM_PROTECTION { known::PODS } else { known::CLAIMS }
    }

    fn user(&self) -> &'static str {
        if self.finalizer == CLAIM_PROTECTION { "pod" } else { "claim" }
    }
}

impl fmt::Display for InUse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "finalizer {}: waits until no {} uses it", self.finalizer, self.user())
    }
}

impl Cause for InUse {
    fn identity(&self) -> Vec<String> {
        vec![self.finalizer.to_owned(), self.finished.is_empty().to_string()]
    }

    fn details(&self) -> Vec<String> {
        if self.used_by.is_empty() {
            return Vec::new();
        }
        let verb = if self.finished.is_empty() { "it is used by" } else { "it is held by pods that have finished:" };
        vec![format!("{verb} {}", words::few(&self.used_by))]
    }

    fn suggestion(&self) -> Option<Suggestion> {
        if let Some(step) = self.delete_finished() {
            return Some(step);
        }
        self.has_live_user.then(|| Suggestion {
            priority: Priority::Holder,
            action: format!(
                "Remove each {} that uses it, or what creates them, once you can do without it.",
                self.user()
            ),
            risk: Risk::Of("What uses the volume stops. If its reclaim policy is Delete, its data is then lost."),
            kubectl: Vec::new(),
        })
    }

    fn fixes(&self) -> Vec<Fix> {
        if self.has_live_user {
            vec![Fix::Manual(format!("a {} still uses the volume", self.user()))]
        } else {
            Vec::new()
        }
    }
}
