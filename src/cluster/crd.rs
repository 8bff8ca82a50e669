//! What a CustomResourceDefinition says of its versions and their fields. All of it is pure.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Kind;
use crate::plan::{FieldPath, Segment};

#[derive(Clone, Copy)]
pub struct Crd<'a>(pub &'a Value);

impl<'a> Crd<'a> {
    pub fn name(self) -> &'a str {
        self.0["metadata"]["name"].as_str().unwrap_or_default()
    }

    fn entries(self) -> impl Iterator<Item = (&'a str, &'a Value)> {
        let entries = self.0["spec"]["versions"].as_array().into_iter().flatten();
        entries.filter_map(|entry| Some((entry["name"].as_str()?, entry)))
    }

    pub fn entry(self, version: &str) -> Option<&'a Value> {
        self.entries().find(|(name, _)| *name == version).map(|(_, entry)| entry)
    }

    pub fn versions(self) -> impl Iterator<Item = &'a str> {
        self.entries().map(|(name, _)| name)
    }

    pub fn served(self) -> impl Iterator<Item = &'a str> {
        self.entries().filter(|(_, entry)| entry["served"] == true).map(|(name, _)| name)
    }

    pub fn storage(self) -> &'a str {
        self.entries().find(|(_, entry)| entry["storage"] == true).map_or("", |(name, _)| name)
    }

    /// The versions at which objects may be stored.
    pub fn stored(self) -> impl Iterator<Item = &'a str> {
        self.0["status"]["storedVersions"].as_array().into_iter().flatten().filter_map(Value::as_str)
    }

    pub fn has_webhook(self) -> bool {
        self.0["spec"]["conversion"]["strategy"] == "Webhook"
    }

    pub fn api_version(self, version: &str) -> String {
        format!("{}/{version}", self.0["spec"]["group"].as_str().unwrap_or_default())
    }

    pub fn kind_at(self, version: &str) -> Kind {
        let kind = self.0["spec"]["names"]["kind"].as_str().unwrap_or_default().to_owned();
        Kind::Manifest { api_version: self.api_version(version), kind }
    }

    /// Every field that the schema of `version` names.
    pub fn fields(self, version: &str) -> BTreeSet<FieldPath> {
        fn walk(schema: &Value, path: &[Segment], found: &mut BTreeSet<FieldPath>) {
            for (key, field) in schema["properties"].as_object().into_iter().flatten() {
                let path = [path, &[Segment::Key(key.clone())]].concat();
                walk(field, &path, found);
                found.insert(path.into());
            }
            for inner in ["items", "additionalProperties"].into_iter().filter_map(|key| schema.get(key)) {
                walk(inner, &[path, &[Segment::Each]].concat(), found);
            }
        }
        let mut found = BTreeSet::new();
        self.entry(version).into_iter().for_each(|entry| walk(&entry["schema"]["openAPIV3Schema"], &[], &mut found));
        found
    }

    /// The fields that `version` of this CRD has, and that `theirs` of `other` would prune.
    pub fn fields_beyond(self, version: &str, other: Crd<'_>, theirs: &str) -> BTreeSet<FieldPath> {
        let mut found = BTreeSet::new();
        if let Some((ours, theirs)) = self.entry(version).zip(other.entry(theirs)) {
            beyond(&ours["schema"]["openAPIV3Schema"], &theirs["schema"]["openAPIV3Schema"], &[], &mut found);
        }
        found
    }
}

fn beyond(ours: &Value, theirs: &Value, path: &[Segment], found: &mut BTreeSet<FieldPath>) {
    let keeps_any = |schema: &Value| {
        schema["x-kubernetes-preserve-unknown-fields"] == true || schema["additionalProperties"] == true
    };
    let below = |segment| [path, &[segment]].concat();
    for (key, field) in ours["properties"].as_object().into_iter().flatten() {
        let is_implicit = path.is_empty() && IMPLICIT.contains(&key.as_str());
        match theirs["properties"].get(key).or(theirs.get("additionalProperties").filter(|it| it.is_object())) {
            _ if is_implicit => {}
            Some(theirs) => beyond(field, theirs, &below(Segment::Key(key.clone())), found),
            None if keeps_any(theirs) => {}
            None => _ = found.insert(below(Segment::Key(key.clone())).into()),
        }
    }
    for key in ["items", "additionalProperties"].into_iter().filter(|key| ours[key].is_object()) {
        beyond(&ours[key], theirs.get(key).unwrap_or(theirs), &below(Segment::Each), found);
    }
}

