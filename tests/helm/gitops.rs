//! kubectl and `helm --wait` as installers, and changes between versions of a chart. The other tools
//! are in `installers`.

use serde_json::Value;

use crate::harness::{Helm, Sandbox, bookend, eventually, items, name};

on_both_helms!(
    alongside_an_operator_that_is_not_ready_without_its_default_installs_under_wait,
    an_object_moves_from_a_template_into_the_defaults_without_being_deleted,
);
on_helm3!(
    applying_the_rendered_chart_with_kubectl_installs_and_starts_no_teardown,
    dropping_a_default_says_to_retire_it_and_then_it_goes_at_uninstall,
);
on_helm4!(rendered_without_hooks_it_installs_by_kubectl_and_is_torn_down_from_a_laptop);

const SETTINGS: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}";

fn with_settings(lab: &Sandbox, options: &str) -> String {
    lab.values(&format!("bookend: {{plan: {{defaults: [{{object: {SETTINGS}, {options}}}]}}}}"))
}

pub fn await_success(lab: &Sandbox, job: &str) {
    let ended = |state| {
        let job = lab.get("jobs.batch", job);
        items(&job["status"]["conditions"]).iter().any(|it| it["type"] == state && it["status"] == "True")
    };
    eventually(job, || ended("Complete") || ended("Failed"));
    assert!(ended("Complete"), "{job} failed");
}

fn alongside_an_operator_that_is_not_ready_without_its_default_installs_under_wait(helm: Helm) {
    let lab = Sandbox::new(helm);
    let (host, values) = (lab.host(), with_settings(&lab, ""));
    let before = lab.inventory();
    let release = format!("op {host} {values} --set operator.enabled=true,operator.needs=settings --wait");
    lab.helm(&format!("install {release} --timeout 3s")).fails("");
    assert!(lab.get("deployments.apps", "op-host").is_object(), "it failed before it came to wait");
    assert_eq!(lab.get("configmaps", "settings"), Value::Null, "there was no deadlock to cure");

    let alongside = format!("upgrade {release} --set bookend.install.alongside=true");
    lab.helm(&alongside).ok();
    assert_eq!(lab.get("deployments.apps", "op-host")["status"]["readyReplicas"], 1);
    // A Job's pod template cannot be changed.
    lab.helm(&format!("{alongside} --set bookend.podLabels.changed=yes")).ok();
    assert_eq!(lab.list("jobs.batch").len(), 1);

    lab.helm("uninstall op").ok();
    lab.assert_inventory(&before, &[]);
}

fn applying_the_rendered_chart_with_kubectl_installs_and_starts_no_teardown(helm: Helm) {
    let lab = Sandbox::new(helm);
    let values = lab.values(&format!(
        "bookend: {{plan: {{defaults: [{{object: {SETTINGS}}}], teardown: {{stages: [
           {{name: all, delete: [{{defaults: true}}, {{resource: configmaps, names: [precious]}}]}}]}}}}}}"
    ));
    let manifest = lab.helm(&format!("template op {} {values}", lab.host())).output();
    lab.kubectl("create configmap precious").ok();

    for command in ["apply", "apply --server-side"] {
        lab.kubectl_with(&format!("{command} --filename -"), &manifest).ok();
        await_success(&lab, "op-host-bookend-install");
        await_success(&lab, "op-host-bookend-teardown");
        let log = lab.kubectl("logs job/op-host-bookend-teardown").ok();
        assert!(log.to_lowercase().contains("no uninstall"), "{log}");
        assert!(lab.get("configmaps", "precious").is_object() && lab.get("configmaps", "settings").is_object());
        lab.kubectl("delete job op-host-bookend-teardown").ok();
    }
}

fn rendered_without_hooks_it_installs_by_kubectl_and_is_torn_down_from_a_laptop(helm: Helm) {
    let lab = Sandbox::new(helm);
    let (host, values) = (lab.host(), with_settings(&lab, ""));
    let before = lab.inventory();
    let manifest =
        lab.helm(&format!("template op {host} {values} --no-hooks --set bookend.install.alongside=true")).output();

    lab.kubectl_with("apply --filename -", &manifest).ok();
    let [job] = &lab.list("jobs.batch")[..] else { panic!("there is not exactly one Job") };
    await_success(&lab, name(job));
    assert!(lab.get("configmaps", "settings").is_object());

    bookend(&format!("teardown --release op --namespace {}", lab.id), "").ok();
    lab.kubectl_with("delete --filename -", &manifest).ok();
    lab.assert_inventory(&before, &[]);
}

fn an_object_moves_from_a_template_into_the_defaults_without_being_deleted(helm: Helm) {
    let lab = Sandbox::new(helm);
    let host = lab.host();
    let before = lab.inventory();
    let template = |annotations: &str| {
        let metadata = format!("{{name: settings, annotations: {{{annotations}}}}}");
        lab.values(&format!("objects: [{{apiVersion: v1, kind: ConfigMap, metadata: {metadata}}}]"))
    };
    lab.helm(&format!("install op {host} {}", template("helm.sh/resource-policy: keep"))).ok();
    lab.kubectl(r#"patch configmap settings -p '{"data": {"edited": "yes"}}'"#).ok();
    let original = lab.get("configmaps", "settings");

    lab.helm(&format!("upgrade op {host} {}", with_settings(&lab, "adopt: true"))).ok();
    let adopted = lab.get("configmaps", "settings");
    assert_eq!(adopted["metadata"]["labels"]["bookend.dev/plan"], "op-host");
    assert_eq!((&adopted["metadata"]["uid"], &adopted["data"]), (&original["metadata"]["uid"], &original["data"]));

    lab.helm("uninstall op").ok();
    lab.assert_inventory(&before, &[]);
}

fn dropping_a_default_says_to_retire_it_and_then_it_goes_at_uninstall(helm: Helm) {
    let lab = Sandbox::new(helm);
    let host = lab.host();
    let before = lab.inventory();
    lab.helm(&format!("install op {host} {}", with_settings(&lab, ""))).ok();

    let log = lab.helm(&format!("upgrade op {host} --reset-values")).ok();
    assert!(log.contains("settings") && log.contains("retired"), "dropping it gave no advice:\n{log}");
    lab.helm(&format!("upgrade op {host} {}", with_settings(&lab, "retired: true"))).ok();
    assert!(lab.get("configmaps", "settings").is_object());

    lab.helm("uninstall op").ok();
    lab.assert_inventory(&before, &[]);
}
