//! Real OpenTofu: with Helm as a library, and applying a rendered chart as ordinary objects.

use std::fs;

use serde_json::{Value, json};

use super::product::Product;
use crate::{
    gitops::await_success,
    harness::{Helm, Sandbox, bookend, name, shell},
    proof::{is_intact, scene},
};

/// Runs `tofu COMMAND` on `resources`, with the providers that `scripts/tools` installed.
fn tofu(lab: &Sandbox, command: &str, provider: &str, resources: &Value) -> String {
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

/// A `kubernetes_manifest` for each object, under a key that stays the same from version to version.
fn manifests(lab: &Sandbox, objects: Vec<Value>) -> Value {
    let computed = ["metadata.labels", "metadata.annotations", "spec.template.metadata.labels"];
    let resource = |mut object: Value| {
        let kind = object["kind"].as_str().unwrap().to_owned();
        if !kind.starts_with("Cluster") && object["metadata"]["namespace"].is_null() {
            object["metadata"]["namespace"] = json!(lab.id);
        }
        let key = format!("{kind}-{}-{}", object["metadata"]["namespace"].as_str().unwrap_or_default(), name(&object));
        let mut resource = json!({"computed_fields": computed});
        if kind == "Job" && object["metadata"]["annotations"]["helm.sh/hook"].is_null() {
            resource["wait"] = json!({"condition": [{"type": "Complete", "status": "True"}]});
        }
        // In the configuration itself, OpenTofu would take a `${` in the plan for its own.
        let file = lab.dir.path().join(&key);
        fs::write(&file, object.to_string()).unwrap();
        resource["manifest"] = format!("${{jsondecode(file({}))}}", json!(file)).into();
        (key.replace(':', "-"), resource)
    };
    objects.into_iter().map(resource).collect()
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn helm_release_installs_upgrades_and_leaves_nothing() {
    let lab = Sandbox::new(Helm::V3);
    let product = Product::new(&lab);
    let release = |version: u8| {
        let (chart, version) = (product.chart.to_string(), format!("{version}.0.0"));
        json!({"helm_release": {"op": {"name": "op", "namespace": lab.id, "chart": chart, "version": version}}})
    };
    product.install_and_upgrade(|version| drop(tofu(&lab, "apply", "helm", &release(version))));
    let hooks = lab.helm("get hooks op").output();
    assert!(hooks.contains("pre-delete") && !hooks.contains("hook-output-log-policy"), "{hooks}");

    tofu(&lab, "destroy", "helm", &release(2));
    product.assert_gone();
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn kubernetes_manifest_installs_upgrades_and_leaves_nothing() {
    let lab = Sandbox::new(Helm::V3);
    let product = Product::new(&lab);
    let chart = format!("op {} --no-hooks --set bookend.install.alongside=true", product.chart);
    let resources = || json!({"kubernetes_manifest": manifests(&lab, lab.render(&chart))});
    product.install_and_upgrade(|_| {
        bookend("prepare --plan -", &lab.helm(&format!("template {chart}")).output()).ok();
        tofu(&lab, "apply", "kubernetes", &resources());
    });
    let again = tofu(&lab, "apply", "kubernetes", &resources());
    assert!(again.contains("0 added, 0 changed, 0 destroyed"), "{again}");

    bookend(&format!("teardown --release op --namespace {}", lab.id), "").ok();
    tofu(&lab, "destroy", "kubernetes", &resources());
    product.assert_gone();
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn kubernetes_manifest_with_the_hooks_left_in_tears_nothing_down_and_leaves_no_pod() {
    let lab = Sandbox::new(Helm::V3);
    let resources = json!({"kubernetes_manifest": manifests(&lab, lab.render(&format!("op {}", scene(&lab))))});
    let before = lab.inventory();
    tofu(&lab, "apply", "kubernetes", &resources);
    await_success(&lab, "op-host-bookend-teardown");
    let log = lab.kubectl("logs job/op-host-bookend-teardown").ok();
    assert!(is_intact(&lab) && log.contains("no uninstall") && log.contains("Terraform"), "{log}");

    await_success(&lab, "op-host-bookend-install");
    tofu(&lab, "destroy", "kubernetes", &resources);
    lab.assert_inventory(&before, &[]);
}
