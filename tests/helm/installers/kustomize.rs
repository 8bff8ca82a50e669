//! Real kustomize with `helmCharts`, which renders with no cluster. kubectl applies the result.

use std::fs;

use serde_json::json;

use super::product::Product;
use crate::harness::{Helm, Sandbox, bookend, shell};

on_both_helms!(it_installs_upgrades_and_leaves_nothing);

/// The commands are those of docs/guides/installers.md.
fn it_installs_upgrades_and_leaves_nothing(helm: Helm) {
    let lab = Sandbox::new(helm);
    let product = Product::new(&lab);
    let dir = product.chart.0.parent().unwrap();
    let chart = json!({"name": "host", "releaseName": "op", "namespace": lab.id, "skipHooks": true,
        "valuesInline": {"bookend": {"install": {"alongside": true}}}});
    let kustomization = json!({"helmGlobals": {"chartHome": "."}, "helmCharts": [chart]});
    fs::write(dir.join("kustomization.yaml"), kustomization.to_string()).unwrap();
    let build = format!("kustomize build --enable-helm --helm-command {} {}", helm.program(), dir.display());

    product.install_and_upgrade(|_| {
        let manifest = shell(&build).output();
        bookend("prepare --plan -", &manifest).ok();
        lab.kubectl("delete jobs --selector bookend.dev/plan=op-host").ok();
        lab.kubectl_anywhere("apply --filename -", &manifest).ok();
        lab.kubectl("wait jobs --selector bookend.dev/plan=op-host --for condition=Complete --timeout 2m").ok();
    });

    bookend(&format!("teardown --release op --namespace {}", lab.id), "").ok();
    lab.kubectl_anywhere("delete --ignore-not-found --filename -", &shell(&build).output()).ok();
    product.assert_gone();
}
