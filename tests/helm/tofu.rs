//! Real OpenTofu: with Helm as a library, and applying a rendered chart as ordinary objects.

use std::fs;

use serde_json::{Value, json};

use crate::{
    gitops::await_success,
    harness::{Helm, Sandbox, name, shell},
    proof::{is_intact, scene},
};

/// Runs `tofu COMMAND` on `resources`, with the providers that `scripts/tools` installed.
pub fn tofu(lab: &Sandbox, command: &str, provider: &str, resources: &Value) -> String {
    let plugins = std::env::var("BOOKEND_TOFU_PLUGINS").expect("BOOKEND_TOFU_PLUGINS is not set: run scripts/test");
    let dir = lab.dir.path().join("tofu");
    let providers = json!({provider: {"source": format!("registry.terraform.io/hashicorp/{provider}")}});
    let configuration = json!({"terraform": {"required_providers": providers}, "resource": resources});
    fs::create_dir_all(&dir).and_then(|()| fs::write(dir.join("main.tf.json"), configuration.to_string())).unwrap();
    shell(&format!(
        "cd {} && export HOME=$PWD KUBE_CONFIG_PATH=$KUBECONFIG TF_CLI_CONFIG_FILE=/dev/null && \
         tofu init -no-color -plugin-dir {plugins} && tofu {command} -no-color -auto-approve",
        dir.display()
    ))
    .ok()
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn helm_release_tears_down_at_destroy_and_is_not_asked_to_print_logs() {
    let lab = Sandbox::new(Helm::V3);
    let chart = scene(&lab).to_string();
    let before = lab.inventory();
    let release = json!({"helm_release": {"op": {"name": "op", "namespace": lab.id, "chart": chart}}});
    tofu(&lab, "apply", "helm", &release);
    let hooks = lab.helm("get hooks op").output();
    assert!(is_intact(&lab) && hooks.contains("pre-delete") && !hooks.contains("hook-output-log-policy"));

    tofu(&lab, "destroy", "helm", &release);
    assert!(!is_intact(&lab));
    lab.kubectl("create configmap precious").ok();
    lab.assert_inventory(&before, &[]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn kubernetes_manifest_tears_nothing_down_at_install() {
    let lab = Sandbox::new(Helm::V3);
    let computed = ["metadata.labels", "metadata.annotations", "spec.template.metadata.labels"];
    let resource = |(position, object): (usize, &Value)| {
        (
            format!("{}-{position}", name(object).replace(':', "-")),
            json!({"manifest": object, "computed_fields": computed}),
        )
    };
    let objects: Value = lab.render(&format!("op {}", scene(&lab))).iter().enumerate().map(resource).collect();
    tofu(&lab, "apply", "kubernetes", &json!({"kubernetes_manifest": objects}));
    await_success(&lab, "op-host-bookend-teardown");
    let log = lab.kubectl("logs job/op-host-bookend-teardown").ok();
    assert!(is_intact(&lab) && log.contains("no uninstall") && log.contains("Terraform"), "{log}");
}
