//! Webhooks and policies that stand in the way of a deletion.

use serde_json::{Value, json};

use super::{
    OURS, arm, await_condition, clear, dead_webhook, found, outline, plan_for, policy, run_plan, stuck_widget, the,
};
use crate::harness::{Sandbox, Webhook, eventually};

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_namespace_behind_a_dead_webhook_and_finalizers_is_cleared_and_its_neighbour_is_not_touched() {
    let (lab, neighbour) = (Sandbox::new(), Sandbox::new());
    stuck_widget(&neighbour, "begun");
    stuck_widget(&lab, "begun");
    lab.widget("not-begun", &[OURS]);
    dead_webhook(&lab, "[UPDATE, DELETE]");
    let advice = lab.run("why widgets.acme.test/begun -n $NS", "").events("advice");
    assert!(advice[0]["action"].as_str().unwrap().starts_with("Bring the webhook check.acme.test back"));
    lab.delete("namespaces/$NS");
    await_condition(&lab, "NamespaceDeletionContentFailure");

    let run = lab.run("why ns/$NS", "");
    let blocked: Vec<_> = found(run.exits(0), "admissionWebhook").iter().map(|it| it["operations"].clone()).collect();
    assert_eq!(blocked, [json!(["UPDATE"]), json!(["DELETE"]), json!(["DELETE", "UPDATE"])], "{}", run.output);
    run.says(&lab.fill("its Service $NS/hook does not exist")).says("Kubernetes last reported");
    assert!(run.events("advice")[0]["action"].as_str().unwrap().starts_with("Use a rescue plan, since the webhook"));
    let beside = neighbour.run("why widgets.acme.test/begun -n $NS", "");
    assert_eq!(outline(&beside), ["0 widgets.acme.test", "1 finalizer"]);

    assert_eq!(clear(&lab, "ns/$NS").did("disarmed"), [lab.namespace.as_str()]);
    assert!(!lab.exists("namespaces/$NS"));
    assert_eq!(neighbour.finalizers("widgets/begun"), [OURS]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_webhook_is_blamed_only_while_its_service_has_no_ready_endpoint() {
    let lab = Sandbox::new();
    lab.widget("live", &[OURS]);
    dead_webhook(&lab, "[DELETE]");
    lab.apply(
        "{apiVersion: v1, kind: Service, metadata: {name: hook}, spec: {ports: [{port: 443}], selector: {app: hook}}}",
    );
    let why = || lab.run("why widgets.acme.test/live -n $NS", "");
    why().exits(0).says(&lab.fill("fails every DELETE: its Service $NS/hook has no ready endpoints"));

    // Nobody has got as far as deleting it, so the plan only clears the way, and can be undone.
    let plan = plan_for(&lab, "widgets.acme.test/live -n $NS");
    let rescue = run_plan(&lab, "teardown", &plan);
    assert_eq!(rescue.exits(0).summary()["changed"], json!({"disarmed": 1}));
    assert_eq!(outline(&why()), ["0 widgets.acme.test", "1 finalizer"]);
    arm(&rescue);
    the(&why(), "admissionWebhook");

    lab.workload("Deployment", "hook");
    eventually(|| outline(why().exits(0)) == ["0 widgets.acme.test", "1 finalizer", "1 liveWebhook"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_live_webhook_that_refuses_is_quoted_safely_and_no_plan_goes_round_it() {
    let lab = Sandbox::new();
    lab.widget("guarded", &[]);
    let _webhook = Webhook::new(&lab, |request| match request["operation"].as_str() {
        Some("DELETE") => json!({"allowed": false, "status": {"message": "back it up\u{1b}[2J first"}}),
        _ => json!({}),
    });
    lab.delete("namespaces/$NS");
    await_condition(&lab, "NamespaceDeletionContentFailure");

    let run = lab.run("why ns/$NS --output text", "");
    run.exits(0).says(r"back it up\u{1b}[2J first").says("Meet the demand").says("it is called by URL");
    assert_eq!(the(&lab.run("why -n $NS", ""), "liveWebhook")["holds"]["namespaces"], json!([lab.namespace]));
    lab.run("why ns/$NS --print-plan", "").exits(1);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_policy_is_a_possible_cause_only_if_it_denies_a_needed_write_and_certain_once_it_has_refused() {
    let (lab, neighbour) = (Sandbox::new(), Sandbox::new());
    stuck_widget(&lab, "begun");
    stuck_widget(&neighbour, "begun");
    let why = |lab: &Sandbox| lab.run("why widgets.acme.test/begun -n $NS", "");
    for (operations, action) in [("[UPDATE]", "Warn"), ("[DELETE]", "Deny")] {
        policy(&lab, operations, action);
        assert_eq!(outline(&why(&lab)), ["0 widgets.acme.test", "1 finalizer"], "{operations} {action}");
    }

    policy(&lab, "[UPDATE, DELETE]", "Deny");
    let named = the(why(&lab).exits(0).says("possible cause: policy"), "admissionPolicy");
    assert_eq!((&named["operations"], &named["demands"]), (&json!(["UPDATE"]), &json!(["Ask first"])));
    assert_eq!(outline(&why(&neighbour)), ["0 widgets.acme.test", "1 finalizer"]);

    lab.widget("a-first", &[]);
    eventually(|| lab.request("PATCH", "widgets/begun?dryRun=All", &json!({})).0 == 422);
    lab.delete("namespaces/$NS");
    await_condition(&lab, "NamespaceDeletionContentFailure");
    let certain = |it: &Value| it["says"] == "Ask first" && it["operations"] == json!(["DELETE"]);
    assert!(found(lab.run("why ns/$NS", "").exits(0), "admissionPolicy").iter().any(certain));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_live_webhook_is_a_possible_cause_and_one_that_kubernetes_cannot_call_is_down() {
    let lab = Sandbox::new();
    stuck_widget(&lab, "begun");
    lab.widget("a-first", &[]);
    let webhook = Webhook::new(&lab, |_| json!({}));
    let run = lab.run("why widgets.acme.test/begun -n $NS", "");
    assert_eq!(the(run.exits(0), "liveWebhook")["operations"], json!(["UPDATE"]));
    assert!(!plan_for(&lab, "widgets.acme.test/begun -n $NS").contains("disarm"));

    // It has no Service to look at, so only the namespace's report shows that it is down.
    webhook.set_up(false);
    lab.delete("namespaces/$NS");
    await_condition(&lab, "NamespaceDeletionContentFailure");
    the(lab.run("why -n $NS", "").exits(0), "admissionWebhook");
    assert_eq!(clear(&lab, "-n $NS").did("disarmed"), [lab.namespace.as_str()]);
    assert!(!lab.exists("namespaces/$NS"));
}
