//! `--purge`, and what it leaves to others.

use super::*;
use crate::{
    harness::{Helm, finalizers},
    lifecycle::create_network,
};

on_helm3!(
    a_chart_that_only_has_rights_on_a_kind_takes_nothing_of_it,
    a_purge_lets_the_operator_clean_up_and_leaves_nothing,
    it_takes_no_kind_that_another_program_follows_or_that_was_there_before
);
on_helm4!(
    it_forces_no_finalizer_of_an_operator_that_runs_but_is_not_ready,
    a_second_installation_keeps_all_that_it_shares
);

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

fn it_forces_no_finalizer_of_an_operator_that_runs_but_is_not_ready(helm: Helm) {
    let trial = Trial::new(helm, "templates/crds.yaml");
    let lab = &trial.lab;
    give_it_a_pod(&trial, "readinessProbe: {tcpSocket: {port: 1}}");
    let before = lab.inventory();
    trial.helm("install blue CHART").ok();
    trial.write_as("kubectl", "net.example.com/v1 Widget USERS/precious | spec: {a: 1}");
    trial.write_as("manager", "net.example.com/v1 Widget USERS/precious finalizers: [net.example.com/cleanup] |");
    trial.write_as("manager", &format!("v1 PersistentVolumeClaim USERS/data {} | {CLAIM}", owned_by(&widget(&trial))));
    await_the_pod(&trial);

    let flags = format!("blue --namespace {} --helm {} --purge --yes", lab.id, helm.program());
    let output = crate::harness::interrupted(&format!("uninstall {flags}"), "held by the finalizer");
    assert_says(&output, &["the data of these claims would be lost: persistentvolumeclaims/data"]);
    assert_eq!(finalizers(&widget(&trial)).len(), 1);

    lab.kubectl(&trial.fill("scale deployment blue-BRAND-operator --replicas 0")).ok();
    eventually("the end of the pod", || lab.list("pods").is_empty());
    assert_says(&uninstall(lab, "blue", "--purge --dry-run").ok(), &["would go without its clean-up"]);

    // The user thinks better of it. The widget is past saving, but its data is not.
    assert_says(&uninstall(lab, "blue", "--yes").ok(), &["are being deleted already"]);
    lab.assert_inventory(&before, &["/data"]);
}

fn it_takes_no_kind_that_another_program_follows_or_that_was_there_before(helm: Helm) {
    let trial = Trial::new(helm, "crds/crds.yaml");
    let (lab, id) = (&trial.lab, &trial.lab.id);
    // The chart is not named after the kinds' group.
    trial.chart.write("Chart.yaml", &format!("{{apiVersion: v2, name: x{}, version: 1.0.0}}", &id[2..]));
    lab.apply(crate::draft::trial::CRDS.split("---").next().unwrap());
    trial.write_as("kubectl", "net.example.com/v1 Widget USERS/precious | spec: {a: 1}");
    trial.write_as(
        "kubectl",
        &format!(
            "rbac.authorization.k8s.io/v1 ClusterRole /{id}-viewer | rules: [{{apiGroups: [net.example.com], resources: [globes], verbs: [watch]}}]
             rbac.authorization.k8s.io/v1 ClusterRoleBinding /{id}-viewer | roleRef: {{kind: ClusterRole, name: {id}-viewer}}, subjects: [{{kind: ServiceAccount, name: default, namespace: USERS}}]
             apps/v1 Deployment USERS/viewer | spec: {{replicas: 0, selector: {{matchLabels: {{a: b}}}}, template: {{metadata: {{labels: {{a: b}}}}, spec: {{containers: [{{{SLEEPER}}}]}}}}}}"
        ),
    );
    let created =
        get(CRDS, "", &trial.fill(WIDGETS))["metadata"]["creationTimestamp"].as_str().unwrap().parse().unwrap();
    eventually("the next second", || jiff::Timestamp::now().duration_since(created).as_secs() >= 1);
    trial.helm("install blue CHART").ok();

    let output = uninstall(lab, "blue", "--purge --yes").ok();
    assert_says(&output, &["is older than the release", "deployments.apps/viewer in"]);
    assert!(widget(&trial).is_object() && has_crd(&trial, "globes.net.example.com"));

    // Helm has created the other CRD, if a moment before it took the time of an install.
    lab.kubectl(&trial.fill("delete deployment viewer --namespace USERS")).ok();
    trial.helm("install blue CHART").ok();
    uninstall(lab, "blue", "--purge --yes").ok();
    assert!(widget(&trial).is_object() && !has_crd(&trial, "globes.net.example.com"));
}

fn a_chart_that_only_has_rights_on_a_kind_takes_nothing_of_it(helm: Helm) {
    let trial = Trial::new(helm, "later/crds.yaml");
    trial.chart.write("Chart.yaml", &format!("{{apiVersion: v2, name: x{}, version: 1.0.0}}", &trial.lab.id[2..]));
    trial.helm("install blue CHART").ok();
    trial.lab.apply(crate::draft::trial::CRDS);
    trial.write_as("kubectl", "net.example.com/v1 Widget USERS/precious | spec: {a: 1}");
    trial.write_as("manager", "net.example.com/v1 Widget USERS/precious finalizers: [net.example.com/cleanup] |");
    uninstall(&trial.lab, "blue", "--purge --yes").ok();
    assert!(widget(&trial)["metadata"]["deletionTimestamp"].is_null() && finalizers(&widget(&trial)).len() == 1);
}

fn a_second_installation_keeps_all_that_it_shares(helm: Helm) {
    let trial = Trial::new(helm, "templates/crds.yaml");
    let lab = &trial.lab;
    in_use(&trial);
    fs::remove_file(trial.chart.0.join("templates/crds.yaml")).unwrap();
    trial.helm("install green CHART --namespace USERS").ok();

    assert_says(&uninstall(lab, "blue", "--purge --yes").ok(), &["another installation is there"]);
    assert_eq!(finalizers(&widget(&trial)).len(), 1);
    assert!(has_crd(&trial, "globes.net.example.com"));

    // The last one takes the finalizers along.
    bookend(&format!("uninstall green --namespace {} --yes", trial.users), "").ok();
    assert!(widget(&trial).is_object() && finalizers(&widget(&trial)).is_empty());

    // The release that the CRDs name is gone, so a purge may take them.
    trial.helm("install green CHART --namespace USERS").ok();
    bookend(&format!("uninstall green --namespace {} --purge --yes", trial.users), "").ok();
    assert!(!has_crd(&trial, WIDGETS));
}
