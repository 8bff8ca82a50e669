//! A dependent that several parents have, and a parent that several plans have.

use crate::{
    harness::{NONE, Sandbox, eventually, eventually_eq},
    parents::{WIDGETS, parent, sidecar},
    stages::stages,
};

const RELEASE: &str = "{name: release, release: [{resource: widgets.acme.test}], finalizers: [acme.test/parent]}";

fn selecting(select: &str) -> String {
    WIDGETS.replace("dependents: [", &format!("dependents: [{{select: {{resource: widgets.other.test, {select}}}}}, "))
}

fn scene(plan: &str) -> (Sandbox, crate::harness::Process) {
    let lab = Sandbox::new();
    lab.apply("{apiVersion: other.test/v1, kind: Widget, metadata: {name: shared}, users: [a, b]}");
    for name in ["a", "b"] {
        parent(&lab, name);
    }
    let running = sidecar(&lab, plan);
    eventually_eq(["for-a", "for-b"], || lab.names("gadgets"));
    (lab, running)
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_dependent_that_two_parents_select_goes_with_the_last() {
    for select in ["names: [shared]", "where: {'users[*]': '${parent.metadata.name}'}"] {
        let (lab, _running) = scene(&selecting(select));
        for (name, stays) in [("a", true), ("b", false)] {
            lab.delete(&format!("widgets/{name}"));
            eventually(|| !lab.exists(&format!("widgets/{name}")));
            assert_eq!(lab.exists("widgets.other.test/shared"), stays, "{select}, after {name}");
        }
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_teardown_that_lets_go_of_both_parents_at_once_deletes_what_they_share() {
    for stage in ["", RELEASE] {
        let plan = selecting("names: [shared]");
        let (lab, _) = scene(&plan);
        lab.run("teardown", &format!("{}\n{plan}", stages(stage))).exits(0);
        assert_eq!(lab.names("widgets.other.test"), NONE);
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_release_stage_leaves_the_finalizer_and_the_dependents_that_another_plan_still_needs() {
    let plan = format!("{}\n{}", stages(RELEASE), selecting("names: [shared]"));
    let other = format!("name: other\n{}", plan.replace("for-", "other-"));
    let (lab, _) = scene(&plan);
    let running = sidecar(&lab, &other);
    eventually_eq(4, || lab.names("gadgets").len());
    drop(running);

    for plan in [&plan, &format!("name: third\n{}", stages(RELEASE))] {
        lab.run("teardown", plan).exits(0);
        assert_eq!(lab.finalizers("widgets/a"), ["acme.test/parent"]);
        assert!(lab.exists("widgets.other.test/shared"));
    }
    lab.run("teardown", &other).exits(0).never_says("another plan");
    assert_eq!((lab.finalizers("widgets/a").len(), lab.exists("widgets.other.test/shared")), (0, false));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_plan_with_no_parents_can_still_free_what_a_dead_sidecar_holds_in_deletion() {
    let (lab, _) = scene(WIDGETS);
    lab.delete("widgets/a");
    lab.run("teardown", &format!("name: rescue\n{}", stages(RELEASE))).exits(0).says("another plan has a claim");
    assert_eq!((lab.exists("widgets/a"), lab.finalizers("widgets/b").len()), (false, 1));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_plan_that_retires_its_entry_leaves_the_selected_dependents_to_the_other() {
    let plan = selecting("names: [shared]");
    let (lab, _) = scene(&plan);
    let _other = sidecar(&lab, &format!("name: other\n{}", plan.replace("for-", "other-")));
    eventually_eq(4, || lab.names("gadgets").len());
    let running = sidecar(&lab, &plan.replace("finalizer:", "retired: true, finalizer:"));
    eventually(|| running.output().matches("released").count() == 2);
    assert!(lab.exists("widgets.other.test/shared"));
}

/// Each parent has a gadget of its own, and the Secret that its `spec.secret` names.
fn sharing_a_secret() -> String {
    let secret = "{object: {apiVersion: v1, kind: Secret, metadata: {name: '${parent.spec.secret}'}}}";
    WIDGETS.replace("dependents: [", &format!("dependents: [{secret}, "))
}

/// The parents `names`, of which the first has made the Secret `shared`. A user has put data into that.
fn secret_scene(plan: &str, names: &[&str]) -> (Sandbox, crate::harness::Process) {
    let lab = Sandbox::new();
    let running = sidecar(&lab, plan);
    for name in names {
        lab.apply(&format!(
            "{{apiVersion: acme.test/v1, kind: Widget, metadata: {{name: {name}, labels: {{role: parent}}}}, spec: {{secret: shared}}}}"
        ));
        eventually(|| lab.exists(&format!("gadgets/for-{name}")) || !lab.events("DependentFailed").is_empty());
    }
    lab.patch("secrets/shared", "data: {key: ZGF0YQ==}");
    (lab, running)
}

fn has_data(lab: &Sandbox) -> bool {
    lab.get("secrets/shared")["data"]["key"] == "ZGF0YQ=="
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn an_object_that_several_parents_render_goes_with_the_last_however_the_others_leave() {
    let plan = sharing_a_secret();
    let (lab, running) = secret_scene(&plan, &["a", "b", "c", "d", "e"]);
    let holder = || lab.get("secrets/shared")["metadata"]["labels"]["bookend.dev/parent-uid"].take();
    let passes_to = |name: &str| {
        eventually_eq(lab.metadata(&format!("widgets/{name}"), "uid"), holder);
        assert!(has_data(&lab), "it was made afresh for {name}");
    };
    lab.delete("widgets/a");
    passes_to("b");
    lab.patch("widgets/b", "metadata: {labels: null}");
    passes_to("c");
    lab.patch("widgets/c", "spec: {secret: another}");
    eventually(|| lab.exists("secrets/another"));
    lab.delete("widgets/c");
    passes_to("d");
    drop(running);
    lab.patch("widgets/d", "metadata: {finalizers: null}");
    lab.delete("widgets/d");
    let _running = sidecar(&lab, &plan);
    passes_to("e");

    lab.delete("widgets/e");
    eventually(|| !lab.exists("widgets/e"));
    assert_eq!((lab.names("secrets"), lab.events("DependentFailed")), (Vec::new(), Vec::new()));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn an_object_that_the_parents_of_two_entries_render_goes_with_the_last() {
    let other = "{select: {resource: widgets.other.test}, finalizer: acme.test/other,
        dependents: [{object: {apiVersion: v1, kind: Secret, metadata: {name: shared}}}]}";
    let plan = sharing_a_secret().replace("parents: [", &format!("parents: [{other}, "));
    let (lab, _running) = secret_scene(&plan, &["a"]);
    lab.apply("{apiVersion: other.test/v1, kind: Widget, metadata: {name: a}}");
    eventually(|| !lab.finalizers("widgets.other.test/a").is_empty());
    for (parent, stays) in [("widgets/a", true), ("widgets.other.test/a", false)] {
        lab.delete(parent);
        eventually(|| !lab.exists(parent));
        assert_eq!((has_data(&lab), lab.exists("secrets/shared")), (stays, stays), "after {parent}");
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_teardown_leaves_a_shared_object_while_a_parent_stays_and_deletes_it_in_the_end() {
    let plan = sharing_a_secret();
    let (lab, _) = secret_scene(&plan, &["a", "b"]);
    lab.apply("{apiVersion: other.test/v1, kind: Widget, metadata: {name: gate}}");
    let steps = "{name: first, delete: [{resource: widgets.acme.test, names: [a]}]},
        {name: gate, wait: [{resource: widgets.other.test}]}";
    let teardown = lab.bookend("teardown", &format!("{}\n{plan}", stages(steps))).spawn();
    eventually(|| !lab.exists("widgets/a"));
    assert!(has_data(&lab));
    lab.delete("widgets.other.test/gate");
    teardown.finish().exits(0);
    assert_eq!(lab.names("secrets"), NONE);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_dependent_with_data_stays_under_its_old_name_until_its_parent_goes() {
    let (lab, _running) = secret_scene(&sharing_a_secret(), &["a"]);
    for name in ["second", "third"] {
        lab.patch("widgets/a", &format!("spec: {{secret: {name}}}"));
        eventually(|| lab.exists(&format!("secrets/{name}")));
    }
    // Nobody has put anything into this one.
    eventually(|| !lab.exists("secrets/second"));
    assert!(has_data(&lab));
    lab.delete("widgets/a");
    eventually(|| !lab.exists("widgets/a"));
    assert_eq!(lab.names("secrets"), NONE);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_shared_object_is_made_again_for_a_parent_that_it_was_not_linked_to() {
    let (lab, _running) = secret_scene(&sharing_a_secret(), &["a", "b"]);
    lab.patch("widgets/a", "spec: {secret: another}");
    eventually(|| lab.exists("secrets/another"));
    assert!(has_data(&lab));
    lab.delete("secrets/shared");
    let holder = || lab.get("secrets/shared")["metadata"]["labels"]["bookend.dev/parent-uid"].take();
    eventually_eq(lab.metadata("widgets/b", "uid"), holder);
}
