//! The annotations by which Helm tells what an uninstall does with an object.

use crate::{cluster::Object, plan::names::HELM_POLICY_ANNOTATION};

/// Whether this value of `helm.sh/resource-policy` has Helm leave the object.
pub fn is_keep_policy(value: &str) -> bool {
    value.trim().eq_ignore_ascii_case("keep")
}

pub fn is_kept(object: &Object) -> bool {
    object.annotation(HELM_POLICY_ANNOTATION).is_some_and(is_keep_policy)
}
