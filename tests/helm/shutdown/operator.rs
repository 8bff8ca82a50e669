//! With the example operator, whose webhook dies before the sidecar is told to stop.

use serde_json::Value;

use super::pods::{ready_pods, stop_by};
use crate::{
    harness::{Helm, Sandbox, eventually, eventually_eq, finalizers, get},
    lifecycle::create_network,
};

struct Acme {
    lab: Sandbox,
    users: String,
}

impl Acme {
    fn install(when: &str) -> Self {
        let lab = Sandbox::new(Helm::V4);
        let users = lab.namespace("users");
        lab.helm(&format!("install op {} --wait --set onShutdown={when}", lab.example("acme"))).ok();
        create_network(&lab, &users, "net", &[]);
        Self { lab, users }
    }

    #[track_caller]
    fn stop_by(&self, kubectl: &str) -> String {
        stop_by(&self.lab, &ready_pods(&self.lab, 1)[0], kubectl).ok()
    }

    fn failure_policy(&self) -> Value {
        let name = format!("op.{}", self.lab.id);
        get("validatingwebhookconfigurations.admissionregistration.k8s.io", "", &name)["webhooks"][0]["failurePolicy"]
            .take()
    }

    fn network_is_held(&self) -> bool {
        let network = get(&self.lab.localize("networks.acme.io"), &self.users, "net");
        assert!(network.is_object(), "the user's network was deleted");
        !finalizers(&network).is_empty()
    }

    /// The operator never sets `failurePolicy` on a configuration that exists, so this is bookend's doing.
    #[track_caller]
    fn await_protection(&self) {
        eventually_eq("the webhook", "Fail", || self.failure_policy());
        eventually("the operator's finalizer", || self.network_is_held());
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_dead_webhook_is_disarmed_first_but_not_on_a_restart() {
    let acme = Acme::install("auto");
    let lab = &acme.lab;

    acme.stop_by("scale deployment op-operator --replicas 0");
    assert_eq!(acme.failure_policy(), "Fail");
    assert!(acme.network_is_held());
    lab.kubectl(&format!("label networks.acme.io net a=b --namespace {}", acme.users)).fails("failed calling webhook");

    lab.kubectl("scale deployment op-operator --replicas 1").ok();
    let message = acme.stop_by("delete deployment op-operator");
    assert_eq!(acme.failure_policy(), "Ignore", "{message}");
    assert!(!acme.network_is_held(), "{message}");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn with_always_the_webhook_is_armed_again_after_a_restart_and_after_a_rollout() {
    let acme = Acme::install("always");

    let message = acme.stop_by("scale deployment op-operator --replicas 0");
    assert_eq!(acme.failure_policy(), "Ignore", "{message}");
    assert!(!acme.network_is_held(), "{message}");
    acme.lab.kubectl("scale deployment op-operator --replicas 1").ok();
    acme.await_protection();

    // Here the new pod has started before the old one disarms, so no start is left to undo it.
    let message = acme.stop_by("rollout restart deployment op-operator");
    assert!(message.contains("disarmed"), "{message}");
    acme.await_protection();
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn the_operators_namespace_can_be_deleted_with_its_objects_in_it() {
    let acme = Acme::install("auto");
    let lab = &acme.lab;
    lab.apply("{apiVersion: acme.io/v1, kind: Policy, metadata: {name: strict}}");
    eventually("the policy's finalizer", || !finalizers(&lab.get("policies.acme.io", "strict")).is_empty());

    let message = acme.stop_by(&format!("delete namespace {} --wait=false", lab.id));
    assert!(!acme.network_is_held(), "{message}");
    eventually("the namespace's end", || get("namespaces", "", &lab.id).is_null());
}
