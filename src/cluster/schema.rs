//! What the API server prunes from a custom object under a CRD's schema. All of it is pure.
//!
//! A path that comes from here has `[*]` for each element of a list and for each key of a map.

use std::{collections::BTreeSet, sync::LazyLock};

use serde_json::{Value, json};

use crate::plan::{FieldPath, Segment};

pub type Fields = BTreeSet<FieldPath>;

/// Every object has these, whatever its schema says.
const IMPLICIT: [&str; 3] = ["apiVersion", "kind", "metadata"];

/// The `metadata` of an embedded object keeps only the fields of an ObjectMeta.
static OBJECT_META: LazyLock<Value> = LazyLock::new(|| {
    let fields = "name generateName namespace selfLink uid resourceVersion generation creationTimestamp \
                  deletionTimestamp deletionGracePeriodSeconds labels annotations ownerReferences finalizers managedFields";
    let properties: Value =
        fields.split(' ').map(|it| (it, json!({"x-kubernetes-preserve-unknown-fields": true}))).collect();
    json!({"properties": properties})
});

/// The schema of one value.
#[derive(Clone, Copy, PartialEq)]
pub struct Schema<'a> {
    node: &'a Value,
    /// Whether the fields that it does not name are kept.
    is_open: bool,
    /// Whether the value is a Kubernetes object.
    is_resource: bool,
}

impl<'a> Schema<'a> {
    /// It prunes nothing.
    pub const ANY: Schema<'static> = Schema { node: &Value::Null, is_open: true, is_resource: false };

    /// From a version's `openAPIV3Schema`.
    pub fn root(node: &'a Value) -> Self {
        Self { is_resource: true, ..Self::of(node) }
    }

    fn of(node: &'a Value) -> Self {
        Self {
            node,
            is_open: node["x-kubernetes-preserve-unknown-fields"] == true,
            is_resource: node["x-kubernetes-embedded-resource"] == true,
        }
    }

    fn named(self) -> impl Iterator<Item = &'a str> {
        let properties = self.node["properties"].as_object().into_iter().flat_map(|properties| properties.keys());
        properties.map(String::as_str).chain(IMPLICIT.into_iter().filter(move |_| self.is_resource))
    }

    /// `None` where the field is pruned.
    fn field(self, key: &str) -> Option<Self> {
        if key == "metadata" && self.node["x-kubernetes-embedded-resource"] == true {
            return Some(Schema::of(&OBJECT_META));
        }
        if self.is_resource && IMPLICIT.contains(&key) {
            return Some(Schema::ANY);
        }
        self.node["properties"].get(key).map(Self::of).or_else(|| self.other_fields())
    }

    fn other_fields(self) -> Option<Self> {
        self.node.get("additionalProperties").map(Self::of).or(self.is_open.then_some(Schema::ANY))
    }

    fn items(self) -> Self {
        let items = Self::of(&self.node["items"]);
        Self { is_open: items.is_open || self.is_open, ..items }
    }

    fn segment(self, key: &str) -> Segment {
        let is_map_key = self.node.get("additionalProperties").is_some() && self.node["properties"].get(key).is_none();
        if is_map_key { Segment::Each } else { Segment::Key(key.to_owned()) }
    }

    /// Whether `value` is what the API server puts there by itself.
    fn is_default(self, value: &Value) -> bool {
        self.node.get("default").is_some_and(|default| self.with_defaults(default.clone()) == *value)
    }

    fn with_defaults(self, value: Value) -> Value {
        match value {
            Value::Array(items) => items.into_iter().map(|item| self.items().with_defaults(item)).collect(),
            Value::Object(mut fields) => {
                for key in self.named() {
                    if let Some(default) = self.node["properties"][key].get("default") {
                        fields.entry(key).or_insert_with(|| default.clone());
                    }
                }
                let fill = |(key, field): (String, Value)| {
                    let filled = self.field(&key).unwrap_or(Schema::ANY).with_defaults(field);
                    (key, filled)
                };
                fields.into_iter().map(fill).collect()
            }
            scalar => scalar,
        }
    }
}

/// A walk that gathers paths.
#[derive(Default)]
struct Walk {
    path: Vec<Segment>,
    found: Fields,
}

impl Walk {
    fn gather(start: impl FnOnce(&mut Self)) -> Fields {
        let mut walk = Self::default();
        start(&mut walk);
        walk.found
    }

