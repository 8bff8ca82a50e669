//! `prepare --crds` and `migrate`.

use std::{fs, io::Write};

use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{NONE, Proxy, Reply, Run, Sandbox, Seen, eventually, strings, things};

pub const CRD: &str = "customresourcedefinitions/things.$GROUP";
pub const NOTHING: &str = "version: 1";
pub const MIGRATE: &str = "prepare: {stages: [{name: storage, migrate: [{resource: things.$GROUP}]}]}";

pub fn crd(lab: &Sandbox, versions: &str) -> Value {
    things(&lab.group, versions)
}

pub fn prepare_with(lab: &Sandbox, crds: &[Value], flags: &str, plan: &str) -> Run {
    let folder = TempDir::new().unwrap();
    lab.remove_afterwards(CRD);
    fs::write(folder.path().join("all.yaml"), crds.iter().map(|crd| format!("---\n{crd}\n")).collect::<String>())
        .unwrap();
    lab.run(&format!("prepare --crds {} {flags}", folder.path().display()), plan)
}

pub fn prepare(lab: &Sandbox, versions: &str, flags: &str, plan: &str) -> Run {
    prepare_with(lab, &[crd(lab, versions)], flags, plan)
}

pub fn thing(lab: &Sandbox, name: &str, spec: &str) {
    eventually(|| lab.request("GET", "things.$GROUP", &Value::Null).0 == 200);
    lab.apply(&format!("{{apiVersion: $GROUP/v1, kind: Thing, metadata: {{name: {name}}}, spec: {{{spec}}}}}"));
}

pub fn stored(lab: &Sandbox) -> Vec<String> {
    strings(&lab.get(CRD)["status"]["storedVersions"])
}

