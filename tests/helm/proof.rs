//! The teardown's Job acts for an uninstall, whoever runs it, and for nothing else.

use serde_json::Value;

use crate::harness::{Chart, Helm, Outcome, Sandbox, Workspace, eventually, name, shell};

on_both_helms!(
    a_release_is_torn_down_by_the_other_helm_and_by_a_renamed_one,
    a_charts_own_hook_refuses_before_anything_is_deleted,
    the_weight_and_the_log_policy_follow_their_values,
);

const JOB: &str = "op-host-bookend-teardown";

/// A host chart whose plan deletes the ConfigMap `precious`, unless there is one named `veto`.
pub fn scene(lab: &Sandbox) -> Chart {
    let host = lab.host();
    let plan = "  plan: {teardown: {refuseIf: [{resource: configmaps, names: [veto]}],
      stages: [{name: all, delete: [{resource: configmaps, names: [precious]}]}]}}\n";
    host.write("values.yaml", &(std::fs::read_to_string(host.0.join("values.yaml")).unwrap() + plan));
    lab.kubectl("create configmap precious").ok();
    host
}

/// Values that add the default `secrets/d` to the scene.
pub const WITH_A_DEFAULT: &str =
    "bookend: {plan: {defaults: [{object: {apiVersion: v1, kind: Secret, metadata: {name: d}}}],
  teardown: {stages: [{name: all, delete: [{resource: configmaps, names: [precious]}, {defaults: true}]}]}}}";

pub fn is_intact(lab: &Sandbox) -> bool {
    lab.get("configmaps", "precious").is_object()
}

fn a_release_is_torn_down_by_the_other_helm_and_by_a_renamed_one(helm: Helm) {
    let lab = Sandbox::new(helm);
    let (host, renamed) = (scene(&lab), lab.helm_as("deployer"));
    let other = if helm == Helm::V3 { Helm::V4 } else { Helm::V3 }.program();
    let torn_down = |uninstall: Outcome| {
        let log = uninstall.ok();
        assert!(!is_intact(&lab), "{log}");
        eventually("the record to go", || lab.get("configmaps", "op-host-bookend-record").is_null());
        lab.kubectl("create configmap precious").ok();
    };

    renamed.run(&format!("install op {host}")).ok();
    assert_eq!(lab.get("configmaps", "op-host-bookend-plan")["metadata"]["managedFields"][0]["manager"], "deployer");
    torn_down(shell(&format!("{other} uninstall op --namespace {}", lab.id)));

    lab.helm(&format!("install op {host}")).ok();
    lab.helm(&format!("upgrade op {host} --set bookend.plan.teardown.timeout=3m")).ok();
    lab.helm("rollback op 1").ok();
    torn_down(renamed.run("uninstall op"));

    let atomic = if helm == Helm::V3 { "--atomic" } else { "--rollback-on-failure" };
    let invalid = lab.values("objects: [{apiVersion: v1, kind: Secret, metadata: {name: Invalid}}]");
    renamed.run(&format!("install op {host} {invalid} {atomic}")).fails("are older than this release");
    assert!(is_intact(&lab));
}

/// Waits for the teardown's Job to end, deletes it, and returns its exit code and its log.
fn verdict(lab: &Sandbox) -> (i64, String) {
    let code = || {
        let pods = lab.list("pods");
        let pod = pods.iter().find(|pod| name(pod).starts_with(JOB))?;
        pod["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"].as_i64()
    };
    eventually("the teardown's pod to end", || code().is_some());
    let verdict = (code().unwrap(), lab.kubectl(&format!("logs job/{JOB}")).ok());
    lab.kubectl(&format!("delete job {JOB} --cascade=foreground")).ok();
    verdict
}

