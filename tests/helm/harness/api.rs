//! Reads from the API server. Polling with kubectl would take the CPU that the cluster needs.

use serde_json::Value;

pub use super::common::path;
use super::{common, items};

pub const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

/// `None` only for a 404.
pub fn read(path: &str, accept: &str) -> Option<Value> {
    let (code, body) = common::settled("GET", path, accept, &Value::Null);
    assert!(matches!(code, 200 | 404), "GET {path}: {code} {body}");
    (code == 200).then_some(body)
}

/// The object, or `null` where there is none.
pub fn get(resource: &str, namespace: &str, name: &str) -> Value {
    read(&format!("{}/{name}", path(resource, namespace)), common::JSON).unwrap_or_default()
}

pub fn list(resource: &str, namespace: &str) -> Vec<Value> {
    let list = read(&path(resource, namespace), common::JSON);
    items(&list.unwrap_or_else(|| panic!("{resource} is not served"))["items"]).to_vec()
}
