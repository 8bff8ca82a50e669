//! By default nothing of a user's, or of another program's, is lost.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use super::*;
use crate::harness::{Helm, Server, finalizers, shell};

on_both_helms!(users_data_outlasts_the_charts_crds_namespace_and_claims_and_a_new_install_works);
on_helm3!(a_second_run_looks_again_whatever_has_happened_since, only_a_finalizer_that_is_proven_the_operators_is_taken);
on_helm4!(
    what_serves_a_users_object_stays_though_it_has_no_owner,
    a_chart_with_a_plan_keeps_its_data_too_and_needs_no_image
);

const ROLES: &str = "clusterroles.rbac.authorization.k8s.io";

fn claim(name: &str) -> String {
    format!("---\napiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {{name: {name}}}\n{CLAIM}\n")
}

fn users_data_outlasts_the_charts_crds_namespace_and_claims_and_a_new_install_works(helm: Helm) {
    let trial = Trial::new(helm, "templates/crds.yaml");
    let (lab, id) = (&trial.lab, &trial.lab.id);
    let namespace = |name: &str| format!("---\napiVersion: v1\nkind: Namespace\nmetadata: {{name: {id}-{name}}}\n");
    let marked = "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: marked}\n".to_owned();
    let hook =
        "---\napiVersion: v1\nkind: ServiceAccount\nmetadata: {name: hook, annotations: {helm.sh/hook: post-delete}}\n";
    let shared = "---\napiVersion: v1\nkind: ServiceAccount\nmetadata: {name: runner, annotations: {helm.sh/hook: pre-install}}\n";
    let more = [namespace("used"), namespace("empty"), claim("charts"), marked, hook.into(), shared.into()];
    trial.chart.write("templates/more.yaml", &more.concat());
    let before = lab.inventory();
    in_use(&trial);
    trial.write_as("backup", "net.example.com/v1 Widget USERS/precious finalizers: [backup.test/hold] |");
    let owned = owned_by(&lab.get("deployments.apps", &trial.fill("blue-BRAND-operator")));
    trial.write_as("manager", &format!("v1 Secret {id}/key {owned} | stringData: {{a: b}}"));
    // Another kubebuilder operator may make this for a user's object that is called like the release.
    trial.write_as(
        "manager",
        &format!("coordination.k8s.io/v1 Lease {id}/blue-agent | spec: {{holderIdentity: other}}"),
    );
    trial.write_as("kubectl", &format!("v1 ConfigMap {id}-used/users | data: {{a: b}}"));
    lab.kubectl("annotate configmap marked helm.sh/resource-policy=keep").ok();

    let in_use = lab.inventory();
    assert_eq!(uninstall(lab, "blue", "").code, Some(2), "there is nobody to ask");
    let shown = uninstall(lab, "blue", "--dry-run").ok();
    assert_says(&shown, &["on context lab", "post-delete hooks: ServiceAccount hook", "would release 2 widgets"]);
    assert_says(&shown, &["holds objects that stay", "secrets/key", "keeps persistentvolumeclaims charts"]);
    assert!(lab.inventory().is_superset(&in_use) && finalizers(&widget(&trial)).len() == 2);

    uninstall(lab, "blue", "--yes").ok();
    assert_eq!(finalizers(&widget(&trial)), ["backup.test/hold"]);
    assert!(lab.get("secrets", "key")["metadata"]["ownerReferences"].is_null());
    assert!(get(ROLES, "", &trial.fill("blue-BRAND-operator-private")).is_null());
    let used = format!("{id}-used");
    lab.assert_inventory(
        &before,
        &["//widgets.", "/precious", "/default", "/key", "/charts", "/marked", "/blue-agent", "/runner", &used],
    );
    trial.helm("install blue CHART").ok();
    assert!(widget(&trial)["metadata"]["deletionTimestamp"].is_null());
    lab.kubectl(&format!("delete namespace {used} {id}-empty --wait=false")).ok();
}

fn a_second_run_looks_again_whatever_has_happened_since(helm: Helm) {
    let trial = Trial::new(helm, "templates/crds.yaml");
    let (lab, id) = (&trial.lab, &trial.lab.id);
    add_failing_hook(&trial, "pre-delete");
    let before = lab.inventory();
    in_use(&trial);

    // A run that fails before Helm has deleted anything takes back what it did.
    uninstall(lab, "blue", "--yes").fails("bookend why --release blue");
    let checks = get(
        "validatingwebhookconfigurations.admissionregistration.k8s.io",
        "",
        &trial.fill("blue-BRAND-operator-checks"),
    );
    assert_eq!(checks["webhooks"][0]["failurePolicy"], "Fail");
    assert!(!lab.inventory().iter().any(|entry| entry.contains("bookend")));

    // One that is killed leaves its journal, and the release then gets more to lose.
    assert_eq!(uninstall_through(&trial, "kill -KILL $PPID", "").code, None);
    trial.helm("rollback blue 1").ok();
    let set = format!(
        "---\napiVersion: apps/v1\nkind: StatefulSet\nmetadata: {{name: db}}\nspec: {{selector: {{matchLabels: {{a: b}}}}, \
         persistentVolumeClaimRetentionPolicy: {{whenDeleted: Delete}}, volumeClaimTemplates: [{{metadata: {{name: data}}, {CLAIM}}}], \
         template: {{metadata: {{labels: {{a: b}}}}, spec: {{containers: [{{{SLEEPER}}}]}}}}}}\n"
    );
    trial.chart.write("templates/more.yaml", &(claim("later") + &set));
    trial.helm("upgrade blue CHART").ok();
    trial.helm("uninstall blue").fails("Invalid");
    eventually("the set's claim", || {
        lab.get("persistentvolumeclaims", "data-db-0")["metadata"]["ownerReferences"].is_array()
    });
    trial.write_as("manager", &format!("v1 Secret {id}/key {} |", owned_by(&lab.get("statefulsets.apps", "db"))));

    uninstall(lab, "blue", "--yes -- --no-hooks").ok();
    lab.assert_inventory(&before, &["//widgets.", "/precious", "/default", "/later", "/data-db-0", "/key"]);
    assert!(lab.get("persistentvolumeclaims", "data-db-0")["metadata"]["deletionTimestamp"].is_null());
}