pub fn has_field(lab: &Sandbox, field: &str) -> bool {
    lab.get(CRD)["spec"].to_string().contains(&format!("\"{field}\""))
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn crds_are_created_served_and_upgraded_and_a_second_run_writes_nothing() {
    let lab = Sandbox::new();
    assert_eq!(prepare(&lab, "v1:a", "--dry-run", NOTHING).exits(0).did("created").len(), 1);
    assert!(!lab.exists(CRD));
    prepare(&lab, "v1:a", "", NOTHING).exits(0);
    thing(&lab, "a", "a: x");

    lab.patch(CRD, "{metadata: {labels: {theirs: x}}, spec: {names: {shortNames: [old]}}}");
    assert_eq!(prepare(&lab, "v1:a,added", "", NOTHING).exits(0).did("updated").len(), 1);
    assert!(has_field(&lab, "added") && !has_field(&lab, "old") && lab.metadata(CRD, "labels")["theirs"] == "x");
    // The API server's own write, which takes the short name out of the status, must not count.
    let mut version = Value::Null;
    eventually(|| {
        let crd = lab.get(CRD);
        version = crd["metadata"]["resourceVersion"].clone();
        crd["status"]["acceptedNames"] == crd["spec"]["names"]
    });
    prepare(&lab, "v1:a,added", "", NOTHING).exits(0).never_says("warning");
    assert_eq!(lab.metadata(CRD, "resourceVersion"), version);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_crd_of_a_higher_version_is_left_alone_and_any_other_is_applied() {
    let lab = Sandbox::new();
    lab.remove_afterwards(CRD);
    lab.apply(&crd(&lab, "v1:a,old,older").to_string());
    thing(&lab, "a", "a: x");
    prepare(&lab, "v1:a,new", "--crds-version acme@2.0.0", NOTHING).exits(0).never_says("warning");
    prepare(&lab, "v1:a,older", "--crds-version acme@1.9.0", NOTHING).exits(0).says("it comes from acme@2.0.0");
    assert!(has_field(&lab, "new") && !has_field(&lab, "older"));
    prepare(&lab, "v1:a", "--crds-version acme@2.0.0", NOTHING).exits(0);
    assert!(!has_field(&lab, "new"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_published_bundle_with_a_placeholder_certificate_applies_as_it_is() {
    let lab = Sandbox::new();
    let converting = |bundle: &str| {
        let mut crd = crd(&lab, "v1:a v2:a");
        crd["spec"]["conversion"] = lab.yaml(&format!(
            "{{strategy: Webhook, webhook: {{conversionReviewVersions: [v1],
              clientConfig: {{service: {{namespace: $NS, name: hook}}, caBundle: {bundle}}}}}}}"
        ));
        crd
    };
    // "-----BEGIN", and no certificate after it.
    let broken = [converting("LS0tLS1CRUdJTg==")];
    // A busy API server may give its reason only after a run has timed out.
    eventually(|| prepare_with(&lab, &broken, "--timeout 3s", NOTHING).exits(1).output.contains("InvalidCABundle"));
    lab.delete(CRD);
    eventually(|| !lab.exists(CRD));

    let policy = lab
        .yaml("{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: $NS}}");
    let run = prepare_with(&lab, &[converting("Cg=="), policy], "", NOTHING);
    run.exits(0).says(&lab.fill("ValidatingAdmissionPolicy $NS"));
    assert!(lab.exists(CRD) && !lab.exists("validatingadmissionpolicies/$NS"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_live_conversion_certificate_is_kept_until_the_webhook_goes() {
    let lab = Sandbox::new();
    let converting = |versions| {
        let mut crd = crd(&lab, versions);
        crd["spec"]["conversion"] =
            lab.yaml("{strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: 'https://127.0.0.1:1/'}}}");
        crd
    };
    prepare_with(&lab, &[converting("v1:a")], "", NOTHING).exits(0);
    let pem = fs::read(crate::harness::lab_dir().join("pki/ca.crt")).unwrap();
    let bundle = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, pem);
    lab.patch(CRD, &format!("spec: {{conversion: {{webhook: {{clientConfig: {{caBundle: {bundle}}}}}}}}}"));
    prepare_with(&lab, &[converting("v1:a,b")], "", NOTHING).exits(0);
    assert!(has_field(&lab, "b") && has_field(&lab, &bundle));
    prepare(&lab, "v1:a,b,c", "", NOTHING).exits(0);
    assert_eq!(lab.get(CRD)["spec"]["conversion"], json!({"strategy": "None"}));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_webhook_that_the_file_no_longer_has_goes_unless_the_operator_added_it() {
    let lab = Sandbox::new();
    let webhook =
        "{strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: 'https://127.0.0.1:1/'}}}";
    let mut converting = crd(&lab, "v1:a v2:a");
    converting["spec"]["conversion"] = lab.yaml(webhook);
    prepare_with(&lab, &[converting], "", NOTHING).exits(0);
    prepare(&lab, "v1:a,b v2:a,b", "", NOTHING).exits(0);
    assert_eq!(lab.get(CRD)["spec"]["conversion"], json!({"strategy": "None"}));

    lab.patch(CRD, &format!("spec: {{conversion: {webhook}}}"));
    prepare(&lab, "v1:a,b,c v2:a,b,c", "", NOTHING).exits(0);
    assert!(has_field(&lab, "c") && lab.get(CRD)["spec"]["conversion"]["strategy"] == "Webhook");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn every_crd_is_tried_before_any_stage_runs_or_any_is_applied() {
    let lab = Sandbox::new();
    lab.widget("a", &[]);
    let mut broken = lab.yaml(&crd(&lab, "v1:a").to_string().replace("hing", "hong"));
    broken["spec"]["scope"] = "Nowhere".into();
    let plan = "prepare: {stages: [{name: s, delete: [{resource: widgets.acme.test, all: true}]}]}";
    prepare_with(&lab, &[crd(&lab, "v1:a"), broken.clone()], "", plan).exits(1).says("Nowhere");
    let stray = lab.yaml("{apiVersion: v1, kind: Secret, metadata: {name: a}}");
    prepare_with(&lab, &[stray], "", plan).exits(2).says("only such as Secret a");
    broken["apiVersion"] = "apiextensions.k8s.io/v1beta1".into();
    prepare_with(&lab, &[broken], "", plan).exits(2).says("all.yaml").says("no v1 CustomResourceDefinition");
    prepare_with(&lab, &[], "", plan).exits(2).says("there is none in it");
    assert!(lab.exists("widgets/a") && !lab.exists(CRD));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_large_crd_is_read_from_a_compressed_file_in_parts() {
    let (lab, folder) = (Sandbox::new(), TempDir::new().unwrap());
    lab.remove_afterwards(CRD);
    let fields: Vec<_> = (0..20_000).map(|n| format!("fieldWithALongName{n}")).collect();
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(crd(&lab, &format!("v1:{}", fields.join(","))).to_string().as_bytes()).unwrap();
    let bytes = encoder.finish().unwrap();
    let (first, second) = bytes.split_at(bytes.len() / 2);
    let command = format!("prepare --crds {}", folder.path().display());
    fs::write(folder.path().join("a.json.gz.part000"), first).unwrap();
    lab.run(&command, NOTHING).exits(2).says("a.json.gz");
    fs::write(folder.path().join("a.json.gz.part001"), second).unwrap();
    lab.run(&command, NOTHING).exits(0);
    assert!(has_field(&lab, "fieldWithALongName19999"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_stored_version_is_dropped_only_after_its_objects_are_migrated_and_they_stay_whole() {
    let lab = Sandbox::new();
    prepare(&lab, "v1:a", "", NOTHING).exits(0);
    for name in ["one", "two"] {
        thing(&lab, name, "a: kept");
    }
    prepare(&lab, "v2:a", "", MIGRATE).exits(3).says("First upgrade to a release whose CRD has both v1 and v2");
    prepare(&lab, "v1:a v2:a", "", NOTHING).exits(0);
    prepare(&lab, "v2:a", "", NOTHING).exits(3).says("migrate: [{resource: things.");
    prepare(&lab, "v2:a", "--skip storage", MIGRATE).exits(3);
    prepare(&lab, "v2:a", "--dry-run", MIGRATE).exits(0).says("from v1 to v2");
    assert_eq!(stored(&lab), ["v1", "v2"]);

    assert_eq!(prepare(&lab, "v2:a", "", MIGRATE).exits(0).did("migrated"), ["one", "two"]);
    assert_eq!((stored(&lab), has_field(&lab, "v1")), (vec!["v2".to_owned()], false));
    let applied = lab.yaml("{apiVersion: $GROUP/v2, kind: Thing, metadata: {name: one, labels: {a: b}}}");
    let (code, one) = lab.try_apply(&applied, "fieldManager=another");
    assert_eq!((code, &one["spec"]), (200, &json!({"a": "kept"})), "{one}");
    assert!(one["metadata"]["managedFields"].to_string().contains("tester"));
    assert_eq!(prepare(&lab, "v2:a", "", MIGRATE).exits(0).did("migrated"), NONE);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn stored_versions_are_trimmed_only_on_proof() {
    let lab = Sandbox::new();
    prepare(&lab, "v1:a,old", "", NOTHING).exits(0);
    thing(&lab, "plain", "a: x");
    thing(&lab, "lossy", "old: precious");
    lab.apply(&crd(&lab, "v1:a,old v2:a").to_string());
    let version = lab.metadata("things.$GROUP/lossy", "resourceVersion");
    lab.run("prepare", MIGRATE).exits(1).says("would lose spec.old");
    assert_eq!(lab.metadata("things.$GROUP/lossy", "resourceVersion"), version);
    lab.delete("things.$GROUP/lossy");

    let refusing = Proxy::new(|seen| if seen.is("PATCH", "/things/plain") { Reply::Status(400) } else { Reply::Pass });
    lab.bookend("prepare", MIGRATE).through(&refusing).run().exits(1);
    assert_eq!(stored(&lab), ["v1", "v2"]);

    // The storage version goes back in mid-run, so it is that one which has to be left.
    let space = lab.space();
    let mut back = Some(crd(&lab, "v2:a v1:a,old"));
    let flipping = Proxy::new(move |seen| {
        if let Some(crd) = back.take_if(|_| seen.is("PATCH", "/things/plain")) {
            space.apply(&crd.to_string());
        }
        Reply::Pass
    });
    lab.bookend("prepare", MIGRATE).through(&flipping).run().exits(0);
    assert_eq!(stored(&lab), ["v1"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn an_owner_of_a_dropped_version_is_mended_and_keeps_its_fields() {
    let lab = Sandbox::new();
    prepare(&lab, "v1:a,b v2:a,b", "", NOTHING).exits(0);
    let plan = |value: &str| {
        format!(
            "defaults: [{{update: apply, object: {{apiVersion: $GROUP/v2, kind: Thing, metadata: {{name: a}}, spec: {{a: {value}}}}}}}]"
        )
    };
    lab.run("install", &plan("first")).exits(0);
    thing(&lab, "a", "b: theirs");
    prepare(&lab, "v2:a,b", "", NOTHING).exits(0).says("until a `migrate` stage has run");
    let probe = lab.yaml("{apiVersion: $GROUP/v2, kind: Thing, metadata: {name: a}}");
    eventually(|| lab.try_apply(&probe, "fieldManager=probe&dryRun=All").0 == 500);

    lab.run("install --timeout 20s", &plan("second")).exits(0);
    let (_, thing) = lab.try_apply(&probe, "fieldManager=probe&dryRun=All");
    assert_eq!(thing["spec"], json!({"a": "second", "b": "theirs"}));
    assert!(thing["metadata"]["managedFields"].to_string().contains("tester"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_guard_of_prepare_may_name_a_field_or_a_kind_that_is_gone() {
    let lab = Sandbox::new();
    let plan = "prepare: {refuseIf: [{resource: things.$GROUP, where: {spec.old: {not: null}}}]}";
    prepare(&lab, "v1:a,old", "--crds-version 1.0.0", plan).exits(0);
    thing(&lab, "legacy", "old: x");
    prepare(&lab, "v1:a", "--crds-version 2.0.0", plan).exits(3).says("legacy");
    lab.delete("things.$GROUP/legacy");
    prepare(&lab, "v1:a", "--crds-version 2.0.0", plan).exits(0);
    eventually(|| lab.run("prepare", plan).exits(0).output.contains("there is no field `spec.old`"));
    lab.run("install", plan).exits(0);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_prepare_that_is_killed_at_each_write_in_turn_gets_there_in_the_end() {
    let (lab, folder) = (Sandbox::new(), TempDir::new().unwrap());
    prepare(&lab, "v1:a", "", NOTHING).exits(0);
    thing(&lab, "one", "a: kept");
    prepare(&lab, "v1:a v2:a", "", NOTHING).exits(0);
    fs::write(folder.path().join("a.json"), crd(&lab, "v2:a").to_string()).unwrap();
    let command = format!("prepare --request-timeout 2s --crds {}", folder.path().display());
    for fatal in ["/things/one", "/status", "/customresourcedefinitions/"] {
        let is_fatal = move |seen: &Seen| seen.is("PATCH", fatal) && !seen.path.contains("dryRun");
        let proxy = Proxy::new(move |seen| if is_fatal(seen) { Reply::PassThenStall } else { Reply::Pass });
        let _killed = lab.bookend(&command, MIGRATE).through(&proxy).spawn();
        eventually(|| proxy.is_stalling());
    }
    lab.run(&command, MIGRATE).exits(0);
    let probe = lab.yaml("{apiVersion: $GROUP/v2, kind: Thing, metadata: {name: one}}");
    assert_eq!(
        (stored(&lab), lab.try_apply(&probe, "fieldManager=probe").1["spec"].take()),
        (vec!["v2".to_owned()], json!({"a": "kept"}))
    );
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_prepare_that_is_told_to_end_puts_back_what_it_stopped() {
    let lab = Sandbox::new();
    lab.workload("Deployment", "operator");
    let operator = "[{resource: deployments.apps, names: [operator]}]";
    let plan = format!("prepare: {{stages: [{{name: a, stop: {operator}}}, {{name: b, wait: {operator}}}]}}");
    let prepare = lab.bookend("prepare", &plan).spawn();
    prepare.wait_for("stageDone");
    prepare.terminate().exits(1).says("interrupted");
    assert_eq!(lab.get("deployments/operator")["spec"]["replicas"], 1);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn an_install_is_not_done_while_what_prepare_stopped_does_not_start() {
    let lab = Sandbox::new();
    lab.workload("Deployment", "operator");
    let plan = "prepare: {stages: [{name: a, stop: [{resource: deployments.apps, names: [operator]}]}]}";
    lab.run("prepare", plan).exits(0);
    lab.patch("deployments/operator", "spec: {template: {spec: {nodeSelector: {on-no: node}}}}");
    lab.times_out("install", 8, plan, "has had no ready pod since");
}
