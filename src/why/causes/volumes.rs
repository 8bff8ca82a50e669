//! A claim that pods still use, or a volume that is still claimed.

use std::fmt;

use serde::Serialize;
use serde_json::Value;

use crate::{
    cluster::{Key, Object},
    inspect::reader::{items, text},
    plan::known,
    why::{
        cause::{Cause, Fix, Priority, Suggestion},
        finalizers::{CLAIM_PROTECTION, VOLUME_PROTECTION},
        group::{DeletionState, ObjectGroup},
    },
};

pub const CLAIMS: &str = "persistentvolumeclaims";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct InUse {
    finalizer: &'static str,
    /// Whether a user has not been deleted, so that waiting will not help.
    has_live_user: bool,
}

/// Returns the protection on a group of claims or volumes that are being deleted.
pub fn of(group: &ObjectGroup) -> Option<InUse> {
    let finalizer = [CLAIM_PROTECTION, VOLUME_PROTECTION].into_iter().find(|name| group.finalizers.contains_key(*name));
    finalizer
        .filter(|_| group.state == DeletionState::Deleting)
        .map(|finalizer| InUse { finalizer, has_live_user: false })
}

/// Returns the claims that a pod holds, or the volume that a claim holds.
pub fn used_by(user: &Object) -> Vec<Key> {
    let spec = &user.value["spec"];
    if user.api.resource == CLAIMS {
        return spec["volumeName"].as_str().map(|name| Key::new(None, name)).into_iter().collect();
    }
    let claim = |volume: &Value| {
        let ephemeral = volume.get("ephemeral").map(|_| format!("{}-{}", user.name(), text(&volume["name"])));
        let name = volume["persistentVolumeClaim"]["claimName"].as_str().or(ephemeral.as_deref())?;
        Some(Key::new(user.namespace(), name))
    };
    // A pod that was never scheduled does not hold its claims.
    items(&spec["volumes"]).iter().filter(|_| spec["nodeName"].is_string()).filter_map(claim).collect()
}

impl InUse {
    pub fn with_live_user(self, has_live_user: bool) -> Self {
        Self { has_live_user, ..self }
    }

    /// The resource whose objects can hold it.
    pub fn users(&self) -> &'static str {
        if self.finalizer == CLAIM_PROTECTION { known::PODS } else { CLAIMS }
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
    fn suggestion(&self) -> Option<Suggestion> {
        self.has_live_user.then(|| Suggestion {
            priority: Priority::Holder,
            action: format!(
                "Remove each {} that uses it, or what creates them, once you can do without it.",
                self.user()
            ),
            risk: "What uses the volume stops. If its reclaim policy is Delete, its data is then lost.",
            kubectl: Vec::new(),
        })
    }

    fn fixes(&self) -> Vec<Fix> {
        let live = self.has_live_user.then(|| Fix::Manual(format!("a {} still uses the volume", self.user())));
        live.into_iter().collect()
    }
}
