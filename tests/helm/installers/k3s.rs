//! An imitation of k3s: the Helm command, beside a `HelmChart`. k3s itself is not run.

use super::source_crd;
use crate::{
    harness::{Helm, Sandbox, eventually},
    proof::{WITH_A_DEFAULT, is_intact, scene},
    shutdown::host::{ALL, Host},
};

/// Every test's teardown looks for `HelmCharts` once they are served, so all of them are allowed to.
const READERS: &str = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: helm-charts},
  rules: [{apiGroups: [helm.cattle.io], resources: [helmcharts], verbs: [list]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: helm-charts},
  roleRef: {kind: ClusterRole, name: helm-charts}, subjects: [{kind: Group, name: 'system:authenticated'}]}";

/// Creates the `HelmChart` of the release `op` in a namespace of its own, and returns that.
fn helm_chart(lab: &Sandbox) -> String {
    let home = lab.namespace("system");
    lab.apply(READERS);
    lab.apply(&source_crd("helm.cattle.io/v1", "HelmChart"));
    let metadata = "{name: op, finalizers: [wrangler.cattle.io/on-helm-chart-remove]}";
    let spec = format!("{{targetNamespace: {}}}", lab.id);
    lab.apply_in(
        &home,
        &format!("{{apiVersion: helm.cattle.io/v1, kind: HelmChart, metadata: {metadata}, spec: {spec}}}"),
    );
    home
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_reinstall_after_a_failed_upgrade_tears_nothing_down_and_a_removal_does() {
    let lab = Sandbox::new(Helm::V3);
    let (chart, home) = (scene(&lab), helm_chart(&lab));
    let default = lab.values(WITH_A_DEFAULT);
    lab.helm(&format!("install op {chart} {default}")).ok();
    let uid = lab.get("secrets", "d")["metadata"]["uid"].clone();
    let invalid = lab.values("objects: [{apiVersion: v1, kind: Secret, metadata: {name: Invalid}}]");
    lab.helm(&format!("upgrade op {chart} {default} {invalid}")).fails("Invalid");
    let log = lab.helm("uninstall op").ok();
    assert!(is_intact(&lab) && log.contains("is not being deleted"), "{log}");
    lab.helm(&format!("install op {chart} {default}")).ok();
    assert_eq!(lab.get("secrets", "d")["metadata"]["uid"], uid);

    lab.kubectl(&format!("delete helmcharts.helm.cattle.io op --namespace {home} --wait=false")).ok();
    let log = lab.helm("uninstall op").ok();
    assert!(!is_intact(&lab) && lab.get("secrets", "d").is_null(), "{log}");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn the_sidecar_keeps_the_finalizers_through_a_reinstall() {
    let host = Host::install("Deployment", "{}", "--set bookend.sidecar.keepAccess=true");
    host.pod();
    helm_chart(&host.lab);
    host.lab.helm("uninstall op").ok();
    eventually("the operator to end", || host.lab.list("pods").is_empty());
    assert_eq!(host.held(), ALL);
}
