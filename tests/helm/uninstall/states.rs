//! Releases that are not simply deployed, and runs that end midway.

use super::*;
use crate::harness::{Helm, finalizers, shell};

on_both_helms!(a_kind_that_is_no_longer_served_is_no_obstacle, it_goes_on_after_helm_or_itself_was_killed);
on_helm3!(
    what_only_the_revision_before_a_failed_upgrade_has_goes_too,
    a_release_that_helm_has_left_as_history_is_cleaned_up
);
on_helm4!(
    a_no_at_the_terminal_changes_nothing_and_says_so,
    a_post_delete_hook_that_fails_does_not_stop_the_clean_up,
    a_release_that_flux_would_install_again_is_refused
);

/// What users are left with.
const STAYING: [&str; 3] = ["//widgets.", "//globes.", "/precious"];

fn a_no_at_the_terminal_changes_nothing_and_says_so(helm: Helm) {
    let trial = Trial::new(helm, "crds/crds.yaml");
    in_use(&trial);
    let before = widget(&trial);
    let line = format!("bookend uninstall blue --namespace {}", trial.lab.id);
    let screen = shell(&format!("echo n | script --quiet --return --command '{line}' /dev/null")).fails("cancelled");
    assert_says(&screen, &["would release", "[y/N]", "; nothing changed"]);
    assert_eq!(widget(&trial), before);
    trial.helm("status blue").ok();
}

fn a_kind_that_is_no_longer_served_is_no_obstacle(helm: Helm) {
    let trial = Trial::new(helm, "crds/crds.yaml");
    let before = trial.lab.inventory();
    trial.helm("install blue CHART").ok();
    trial.lab.kubectl("delete crd widgets.net.example.com").ok();
    let first = trial.lab.get("secrets", "sh.helm.release.v1.blue.v1");
    assert_eq!(uninstall_through(&trial, "kill -KILL $PPID", "").code, None);
    assert_eq!(trial.lab.get("secrets", "sh.helm.release.v1.blue.v1"), first);
    assert_eq!(trial.lab.get("secrets", "sh.helm.release.v1.blue.v2")["metadata"]["labels"]["status"], "uninstalling");
    uninstall(&trial.lab, "blue", "--yes").ok();
    trial.lab.assert_inventory(&before, &["//globes."]);
}

fn it_goes_on_after_helm_or_itself_was_killed(helm: Helm) {
    let trial = Trial::new(helm, "crds/crds.yaml");
    add_failing_hook(&trial, "pre-delete");
    let before = trial.lab.inventory();
    in_use(&trial);
    // Helm gets as far as the operator and its rights, and with them goes the evidence.
    let delete = format!("kubectl delete deployment,clusterrolebinding blue-BRAND-operator -n {}", trial.lab.id);
    let midway = trial.fill(&format!("helm; {delete}; exit 1"));
    uninstall_through(&trial, &midway, "").fails("Helm's uninstall failed");
    let killed = uninstall_through(&trial, "helm && kill -KILL $PPID", "-- --no-hooks");
    assert_eq!((killed.code, finalizers(&widget(&trial)).len()), (None, 1), "{}", killed.stdout);
    trial.helm("status blue").fails("not found");

    uninstall(&trial.lab, "blue", "--yes").ok();
    assert!(finalizers(&widget(&trial)).is_empty());
    trial.lab.assert_inventory(&before, &STAYING);
    uninstall(&trial.lab, "blue", "--yes").fails("no release blue");
}

fn what_only_the_revision_before_a_failed_upgrade_has_goes_too(helm: Helm) {
    let trial = Trial::new(helm, "crds/crds.yaml");
    let before = trial.lab.inventory();
    in_use(&trial);
    add_failing_hook(&trial, "pre-upgrade");
    fs::remove_file(trial.chart.0.join("templates/operator.yaml")).unwrap();
    trial.helm("upgrade blue CHART").fails("Invalid");

    uninstall(&trial.lab, "blue", "--yes").ok();
    assert!(finalizers(&widget(&trial)).is_empty());
    // The hook of an earlier revision is only named.
    trial.lab.assert_inventory(&before, &[&STAYING[..], &["-hook"]].concat());
}

