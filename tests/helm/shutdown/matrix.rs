//! Each setting of `when`, on each kind of workload, against each way for a pod to stop.

use serde_json::json;

use crate::harness::eventually;

use super::{
    host::{ALL, BEING_DELETED, Host, NONE},
    pods::{Ending, ready_pods, stop, stop_by},
};

/// Makes a test for each kind of workload.
macro_rules! on_each_workload {
    ($name:ident: $when:literal, after_restart: $restart:expr, after_final: $last:expr) => {
        mod $name {
            on_each_workload!(@test deployment "Deployment" $when, $restart, $last);
            on_each_workload!(@test statefulset "StatefulSet" $when, $restart, $last);
            on_each_workload!(@test daemonset "DaemonSet" $when, $restart, $last);
        }
    };
    (@test $test:ident $kind:literal $when:literal, $restart:expr, $last:expr) => {
        #[test]
        #[ignore = "needs a cluster: run scripts/test"]
        fn $test() {
            use super::*;
            stop_in_every_way($kind, $when, $restart, $last);
        }
    };
}

on_each_workload!(auto_releases_only_on_a_final_shutdown: "auto", after_restart: ALL, after_final: NONE);
on_each_workload!(always_releases_on_a_restart_too_but_completes_no_deletion:
    "always", after_restart: BEING_DELETED, after_final: NONE);
on_each_workload!(never_releases_nothing: "never", after_restart: ALL, after_final: ALL);

/// The lists name the objects that must still carry the finalizer.
fn stop_in_every_way(kind: &str, when: &str, after_restart: &[&str], after_final: &[&str]) {
    let host = Host::install(kind, &format!("{{when: {when}}}"), "");
    let lab = &host.lab;
    let expect = |held: &[&str], after: &str, ending: Ending| {
        let message = ending.ok();
        assert_eq!(host.held(), held, "after {after}, when the sidecar said:\n{message}");
        host.protect();
        assert_eq!(host.held(), ALL);
    };
    let scale = |replicas: u8| format!("scale {kind} op --replicas {replicas}");

    expect(after_restart, "a rollout", stop_by(lab, &host.pod(), &format!("rollout restart {kind} op")));

    let pod = host.pod();
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
    let evict = format!("create --raw /api/v1/namespaces/{}/pods/{pod}/eviction --filename -", lab.id);
    expect(
        after_restart,
        "an eviction",
        stop(lab, &pod, || drop(lab.kubectl_with(&evict, &eviction.to_string()).ok())),
    );

    if kind != "DaemonSet" {
        lab.kubectl(&scale(2)).ok();
        // A StatefulSet stops its last pod, and a Deployment the cheapest.
        let second = ready_pods(lab, 2).remove(1);
        lab.kubectl(&format!("annotate pod {second} controller.kubernetes.io/pod-deletion-cost=-1")).ok();
        expect(after_restart, "one of two replicas stopped", stop_by(lab, &second, &scale(1)));
        expect(after_restart, "scaling to zero", stop_by(lab, &host.pod(), &scale(0)));
        lab.kubectl(&scale(1)).ok();
    }

    for cascade in ["background", "foreground"] {
        let delete = format!("delete {kind} op --cascade={cascade} --wait=false");
        expect(after_final, &delete, stop_by(lab, &host.pod(), &delete));
        eventually("the workload's end", || lab.get(&format!("{}s.apps", kind.to_lowercase()), "op").is_null());
        lab.helm(&format!("upgrade op {} {} --no-hooks", host.chart, host.flags)).ok();
    }

    let delete = format!("delete namespace {} --wait=false", lab.id);
    expect(after_final, "deleting the namespace", stop_by(lab, &host.pod(), &delete));
}
