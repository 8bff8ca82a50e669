//! A `where` that names a field or a value which the kind does not have.

use serde_json::json;

use crate::{
    harness::{NONE, Sandbox, eventually},
    parents::sidecar,
    stages::stages,
};

fn deleting(resource: &str, condition: &str) -> String {
    stages(&format!("{{name: s, delete: [{{resource: {resource}, where: {{{condition}}}}}]}}"))
}

fn service() -> Sandbox {
    let lab = Sandbox::new();
    lab.apply("{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}");
    lab
}

/// Defines `things.$GROUP` with one text field in each version. The first version is the stored one.
fn define(lab: &Sandbox, versions: &[(&str, &str)]) {
    let version = |(position, (name, field)): (usize, &(&str, &str))| {
        let schema = json!({"type": "object", "properties": {*field: {"type": "string"}}});
        json!({"name": name, "served": true, "storage": position == 0, "schema": {"openAPIV3Schema": schema}})
    };
    let listed: serde_json::Value = versions.iter().enumerate().map(version).collect();
    lab.patch("customresourcedefinitions/things.$GROUP", &format!("spec: {{versions: {listed}}}"));
    let is_known = |field: &str| {
        let probe = format!("teardown: {{refuseIf: [{{resource: things.$GROUP, where: {{{field}: x}}}}]}}");
        lab.run("teardown --dry-run", &probe).code == Some(0)
    };
    eventually(|| !is_known("other") && versions.iter().all(|(_, field)| is_known(field)));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_mistake_that_would_widen_a_write_or_silence_a_guard_is_refused_before_any_change() {
    let lab = service();
    let guard = |guard: &str| {
        format!("teardown: {{{guard}, stages: [{{name: s, delete: [{{resource: services, all: true}}]}}]}}")
    };
    for (command, plan, said) in [
        ("teardown", deleting("services", "spec.tpye: {not: ClusterIP}"), "did you mean `spec.type`?"),
        ("install", deleting("services", "spec.tpye: null"), "did you mean `spec.type`?"),
        ("teardown", deleting("services", "spec.type: {not: ClusterIp}"), "one of ClusterIP"),
        ("teardown", guard("refuseIf: [{resource: services, where: {spec.tpye: ClusterIP}}]"), "would not refuse"),
        ("teardown", guard("refuseUnless: [{resource: services, where: {metadata.lables: null}}]"), "metadata.labels"),
        ("teardown", guard("refuseIf: [{resource: services, where: {metadata.name: 'w*'}}]"), "taken literally"),
        ("check", deleting("services", "metadata.name: 'w*'"), "can never hold"),
    ] {
        lab.run(command, &plan).exits(2).says(said);
        assert!(lab.exists("services/web") && lab.record().is_null(), "{plan}");
    }
    lab.run("teardown", &deleting("services", "spec.tpye: ClusterIP")).exits(0).says("did you mean `spec.type`?");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_field_of_any_served_version_is_good_and_is_read_at_that_version() {
    let lab = Sandbox::new();
    lab.crd("Thing", "Namespaced");
    define(&lab, &[("v1", "old"), ("v2", "new")]);
    lab.apply("{apiVersion: $GROUP/v1, kind: Thing, metadata: {name: stays}, old: keep}");
    lab.apply("{apiVersion: $GROUP/v1, kind: Thing, metadata: {name: goes}, old: drop}");
    let run = lab.run("teardown", &deleting("things.$GROUP", "old: {not: keep}"));
    assert_eq!(run.exits(0).never_says("warning").did("deleted"), ["goes"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_field_that_was_there_at_install_and_has_been_dropped_only_warns() {
    let lab = Sandbox::new();
    lab.crd("Thing", "Namespaced");
    define(&lab, &[("v1", "old")]);
    let plan = "teardown: {refuseIf: [{resource: things.$GROUP, where: {old: busy}}]}";
    lab.run("install", plan).exits(0);
    define(&lab, &[("v1", "new")]);
    for command in ["install", "teardown"] {
        lab.run(command, plan).exits(0).says("there is no field `old`");
    }
    lab.run("teardown", &format!("name: other\n{plan}")).exits(2);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_mistake_makes_the_sidecar_neither_claim_more_nor_delete_dependents_nor_release_more() {
    let lab = service();
    let plan = |condition: &str| {
        format!(
            "sidecar: {{parents: [{{select: {{resource: services, where: {{{condition}}}}}, finalizer: acme.test/parent,
               dependents: [{{object: {{apiVersion: acme.test/v1, kind: Gadget, metadata: {{name: data}}}}}}]}}]}}"
        )
    };
    let running = sidecar(&lab, &plan("spec.tpye: null"));
    eventually(|| !lab.events("DependentFailed").is_empty());
    assert_eq!(lab.finalizers("services/web"), NONE);
    drop(running);

    let running = sidecar(&lab, &plan("spec.type: ClusterIP"));
    eventually(|| lab.exists("gadgets/data"));
    drop(running);
    sidecar(&lab, &plan("spec.tpye: ClusterIP")).wait_for("keeps its dependents");
    // The same once a final shutdown has taken the claim off, and has left the dependents.
    sidecar(&lab, &plan("spec.type: ClusterIP")).terminate().exits(0);
    sidecar(&lab, &plan("spec.tpye: ClusterIP")).wait_for("keeps its dependents");
    assert!(lab.exists("gadgets/data"));

    lab.patch("services/web", "metadata: {finalizers: [acme.test/ours]}");
    let release = "{name: s, release: [{resource: services, where: {spec.tpye: null}}], finalizers: [acme.test/ours]}";
    let running = lab.bookend("sidecar", &stages(release)).spawn();
    running.wait_for("started");
    running.terminate().exits(2).says("spec.type");
    assert_eq!(lab.finalizers("services/web"), ["acme.test/ours"]);
}