    fn below(&mut self, segment: Segment, visit: impl FnOnce(&mut Self)) {
        self.path.push(segment);
        visit(self);
        self.path.pop();
    }

    fn note(&mut self) {
        self.found.insert(self.path.clone().into());
    }

    fn schemas(&mut self, old: Option<Schema<'_>>, new: Option<Schema<'_>>) {
        let Some(old) = old else { return };
        let Some(new) = new else { return self.note() };
        if new == Schema::ANY || old == new {
            return;
        }
        for key in old.named().chain(new.named()).collect::<BTreeSet<_>>() {
            self.below(Segment::Key(key.to_owned()), |walk| walk.schemas(old.field(key), new.field(key)));
        }
        self.below(Segment::Each, |walk| {
            walk.schemas(old.other_fields(), new.other_fields());
            if old.node["items"].is_object() || new.node["items"].is_object() {
                walk.schemas(Some(old.items()), Some(new.items()));
            }
        });
    }

    fn value(&mut self, value: &Value, old: Schema<'_>, new: Option<Schema<'_>>) {
        if value.is_null() || new == Some(Schema::ANY) || old.is_default(value) {
            return;
        }
        let Some(new) = new else { return self.note() };
        for item in value.as_array().into_iter().flatten() {
            self.below(Segment::Each, |walk| walk.value(item, old.items(), Some(new.items())));
        }
        for (key, field) in value.as_object().into_iter().flatten() {
            let schema = old.field(key).unwrap_or(Schema::ANY);
            self.below(old.segment(key), |walk| walk.value(field, schema, new.field(key)));
        }
    }

    fn round_trip(&mut self, before: &Value, after: &Value, schema: Schema<'_>) {
        if before == after || is_empty(before) || schema.is_default(before) {
            return;
        }
        match (before, after) {
            (Value::Object(fields), Value::Object(_)) => {
                for (key, field) in fields {
                    let below = schema.field(key).unwrap_or(Schema::ANY);
                    self.below(schema.segment(key), |walk| walk.round_trip(field, &after[key], below));
                }
            }
            (Value::Array(old), Value::Array(new)) if old.len() <= new.len() => {
                // A list that has passed through a map may come back in another order.
                for (old, new) in old.iter().zip(new).filter(|(old, _)| !new.contains(old)) {
                    self.below(Segment::Each, |walk| walk.round_trip(old, new, schema.items()));
                }
            }
            (Value::Array(_), _) => self.note(),
            _ if is_empty(after) || schema.is_default(after) => self.note(),
            // A converter may spell a value anew, as 60s for 1m.
            _ => {}
        }
    }

    fn managed(&mut self, fields: &Value, schema: Option<Schema<'_>>) {
        let Some(schema) = schema else { return self.note() };
        for (key, below) in fields.as_object().into_iter().flatten().filter(|(key, _)| *key != ".") {
            match key.strip_prefix("f:") {
                Some(key) => self.below(schema.segment(key), |walk| walk.managed(below, schema.field(key))),
                None => self.below(Segment::Each, |walk| walk.managed(below, Some(schema.items()))),
            }
        }
    }
}

/// Converters that are written in Go leave these out, and read their absence as the same.
fn is_empty(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.values().all(is_empty),
        scalar => scalar.is_null() || *scalar == false || *scalar == 0 || *scalar == "",
    }
}

/// The fields that an object can have under `old`, and that `new` would prune.
pub fn at_risk(old: Schema<'_>, new: Schema<'_>) -> Fields {
    Walk::gather(|walk| walk.schemas(Some(old), Some(new)))
}

/// The fields that `new` would prune from `object`, other than those that have the default of `old`.
pub fn pruned(object: &Value, old: Schema<'_>, new: Schema<'_>) -> Fields {
    Walk::gather(|walk| walk.value(object, old, Some(new)))
}

/// The fields that an object had `before` it was converted and converted back, and lacks `after`.
pub fn lost_in_conversion(before: &Value, after: &Value, schema: Schema<'_>) -> Fields {
    let mut fields = Walk::gather(|walk| walk.round_trip(before, after, schema));
    fields.retain(|field| !field.is_in_metadata());
    fields
}

