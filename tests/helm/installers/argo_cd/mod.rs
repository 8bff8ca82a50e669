//! An imitation of Argo CD. Argo CD itself is not run.

mod controller;

use serde_json::json;

use self::controller::{ArgoCd, CASCADE};
use super::product::Product;
use crate::{
    harness::{Helm, Sandbox, shell},
    proof::{is_intact, scene},
};

const VOUCHED: &str =
    r#"--set-json 'bookend.commonAnnotations={"bookend.dev/uninstallers": "argocd-application-controller"}'"#;

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn it_installs_upgrades_retries_a_refused_deletion_and_leaves_nothing() {
    let lab = Sandbox::new(Helm::V4);
    let product = Product::new(&lab);
    let argo = ArgoCd::new(&lab, &product.chart, "");
    product.install_and_upgrade(|_| argo.sync());

    lab.kubectl("create configmap veto").ok();
    argo.delete(Some(CASCADE), json!({}));
    let log = argo.pre_delete().unwrap_err();
    assert!(log.contains("veto") && log.contains("bookend.dev/skip") && !log.contains("helm "), "{log}");
    product.assert_runs(2);

    lab.kubectl("delete configmap veto").ok();
    argo.pre_delete().unwrap();
    argo.finish_deletion();
    product.assert_gone();
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_deletion_that_keeps_the_objects_tears_nothing_down() {
    let lab = Sandbox::new(Helm::V3);
    let chart = scene(&lab);
    let argo = ArgoCd::new(&lab, &chart, VOUCHED);
    argo.sync();
    let before = lab.inventory();
    let keep = json!({"spec": {"syncPolicy": {"syncOptions": ["Delete=false"]}}});
    for (cascade, fields) in [(None, json!({})), (Some(CASCADE), keep)] {
        argo.delete(cascade, fields);
        let log = argo.pre_delete().unwrap();
        assert!(is_intact(&lab) && log.contains("without its objects"), "{log}");
        argo.finish_deletion();
    }
    lab.assert_inventory(&before, &[]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_deletion_that_has_to_be_confirmed_tears_down_only_once_it_is() {
    let lab = Sandbox::new(Helm::V4);
    let chart = scene(&lab);
    // Not even a plan that gives up on a failure may let the deletion go on without the teardown.
    let argo = ArgoCd::new(&lab, &chart, "--set bookend.plan.teardown.onFailure=continue");
    argo.sync();
    let resources = json!([{"kind": "ConfigMap", "requiresDeletionConfirmation": true}]);
    argo.delete(Some(&format!("{CASCADE}/foreground")), json!({"status": {"resources": resources}}));
    let log = argo.pre_delete().unwrap_err();
    assert!(is_intact(&lab) && log.contains("argocd app confirm-deletion op"), "{log}");

    let approval = format!("argocd.argoproj.io/deletion-approved={}", jiff::Timestamp::now());
    lab.kubectl(&format!("annotate applications.argoproj.io op {approval}")).ok();
    let log = argo.pre_delete().unwrap();
    assert!(!is_intact(&lab), "{log}");
    argo.finish_deletion();
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn with_no_right_to_read_the_application_nothing_is_torn_down() {
    let lab = Sandbox::new(Helm::V3);
    let chart = scene(&lab);
    let argo = ArgoCd::new(&lab, &chart, "--set bookend.rbac.safetyChecks=false");
    argo.sync();
    argo.delete(Some(CASCADE), json!({}));
    let log = argo.pre_delete().unwrap();
    assert!(is_intact(&lab) && log.contains("no permission to list"), "{log}");
    argo.finish_deletion();
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn from_another_cluster_it_tears_down_only_once_an_admin_vouches_for_it() {
    let lab = Sandbox::new(Helm::V4);
    let chart = scene(&lab);
    let argo = ArgoCd::new(&lab, &chart, "");
    argo.sync();
    let log = argo.pre_delete().unwrap();
    assert!(is_intact(&lab) && log.contains("is not in this cluster"), "{log}");
    shell(log.lines().find_map(|line| line.split_once("only to uninstall, run: ")).unwrap().1).ok();
    lab.kubectl("delete job op-host-bookend-teardown --cascade=foreground").ok();
    let log = argo.pre_delete().unwrap();
    assert!(!is_intact(&lab), "{log}");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn what_is_to_stay_or_has_passed_to_another_application_is_not_torn_down() {
    const OPTION: &str = "argocd.argoproj.io/sync-options=Delete=false";
    const PLAN: &str = "configmap/op-host-bookend-plan";
    for (kept, annotation) in [
        (PLAN, OPTION),
        ("deployment/op-host", OPTION),
        ("configmap/precious", OPTION),
        (PLAN, "argocd.argoproj.io/tracking-id=new:/ConfigMap:a/b"),
    ] {
        let lab = Sandbox::new(Helm::V4);
        let chart = scene(&lab);
        let argo = ArgoCd::new(&lab, &chart, "--set operator.enabled=true");
        argo.sync();
        lab.kubectl(&format!("annotate --overwrite {kept} {annotation}")).ok();
        argo.delete(Some(CASCADE), json!({}));
        let log = argo.pre_delete().unwrap();
        assert!(is_intact(&lab), "{kept}: {log}");
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn the_teardown_waits_for_a_hook_that_helm_would_have_run_first() {
    let lab = Sandbox::new(Helm::V3);
    let chart = scene(&lab);
    let argo = ArgoCd::new(&lab, &chart, "--set bookend.plan.teardown.timeout=15s");
    argo.sync();
    argo.delete(Some(CASCADE), json!({}));
    lab.apply(&format!(
        "{{apiVersion: batch/v1, kind: Job, metadata: {{name: backup,
            annotations: {{helm.sh/hook: pre-delete, argocd.argoproj.io/tracking-id: '{}_op:batch/Job:a/backup'}}}},
          spec: {{suspend: true, template: {{spec: {{restartPolicy: Never, containers: [{{name: a, image: none}}]}}}}}}}}",
        lab.id
    ));
    let log = argo.pre_delete().unwrap_err();
    assert!(is_intact(&lab) && log.contains("is an earlier hook"), "{log}");
    lab.kubectl("annotate --overwrite job backup helm.sh/hook-weight=2").ok();
    let log = argo.pre_delete().unwrap();
    assert!(!is_intact(&lab), "{log}");
}