/// A value that `object` has, and that `version` of `crd` would prune, as its path.
pub fn pruned(object: &Value, crd: Crd<'_>, version: &str) -> Option<FieldPath> {
    fn walk(value: &Value, schema: &Value, path: &mut Vec<Segment>) -> bool {
        let mut step = |segment, value, schema: Option<&Value>| {
            path.push(segment);
            schema.is_none_or(|schema| walk(value, schema, path)) || path.pop().is_none()
        };
        let keeps_any =
            schema["x-kubernetes-preserve-unknown-fields"] == true || schema["additionalProperties"] == true;
        match value {
            Value::Array(items) if schema["items"].is_object() => {
                items.iter().enumerate().any(|(index, item)| step(Segment::Index(index), item, schema.get("items")))
            }
            Value::Object(fields) => fields.iter().any(|(key, field)| {
                let known =
                    schema["properties"].get(key).or(schema.get("additionalProperties").filter(|it| it.is_object()));
                let is_implicit = schema["x-kubernetes-embedded-resource"] == true && IMPLICIT.contains(&key.as_str());
                let is_kept = is_implicit || (keeps_any && known.is_none());
                !is_kept && step(Segment::Key(key.clone()), field, known)
            }),
            _ => false,
        }
    }
    let mut body = object.clone();
    body.as_object_mut()?.retain(|key, _| !IMPLICIT.contains(&key.as_str()));
    let mut path = Vec::new();
    walk(&body, &crd.entry(version)?["schema"]["openAPIV3Schema"], &mut path).then(|| path.into())
}

/// Every object has these, whatever its schema says.
const IMPLICIT: [&str; 3] = ["apiVersion", "kind", "metadata"];

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn crd() -> Value {
        let version = |name, spec: &str| {
            let spec: Value = serde_saphyr::from_str(spec).unwrap();
            json!({"name": name, "schema": {"openAPIV3Schema": {"properties": {"spec": spec}}}})
        };
        json!({"spec": {"versions": [
            version("v1", "properties: {old: {}, ports: {items: {properties: {port: {}, name: {}}}}}"),
            version("v2", "properties: {tags: {additionalProperties: {}}, ports: {items: {properties: {port: {}}}}}"),
            version("v3", "x-kubernetes-preserve-unknown-fields: true"),
        ]}})
    }

    #[test]
    fn a_version_has_the_fields_that_another_would_prune() {
        let crd = crd();
        let beyond =
            |a, b| Crd(&crd).fields_beyond(a, Crd(&crd), b).iter().map(ToString::to_string).collect::<Vec<_>>();
        assert_eq!(beyond("v1", "v2"), ["spec.old", "spec.ports[*].name"]);
        assert_eq!((beyond("v2", "v1"), beyond("v1", "v3").len()), (vec!["spec.tags".to_owned()], 0));
    }

    #[test]
    fn an_object_is_pruned_only_of_what_the_schema_lacks() {
        for (spec, version, expected) in [
            (json!({"tags": {"any": "x"}, "ports": [{"port": 1}]}), "v2", None),
            (json!({"ports": [{"port": 1}, {"name": "x"}]}), "v2", Some("spec.ports[1].name")),
            (json!({"old": 1}), "v2", Some("spec.old")),
            (json!({"old": {"deep": 1}}), "v3", None),
        ] {
            let found = pruned(&json!({"metadata": {"name": "a"}, "spec": spec}), Crd(&crd()), version);
            assert_eq!(found.map(|path| path.to_string()).as_deref(), expected);
        }
    }
}
