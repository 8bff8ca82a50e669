//! `sidecar.keepAccess`: the ways out that run no hook.

use std::collections::BTreeSet;

use super::{
    host::{ALL, Host, NONE},
    pods::{ready_pods, stop, stop_by},
};
use crate::harness::{Helm, eventually, eventually_eq, get};

on_both_helms!(an_uninstall_with_no_hooks_releases_the_finalizers_and_leaves_nothing_even_after_a_quick_reinstall);

const KEEP: &str = "--set bookend.sidecar.keepAccess=true";

/// The ready pods, once each has said that it keeps its access.
fn keeping(host: &Host, count: usize) -> Vec<String> {
    let pods = ready_pods(&host.lab, count);
    for pod in &pods {
        eventually_eq("the kept access", "", || {
            let log = host.lab.kubectl(&format!("logs {pod} --container bookend")).ok();
            if log.contains("keeping its access") { String::new() } else { log + "..." }
        });
    }
    pods
}

#[track_caller]
fn assert_released_and_clean(host: &Host) {
    eventually_eq("the finalizers", NONE, || host.held());
    eventually_eq("bookend's objects", BTreeSet::<String>::new(), || {
        host.lab
            .inventory()
            .into_iter()
            .filter(|entry| entry.contains("bookend") || entry.starts_with("pods/"))
            .collect::<BTreeSet<_>>()
    });
}

fn an_uninstall_with_no_hooks_releases_the_finalizers_and_leaves_nothing_even_after_a_quick_reinstall(helm: Helm) {
    let host = Host::install_with(helm, "Deployment", "{when: auto}", KEEP);
    let lab = &host.lab;
    keeping(&host, 1);
    lab.helm("uninstall op --no-hooks").ok();
    lab.helm(&format!("install op {} {} --no-hooks", host.chart, host.flags)).ok();
    let pod = keeping(&host, 1).remove(0);
    host.protect();
    eventually("the access of the new pod", || {
        let account = format!("system:serviceaccount:{}:op-host-bookend-kept", lab.id);
        let may = |what| lab.kubectl(&format!("auth can-i {what} --as {account}")).stdout.starts_with("yes");
        may("get pods") && may("list configmaps --all-namespaces")
    });

    let message = stop(lab, &pod, || drop(lab.helm("uninstall op --no-hooks").ok())).ok();
    assert!(message.contains("3 released"), "{message}");
    assert_released_and_clean(&host);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn kubectl_delete_releases_them_too_and_a_restart_of_one_replica_takes_nothing_from_the_other() {
    let host = Host::install("Deployment", "{when: auto}", KEEP);
    let lab = &host.lab;
    lab.kubectl("scale deployment op --replicas 2").ok();
    let anchor = || {
        get("clusterroles.rbac.authorization.k8s.io", "", &format!("bookend:{}:op-host:kept", lab.id))["metadata"]["uid"].take()
    };
    let (pod, uid) = (keeping(&host, 2).remove(0), anchor());
    stop_by(lab, &pod, &format!("delete pod {pod} --wait=false")).ok();
    keeping(&host, 2);
    assert_eq!((host.held(), anchor()), (ALL.to_vec(), uid));

    lab.kubectl_with("delete --filename -", &lab.helm("get manifest op").output()).ok();
    assert_released_and_clean(&host);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn an_uninstall_with_hooks_removes_the_kept_access_of_a_sidecar_that_was_killed() {
    let host = Host::install("Deployment", "{when: auto}", KEEP);
    let lab = &host.lab;
    keeping(&host, 1);
    // A holder that never leaves, as one that was killed does not.
    let anchor = format!("clusterrole bookend:{}:op-host:kept", lab.id);
    lab.kubectl(r#"run stale --image none --overrides '{"spec": {"nodeSelector": {"a": "b"}, "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}}, "containers": [{"name": "a", "image": "none", "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}}]}}'"#).ok();
    lab.kubectl(&format!("annotate --overwrite {anchor} bookend.dev/holders=stale,{}", host.pod())).ok();
    lab.helm("uninstall op").ok();
    eventually("the end of the kept access", || lab.kubectl(&format!("get {anchor}")).stderr.contains("NotFound"));
    lab.kubectl("delete pod stale").ok();
    assert_released_and_clean(&host);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn with_its_account_in_another_namespace_it_outlasts_the_deletion_of_its_own() {
    let host = Host::install(
        "Deployment",
        "{when: auto}",
        &format!("{KEEP} --set bookend.sidecar.keepAccessNamespace=default"),
    );
    keeping(&host, 1);
    host.lab.kubectl(&format!("delete namespace {} --wait=false", host.lab.id)).ok();
    eventually_eq("the finalizers", NONE, || host.held());
    eventually("the end of the kept access", || !host.lab.inventory().iter().any(|entry| entry.contains("kept")));
}
