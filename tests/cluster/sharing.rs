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
    ["a", "b"].iter().for_each(|name| _ = parent(&lab, name));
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