/// The fields of an entry of `managedFields` that `schema` lacks. A read no longer shows their values.
pub fn hidden(fields_v1: &Value, schema: Schema<'_>) -> Fields {
    Walk::gather(|walk| walk.managed(fields_v1, Some(schema)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const OPEN: &str = "x-kubernetes-preserve-unknown-fields: true";

    fn yaml(text: &str) -> Value {
        serde_saphyr::from_str(&format!("{{{}}}", text.replace("OPEN", OPEN))).unwrap()
    }

    fn root(spec: &str) -> Value {
        json!({"properties": {"spec": yaml(spec)}})
    }

    fn text(fields: Fields) -> String {
        fields.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_change_puts_at_risk_what_the_old_schema_takes_and_the_new_does_not() {
        let ports = |fields| format!("properties: {{ports: {{items: {{properties: {{{fields}}}}}}}}}");
        for (old, new, spec, expected_risk, expected_loss) in [
            ("properties: {a: {}}", "properties: {a: {}, b: {}}", "a: 1", "", ""),
            ("properties: {a: {}, b: {}}", "properties: {a: {}}", "a: 1, b: null", "spec.b", ""),
            ("properties: {a: {}, b: {}}", "properties: {a: {}}", "b: false", "spec.b", "spec.b"),
            ("properties: {b: {default: 1}}", "", "b: 1", "spec.b", ""),
            ("properties: {b: {default: 1}}", "", "b: 2", "spec.b", "spec.b"),
            ("properties: {b: {default: {}, properties: {c: {default: 1}}}}", "", "b: {c: 1}", "spec.b", ""),
            ("properties: {b: {properties: {c: {default: 1}}}}", "", "b: {c: 1}", "spec.b", "spec.b"),
            (&ports("a: {}, b: {}"), &ports("a: {}"), "ports: [{a: 1}, {b: 1}]", "spec.ports[*].b", "spec.ports[*].b"),
            ("properties: {a: {}}", "OPEN", "a: 1", "", ""),
            ("OPEN", "properties: {a: {OPEN}}", "a: {x: 1}, b: 1", "spec[*]", "spec.b"),
            ("OPEN", "OPEN, properties: {a: {}}", "a: {x: 1}, b: 1", "spec.a[*]", "spec.a.x"),
            ("additionalProperties: {}", "properties: {a: {}}", "a: 1, b: 1", "spec[*]", "spec[*]"),
            ("properties: {a: {}}", "additionalProperties: {}", "a: 1", "", ""),
            (
                "x-kubernetes-embedded-resource: true",
                "",
                "kind: A",
                "spec.apiVersion spec.kind spec.metadata",
                "spec.kind",
            ),
        ] {
            let (old_root, new_root) = (root(old), root(new));
            let (old_schema, new_schema) = (Schema::root(&old_root), Schema::root(&new_root));
            let object = json!({"kind": "A", "metadata": {"name": "a"}, "spec": yaml(spec)});
            assert_eq!(text(at_risk(old_schema, new_schema)), expected_risk, "{old} to {new}");
            assert_eq!(text(pruned(&object, old_schema, new_schema)), expected_loss, "{spec} from {old} to {new}");
        }
    }

    #[test]
    fn a_conversion_loses_only_what_had_a_value_and_has_none() {
        let schema = root("OPEN, properties: {size: {default: 1}}");
        for (before, after, expected) in [
            ("a: 1m, b: false, c: {d: ''}", "a: 60s", ""),
            ("a: x, b: {c: x, d: x}", "a: '', b: {c: x}", "spec.a spec.b.d"),
            ("a: [{b: 1}, {c: 1}]", "a: [{c: 1}, {b: 1}]", ""),
            ("a: [1, 2]", "a: [1]", "spec.a"),
            ("size: 5", "size: 1", "spec.size"),
        ] {
            let object = |spec| json!({"spec": yaml(spec)});
            assert_eq!(text(lost_in_conversion(&object(before), &object(after), Schema::root(&schema))), expected);
        }
    }

    #[test]
    fn managed_fields_still_name_what_a_schema_hides() {
        let schema = root("properties: {ports: {items: {properties: {port: {}}}}}");
        let fields = json!({
            "f:metadata": {"f:labels": {"f:a": {}}},
            "f:spec": {".": {}, "f:vault": {"f:path": {}}, "f:ports": {"k:{\"port\":1}": {"f:port": {}, "f:name": {}}}},
        });
        assert_eq!(text(hidden(&fields, Schema::root(&schema))), "spec.ports[*].name spec.vault");
    }
}
