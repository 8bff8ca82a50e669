//! A release can always be uninstalled.

use serde_json::json;

use crate::harness::{Helm, Sandbox, Workspace, eventually, name, shell};

on_both_helms!(deleting_the_hooks_pod_does_not_fail_the_uninstall);
on_helm3!(after_a_rollback_the_newer_default_is_reported_with_its_command_and_the_rest_is_done);
on_helm4!(the_hooks_are_admitted_under_quotas_and_limit_ranges);

fn after_a_rollback_the_newer_default_is_reported_with_its_command_and_the_rest_is_done(helm: Helm) {
    let lab = Sandbox::new(helm);
    let (host, before) = (lab.host(), lab.inventory());
    let plan = |kinds: &[&str]| {
        let default = |kind| json!({"object": {"apiVersion": "v1", "kind": kind, "metadata": {"name": "made"}}});
        lab.values(
            &json!({"bookend": {"plan": {"defaults": kinds.iter().map(default).collect::<Vec<_>>()}}}).to_string(),
        )
    };
    lab.helm(&format!("install op {host} {}", plan(&["ConfigMap"]))).ok();
    lab.helm(&format!("upgrade op {host} {}", plan(&["ConfigMap", "ServiceAccount"]))).ok();
    lab.helm("rollback op 1").ok();
    let output = lab.helm("uninstall op").ok();
    lab.assert_inventory(&before, &["/made"]);
    assert!(lab.get("configmaps", "made").is_null());
    shell(output.replace("\\n", "\n").lines().find_map(|line| line.split_once("Run: ")).unwrap().1).ok();
    lab.assert_inventory(&before, &[]);
}

fn deleting_the_hooks_pod_does_not_fail_the_uninstall(helm: Helm) {
    let lab = Sandbox::new(helm);
    lab.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: awaited}}");
    let values = lab.values(
        "bookend: {plan: {teardown: {stages: [{name: slow, wait: [{resource: configmaps, names: [awaited]}]}]}}}",
    );
    lab.helm(&format!("install op {} {values}", lab.host())).ok();
    let work: &Workspace = &lab;
    std::thread::scope(|scope| {
        let uninstall = scope.spawn(|| work.helm("uninstall op"));
        let mut pod = String::new();
        eventually("the hook at work", || {
            pod = lab.list("pods").iter().map(name).find(|it| it.contains("teardown")).unwrap_or_default().to_owned();
            !pod.is_empty() && lab.kubectl(&format!("logs {pod}")).stdout.contains("stage slow")
        });
        lab.kubectl(&format!("delete pod {pod}")).ok();
        lab.kubectl("delete configmap awaited").ok();
        uninstall.join().unwrap().ok();
    });
}

fn the_hooks_are_admitted_under_quotas_and_limit_ranges(helm: Helm) {
    let lab = Sandbox::new(helm);
    lab.apply(
        "{apiVersion: v1, kind: ResourceQuota, metadata: {name: team},
          spec: {hard: {requests.cpu: '1', limits.cpu: '1', requests.memory: 1Gi, limits.memory: 1Gi}}}",
    );
    eventually("the quota's count", || lab.get("resourcequotas", "team")["status"]["used"].is_object());
    let host = lab.host();
    lab.helm(&format!("install op {host}")).ok();
    lab.apply(
        "{apiVersion: v1, kind: LimitRange, metadata: {name: team}, spec: {limits: [{type: Container,
          min: {cpu: 100m, memory: 64Mi}, max: {cpu: 500m, memory: 512Mi}, maxLimitRequestRatio: {cpu: '2', memory: '2'}}]}}",
    );
    lab.helm("uninstall op").ok();
}

#[test]
fn resources_that_a_user_has_set_get_no_figure_beside_them_that_would_be_invalid() {
    let work = Workspace::new(Helm::V4);
    let host = work.host();
    for (set, expected) in [
        ("requests.cpu=2", json!({"requests": {"cpu": 2, "memory": "64Mi"}, "limits": {"memory": "128Mi"}})),
        (
            "limits.cpu=50m",
            json!({"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"cpu": "50m", "memory": "128Mi"}}),
        ),
        (
            "limits.memory=48Mi",
            json!({"requests": {"cpu": "200m", "memory": "32Mi"}, "limits": {"cpu": "200m", "memory": "48Mi"}}),
        ),
    ] {
        let objects = work.render(&format!("op {host} --set bookend.resources.{set}"));
        let job = objects.iter().find(|object| object["kind"] == "Job").unwrap();
        assert_eq!(job["spec"]["template"]["spec"]["containers"][0]["resources"], expected, "{set}");
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_fault_in_how_a_default_is_installed_does_not_stop_the_uninstall() {
    let lab = Sandbox::new(Helm::V3);
    let (host, before) = (lab.host(), lab.inventory());
    let plan = |update: &str| {
        let default =
            json!({"object": {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "d"}}, "update": update});
        lab.values(&json!({"bookend": {"plan": {"defaults": [default]}}}).to_string())
    };
    lab.helm(&format!("install op {host} {}", plan("apply"))).ok();
    lab.helm(&format!("upgrade op {host} {}", plan("replace"))).fails("defaults[0].update");
    lab.helm("uninstall op").ok();
    lab.assert_inventory(&before, &[]);
}
