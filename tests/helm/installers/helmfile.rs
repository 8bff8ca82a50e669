//! Real helmfile, which runs the Helm command.

use std::fs;

use serde_json::{Value, json};

use super::product::Product;
use crate::harness::{Helm, Sandbox, shell};

/// `release` has the keys to add to the release's entry.
fn lifecycle(lab: &Sandbox, mut release: Value, check: impl Fn()) {
    let (product, dir) = (Product::new(lab), lab.dir.path());
    let entry = json!({"name": "op", "namespace": lab.id, "chart": product.chart.to_string(), "wait": true});
    json_patch::merge(&mut release, &entry);
    let state = format!("helmBinary: {}\nreleases:\n  - {release}\n", lab.helm.program());
    fs::write(dir.join("helmfile.yaml"), state).unwrap();
    let helmfile = |command| shell(&format!("cd {} && HOME=$PWD TMPDIR=$PWD helmfile {command}", dir.display())).ok();

    product.install_and_upgrade(|_| drop(helmfile("sync")));
    check();
    helmfile("destroy");
    product.assert_gone();
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn it_installs_upgrades_and_leaves_nothing() {
    lifecycle(&Sandbox::new(Helm::V4), json!({}), || ());
}

/// For a patch, helmfile renders the chart with no cluster and installs a new chart made of the result.
#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn with_a_patch_it_installs_upgrades_and_leaves_nothing() {
    let lab = Sandbox::new(Helm::V3);
    let metadata = json!({"name": "op-host", "labels": {"patched": "by-helmfile"}});
    let patch = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata});
    lifecycle(&lab, json!({"strategicMergePatches": [patch]}), || {
        assert_eq!(lab.get("deployments.apps", "op-host")["metadata"]["labels"]["patched"], "by-helmfile");
    });
}
