//! The main job, with the example operator. This module also runs on the oldest Kubernetes.

use serde_json::json;

use crate::harness::{Helm, Sandbox, eventually_eq, finalizers, get, name};

on_both_helms!(a_release_is_installed_upgraded_rolled_back_and_uninstalled_with_nothing_left);
on_helm3!(a_release_installs_again_straight_after_its_uninstall);
on_helm4!(deleting_the_deployment_makes_the_sidecar_release_the_finalizers);

const CRDS: &str = "customresourcedefinitions.";
const OURS: &str = "acme.io/cleanup";
const THEIRS: &str = "backup.test/hold";

/// Creates a Network and waits until the operator has put its finalizer on it.
pub fn create_network(lab: &Sandbox, namespace: &str, name: &str, others: &[&str]) {
    let network =
        json!({"apiVersion": "acme.io/v1", "kind": "Network", "metadata": {"name": name, "finalizers": others}});
    lab.apply_in(namespace, &network.to_string());
    let expected: Vec<_> = others.iter().chain([&OURS]).map(|finalizer| lab.localize(finalizer)).collect();
    eventually_eq("the operator's finalizer", expected, || network_finalizers(lab, namespace, name));
}

fn network_finalizers(lab: &Sandbox, namespace: &str, name: &str) -> Vec<String> {
    let network = get(&lab.localize("networks.acme.io"), namespace, name);
    assert!(network.is_object() && network["metadata"]["deletionTimestamp"].is_null(), "{name} was deleted");
    finalizers(&network)
}

fn a_release_is_installed_upgraded_rolled_back_and_uninstalled_with_nothing_left(helm: Helm) {
    let lab = Sandbox::new(helm);
    let (chart, users) = (lab.example("acme"), lab.namespace("users"));
    let before = lab.inventory();
    let config = || lab.get("operatorconfigs.acme.io", "default");

    // The webhook hangs up on its first callers, so it is certain to be down when the hook begins.
    let log = lab.helm(&format!("install op {chart} --wait --set webhook.warmUpSeconds=2")).ok();
    assert!(log.contains("webhook"), "Helm did not show what the hook waited for:\n{log}");
    let operator_log = lab.kubectl("logs deployment/op-operator --container operator").ok();
    let (_, later) = operator_log.split_once("warming up").expect("the webhook was up from the start");
    assert!(later.contains("admitted CREATE operatorconfigs default"), "{operator_log}");
    let created = config();
    assert_eq!(created["metadata"]["labels"]["bookend.dev/plan"], "op-acme");
    assert_eq!(created["status"]["conditions"][0]["status"], "True");

    lab.kubectl(r#"patch operatorconfigs.acme.io default --type merge --patch '{"spec": {"logLevel": 4}}'"#).ok();
    for command in [format!("upgrade op {chart} --set config.logLevel=1"), "rollback op 1".into()] {
        let log = lab.helm(&format!("{command} --wait")).ok();
        assert!(log.contains("install: done"), "the hook did not run:\n{log}");
        assert_eq!(config()["metadata"]["uid"], created["metadata"]["uid"], "after {command}");
        assert_eq!(config()["spec"]["logLevel"], 4, "the user's edit, after {command}");
    }

    create_network(&lab, &users, "plain", &[]);
    create_network(&lab, &users, "backed-up", &[THEIRS]);
    lab.apply("{apiVersion: acme.io/v1, kind: Policy, metadata: {name: strict}}");
    eventually_eq("the policy's ConfigMap", true, || lab.get("configmaps", "policy-strict").is_object());
    let installed = lab.inventory();
    for kind in ["clusterroles.", "validatingwebhookconfigurations.", "pods/", "configmaps/", "operatorconfigs."] {
        let seen = installed.difference(&before).any(|entry| entry.starts_with(kind));
        assert!(seen, "the inventory is blind to {kind}");
    }

    let log = lab.helm("uninstall op").ok();
    for stage in ["policies", "operator", "webhooks", "finalizers", "defaults", "leftovers"] {
        assert!(log.contains(stage), "Helm did not show the stage {stage}:\n{log}");
    }
    lab.await_event(&lab.id, "strict", "CleanedUp");
    assert_eq!(network_finalizers(&lab, &users, "plain"), [""; 0]);
    assert_eq!(network_finalizers(&lab, &users, "backed-up"), [THEIRS]);
    lab.assert_inventory(&before, &[CRDS, "/plain", "/backed-up"]);
}

fn a_release_installs_again_straight_after_its_uninstall(helm: Helm) {
    let lab = Sandbox::new(helm);
    let chart = lab.example("acme");
    let before = lab.inventory();
    let uid = || lab.get("operatorconfigs.acme.io", "default")["metadata"]["uid"].clone();
    lab.helm(&format!("install op {chart} --wait")).ok();
    let first = uid();

    lab.helm("uninstall op").ok();
    lab.helm(&format!("install op {chart} --wait")).ok();
    assert!(uid().is_string() && uid() != first);
    create_network(&lab, &lab.id, "after", &[]);
    let owner = &lab.get("configmaps", "op-acme-bookend-record")["metadata"]["ownerReferences"][0];
    assert_eq!(owner["uid"], lab.get("configmaps", "op-acme-bookend-plan")["metadata"]["uid"]);

    lab.helm("uninstall op").ok();
    lab.assert_inventory(&before, &[CRDS, "/after"]);
}

fn deleting_the_deployment_makes_the_sidecar_release_the_finalizers(helm: Helm) {
    let lab = Sandbox::new(helm);
    let (chart, users) = (lab.example("acme"), lab.namespace("users"));
    let before = lab.inventory();
    lab.helm(&format!("install op {chart} --wait")).ok();
    create_network(&lab, &users, "backed-up", &[THEIRS]);

    lab.kubectl("delete deployment op-operator").ok();
    eventually_eq("the release", [THEIRS], || network_finalizers(&lab, &users, "backed-up"));
    eventually_eq("the pod's end", [""; 0], || {
        lab.list("pods").iter().map(|pod| name(pod).to_owned()).collect::<Vec<_>>()
    });

    // The hook needs no operator.
    lab.helm("uninstall op").ok();
    lab.assert_inventory(&before, &[CRDS, "/backed-up"]);
}
