//! An object as a plan writes it down.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Resource, Scope, Selector, names};

/// Has an `apiVersion`, a `kind` and a `metadata.name`.
#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(try_from = "Value")]
pub struct Manifest(Value);

impl Manifest {
    pub fn value(&self) -> &Value {
        &self.0
    }

    fn text(&self, pointer: &str) -> Option<&str> {
        self.0.pointer(pointer).and_then(Value::as_str)
    }

    pub fn api_version(&self) -> &str {
        self.text("/apiVersion").unwrap_or_default()
    }

    pub fn group(&self) -> &str {
        self.api_version().split_once('/').map_or("", |(group, _)| group)
    }

    pub fn kind(&self) -> &str {
        self.text("/kind").unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        self.text("/metadata/name").unwrap_or_default()
    }

    pub fn namespace(&self) -> Option<&str> {
        self.text("/metadata/namespace")
    }

    /// Picks this object, as far as that can be said without a cluster.
    pub fn selector(&self, resource: Option<&Resource>, scope: Option<Scope>) -> Selector {
        Selector {
            resource: resource.cloned().unwrap_or_else(|| Resource::guess(self.group(), self.kind())),
            scope,
            namespaces: self.namespace().map(str::to_owned).into_iter().collect(),
            names: vec![self.name().to_owned()],
            ..Selector::default()
        }
    }

    /// What is wrong with the name or the namespace, if anything.
    pub fn malformed(&self, excused: impl Fn(&str) -> bool) -> Option<&'static str> {
        if !names::is_object_name(self.name()) && !excused(self.name()) {
            Some("metadata.name is not a valid name")
        } else if self.namespace().is_some_and(|name| !names::is_dns_label(name) && !excused(name)) {
            Some("metadata.namespace is not a valid namespace")
        } else {
            None
        }
    }
}

impl TryFrom<Value> for Manifest {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let mut manifest = Self(value);
        for field in ["apiVersion", "kind", "metadata.name"] {
            if manifest.text(&format!("/{}", field.replace('.', "/"))).is_none_or(str::is_empty) {
                return Err(format!("needs `{field}`, as text"));
            }
        }
        if manifest.api_version().split('/').count() > 2 || !manifest.api_version().split('/').all(names::is_dns_name) {
            return Err(format!("`{}` is not an apiVersion such as apps/v1", manifest.api_version()));
        }
        let Some(metadata) = manifest.0.get_mut("metadata").and_then(Value::as_object_mut) else {
            return Err("needs `metadata`".into());
        };
        metadata.retain(|_, value| !value.is_null());
        check_metadata(metadata)?;
        Ok(manifest)
    }
}

fn check_metadata(metadata: &Map<String, Value>) -> Result<(), String> {
    if let Some(field) = ["uid", "resourceVersion", "managedFields"].iter().find(|key| metadata.contains_key(**key)) {
        return Err(format!("metadata.{field} belongs to the API server: leave it out"));
    }
    if metadata.get("namespace").is_some_and(|namespace| !namespace.is_string()) {
        return Err("metadata.namespace must be text: quote it".into());
    }
    for field in ["labels", "annotations"] {
        let Some(entries) = metadata.get(field) else { continue };
        let entries = entries.as_object().ok_or_else(|| format!("metadata.{field} must be a map"))?;
        if let Some((key, _)) = entries.iter().find(|(_, value)| !value.is_string()) {
            return Err(format!("the value of `{key}` in metadata.{field} must be text: quote it"));
        }
    }
    Ok(())
}

/// Whether `live` has every field of `wanted`. What a server or another writer added is ignored.
pub fn contains(live: &Value, wanted: &Value) -> bool {
    compare(live, wanted, Value::is_null)
}

/// The same, but an absent field also stands for `false`, `0` or `""`, which built-in kinds often
/// leave out. Not all do, so this is for judging the result of a write, not the need for one.
pub fn reflects(live: &Value, wanted: &Value) -> bool {
    compare(live, wanted, |wanted| wanted.is_null() || *wanted == false || *wanted == 0 || *wanted == "")
}

fn compare(live: &Value, wanted: &Value, may_be_absent: fn(&Value) -> bool) -> bool {
    match (live, wanted) {
        (Value::Object(_) | Value::Null, Value::Object(fields)) => {
            fields.iter().all(|(key, wanted)| compare(&live[key], wanted, may_be_absent))
        }
        (Value::Array(live), Value::Array(wanted)) => {
            live.len() == wanted.len()
                && live.iter().zip(wanted).all(|(live, wanted)| compare(live, wanted, may_be_absent))
        }
        (Value::Null, Value::Array(wanted)) => wanted.is_empty(),
        (Value::Null, _) => may_be_absent(wanted),
        _ => live == wanted,
    }
}

/// Whether a write of `written` made a difference. A new resourceVersion does not show that, since
/// a controller may have written the status meanwhile.
pub fn differs_in(written: &Value, before: &Value, after: &Value) -> bool {
    let Some(fields) = written.as_object().filter(|fields| !fields.is_empty()) else { return before != after };
    fields.iter().any(|(key, written)| {
        let differs = |key: &str| differs_in(written, &before[key], &after[key]);
        // A Secret stores its `stringData` under `data`.
        differs(key) || (key == "stringData" && differs("data"))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn server_defaults_are_no_difference_but_an_edit_is() {
        let wanted = json!({"spec": {"ports": [{"port": 80}], "tags": [], "gone": null, "empty": {}}});
        assert!(contains(&json!({"spec": {"ports": [{"port": 80, "protocol": "TCP"}], "x": 1}}), &wanted));
        assert!(!contains(&json!({"spec": {"ports": [{"port": 81}]}}), &wanted));
        assert!(!contains(&json!({"spec": {"ports": [{"port": 80}], "gone": 1}}), &wanted));
        assert!(!contains(&json!({}), &wanted));
    }

    #[test]
    fn only_the_fields_written_tell_whether_a_write_made_a_difference() {
        let before = json!({"spec": {"cpu": "500m", "replicas": 1}, "data": {"a": "MQ=="}, "status": {"ready": 0}});
        for (written, change, differs) in [
            (json!({"spec": {"cpu": 0.5}}), json!({"spec": {"replicas": 2}, "status": {"ready": 1}}), false),
            (json!({"spec": {"cpu": 0.6}}), json!({"spec": {"cpu": "600m"}}), true),
            (json!({"spec": {"cpu": null}}), json!({"spec": {"cpu": null}}), true),
            (json!({"spec": {"options": {}}}), json!({"spec": {"options": {}}}), true),
            (json!({"stringData": {"a": "1"}}), json!({"data": {"b": "Mg=="}}), false),
            (json!({"stringData": {"a": "2"}}), json!({"data": {"a": "Mg=="}}), true),
        ] {
            let mut after = before.clone();
            json_patch::merge(&mut after, &change);
            assert_eq!(differs_in(&written, &before, &after), differs, "{written}");
        }
    }
}
