//! `bookend uninstall`, on charts that have never heard of bookend and on one that has a plan.

use std::{fs, os::unix::fs::PermissionsExt};

use crate::{
    draft::trial::Trial,
    harness::{Helm, Outcome, Sandbox, bookend, eventually, finalizers, get, shell},
    lifecycle::create_network,
};

on_both_helms!(users_data_outlasts_the_charts_crds_namespace_and_claims_and_a_new_install_works);
on_helm3!(a_purge_lets_the_operator_clean_up_and_leaves_nothing, a_kind_that_is_no_longer_served_is_no_obstacle);
on_helm4!(it_goes_on_after_it_was_killed_once_helm_had_ended, a_plan_whose_image_cannot_be_pulled_is_run_from_here);

const CLAIM: &str = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1}}, storageClassName: ''}";

fn uninstall(lab: &Sandbox, release: &str, flags: &str) -> Outcome {
    bookend(&format!("uninstall {release} --namespace {} --helm {} {flags}", lab.id, lab.helm.program()), "")
}

fn widget(trial: &Trial) -> serde_json::Value {
    get(&trial.fill("widgets.net.example.com"), &trial.users, "precious")
}

/// Installs the chart, and acts for its operator and for a user.
fn in_use(trial: &Trial) {
    trial.helm("install blue CHART").ok();
    trial.start_operator(&trial.lab.id, "blue-BRAND-operator");
    trial.write_as("kubectl", "net.example.com/v1 Widget USERS/precious | spec: {a: 1}");
    trial.write_as("backup", "net.example.com/v1 Widget USERS/precious finalizers: [backup.test/hold] |");
    trial.write_as("manager", "net.example.com/v1 Widget USERS/precious finalizers: [net.example.com/cleanup] |");
}

fn users_data_outlasts_the_charts_crds_namespace_and_claims_and_a_new_install_works(helm: Helm) {
    let trial = Trial::new(helm, "templates/crds.yaml");
    let (lab, id) = (&trial.lab, &trial.lab.id);
    let namespace = |name: &str| format!("---\napiVersion: v1\nkind: Namespace\nmetadata: {{name: {id}-{name}}}\n");
    let claim = format!("---\napiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {{name: charts}}\n{CLAIM}\n");
    trial.chart.write("templates/more.yaml", &[namespace("used"), namespace("empty"), claim].concat());
    let before = lab.inventory();
    in_use(&trial);
    let operator = trial.fill("blue-BRAND-operator");
    let uid = &lab.get("deployments.apps", &operator)["metadata"]["uid"];
    let owned = format!("ownerReferences: [{{apiVersion: apps/v1, kind: Deployment, name: {operator}, uid: {uid}}}]");
    trial.write_as("manager", &format!("v1 Secret {id}/key {owned} | stringData: {{a: b}}"));
    trial.write_as("kubectl", &format!("v1 ConfigMap {id}-used/users | data: {{a: b}}"));

    let in_use = lab.inventory();
    assert_eq!(uninstall(lab, "blue", "").code, Some(2), "there is nobody to ask");
    let shown = uninstall(lab, "blue", "--dry-run").ok();
    for expected in ["would release", "stays, since it holds", "secrets/key", "persistentvolumeclaims/charts"] {
        assert!(shown.contains(expected), "{expected} is not in:\n{shown}");
    }
    assert!(lab.inventory().is_superset(&in_use) && finalizers(&widget(&trial)).len() == 2);

    uninstall(lab, "blue", "--yes").ok();
    assert_eq!(finalizers(&widget(&trial)), ["backup.test/hold"]);
    let used = format!("{id}-used");
    let staying = ["//widgets.", "/precious", "/default", "/key", "/charts", &used];
    lab.assert_inventory(&before, &staying);
    trial.helm("install blue CHART").ok();
    assert!(widget(&trial)["metadata"]["deletionTimestamp"].is_null());
    lab.kubectl(&format!("delete namespace {used} {id}-empty --wait=false")).ok();
}

