//! A rescue turns a CRD's conversion off only where nothing can lose a field, and turns it on again.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{clear, found, plan_for, ready_endpoint, run_plan, the};
use crate::harness::{Sandbox, eventually, lab_dir};

const CRD: &str = "customresourcedefinitions/gizmos.$GROUP";
const OLD: &str = "gizmos.$GROUP/old -n $NS";

/// Leaves the gizmo `old` stuck, stored at v1.
fn stuck_gizmo() -> Sandbox {
    let lab = Sandbox::exclusive();
    lab.crd("Gizmo", "Namespaced");
    lab.apply("{apiVersion: $GROUP/v1, kind: Gizmo, metadata: {name: old, finalizers: [acme.test/cleanup]}}");
    lab.delete("gizmos.$GROUP/old");
    lab
}

/// Adds a version behind a dead webhook. `v2` becomes the preferred one, and `v1beta1` does not.
fn break_conversion(lab: &Sandbox, version: &str) -> Value {
    let schema = |field: &str| {
        let spec = format!("{{type: object, properties: {{{field}: {{type: integer}}}}}}");
        format!("served: true, schema: {{openAPIV3Schema: {{type: object, properties: {{spec: {spec}}}}}}}")
    };
    let (ours, theirs) = (schema("size"), schema("replicas"));
    let authority = BASE64_STANDARD.encode(std::fs::read(lab_dir().join("pki/ca.crt")).unwrap());
    lab.patch(
        CRD,
        &format!(
            "spec: {{versions: [{{name: v1, storage: true, {ours}}}, {{name: {version}, storage: false, {theirs}}}],
              conversion: {{strategy: Webhook, webhook: {{conversionReviewVersions: [v1],
                clientConfig: {{caBundle: {authority}, service: {{namespace: $NS, name: hook}}}}}}}}}}"
        ),
    );
    eventually(|| {
        let run = lab.run(&format!("why {OLD} -vv"), "");
        !found(&run, "conversionWebhook").is_empty() && (version != "v2" || run.output.contains("ConversionDown"))
    });
    conversion(lab)
}

fn conversion(lab: &Sandbox) -> Value {
    lab.get(CRD)["spec"]["conversion"].take()
}

fn bystander(lab: &Sandbox) {
    lab.apply("{apiVersion: $GROUP/v1, kind: Gizmo, metadata: {name: bystander}, spec: {size: 3}}");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn conversion_is_on_again_after_a_rescue_that_fails_is_killed_or_succeeds() {
    let lab = stuck_gizmo();
    let before = break_conversion(&lab, "v2");
    let plan = plan_for(&lab, OLD);

    run_plan(&lab, "teardown --skip finalizer-1 --timeout 3s", &plan).exits(1);
    assert_eq!(conversion(&lab), before);

    let killed = lab.bookend("teardown --skip finalizer-1 -n $NS", "").env("BOOKEND_PLAN", &plan).spawn();
    eventually(|| conversion(&lab)["strategy"] == "None");
    drop(killed);
    run_plan(&lab, "install", &plan).exits(0);
    assert_eq!(conversion(&lab), before);

    assert_eq!(run_plan(&lab, "teardown", &plan).exits(0).did("released"), ["old"]);
    assert_eq!((conversion(&lab), lab.metadata(CRD, "annotations")), (before, Value::Null));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn conversion_stays_on_while_an_object_could_lose_fields() {
    let lab = stuck_gizmo();
    bystander(&lab);
    let before = break_conversion(&lab, "v2");
    let plan = plan_for(&lab, OLD);
    assert_eq!(run_plan(&lab, "teardown", &plan).exits(0).summary()["changed"], json!({}), "{plan}");
    assert_eq!(conversion(&lab), before);
    lab.run(&format!("why {OLD} --print-plan"), "").says("objects that are not being deleted could lose fields");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn conversion_stays_on_once_its_webhook_is_back() {
    let lab = stuck_gizmo();
    let before = break_conversion(&lab, "v2");
    let plan = plan_for(&lab, OLD);
    ready_endpoint(&lab, "hook");
    run_plan(&lab, "teardown", &plan).exits(3).says("The Service hook is back");
    assert_eq!(conversion(&lab), before);
    assert!(plan.contains("names: [kube-system]"), "nothing ties it to this cluster:\n{plan}");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn conversion_is_left_alone_where_the_objects_can_be_freed_without_it() {
    let lab = stuck_gizmo();
    bystander(&lab);
    break_conversion(&lab, "v1beta1");
    the(&lab.run(&format!("why {OLD}"), ""), "conversionWebhook");
    assert_eq!(clear(&lab, OLD).summary()["changed"], json!({"released": 1}));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_crd_that_is_being_deleted_has_no_object_to_spare() {
    let lab = stuck_gizmo();
    break_conversion(&lab, "v2");
    lab.delete(CRD);
    assert_eq!(clear(&lab, "crd/gizmos.$GROUP").did("released"), ["old"]);
    assert!(!lab.exists(CRD));
}
