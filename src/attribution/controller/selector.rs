//! Reads the label selectors that Kubernetes objects carry.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde_json::Value;

use crate::plan::Labels;

/// A selector that is absent or cannot be read is taken to match everything.
pub fn labels(selector: &Value) -> Labels {
    let selector = serde_json::from_value::<LabelSelector>(selector.clone()).ok();
    let selector = selector.and_then(|selector| kube::core::Selector::try_from(selector).ok());
    selector.and_then(|selector| Labels::try_from(Value::from(selector.to_string())).ok()).unwrap_or_default()
}