fn a_release_that_helm_has_left_as_history_is_cleaned_up(helm: Helm) {
    let trial = Trial::new(helm, "crds/crds.yaml");
    trial.helm("install blue CHART").ok();
    trial.write_as("kubectl", "net.example.com/v1 Widget USERS/precious | spec: {a: 1}");
    trial.write_as("manager", "net.example.com/v1 Widget USERS/precious finalizers: [net.example.com/cleanup] |");
    trial.helm("uninstall blue --keep-history").ok();

    assert_says(&uninstall(&trial.lab, "blue", "--yes").ok(), &["its history stays"]);
    assert!(widget(&trial).is_object() && finalizers(&widget(&trial)).is_empty());
    trial.helm("history blue").ok();
}

fn a_post_delete_hook_that_fails_does_not_stop_the_clean_up(helm: Helm) {
    let trial = Trial::new(helm, "crds/crds.yaml");
    add_failing_hook(&trial, "post-delete");
    let before = trial.lab.inventory();
    in_use(&trial);
    uninstall(&trial.lab, "blue", "--yes").fails("Helm's uninstall failed");
    assert!(finalizers(&widget(&trial)).is_empty());
    trial.lab.assert_inventory(&before, &STAYING);
}

fn a_release_that_flux_would_install_again_is_refused(helm: Helm) {
    let lab = Sandbox::new(helm);
    let (host, id) = (lab.host(), &lab.id);
    lab.apply(&crate::installers::source_crd("helm.toolkit.fluxcd.io/v2", "HelmRelease"));
    let source = |spec| {
        format!("{{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {{name: op}}, spec: {spec}}}")
    };
    lab.apply(&source("{suspend: false}"));
    let labels = format!("{{helm.toolkit.fluxcd.io/name: op, helm.toolkit.fluxcd.io/namespace: {id}}}");
    let object = format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a, labels: {labels}}}}}");
    lab.helm(&format!(
        "install op {host} {}",
        lab.values(&format!("{{objects: [{object}], bookend: {{enabled: false}}}}"))
    ))
    .ok();
    assert_eq!(uninstall(&lab, "op", "--yes").code, Some(3));
    lab.apply(&source("{suspend: true}"));
    uninstall(&lab, "op", "--dry-run").ok();
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_pending_release_needs_unlock_and_a_driver_that_cannot_be_read_is_refused() {
    let lab = Sandbox::new(Helm::V3);
    let (host, before) = (lab.host(), lab.inventory());
    let waiting = format!("{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: data}}, {CLAIM}}}");
    let values = lab.values(&format!("{{objects: [{waiting}], bookend: {{enabled: false}}}}"));
    let mut install = std::process::Command::new("helm3");
    install.args(shlex::split(&format!("install op {host} {values} --wait --namespace {}", lab.id)).unwrap());
    let install = install.env("KUBECONFIG", crate::harness::kubeconfig()).env("HELM_DRIVER", "configmap");
    let mut install = install.spawn().unwrap();
    eventually("the claim", || lab.get("persistentvolumeclaims", "data").is_object());
    install.kill().and_then(|()| install.wait()).unwrap();

    assert_eq!(uninstall(&lab, "op", "--yes").code, Some(3));
    shell(&format!("HELM_DRIVER=sql bookend uninstall op --namespace {} --yes --unlock", lab.id)).fails("driver sql");
    uninstall(&lab, "op", "--yes --unlock -- --namespace other").fails("cannot come after");
    assert_eq!(uninstall(&lab, "op", "--yes --unlock -- --no-such-flag").code, Some(2));
    uninstall(&lab, "op", "--yes --unlock").ok();
    lab.assert_inventory(&before, &["/data"]);
}
