//! Dependents that an operator puts back, and the dependents of many parents.

use serde_json::json;

use crate::{
    harness::{NONE, Proxy, Reply, Sandbox, Space, eventually, eventually_eq},
    parents::sidecar,
    stages::{DELETE, stages},
};

const RULE: &str = "sidecar: {parents: [{select: {resource: widgets.acme.test}, finalizer: acme.test/ours,
    dependents: [{select: {resource: gadgets.acme.test, labels: {of: '${parent.metadata.name}'}}}]}]}";

fn gadget(lab: &Space, name: &str, parent: &str) {
    lab.apply(&format!(
        "{{apiVersion: acme.test/v1, kind: Gadget, metadata: {{name: {name}, labels: {{of: {parent}}}}}}}"
    ));
}

/// Puts the dependent back before every request, for as long as it can read the parent.
fn operator(lab: &Sandbox) -> Proxy {
    let space = lab.space();
    Proxy::new(move |seen| {
        if !seen.is_watch() && seen.path.contains("acme.test/v1/") && space.exists("widgets/a") {
            gadget(&space, "for-a", "a");
        }
        Reply::Pass
    })
}

#[track_caller]
fn await_claim(lab: &Sandbox, name: &str) {
    eventually(|| lab.finalizers(&format!("widgets/{name}")).contains(&"acme.test/ours".into()));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_dependent_that_the_operator_puts_back_is_gone_once_its_parent_is() {
    let lab = Sandbox::new();
    let proxy = operator(&lab);
    lab.widget("a", &[]);
    let running = lab.bookend("sidecar", RULE).through(&proxy).spawn();
    await_claim(&lab, "a");
    lab.delete("widgets/a");
    eventually_eq(NONE, || [lab.names("widgets"), lab.names("gadgets")].concat());

    lab.widget("a", &[]);
    await_claim(&lab, "a");
    drop(running);
    lab.bookend("teardown", &format!("{}\n{RULE}", stages(DELETE))).through(&proxy).run().exits(0);
    assert_eq!([lab.names("widgets"), lab.names("gadgets")].concat(), NONE);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_parent_that_lingers_is_followed_by_the_next_sidecar_too() {
    let lab = Sandbox::new();
    lab.widget("a", &["theirs.test/slow"]);
    let first = sidecar(&lab, RULE);
    await_claim(&lab, "a");
    lab.delete("widgets/a");
    eventually_eq(["theirs.test/slow"], || lab.finalizers("widgets/a"));
    drop(first);
    gadget(&lab, "for-a", "a");
    gadget(&lab, "for-b", "b");
    let proxy = Proxy::new(|_| Reply::Pass);
    let _second = lab.bookend("sidecar", RULE).through(&proxy).spawn();
    eventually(|| proxy.log().iter().any(|seen| seen.is("GET", "/widgets/a")));
    lab.widget("b", &[]);
    await_claim(&lab, "b");
    lab.patch("widgets/a", "metadata: {finalizers: null}");
    eventually_eq(["for-b"], || lab.names("gadgets"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn many_parents_lose_their_dependents_without_a_list_for_each() {
    let lab = Sandbox::new();
    let created = "{object: {apiVersion: v1, kind: Secret, metadata: {name: 'for-${parent.metadata.name}'}}}";
    let plan = format!("{}\n{}", stages(DELETE), RULE.replace("dependents: [", &format!("dependents: [{created}, ")));
    for name in (0..100).map(|n| format!("w{n}")) {
        lab.widget(&name, &[]);
        gadget(&lab, &name, &name);
    }
    gadget(&lab, "unrelated", "nobody");
    let running = sidecar(&lab, &plan);
    eventually(|| lab.names("secrets").len() == 100);
    drop(running);

    let proxy = Proxy::new(|_| Reply::Pass);
    lab.bookend("teardown", &plan).through(&proxy).run().exits(0);
    assert_eq!(["widgets", "secrets", "gadgets"].map(|kind| lab.names(kind)).concat(), ["unrelated"]);
    let scans =
        proxy.log().into_iter().filter(|seen| seen.is("GET", "/secrets?") && !seen.path.contains("fieldSelector"));
    assert!(scans.count() < 100);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn the_command_that_a_failed_shutdown_prints_finishes_deleted_parents_and_spares_live_ones() {
    let lab = Sandbox::new();
    let plan = "sidecar: {parents: [{select: {resource: widgets.acme.test}, finalizer: acme.test/ours, dependents: [
        {object: {apiVersion: v1, kind: Secret, metadata: {name: 'for-${parent.metadata.name}'}, stringData: {a: hunter2}}}]}]}";
    for name in ["deleted", "live"] {
        lab.widget(name, &[]);
    }
    let space = lab.space();
    let proxy = Proxy::new(move |seen| {
        let is_broken = space.exists("configmaps/broken") && seen.path.contains("/widgets");
        if is_broken { Reply::Status(403) } else { Reply::Pass }
    });
    let running = lab.bookend("sidecar", plan).through(&proxy).spawn();
    eventually(|| lab.names("secrets").len() == 2);
    lab.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: broken}}");
    lab.delete("widgets/deleted");
    let command = running.terminate().exits(1).never_says("hunter2").next().remove(0);

    let words = shlex::split(&command).unwrap();
    let carried = words[0].strip_prefix("BOOKEND_PLAN=").unwrap();
    lab.bookend(&words[2..].join(" "), "").env("BOOKEND_PLAN", carried).run().exits(0);
    assert_eq!([lab.names("widgets"), lab.names("secrets")], [["live"], ["for-live"]]);
    assert_eq!(lab.metadata("widgets/live", "finalizers"), json!(null));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_page_of_large_objects_after_small_ones_is_asked_for_again_in_smaller_parts() {
    let lab = Sandbox::new();
    for n in 0..52 {
        let data = json!({"state": "idle", "filler": "x".repeat(if n < 40 { 1 } else { 900_000 })});
        let metadata = json!({"name": format!("c{n:02}"), "labels": {"ours": "yes"}});
        assert_eq!(lab.request("POST", "configmaps", &json!({"metadata": metadata, "data": data})).0, 201);
    }
    let proxy = Proxy::new(|_| Reply::Pass);
    let plan = stages("{name: s, delete: [{resource: configmaps, labels: ours, where: {data.state: idle}}]}");
    assert_eq!(lab.bookend("teardown", &plan).through(&proxy).run().exits(0).did("deleted").len(), 52);
    assert!(proxy.log().iter().any(|seen| seen.is("GET", "/configmaps?limit=1&")));
}
