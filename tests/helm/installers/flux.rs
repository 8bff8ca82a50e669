//! An imitation of Flux, after the source of helm-controller 1.6.3. Flux itself is not run.
//!
//! It is the Helm 4 command under the controller's field manager, with the flags that match its defaults and
//! a post-renderer that adds its labels. The controller waits with code of its own, which this lacks.

use std::fs;

use serde_json::json;

use super::{product::Product, source_crd};
use crate::{
    harness::{Helm, Sandbox},
    proof::{is_intact, scene},
};

const NAME_LABEL: &str = "helm.toolkit.fluxcd.io/name";
const WAIT: &str = "--wait --wait-for-jobs --force-conflicts";
/// The controller's Helm has no commit, so `auto` is `false` there. OpenTofu's test shows that of a real library.
const RENDER: &str = "--take-ownership --skip-crds --post-renderer origin --set bookend.jobs.printLogs=false";

const DELETE: &str = "delete helmreleases.helm.toolkit.fluxcd.io op --wait=false";

fn create_helm_release(lab: &Sandbox) {
    lab.apply(&source_crd("helm.toolkit.fluxcd.io/v2", "HelmRelease"));
    let metadata = "{name: op, finalizers: [finalizers.fluxcd.io]}";
    lab.apply(&format!("{{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {metadata}}}"));
    install_post_renderer(lab);
}

/// Installs the Helm plugin `origin`, which adds the labels.
fn install_post_renderer(lab: &Sandbox) {
    let dir = lab.dir.path().join("helm/plugins/origin");
    let command = json!({"platformCommand": [{"command": "sh", "args": [dir.join("run")]}]});
    let plugin = json!({"apiVersion": "v1", "type": "postrenderer/v1", "name": "origin", "version": "1.0.0",
        "runtime": "subprocess", "runtimeConfig": command});
    let labels = json!({NAME_LABEL: "op", "helm.toolkit.fluxcd.io/namespace": lab.id});
    fs::create_dir_all(&dir).unwrap();
    for (file, text) in [
        ("plugin.yaml", plugin.to_string()),
        ("kustomization.yaml", json!({"resources": ["all.yaml"], "labels": [{"pairs": labels}]}).to_string()),
        ("run", format!("cd {} && cat >all.yaml && kustomize build\n", dir.display())),
    ] {
        fs::write(dir.join(file), text).unwrap();
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn it_installs_upgrades_remediates_retries_a_refused_uninstall_and_leaves_nothing() {
    let lab = Sandbox::new(Helm::V4);
    let (product, flux) = (Product::new(&lab), lab.helm_as("helm-controller"));
    create_helm_release(&lab);
    let release = format!("op {} {RENDER} {WAIT}", product.chart);
    product.install_and_upgrade(|version| {
        flux.run(&format!("{} {release}", if version == 1 { "install" } else { "upgrade --reset-values" })).ok();
    });
    let plan = &lab.get("configmaps", "op-host-bookend-plan")["metadata"];
    assert_eq!(plan["labels"][NAME_LABEL], "op");
    assert_eq!(plan["managedFields"][0]["manager"], "helm-controller");
    assert!(flux.run("get hooks op").output().contains(NAME_LABEL), "the hooks were not post-rendered");
    // Drift is what a server-side apply of the release's manifest would change.
    let diff = "diff --server-side --force-conflicts --field-manager drift --filename -";
    lab.kubectl_anywhere(diff, &flux.run("get manifest op").output()).ok();

    let invalid = lab.values("objects: [{apiVersion: v1, kind: Secret, metadata: {name: Invalid}}]");
    flux.run(&format!("upgrade --reset-values {release} {invalid}")).fails("Invalid");
    flux.run(&format!("rollback op 2 {WAIT}")).ok();

    lab.kubectl(DELETE).ok();
    lab.kubectl("create configmap veto").ok();
    flux.run("uninstall op --wait").fails("op-host-bookend-teardown");
    product.assert_runs(2);
    lab.kubectl("delete configmap veto").ok();
    flux.run("uninstall op --wait").ok();
    product.assert_gone();
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn only_the_deletion_of_the_helm_release_or_an_admins_word_in_its_absence_tears_down() {
    const VOUCHED: &str = r#"--set-json 'bookend.commonAnnotations={"bookend.dev/uninstallers": "helm-controller"}'"#;
    const BLIND: &str = "--set bookend.rbac.safetyChecks=false";
    let lab = Sandbox::new(Helm::V4);
    let (chart, flux) = (scene(&lab), lab.helm_as("helm-controller"));
    create_helm_release(&lab);
    let survives = |flags: &str| {
        flux.run(&format!("install op {chart} {RENDER} {WAIT} {flags}")).ok();
        flux.run("uninstall op --wait").ok();
        is_intact(&lab)
    };
    assert!(survives(VOUCHED), "a remediation");
    lab.kubectl(DELETE).ok();
    assert!(survives(BLIND), "with no right to look");
    assert!(!survives(&format!("{BLIND} {VOUCHED}")));
}
