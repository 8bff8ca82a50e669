//! The custom kinds that the cluster tests and the benchmark work on.

use serde_json::{Value, json};

/// A kind at version v1 that takes any fields, but whose `spec.size` is an integer.
pub fn crd(kind: &str, group: &str, scope: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let open =
        |properties| json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": properties});
    let schema = open(json!({"spec": open(json!({"size": {"type": "integer"}}))}));
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": [version]},
    })
}
