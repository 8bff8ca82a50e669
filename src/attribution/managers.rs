//! What field managers say about who wrote an object.
//!
//! A field manager is the name that the API server records with each write. It is usually the name
//! of the program, which anyone may choose, so it is evidence and never proof.

use std::collections::BTreeSet;

use serde_json::Value;

pub use crate::cluster::owners::is_user_tool;
use crate::{
    cluster::Object,
    inventory::reader::{items, text},
};

/// Whether the manager is a part of Kubernetes. A prefix would not do: `kube-vip` is not one.
pub fn is_kubernetes(manager: &str) -> bool {
    const NAMES: [&str; 8] = [
        "kube-apiserver",
        "kube-controller-manager",
        "kube-scheduler",
        "kube-proxy",
        "kubelet",
        "kubeadm",
        "k3s",
        "clusterrole-aggregation-controller",
    ];
    NAMES.contains(&manager)
        || manager.starts_with("api-priority-and-fairness-")
        || manager.ends_with("cloud-controller-manager")
}

/// Whether the name tells one program from another. Scaffolds and client libraries have defaults that do not.
pub fn is_distinctive(manager: &str) -> bool {
    const DEFAULTS: [&str; 10] = [
        "manager",
        "controller-manager",
        "unknown",
        "controller",
        "operator",
        "main",
        "app",
        "kopf",
        "go-http-client",
        "fabric8-kubernetes-client",
    ];
    !DEFAULTS.contains(&&*manager.to_lowercase())
}

fn managers_where(object: &Object, wrote: impl Fn(&Value) -> bool) -> Vec<String> {
    let entries = items(&object.metadata()["managedFields"]).iter().filter(|entry| wrote(entry));
    let names: BTreeSet<_> = entries.map(|entry| text(&entry["manager"])).collect();
    names.into_iter().map(str::to_owned).collect()
}

/// The managers that wrote more than the object's status and finalizers.
pub fn authors(object: &Object) -> Vec<String> {
    managers_where(object, |entry| {
        let keys = |pointer| entry["fieldsV1"].pointer(pointer).and_then(Value::as_object).into_iter().flatten();
        let is_content = |key: &str| !["f:metadata", "f:status", "f:finalizers", "."].contains(&key);
        entry["subresource"].is_null() && keys("").chain(keys("/f:metadata")).any(|(key, _)| is_content(key))
    })
}

/// The managers of the field at `path`, such as `["f:spec", "f:taints"]`, through any subresource.
pub fn of_field(object: &Object, path: &[&str]) -> Vec<String> {
    managers_where(object, |entry| path.iter().try_fold(&entry["fieldsV1"], |fields, step| fields.get(step)).is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_is_not_taken_for_the_one_that_it_is_named_after() {
        assert!(is_user_tool("kubectl-client-side-apply") && is_user_tool("helm3"));
        assert!(!is_user_tool("helm-operator") && !is_user_tool("argocd-operator"));
        assert!(is_kubernetes("kubelet") && !is_kubernetes("kube-webhook-certgen"));
    }
}
