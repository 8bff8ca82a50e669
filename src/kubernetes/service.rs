//! A Service, and its EndpointSlices.

use serde::Deserialize;

use super::metadata::{LabelMap, view};
use crate::cluster::Object;

pub const ENDPOINT_SLICES: &str = "endpointslices.discovery.k8s.io";
/// Each EndpointSlice names its Service in this label.
pub const NAME_LABEL: &str = "kubernetes.io/service-name";

/// The labels of the pods that it leads to. It is empty for a Service whose endpoints are set by hand.
pub fn selector(service: &Object) -> LabelMap {
    view(service, "/spec/selector")
}

/// Whether it is only another name for a host, and so has no endpoints.
pub fn is_external_name(service: &Object) -> bool {
    view::<&str>(service, "/spec/type") == "ExternalName"
}

pub fn has_ready_endpoint(slice: &Object) -> bool {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Endpoint {
        conditions: Conditions,
    }
    #[derive(Default, Deserialize)]
    struct Conditions {
        ready: Option<bool>,
    }
    // Kubernetes takes an endpoint that does not say to be ready.
    view::<Vec<Endpoint>>(slice, "/endpoints").iter().any(|endpoint| endpoint.conditions.ready != Some(false))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_is_ready_unless_it_says_otherwise() {
        for (endpoints, expected) in [
            ("null", false),
            ("[{conditions: {ready: false}}]", false),
            ("[{conditions: {ready: false}}, {conditions: {}}]", true),
        ] {
            let slice = Object::example(ENDPOINT_SLICES, &format!("endpoints: {endpoints}"));
            assert_eq!(has_ready_endpoint(&slice), expected, "{endpoints}");
        }
    }
}
