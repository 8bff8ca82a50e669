//! The ways in which one stuck object keeps another from going.

use crate::{
    cluster::{Key, Object},
    kubernetes::{metadata, pod, storage},
    plan::known,
};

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
    metadata::owners(object).filter(|owner| owner.block_owner_deletion).map(|owner| owner.uid)
}

/// Returns the claims that a pod holds, or the volume that a claim holds. It needs the whole object.
pub fn storage_of(user: &Object) -> Vec<Key> {
    match user.api.resource.as_str() {
        known::CLAIMS => storage::volume_of(user).map(|name| Key::new(None, name)).into_iter().collect(),
        // A pod that was never scheduled does not hold its claims.
        known::PODS if pod::node(user).is_some() => pod::claims(user),
        _ => Vec::new(),
    }
}
