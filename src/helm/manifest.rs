//! The objects of a manifest, whole. All of it is pure.

use std::rc::Rc;

use serde_json::Value;

use crate::{cluster::Kind, kubernetes::metadata::group_of, plan};

/// Has no `Debug`, since it may be a Secret.
#[derive(Clone)]
pub struct Rendered {
    pub api_version: String,
    pub kind: String,
    /// Empty for a hook that has a `generateName`.
    pub name: String,
    /// The release's where the manifest gives none, even for a cluster-scoped object.
    pub namespace: String,
    /// As a value it would take ten times the room.
    json: Rc<str>,
}

impl Rendered {
    pub fn value(&self) -> Value {
        self.json.parse().unwrap_or_default()
    }

    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    pub fn version(&self) -> &str {
        self.api_version.rsplit('/').next().unwrap_or_default()
    }

    pub fn exact_kind(&self) -> Kind {
        Kind::Manifest { api_version: self.api_version.clone(), kind: self.kind.clone() }
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.kind == kind && self.group() == group
    }

    pub fn is_crd(&self) -> bool {
        self.is("apiextensions.k8s.io", "CustomResourceDefinition")
    }

    /// Whether Helm takes the two for one object, which it does at any version.
    pub fn is_same(&self, other: &Self, is_namespaced: bool) -> bool {
        self.name == other.name
            && self.is(other.group(), &other.kind)
            && (!is_namespaced || self.namespace == other.namespace)
    }
}

/// Each with the end of its last line, which is part of a block scalar.
pub fn documents(manifest: &str) -> impl Iterator<Item = &str> {
    let is_separator = |rest: &str| rest.chars().next().is_none_or(char::is_whitespace);
    let separators = manifest.match_indices("\n---").map(|(at, _)| at + 1);
    let ends = separators.filter(move |at| manifest.get(at + 3..).is_some_and(is_separator)).chain([manifest.len()]);
    ends.scan(0, |start, end| manifest.get(std::mem::replace(start, end)..end))
}

/// Helm prints 1000000 as `1e+06`, and sends that on as an integer.
fn with_integers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(with_integers),
        Value::Object(fields) => fields.values_mut().for_each(with_integers),
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number.as_f64().filter(|it| it.fract() == 0.0 && it.abs() < i64::MAX as f64) {
                *value = (whole as i64).into();
            }
        }
        _ => {}
    }
}

fn add(mut object: Value, namespace: &str, all: &mut Vec<Rendered>) -> Result<(), &'static str> {
    if object.is_null() {
        return Ok(());
    }
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str).filter(|it| !it.is_empty()).map(str::to_owned);
    let (api_version, kind) = text("/apiVersion").zip(text("/kind")).ok_or("has no apiVersion or no kind")?;
    let name = text("/metadata/name").unwrap_or_default();
    let own_namespace = text("/metadata/namespace");
    if let Some(items) = object.get_mut("items").filter(|_| kind.ends_with("List") && name.is_empty()) {
        return items.as_array_mut().into_iter().flatten().try_for_each(|item| add(item.take(), namespace, all));
    }
    with_integers(&mut object);
    let namespace = own_namespace.unwrap_or_else(|| namespace.to_owned());
    all.push(Rendered { api_version, kind, name, namespace, json: object.to_string().into() });
    Ok(())
}

/// An error names the template and quotes nothing, since that may be a Secret.
pub fn objects(manifest: &str, namespace: &str) -> Result<Vec<Rendered>, String> {
    let mut all = Vec::new();
    for document in documents(manifest) {
        let at_fault = |what: &str| {
            let source = document.lines().find_map(|line| line.strip_prefix("# Source: "));
            format!("an object of {} {what}", source.unwrap_or("the chart"))
        };
        for value in plan::values(document).map_err(|line| at_fault(&format!("cannot be read at its line {line}")))? {
            add(value, namespace, &mut all).map_err(at_fault)?;
        }
    }
    Ok(all)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn objects_are_read_as_helm_sends_them() {
        let manifest = "---\n# Source: empty\n---\napiVersion: v1\nkind: A\nsize: 1e+06\nmode: 0644\ntext: |\n  a\n\
            ---\n{apiVersion: v1, kind: List, items: [{apiVersion: a/v1, kind: B, metadata: {namespace: other}}]}\n";
        let found = objects(manifest, "own").unwrap();
        let expected = json!({"apiVersion": "v1", "kind": "A", "size": 1_000_000, "mode": 420, "text": "a\n"});
        assert_eq!(found[0].value(), expected);
        assert_eq!(Vec::from_iter(found.iter().map(|it| (&*it.kind, &*it.namespace))), [("A", "own"), ("B", "other")]);
    }

    #[test]
    fn an_error_names_the_template_and_not_what_is_in_it() {
        for document in ["data: hunter2", "data: [hunter2"] {
            let error = objects(&format!("---\n# Source: a.yaml\n{document}\n"), "").err().unwrap();
            assert!(error.contains("a.yaml") && !error.contains("hunter2"), "{error}");
        }
    }
}
