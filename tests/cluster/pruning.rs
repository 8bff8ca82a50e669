//! A change of a CRD is judged by the objects that are stored.

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    crds::{CRD, NOTHING, crd, has_field, prepare, prepare_with, stored, thing},
    harness::{Proxy, Reply, Sandbox, eventually},
};

const VAULTED: &str = "things.$GROUP/vaulted";

/// A CRD that something else has installed, with one object that has `spec.vault`.
fn in_use() -> Sandbox {
    let lab = Sandbox::new();
    lab.remove_afterwards(CRD);
    lab.apply(&crd(&lab, "v1:size,vault").to_string());
    thing(&lab, "plain", "size: s");
    thing(&lab, "vaulted", "size: s, vault: precious");
    lab
}

fn folder(crd: &Value) -> TempDir {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("a.json"), crd.to_string()).unwrap();
    folder
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_change_that_would_prune_a_stored_field_is_refused_before_any_change() {
    let lab = in_use();
    let (version, plan) = (
        lab.metadata(CRD, "resourceVersion"),
        "prepare: {stages: [{name: s, delete: [{resource: widgets.acme.test, all: true}]}]}",
    );
    lab.widget("a", &[]);
    for versions in ["v1:size", "v1:size,oldHost,oldPort", "v1:size,vault v2:size", "v2:size v1:size,vault"] {
        let run = prepare(&lab, versions, "--crds-version 9.0.0", plan);
        run.exits(3).says("vaulted").says("would lose spec.vault").says("crds.dropFields").never_says("plain");
    }
    let run = prepare(&lab, "v1:size", "--dry-run --timeout 1m --skip s", plan);
    let again = run.exits(3).next().remove(0);
    assert!(["--dry-run", "--timeout 1m", "--skip s", "--crds /"].iter().all(|it| again.contains(it)), "{again}");
    assert!(lab.exists("widgets/a") && lab.metadata(CRD, "resourceVersion") == version);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_field_goes_once_its_loss_is_accepted_or_a_stage_has_cleared_it() {
    let lab = in_use();
    prepare(&lab, "v1:size", "--drop-field things.$GROUP:spec.size", NOTHING).exits(3);
    prepare(&lab, "v1:size", "--drop-field spec.vault", NOTHING).exits(2).says("networks.acme.io:spec.vault");
    prepare(&lab, "v1:size", "--drop-field things.$GROUP:spec.vault", NOTHING).exits(0);
    assert!(!has_field(&lab, "vault"));

    let lab = in_use();
    let plan = |options: &str| {
        format!(
            "prepare: {{stages: [{{name: clear, patch: [{{resource: things.$GROUP, all: true}}], with: {{spec: {{vault: null}}}}, {options}}}]}}"
        )
    };
    prepare(&lab, "v1:size", "--skip clear", &plan("")).exits(3);
    prepare(&lab, "v1:size", "", &plan("skipIf: [{resource: things.$GROUP}]")).exits(1).says("would lose spec.vault");
    assert_eq!(lab.get(VAULTED)["spec"]["vault"], "precious");
    prepare(&lab, "v1:size", "", &plan("")).exits(0);
    assert!(!has_field(&lab, "vault"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn an_old_default_is_no_loss_and_a_field_of_the_status_is_a_warning() {
    let lab = Sandbox::new();
    let mut old = crd(&lab, "v1:size,mode");
    let fields = &mut old["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"];
    fields["spec"]["properties"]["mode"]["default"] = "auto".into();
    fields["status"] = json!({"type": "object", "properties": {"phase": {"type": "string"}}});
    prepare_with(&lab, &[old], "", NOTHING).exits(0);
    thing(&lab, "chosen", "mode: manual");
    lab.apply("{apiVersion: $GROUP/v1, kind: Thing, metadata: {name: usual}, spec: {size: s}, status: {phase: Up}}");
    prepare(&lab, "v1:size", "", NOTHING).exits(3).says("chosen").never_says("usual");
    lab.delete("things.$GROUP/chosen");
    prepare(&lab, "v1:size", "", NOTHING).exits(0).says("will no longer keep status");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn objects_are_read_only_where_something_could_be_pruned_and_then_have_to_be() {
    let lab = in_use();
    let blind = Proxy::new(|seen| if seen.is("GET", "/v1/things") { Reply::Status(403) } else { Reply::Pass });
    let run = |versions| {
        let folder = folder(&crd(&lab, versions));
        lab.bookend(&format!("prepare --crds {}", folder.path().display()), NOTHING).through(&blind).run()
    };
    run("v1:size,vault,unused").exits(0);
    run("v1:size,vault").exits(3).says("would prune spec.unused").says("Grant list on things.").says("crds.names");
    assert!(has_field(&lab, "unused"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_default_and_a_patch_stage_are_held_to_the_same_check() {
    let lab = in_use();
    let smaller = crd(&lab, "v1:size");
    let default = format!("defaults: [{{adopt: true, update: apply, keep: true, object: {smaller}}}]");
    lab.run("install", &default).exits(1).says("would lose spec.vault");
    let patch = format!(
        "install: {{stages: [{{name: s, patch: [{{resource: customresourcedefinitions.apiextensions.k8s.io, names: [things.$GROUP]}}],
           with: {{spec: {{versions: {}}}}}}}]}}",
        smaller["spec"]["versions"]
    );
    lab.run("install", &patch).exits(3).says("would lose spec.vault");
    assert!(has_field(&lab, "vault"));
    lab.run("prepare --drop-field things.$GROUP:spec.vault", &default).exits(0);
    lab.run("install", &default).exits(0);
    assert_eq!(lab.metadata(CRD, "annotations")["helm.sh/resource-policy"], "keep");
    assert!(!has_field(&lab, "vault"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_crd_that_something_else_has_taken_a_field_from_is_noticed_and_the_newer_one_mends_it() {
    let lab = in_use();
    prepare(&lab, "v1:size,vault", "--crds-version acme@2.0.0", NOTHING).exits(0);
    lab.apply(&crd(&lab, "v1:size").to_string());
    eventually(|| lab.get(VAULTED)["spec"]["vault"].is_null());
    let run = prepare(&lab, "v1:size", "--crds-version acme@1.0.0", NOTHING);
    run.exits(3).says("loses spec.vault at its next write").says("acme@2.0.0").says("--skip-crds");
    prepare(&lab, "v1:size,vault", "--crds-version acme@2.0.0", NOTHING).exits(0);
    eventually(|| lab.get(VAULTED)["spec"]["vault"] == "precious");
    assert_eq!(stored(&lab), ["v1"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_field_that_becomes_an_embedded_object_would_lose_its_odd_metadata() {
    let lab = Sandbox::new();
    let with = |is_embedded: bool| {
        let mut crd = crd(&lab, "v1:pod");
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["pod"] = json!({
            "type": "object", "x-kubernetes-preserve-unknown-fields": true, "x-kubernetes-embedded-resource": is_embedded,
        });
        prepare_with(&lab, &[crd], "", NOTHING)
    };
    with(false).exits(0);
    thing(&lab, "a", "pod: {apiVersion: v1, kind: Pod, metadata: {name: p, labels: {a: b}, team: blue}}");
    with(true).exits(3).says("would lose spec.pod.metadata.team, which");
}
