//! An object as the API server gave it, whole or as metadata alone.

use std::rc::Rc;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::{Api, redact};
use crate::{
    plan::{
        known,
        names::{HELM_NAMESPACE_ANNOTATION, HELM_RELEASE_ANNOTATION, KEEP_ANNOTATION},
    },
    report::ObjectRef,
};

pub use crate::plan::names::FIELD_MANAGER;

/// Tells apart the objects of one resource.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub namespace: Option<String>,
    pub name: String,
}

impl Key {
    pub fn new(namespace: Option<&str>, name: &str) -> Self {
        Self { namespace: namespace.map(str::to_owned), name: name.to_owned() }
    }
}

/// Has no `Debug`, since it may be a Secret.
#[derive(Clone)]
pub struct Object {
    pub api: Rc<Api>,
    pub value: Value,
}

impl Object {
    pub fn metadata(&self) -> &Value {
        &self.value["metadata"]
    }

    fn text(&self, field: &str) -> Option<&str> {
        self.metadata()[field].as_str()
    }

    fn list(&self, field: &str) -> impl DoubleEndedIterator<Item = &Value> {
        self.metadata()[field].as_array().into_iter().flatten()
    }

    pub fn name(&self) -> &str {
        self.text("name").unwrap_or_default()
    }

    pub fn namespace(&self) -> Option<&str> {
        self.text("namespace")
    }

    pub fn uid(&self) -> &str {
        self.text("uid").unwrap_or_default()
    }

    pub fn resource_version(&self) -> &str {
        self.text("resourceVersion").unwrap_or_default()
    }

    pub fn generation(&self) -> Option<i64> {
        self.metadata()["generation"].as_i64()
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.metadata()["labels"][key].as_str()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata()["annotations"][key].as_str()
    }

    pub fn finalizers(&self) -> Vec<&str> {
        self.list("finalizers").filter_map(Value::as_str).collect()
    }

    /// Its `ownerReferences`.
    pub fn owners(&self) -> impl Iterator<Item = &Value> {
        self.list("ownerReferences")
    }

    pub fn is_deleting(&self) -> bool {
        self.text("deletionTimestamp").is_some()
    }

    pub fn created(&self) -> Option<Timestamp> {
        self.text("creationTimestamp")?.parse().ok()
    }

    /// Whether `status.conditions` has this one as True.
    pub(super) fn has_condition(&self, condition: &str) -> bool {
        let mut conditions = self.value["status"]["conditions"].as_array().into_iter().flatten();
        conditions.any(|entry| entry["type"] == condition && entry["status"] == "True")
    }

    /// For a pod: whether all its containers have ended for good.
    pub fn has_ended(&self) -> bool {
        ["Succeeded", "Failed"].iter().any(|phase| self.value["status"]["phase"] == *phase)
    }

    /// Any value but `false` counts, since a user who wrote `yes` did not ask for a deletion.
    pub fn is_kept(&self) -> bool {
        self.annotation(KEEP_ANNOTATION).is_some_and(|value| !value.eq_ignore_ascii_case("false"))
    }

    /// Whether it may still be there after its deletion has been accepted.
    pub fn can_linger(&self) -> bool {
        let resource = &self.api.resource;
        self.is_deleting()
            || !self.finalizers().is_empty()
            || self.has_pods()
            || *resource == known::PODS
            || resource.is_one_of(&known::CONTAINERS)
    }

    pub(super) fn has_pods(&self) -> bool {
        self.api.resource.is_one_of(&known::WORKLOADS)
            || self.api.resource.is_one_of(&[known::JOBS, "cronjobs.batch", "replicationcontrollers"])
    }

    /// Whether a user has asked that what it owns outlive it.
    pub fn orphans(&self) -> bool {
        self.finalizers().contains(&"orphan")
    }

    /// A pod's deletionTimestamp is the end of its grace period, not the start.
    pub fn deletion_began(&self) -> Option<Timestamp> {
        let grace = SignedDuration::from_secs(self.metadata()["deletionGracePeriodSeconds"].as_i64().unwrap_or(0));
        self.deletion_timestamp()?.checked_sub(grace).ok()
    }

    pub fn deletion_timestamp(&self) -> Option<Timestamp> {
        self.text("deletionTimestamp")?.parse().ok()
    }

    /// The name and the namespace of the Helm release that it belongs to.
    pub fn helm_release(&self) -> Option<(&str, &str)> {
        self.annotation(HELM_RELEASE_ANNOTATION).zip(self.annotation(HELM_NAMESPACE_ANNOTATION))
    }

    /// The entries of `managedFields` that have the field at `pointer`, oldest first.
    pub(super) fn writes_of(&self, pointer: &str) -> Vec<&Value> {
        let mut entries: Vec<_> = self.list("managedFields").filter(|entry| entry["subresource"] != "status").collect();
        entries.retain(|entry| entry["fieldsV1"].pointer(pointer).is_some());
        entries.sort_by_key(|entry| entry["time"].as_str());
        entries
    }

    /// Only what identifies it.
    pub fn stub(&self) -> Self {
        let metadata = serde_json::json!({"name": self.name(), "namespace": self.namespace(), "uid": self.uid()});
        Self { api: self.api.clone(), value: serde_json::json!({"metadata": metadata}) }
    }

    pub fn key(&self) -> Key {
        Key::new(self.namespace(), self.name())
    }

    pub fn reference(&self) -> ObjectRef {
        let Key { namespace, name } = self.key();
        ObjectRef { resource: self.api.resource.clone(), namespace, name }
    }

    /// `text` without this object's data, if it is a Secret.
    pub fn hide_data(&self, text: &str) -> String {
        redact::hide(text, &self.api.secrets_in(&self.value))
    }

    pub(super) fn path(&self) -> String {
        self.api.path(self.namespace(), Some(self.name()))
    }
}

/// Names whoever else wrote a field, for a sentence.
pub fn by_managers(managers: &[&str]) -> String {
    let others: Vec<_> = managers.iter().copied().filter(|manager| *manager != FIELD_MANAGER).collect();
    if others.is_empty() { String::new() } else { format!(" by field manager {}", others.join(", ")) }
}

#[cfg(test)]
impl Object {
    /// An object of `resource`, from YAML.
    pub fn example(resource: &str, yaml: &str) -> Self {
        let (api_version, kind, aliases, verbs) = Default::default();
        let resource = crate::plan::Resource::known(resource);
        let scope = crate::plan::Scope::Namespaced;
        let api = Api { resource, api_version, kind, scope, aliases, verbs };
        Self { api: api.into(), value: serde_saphyr::from_str(yaml).unwrap() }
    }
}

impl Api {
    pub fn reference(&self, namespace: Option<&str>, name: &str) -> ObjectRef {
        let namespace = self.namespace(namespace).map(str::to_owned);
        ObjectRef { resource: self.resource.clone(), namespace, name: name.to_owned() }
    }

    pub(super) fn secrets_in(&self, value: &Value) -> Vec<String> {
        if self.resource == known::SECRETS { redact::values_of(value) } else { Vec::new() }
    }
}
