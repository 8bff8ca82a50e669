//! The chart says when a cluster is too old, and only when it knows the cluster.

use std::fs;

use crate::harness::{Helm, Sandbox, Workspace, yaml};

on_both_helms!(
    a_version_that_comes_with_a_clusters_kinds_is_held_to_the_oldest,
    a_live_cluster_that_is_too_old_is_refused_before_anything_is_created,
);

fn a_version_that_comes_with_a_clusters_kinds_is_held_to_the_oldest(helm: Helm) {
    let work = Workspace::new(helm);
    let host = work.host();
    let render = |flags: &str| work.helm(&format!("template op {host} {flags}"));
    let on = |version: &str| format!("--api-versions v1/ConfigMap --kube-version {version}");
    assert_eq!(yaml(include_str!("../../chart/Chart.yaml"))["kubeVersion"], ">=1.30.0-0");

    for old in ["v1.29.1+k3s1", "v1.29.15-eks-abc", "1.9.0"] {
        let message = render(&on(old)).fails("needs Kubernetes 1.30 or later");
        assert!(message.contains("bookend.checkKubeVersion=false"), "{message}");
    }
    let no_cluster = ["", "--kube-version 1.28.0", "--api-versions v1/ConfigMap"].map(str::to_owned);
    let way_on = format!("{} --set bookend.checkKubeVersion=false", on("1.29.0"));
    for flags in ["v1.30.0-eks-abc", "v1.30.3+k3s1", "v1.100.0"].map(on).into_iter().chain(no_cluster).chain([way_on]) {
        assert!(render(&flags).output().contains("op-host-bookend-plan"), "{flags}");
    }
    assert!(!render(&format!("{} --set bookend.enabled=false", on("1.29.0"))).output().contains("bookend-plan"));
}

/// The lab is not too old, so the test's copy of the chart asks for more.
fn a_live_cluster_that_is_too_old_is_refused_before_anything_is_created(helm: Helm) {
    let lab = Sandbox::new(helm);
    let (host, bookend, file) = (lab.host(), lab.bookend_chart(), "templates/derive/_version.tpl");
    bookend.write(file, &fs::read_to_string(bookend.0.join(file)).unwrap().replace("oldest := 30", "oldest := 99"));
    lab.helm(&format!("dependency update {host}")).ok();
    let before = lab.inventory();

    lab.helm(&format!("install op {host}")).fails("needs Kubernetes 1.99 or later");
    lab.assert_inventory(&before, &[]);
    lab.helm(&format!("template op {host}")).ok();
    lab.helm(&format!("install op {host} --dry-run=server --set bookend.checkKubeVersion=false")).ok();
}
