//! `managedFields`: the API server's record of which field manager wrote which field.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::Value;

use crate::{cluster::Object, plan::written_by::has_content};

/// One entry of `managedFields`. It borrows the set of fields, which is often larger than the object.
#[derive(Clone, Copy)]
pub struct Write<'a>(&'a Value);

impl<'a> Write<'a> {
    pub fn of(entry: &'a Value) -> Self {
        Self(entry)
    }

    pub fn manager(self) -> &'a str {
        self.0["manager"].as_str().unwrap_or_default()
    }

    pub fn time(self) -> Option<Timestamp> {
        self.0["time"].as_str()?.parse().ok()
    }

    /// Whether it is a server-side apply.
    pub fn is_apply(self) -> bool {
        self.0["operation"] == "Apply"
    }

    /// The version, without its group, that it was written through.
    pub fn version(self) -> &'a str {
        self.0["apiVersion"].as_str().and_then(|it| it.rsplit('/').next()).unwrap_or_default()
    }

    /// Its `fieldsV1`.
    pub fn fields(self) -> &'a Value {
        &self.0["fieldsV1"]
    }

    /// Whether it has the field at `path`, such as `["f:spec", "f:taints"]`.
    pub fn has(self, path: &[&str]) -> bool {
        path.iter().try_fold(&self.0["fieldsV1"], |fields, step| fields.get(step)).is_some()
    }
}

/// In the API server's order.
pub fn writes(object: &Object) -> impl Iterator<Item = Write<'_>> {
    object.metadata()["managedFields"].as_array().into_iter().flatten().map(Write)
}

fn managers<'a>(writes: impl Iterator<Item = Write<'a>>) -> Vec<String> {
    let names: BTreeSet<_> = writes.map(Write::manager).collect();
    names.into_iter().map(str::to_owned).collect()
}

/// The managers that wrote more than the object's status and finalizers.
pub fn authors(object: &Object) -> Vec<String> {
    managers(writes(object).filter(|write| has_content(write.0)))
}

/// The managers of the field at `path`, through any subresource.
pub fn managers_of(object: &Object, path: &[&str]) -> Vec<String> {
    managers(writes(object).filter(|write| write.has(path)))
}

pub fn managers_of_finalizer(object: &Object, finalizer: &str) -> Vec<String> {
    managers_of(object, &["f:metadata", "f:finalizers", &format!("v:{}", Value::from(finalizer))])
}

/// The writes that have the field at `path`, oldest first and without those to the status.
pub fn history<'a>(object: &'a Object, path: &[&str]) -> Vec<Write<'a>> {
    let mut found: Vec<_> = writes(object).filter(|it| it.0["subresource"] != "status" && it.has(path)).collect();
    found.sort_by_key(|write| write.time());
    found
}

/// The managers of those writes. For the empty path, the first is taken to have created the object.
pub fn writers<'a>(object: &'a Object, path: &[&str]) -> Vec<&'a str> {
    history(object, path).into_iter().map(Write::manager).filter(|manager| !manager.is_empty()).collect()
}

pub fn writers_of_finalizer<'a>(object: &'a Object, finalizer: &str) -> Vec<&'a str> {
    writers(object, &["f:metadata", "f:finalizers", &format!("v:{}", Value::from(finalizer))])
}

pub fn history_of_annotation<'a>(object: &'a Object, key: &str) -> Vec<Write<'a>> {
    history(object, &["f:metadata", "f:annotations", &format!("f:{key}")])
}

/// Whether `manager` wrote the annotation on this very object. A backup tool may put `managedFields`
/// back as they were, but their times are then from before the object's creation.
pub fn has_annotated_in_place(object: &Object, manager: &str, key: &str) -> bool {
    history_of_annotation(object, key).into_iter().any(|it| it.manager() == manager && it.time() >= object.created())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_or_a_finalizer_does_not_make_an_author() {
        let yaml = r#"metadata: {managedFields: [
            {manager: spec, fieldsV1: {f:spec: {}}},
            {manager: label, fieldsV1: {f:metadata: {f:labels: {}}}},
            {manager: scale, subresource: scale, fieldsV1: {f:spec: {}}},
            {manager: status, fieldsV1: {f:status: {}}},
            {manager: finalizer, fieldsV1: {f:metadata: {f:finalizers: {.: {}, 'v:"a/b"': {}}}}}]}"#;
        let object = Object::example("any", yaml);
        assert_eq!(authors(&object), ["label", "spec"]);
        assert_eq!(managers_of_finalizer(&object, "a/b"), ["finalizer"]);
    }

    #[test]
    fn the_writers_of_a_field_come_oldest_first_and_without_those_of_the_status() {
        let object = Object::example(
            "any",
            "metadata: {managedFields: [
               {manager: later, time: '2026-01-03T00:00:00Z', fieldsV1: {'f:spec': {}}},
               {manager: controller, time: '2026-01-01T00:00:00Z', subresource: status, fieldsV1: {'f:spec': {}}},
               {manager: first, time: '2026-01-02T00:00:00Z', fieldsV1: {'f:spec': {'f:size': {}}}}]}",
        );
        assert_eq!(writers(&object, &[]), ["first", "later"]);
        assert_eq!(writers(&object, &["f:spec", "f:size"]), ["first"]);
    }
}