/// The objects whose hook annotation passes `wanted`, as input for kubectl.
fn manifest(objects: &[Value], wanted: impl Fn(&str) -> bool) -> String {
    let hook = |object: &&Value| wanted(object["metadata"]["annotations"]["helm.sh/hook"].as_str().unwrap_or_default());
    objects.iter().filter(hook).map(Value::to_string).collect()
}

const APPLY: &str = "apply --server-side --force-conflicts --field-manager some-new-tool --filename -";

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_tool_that_applies_the_whole_chart_tears_nothing_down_even_over_a_helm_release() {
    for over_helm in [false, true] {
        let lab = Sandbox::new(Helm::V3);
        let host = scene(&lab);
        if over_helm {
            lab.helm(&format!("install op {host}")).ok();
        } else {
            // A guard has no say at install.
            lab.kubectl("create configmap veto").ok();
        }
        lab.kubectl_with(APPLY, &manifest(&lab.render(&format!("op {host}")), |_| true)).ok();
        let (code, log) = verdict(&lab);
        assert!(code == 0 && is_intact(&lab), "{log}");
        assert!(log.contains("no uninstall is under way") && log.contains("bookend teardown --release op"), "{log}");
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn an_unknown_uninstaller_is_held_to_the_guards_and_tears_down_once_an_admin_vouches_for_it() {
    let lab = Sandbox::new(Helm::V4);
    let objects = lab.render(&format!("op {}", scene(&lab)));
    lab.kubectl_with(APPLY, &manifest(&objects, str::is_empty)).ok();
    let uninstall = || {
        lab.kubectl_with(APPLY, &manifest(&objects, |hook| hook == "pre-delete")).ok();
        verdict(&lab)
    };

    lab.kubectl("create configmap veto").ok();
    assert_eq!(uninstall().0, 3);
    lab.kubectl("delete configmap veto").ok();
    let (code, log) = uninstall();
    assert!(code == 0 && is_intact(&lab) && lab.get("configmaps", "op-host-bookend-record").is_null(), "{log}");

    shell(log.lines().find_map(|line| line.split_once("only to uninstall, run: ")).unwrap().1).ok();
    assert_eq!((uninstall().0, is_intact(&lab)), (0, false));
}

fn a_charts_own_hook_refuses_before_anything_is_deleted(helm: Helm) {
    let lab = Sandbox::new(helm);
    let host = scene(&lab);
    // Its name sorts after bookend's, and the API server refuses it.
    let hook = "{apiVersion: v1, kind: Secret, metadata: {name: zZ, annotations: {helm.sh/hook: pre-delete}}}";
    lab.helm(&format!("install op {host} {}", lab.values(&format!("objects: [{hook}]")))).ok();
    lab.helm("uninstall op").fails("zZ");
    assert!(is_intact(&lab));
}

fn the_weight_and_the_log_policy_follow_their_values(helm: Helm) {
    let work = Workspace::new(helm);
    let host = work.host();
    let annotation = |values: &str, kind: &str, key: &str| {
        let objects = work.render(&format!("op {host} {}", work.values(&format!("bookend: {{{values}}}"))));
        let object = objects.iter().find(|object| name(object) == JOB && object["kind"] == kind).unwrap();
        object["metadata"]["annotations"][key].clone()
    };
    for (values, job, account) in [
        ("teardown: {weight: null}", "1", "-1"),
        ("teardown: {weight: 0}", "0", "-1"),
        ("teardown: {weight: 7}, jobs: {annotations: {helm.sh/hook-weight: '-5'}}", "-5", "-6"),
    ] {
        let weights = ["Job", "ServiceAccount"].map(|kind| annotation(values, kind, "helm.sh/hook-weight"));
        assert_eq!(weights, [job, account], "{values}");
    }
    for (setting, prints) in [("auto", true), ("true", true), ("false", false)] {
        let policy = annotation(&format!("jobs: {{printLogs: {setting}}}"), "Job", "helm.sh/hook-output-log-policy");
        assert_eq!(policy.is_string(), prints, "{setting}");
    }
}
