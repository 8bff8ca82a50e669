//! A plan from `--print-plan` leaves nothing of bookend's behind, and no webhook disarmed unnoticed.

use serde_json::Value;

use super::{arm, await_condition, clear, dead_webhook, dead_webhook_on, plan_for, run_plan, stuck_widget};
use crate::harness::{NONE, Sandbox};

/// Returns the record, and the Events, that a run has left in the sandbox.
fn traces(lab: &Sandbox) -> Vec<String> {
    let objects = ["configmaps", "leases", "events"].into_iter().flat_map(|resource| lab.list(resource));
    objects.map(|object| object.to_string()).filter(|object| object.contains("bookend")).collect()
}

fn failure_policy(lab: &Sandbox) -> Value {
    lab.get("validatingwebhookconfigurations/$NS")["webhooks"][0]["failurePolicy"].take()
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_rescue_arms_the_webhook_again_and_leaves_nothing() {
    let lab = Sandbox::new();
    stuck_widget(&lab, "stuck");
    // Once it is armed again, this webhook would keep the record from being deleted.
    dead_webhook_on(&lab, "widgets, configmaps", "[UPDATE, DELETE]");
    let plan = plan_for(&lab, "widgets.acme.test/stuck -n $NS");
    run_plan(&lab, "teardown --dry-run", &plan).exits(0);

    let run = run_plan(&lab, "teardown", &plan);
    assert_eq!(run.exits(0).did("restored"), [lab.namespace.as_str()]);
    assert_eq!((lab.exists("widgets/stuck"), failure_policy(&lab)), (false, "Fail".into()));
    assert_eq!(run.says("fails the writes that it covers").next(), NONE);
    assert_eq!(traces(&lab), NONE);

    run_plan(&lab, "teardown", &plan).exits(3);
    assert_eq!(traces(&lab), NONE);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_rescue_that_only_clears_the_way_prints_the_command_that_arms_the_webhook() {
    let lab = Sandbox::new();
    dead_webhook(&lab, "[DELETE]");
    let run = clear(&lab, "widgets.acme.test/probe -n $NS");
    assert_eq!((traces(&lab), failure_policy(&lab)), (vec![], "Ignore".into()));
    arm(&run);
    assert_eq!(failure_policy(&lab), "Fail");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_rescue_that_fails_keeps_its_record_until_a_second_run_or_an_install_has_armed_the_webhook() {
    for finish in ["teardown", "install"] {
        let lab = Sandbox::new();
        stuck_widget(&lab, "stuck");
        dead_webhook_on(&lab, "widgets, configmaps", "['*']");
        let plan = plan_for(&lab, "widgets.acme.test/stuck -n $NS");
        run_plan(&lab, "teardown --skip finalizer-1 --timeout 3s", &plan).exits(1);
        assert_eq!((traces(&lab).len(), failure_policy(&lab)), (1, "Ignore".into()));

        run_plan(&lab, finish, &plan).exits(0);
        assert_eq!((traces(&lab), failure_policy(&lab)), (vec![], "Fail".into()), "{finish}");
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_rescue_from_the_terminating_namespace_itself_arms_the_webhook_though_it_can_keep_no_record() {
    let lab = Sandbox::new();
    stuck_widget(&lab, "stuck");
    dead_webhook(&lab, "[UPDATE, DELETE]");
    lab.delete("namespaces/$NS");
    await_condition(&lab, "NamespaceDeletionContentFailure");
    assert_eq!(clear(&lab, "ns/$NS").next(), NONE);
    assert_eq!((lab.exists("namespaces/$NS"), failure_policy(&lab)), (false, "Fail".into()));
}
