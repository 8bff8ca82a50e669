//! `managedFields`: the API server's record of which field manager wrote which field.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::Value;

use crate::cluster::Object;

/// One entry of `managedFields`. It borrows the set of fields, which is often larger than the object.
#[derive(Clone, Copy)]
pub struct Write<'a>(&'a Value);

impl<'a> Write<'a> {
    pub fn manager(self) -> &'a str {
        self.0["manager"].as_str().unwrap_or_default()
    }

    pub fn time(self) -> Option<Timestamp> {
        self.0["time"].as_str()?.parse().ok()
    }

    /// Whether it has the field at `path`, such as `["f:spec", "f:taints"]`.
    pub fn has(self, path: &[&str]) -> bool {
        path.iter().try_fold(&self.0["fieldsV1"], |fields, step| fields.get(step)).is_some()
    }

    /// Whether it wrote more than the object's status and finalizers.
    fn has_content(self) -> bool {
        let fields = &self.0["fieldsV1"];
        let mut keys =
            [fields, &fields["f:metadata"]].into_iter().filter_map(Value::as_object).flat_map(|it| it.keys());
        self.0["subresource"].is_null()
            && keys.any(|key| !["f:metadata", "f:status", "f:finalizers", "."].contains(&key.as_str()))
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
    managers(writes(object).filter(|write| write.has_content()))
}

/// The managers of the field at `path`, through any subresource.
pub fn managers_of(object: &Object, path: &[&str]) -> Vec<String> {
    managers(writes(object).filter(|write| write.has(path)))
}

pub fn managers_of_finalizer(object: &Object, finalizer: &str) -> Vec<String> {
    managers_of(object, &["f:metadata", "f:finalizers", &format!("v:{}", Value::from(finalizer))])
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
}
