//! A CRD that serves no version still has its objects, though discovery shows none.

use serde_json::Value;

use crate::{
    harness::{Sandbox, eventually},
    parents::{WIDGETS, sidecar},
    stages::{DELETE, stages},
};

const CRD: &str = "customresourcedefinitions/things.$GROUP";

fn set_served(lab: &Sandbox, served: bool) {
    let mut versions = lab.get(CRD)["spec"]["versions"].take();
    versions[0]["served"] = served.into();
    lab.patch(CRD, &format!("spec: {{versions: {versions}}}"));
    eventually(|| (lab.request("GET", "things.$GROUP", &Value::Null).0 == 200) == served);
}

fn scene() -> Sandbox {
    let lab = Sandbox::new();
    lab.crd("Thing", "Namespaced");
    lab.apply("{apiVersion: $GROUP/v1, kind: Thing, metadata: {name: a, labels: {role: parent}}}");
    lab
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn parents_that_are_not_served_keep_their_dependents() {
    let (lab, plan) = (scene(), WIDGETS.replace("widgets.acme.test", "things.$GROUP"));
    let running = sidecar(&lab, &plan);
    eventually(|| lab.exists("gadgets/for-a"));
    let uid = lab.metadata("gadgets/for-a", "uid");

    set_served(&lab, false);
    running.wait_for("does not serve them");
    drop(running);
    let running = sidecar(&lab, &plan);
    running.wait_for("does not serve them");
    lab.times_out("teardown", 2, &plan, "does not serve them");
    assert_eq!(lab.metadata("gadgets/for-a", "uid"), uid);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn no_guard_passes_and_no_stage_is_done_on_a_kind_that_is_not_served() {
    let lab = scene();
    lab.widget("precious", &[]);
    set_served(&lab, false);
    let guarded = format!("teardown: {{refuseIf: [{{resource: things.$GROUP}}], stages: [{DELETE}]}}");
    let waiting = stages(&format!("{{name: first, wait: [{{resource: things.$GROUP}}]}}, {DELETE}"));
    let deleting = stages(&format!("{{name: first, delete: [{{resource: things.$GROUP, all: true}}]}}, {DELETE}"));
    for plan in [&guarded, &waiting, &deleting] {
        lab.times_out("teardown", 2, plan, "their CRD is there, but does not serve them");
    }
    lab.times_out("verify", 2, &deleting, "does not serve them");

    // With rights in the namespace alone, the CRD cannot be read.
    let token = lab.token("hook");
    lab.grant("hook", "[{apiGroups: ['*'], resources: ['*'], verbs: ['*']}]");
    let right = lab.fill("no permission to get customresourcedefinitions.apiextensions.k8s.io named things.$GROUP");
    for plan in [&guarded, &waiting] {
        lab.bookend("teardown", plan).with_token(&token).run().exits(4).says(&right);
    }
    assert!(lab.exists("widgets/precious"));
    lab.bookend("teardown", &deleting).with_token(&token).run().exits(0).says(&right);
}
