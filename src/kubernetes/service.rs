//! A Service.

use super::metadata::{LabelMap, view};
use crate::cluster::Object;

/// The labels of the pods that it leads to. It is empty for a Service whose endpoints are set by hand.
pub fn selector(service: &Object) -> LabelMap {
    view(service, "/spec/selector")
}
