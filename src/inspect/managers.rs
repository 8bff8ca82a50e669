//! What field managers say about who wrote an object.

use std::collections::BTreeSet;

use super::reader::{items, text};
use crate::cluster::Object;

/// Whether a field manager is how people, or Kubernetes itself, create things.
pub fn is_user_tool(manager: &str) -> bool {
    let tools = [
        "kubectl",
        "kube-",
        "helm",
        "argocd",
        "kustomize",
        "kapp",
        "terraform",
        "hashicorp",
        "pulumi",
        "mozilla",
        "k9s",
        "dashboard",
        "openapi-generator",
        "before-first-apply",
        "k3s",
        "velero",
    ];
    manager == "oc" || tools.iter().any(|tool| manager.to_lowercase().starts_with(tool))
}

/// Whether a field manager's name tells one program from another. These are scaffolds' defaults.
pub fn is_distinctive(manager: &str) -> bool {
    !["manager", "unknown", "controller", "operator", "main", "app", "go-http-client", "fabric8-kubernetes-client"]
        .contains(&&*manager.to_lowercase())
}

/// The field managers that wrote more than its status and finalizers.
pub fn authors(object: &Object) -> Vec<String> {
    let entries = items(&object.metadata()["managedFields"]).iter().filter(|entry| {
        let keys = |pointer| entry["fieldsV1"].pointer(pointer).and_then(|it| it.as_object()).into_iter().flatten();
        let is_content = |key: &str| !["f:metadata", "f:status", "f:finalizers", "."].contains(&key);
        entry["subresource"].is_null() && keys("").chain(keys("/f:metadata")).any(|(key, _)| is_content(key))
    });
    entries.map(|entry| text(&entry["manager"]).to_owned()).collect::<BTreeSet<_>>().into_iter().collect()
}