fn only_a_finalizer_that_is_proven_the_operators_is_taken(helm: Helm) {
    let trial = Trial::new(helm, "templates/crds.yaml");
    let lab = &trial.lab;
    in_use(&trial);
    let all = "finalizers: [net.example.com/cleanup, bare-word, nobodys.invalid/hold]";
    trial.write_as("manager", &format!("net.example.com/v1 Widget USERS/precious {all} |"));

    // An account that cannot see the widgets would leave them stuck.
    lab.kubectl("create rolebinding tenant --clusterrole admin --user tenant").ok();
    assert_eq!(uninstall(lab, "blue", "--yes --as tenant").code, Some(4));
    trial.helm("status blue").ok();

    let output = uninstall(lab, "blue", "--yes").fails("the finalizer nobodys.invalid/hold is left on 1 widgets");
    assert_eq!(finalizers(&widget(&trial)), ["nobodys.invalid/hold"]);
    shell(output.lines().find(|line| line.contains("BOOKEND_PLAN=")).unwrap()).ok();
    assert!(finalizers(&widget(&trial)).is_empty());
}

fn what_serves_a_users_object_stays_though_it_has_no_owner(helm: Helm) {
    let trial = Trial::new(helm, "templates/crds.yaml");
    let (lab, id) = (&trial.lab, &trial.lab.id);
    let operator = trial.read("templates/operator.yaml").replace("[secrets, ", "[serviceaccounts, secrets, ");
    trial.chart.write("templates/operator.yaml", &operator);
    let before = lab.inventory();
    in_use(&trial);
    let binding = trial.fill("roleRef: {kind: ClusterRole, name: blue-BRAND-operator-private}");
    trial.write_as("kubectl", &format!("net.example.com/v1 Widget {id}/beside | spec: {{a: 1}}"));
    trial.write_as(
        "manager",
        &format!(
            "v1 ServiceAccount {id}/BRAND-pod labels: {{a: b}} |
             v1 Secret {id}/BRAND-password | stringData: {{a: b}}
             rbac.authorization.k8s.io/v1 RoleBinding {id}/pod | {binding}, subjects: [{{kind: ServiceAccount, name: BRAND-pod}}]"
        ),
    );
    // This stands for the widget's own pod, which has a finalizer under the operator's domain too.
    let patch =
        json!([{"op": "add", "path": "/metadata/finalizers", "value": [trial.fill("net.example.com/cleanup")]}]);
    let answer = json!({"allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch.to_string())});
    let pod = Server::new(move |_| Some(answer.clone()));
    let webhook = json!({
        "name": "pod.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "clientConfig": pod.client,
        "failurePolicy": "Ignore", "objectSelector": {"matchLabels": {"has": "pod"}},
        "rules": [{"apiGroups": ["net.example.com"], "apiVersions": ["v1"], "resources": ["widgets"], "operations": ["UPDATE"]}],
    });
    trial.write_as(
        "kubectl",
        &format!("admissionregistration.k8s.io/v1 MutatingWebhookConfiguration /{id}-pod | webhooks: [{webhook}]"),
    );
    eventually("the pod's finalizer", || {
        lab.kubectl(&format!("label {WIDGETS} beside --overwrite has=pod try={}", fastrand::u32(..))).ok();
        !finalizers(&lab.get(WIDGETS, "beside")).is_empty()
    });

    let output = uninstall(lab, "blue", "--yes").ok();
    assert_says(&output, &["they may serve users' objects", "a controller that outlives the release"]);
    assert!(!output.contains("kubectl delete secrets") && finalizers(&widget(&trial)).is_empty(), "{output}");
    let staying = ["//widgets.", "/precious", "/default", "/beside", "-pod", "/pod", "-password"];
    assert!(get(ROLES, "", &trial.fill("blue-BRAND-operator-private")).is_object());
    lab.assert_inventory(&before, &staying);
    lab.kubectl(&format!("delete mutatingwebhookconfiguration {id}-pod")).ok();
}

fn a_chart_with_a_plan_keeps_its_data_too_and_needs_no_image(helm: Helm) {
    let lab = Sandbox::new(helm);
    let (host, before) = (lab.host(), lab.inventory());
    let values = lab.values(&format!(
        "{{objects: [{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: data}}, {CLAIM}}}],
          bookend: {{plan: {{defaults: [{{object: {{apiVersion: v1, kind: ConfigMap, metadata: {{name: made}}}}}}]}}}}}}"
    ));
    lab.helm(&format!("install op {host} {values}")).ok();
    lab.helm(&format!("upgrade op {host} {values} --no-hooks --set bookend.image.tag=missing")).ok();
    assert_says(&uninstall(&lab, "op", "--yes").ok(), &["has a bookend plan", "cannot be pulled"]);
    lab.assert_inventory(&before, &["/data"]);
}
