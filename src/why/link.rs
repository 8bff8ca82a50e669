//! The ways in which one stuck object keeps another from going.

use serde_json::Value;

use crate::{
    cluster::{Key, Object},
    inventory::reader::{items, text},
};

pub const CLAIMS: &str = "persistentvolumeclaims";
pub const VOLUMES: &str = "persistentvolumes";

/// An object that waits for others, in the terms in which those others refer to it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Link {
    Namespace(String),
    Crd(String),
    /// An owner, by its uid.
    Owner(String),
    /// A claim or, where the key has no namespace, a volume.
    Storage(Key),
}

/// Returns the uids of the owners whose foreground deletion has to wait for `object`.
pub fn blocked_owners(object: &Object) -> impl Iterator<Item = &str> {
    object.owners().filter(|owner| owner["blockOwnerDeletion"] == true).map(|owner| text(&owner["uid"]))
}

/// Returns the claims that a pod holds, or the volume that a claim holds. It needs the whole object.
pub fn storage_of(user: &Object) -> Vec<Key> {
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