fn a_purge_lets_the_operator_clean_up_and_leaves_nothing(helm: Helm) {
    let lab = Sandbox::new(helm);
    let (chart, users) = (lab.example("acme"), lab.namespace("users"));
    // Other tests install this operator too, and it would take them for second installations.
    let deployment = fs::read_to_string(chart.0.join("templates/operator-deployment.yaml")).unwrap();
    let labelled = format!("metadata:\n  labels: {{app: acme-{}}}\n", lab.id);
    chart.write("templates/operator-deployment.yaml", &deployment.replacen("metadata:\n", &labelled, 1));
    let description = fs::read_to_string(chart.0.join("Chart.yaml")).unwrap();
    chart.write("Chart.yaml", &description.replace("name: acme", &format!("name: {}", &lab.id[2..])));
    let before = lab.inventory();
    lab.helm(&format!("install op {chart} --wait --set bookend.enabled=false")).ok();
    create_network(&lab, &users, "blue", &[]);
    lab.apply("{apiVersion: acme.io/v1, kind: Policy, metadata: {name: users}}");
    eventually("the policy's ConfigMap", || lab.get("configmaps", "policy-users").is_object());

    let shown = uninstall(&lab, "op", "--purge --yes").ok();
    assert!(shown.contains(&lab.localize("would delete 1 networks.acme.io")) && !shown.contains("forced"), "{shown}");
    lab.await_event(&lab.id, "users", "CleanedUp");
    lab.assert_inventory(&before, &[]);
}

fn a_kind_that_is_no_longer_served_is_no_obstacle(helm: Helm) {
    let trial = Trial::new(helm, "crds/crds.yaml");
    let before = trial.lab.inventory();
    trial.helm("install blue CHART").ok();
    trial.lab.kubectl("delete crd widgets.net.example.com").ok();
    let first = trial.lab.get("secrets", "sh.helm.release.v1.blue.v1");
    uninstall(&trial.lab, "blue", "--yes -- --keep-history").ok();
    assert_eq!(trial.lab.get("secrets", "sh.helm.release.v1.blue.v1")["data"], first["data"]);
    trial.lab.assert_inventory(&before, &["//globes.", "blue.v1", "blue.v2"]);
}

fn it_goes_on_after_it_was_killed_once_helm_had_ended(helm: Helm) {
    let trial = Trial::new(helm, "crds/crds.yaml");
    let before = trial.lab.inventory();
    in_use(&trial);
    let killing = trial.path("killing-helm");
    fs::write(&killing, format!("#!/bin/sh\n{} \"$@\" && [ $1 = version ] || kill -KILL $PPID\n", helm.program()))
        .unwrap();
    fs::set_permissions(&killing, fs::Permissions::from_mode(0o755)).unwrap();
    let killed = bookend(&format!("uninstall blue --namespace {} --helm {killing} --yes", trial.lab.id), "");
    assert_eq!((killed.code, finalizers(&widget(&trial)).len()), (None, 2), "{}", killed.stdout);
    trial.helm("status blue").fails("not found");

    uninstall(&trial.lab, "blue", "--yes --purge").fails("was begun without --purge");
    uninstall(&trial.lab, "blue", "--yes").ok();
    assert_eq!(finalizers(&widget(&trial)), ["backup.test/hold"]);
    trial.lab.assert_inventory(&before, &["//widgets.", "//globes.", "/precious"]);
    uninstall(&trial.lab, "blue", "--yes").fails("no release blue");
}

fn a_plan_whose_image_cannot_be_pulled_is_run_from_here(helm: Helm) {
    let lab = Sandbox::new(helm);
    let (host, before) = (lab.host(), lab.inventory());
    let values = lab
        .values("bookend: {plan: {defaults: [{object: {apiVersion: v1, kind: ConfigMap, metadata: {name: made}}}]}}");
    lab.helm(&format!("install op {host} {values}")).ok();
    lab.helm(&format!("upgrade op {host} {values} --no-hooks --set bookend.image.tag=missing")).ok();
    assert!(uninstall(&lab, "op", "--yes").ok().contains("cannot be pulled"));
    lab.assert_inventory(&before, &[]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_pending_release_needs_unlock_and_a_driver_that_cannot_be_read_is_refused() {
    let lab = Sandbox::new(Helm::V3);
    let (host, before) = (lab.host(), lab.inventory());
    let waiting =
        "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, CLAIM}".replace("CLAIM", CLAIM);
    let values = lab.values(&format!("{{objects: [{waiting}], bookend: {{enabled: false}}}}"));
    let mut install = std::process::Command::new("helm3");
    install.args(shlex::split(&format!("install op {host} {values} --wait --namespace {}", lab.id)).unwrap());
    let mut install = install.env("KUBECONFIG", crate::harness::kubeconfig()).spawn().unwrap();
    eventually("the claim", || lab.get("persistentvolumeclaims", "data").is_object());
    install.kill().and_then(|()| install.wait()).unwrap();

    assert_eq!(uninstall(&lab, "op", "--yes").code, Some(3));
    shell(&format!("HELM_DRIVER=sql bookend uninstall op --namespace {} --yes --unlock", lab.id)).fails("driver sql");
    uninstall(&lab, "op", "--yes --unlock -- --namespace other").fails("cannot come after");
    uninstall(&lab, "op", "--yes --unlock").ok();
    lab.assert_inventory(&before, &["/data"]);
}
