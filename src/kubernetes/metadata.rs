//! The labels, annotations, owners and taints of an object, and the way into every other view.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use serde::Deserialize;
use serde_json::Value;

use crate::{cluster::Object, plan::known};

pub type LabelMap = BTreeMap<String, String>;

/// Reads the part of `object` at the JSON pointer. A part that is absent reads as the default.
///
/// The API server has validated a built-in kind, so this is not for the fields of a custom one.
pub(super) fn view<'a, T: Deserialize<'a> + Default>(object: &'a Object, pointer: &str) -> T {
    object.value.pointer(pointer).and_then(|part| T::deserialize(part).ok()).unwrap_or_default()
}

fn pairs(map: &Value) -> impl Iterator<Item = (&str, &str)> {
    map.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value.as_str().unwrap_or_default()))
}

pub fn labels(object: &Object) -> impl Iterator<Item = (&str, &str)> {
    pairs(&object.metadata()["labels"])
}

pub fn label_map(object: &Object) -> LabelMap {
    view(object, "/metadata/labels")
}

pub fn annotations(object: &Object) -> impl Iterator<Item = (&str, &str)> {
    pairs(&object.metadata()["annotations"])
}

/// A selector that is absent, or has an operator that is not known, matches everything.
pub fn selector(selector: Option<LabelSelector>) -> Selector {
    selector.and_then(|selector| selector.try_into().ok()).unwrap_or_default()
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnerReference<'a> {
    pub api_version: &'a str,
    pub kind: &'a str,
    pub name: &'a str,
    pub uid: &'a str,
    pub controller: bool,
    pub block_owner_deletion: bool,
}

impl<'a> OwnerReference<'a> {
    pub fn group(&self) -> &'a str {
        group_of(self.api_version)
    }
}

/// The core group has no name.
pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

pub fn owners(object: &Object) -> impl Iterator<Item = OwnerReference<'_>> {
    object.owners().map(|owner| OwnerReference::deserialize(owner).unwrap_or_default())
}

pub fn is_owned_by(object: &Object, owner: &Object) -> bool {
    owners(object).any(|reference| reference.uid == owner.uid())
}

/// The keys of a node's taints. It takes the whole node, and not its metadata alone.
pub fn taints(object: &Object) -> Vec<&str> {
    #[derive(Deserialize)]
    struct Taint<'a> {
        key: &'a str,
    }
    if object.api.resource != known::NODES {
        return Vec::new();
    }
    view::<Vec<Taint>>(object, "/spec/taints").into_iter().map(|taint| taint.key).collect()
}
