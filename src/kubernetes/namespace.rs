//! A namespace.

use super::{conditions, metadata::view};
use crate::cluster::Object;

/// The condition in which the namespace controller quotes the errors of its deletes.
pub const CONTENT_FAILURE: &str = "NamespaceDeletionContentFailure";

/// The finalizers in its spec, which only its `/finalize` subresource removes.
pub fn spec_finalizers(namespace: &Object) -> Vec<&str> {
    view(namespace, "/spec/finalizers")
}

/// The errors that Kubernetes met when it last tried to empty it.
pub fn content_failure(namespace: &Object) -> Option<&str> {
    let condition = conditions::find(namespace, CONTENT_FAILURE)?;
    condition.is_true().then_some(condition.message)
}
