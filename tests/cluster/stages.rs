//! The verbs of a teardown, `force`, and what they must leave alone.

use serde_json::json;

use crate::harness::{NONE, Proxy, Reply, Sandbox, Webhook, eventually};

pub fn stages(stages: &str) -> String {
    format!("teardown: {{stages: [{stages}]}}")
}

pub const DELETE: &str = "{name: widgets, delete: [{resource: widgets.acme.test, all: true}]}";
pub const RELEASE: &str = "{name: release, release: [{resource: widgets.acme.test}], finalizers: [acme.test/ours]}";
pub const STOP: &str = "{name: operator, stop: [{resource: deployments.apps, names: [operator]}]}";
pub const DISARM: &str = "{name: webhooks, disarm: [{resource: validatingwebhookconfigurations.admissionregistration.k8s.io, names: [$NS]}]}";

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn delete_takes_what_is_selected_and_nothing_that_merely_looks_like_it() {
    let (lab, neighbour) = (Sandbox::new(), Sandbox::new());
    let object = |group: &str, name: &str, tier: &str, size: u8| {
        format!(
            "{{apiVersion: {group}/v1, kind: Widget, metadata: {{name: {name}, labels: {{tier: {tier}}}}}, spec: {{size: {size}}}}}"
        )
    };
    lab.apply(&object("acme.test", "selected", "a", 1));
    lab.apply(&object("acme.test", "other-label", "b", 1));
    lab.apply(&object("acme.test", "other-field", "a", 2));
    lab.apply(&object("other.test", "selected", "a", 1));
    neighbour.apply(&object("acme.test", "selected", "a", 1));

    let plan =
        stages("{name: s, delete: [{resource: widgets.acme.test, labels: 'tier in (a,c)', where: {spec.size: 1}}]}");
    assert_eq!(lab.run("teardown", &plan).exits(0).did("deleted"), ["selected"]);

    assert_eq!(lab.names("widgets"), ["other-field", "other-label"]);
    assert_eq!(lab.names("widgets.other.test"), ["selected"]);
    assert_eq!(neighbour.names("widgets"), ["selected"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_stage_starts_only_when_the_one_before_is_seen_done() {
    let lab = Sandbox::new();
    lab.widget("slow", &["acme.test/operator"]);
    lab.apply("{apiVersion: acme.test/v1, kind: Gadget, metadata: {name: later}}");
    let plan = stages(&format!("{DELETE}, {{name: gadgets, delete: [{{resource: gadgets.acme.test, all: true}}]}}"));

    let teardown = lab.bookend("teardown", &plan).spawn();
    teardown.wait_for("is held by the finalizer acme.test/operator");
    assert!(lab.exists("gadgets/later"));
    lab.patch("widgets/slow", "metadata: {finalizers: null}");

    teardown.finish().exits(0);
    assert_eq!(lab.names("gadgets"), NONE);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn release_takes_every_copy_of_its_finalizer_and_no_other_and_deletes_nothing() {
    let lab = Sandbox::new();
    lab.widget("mixed", &["acme.test/ours", "other.test/theirs", "acme.test/ours", "acme.test/ours-too"]);
    lab.widget("plain", &[]);
    // More than a first page.
    for n in 0..40 {
        lab.widget(&format!("w{n}"), &["acme.test/ours"]);
    }
    let (untouched, proxy) = (lab.get("widgets/plain"), Proxy::new(|_| Reply::Pass));

    let run = lab.bookend("teardown", &stages(RELEASE)).through(&proxy).run();

    assert_eq!(run.exits(0).summary()["changed"], json!({"released": 41}));
    assert_eq!(lab.finalizers("widgets/mixed"), ["other.test/theirs", "acme.test/ours-too"]);
    assert_eq!(lab.finalizers("widgets/w39"), NONE);
    assert_eq!(lab.get("widgets/plain"), untouched);
    let on_widgets = |method| proxy.log().iter().filter(|seen| seen.is(method, &lab.fill("/$NS/widgets"))).count();
    assert_eq!((on_widgets("PATCH"), on_widgets("DELETE"), on_widgets("GET")), (41, 0, 4));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn someone_elses_finalizer_is_left_and_reported_with_its_age() {
    let lab = Sandbox::new();
    lab.widget("held", &["acme.test/ours", "other.test/theirs"]);
    lab.widget("ours", &["acme.test/ours"]);
    let plan = stages(
        "{name: s, delete: [{resource: widgets.acme.test, all: true}], force: {after: 0s, finalizers: [acme.test/ours]}}",
    );

    let run = lab.run("teardown --timeout 5s", &plan);

    run.exits(1)
        .says("is held by the finalizer other.test/theirs (set by field manager tester), ")
        .says("s after its deletion began")
        .says("the timeout of 5s has run out");
    assert_eq!(run.did("forced"), ["held", "ours"]);
    assert_eq!(run.events("problem")[0]["object"]["name"], "held");
    assert_eq!(run.next()[0], lab.fill("bookend why widgets.acme.test/held -n $NS"));
    assert_eq!(lab.finalizers("widgets/held"), ["other.test/theirs"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn force_waits_out_its_delay() {
    let lab = Sandbox::new();
    lab.widget("a", &["acme.test/ours"]);
    let plan = |after| {
        stages(&format!(
            "{{name: s, delete: [{{resource: widgets.acme.test, all: true}}], force: {{after: {after}, finalizers: [acme.test/ours]}}}}"
        ))
    };

    assert_eq!(lab.run("teardown --timeout 3s", &plan("1h")).exits(1).did("forced"), NONE);
    assert_eq!(lab.finalizers("widgets/a"), ["acme.test/ours"]);

    let began: jiff::Timestamp = lab.metadata("widgets/a", "deletionTimestamp").as_str().unwrap().parse().unwrap();
    assert_eq!(lab.run("teardown", &plan("5s")).exits(0).did("forced"), ["a"]);
    assert!(jiff::Timestamp::now().duration_since(began).as_secs() >= 5);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn stop_ends_when_the_pods_are_gone_and_install_brings_them_back() {
    let lab = Sandbox::new();
    let kinds = [("Deployment", "deployments"), ("StatefulSet", "statefulsets"), ("DaemonSet", "daemonsets")];
    kinds.iter().for_each(|(kind, name)| lab.workload(kind, name));
    lab.patch("deployments/deployments", "spec: {replicas: 2}");
    lab.apply("{apiVersion: v1, kind: Pod, metadata: {name: lookalike, labels: {app: deployments}}, spec: {terminationGracePeriodSeconds: 0, containers: [{name: a, image: 'localhost/busybox:lab'}]}}");
    let selectors = kinds.map(|(_, resource)| format!("{{resource: {resource}.apps, all: true}}")).join(", ");
    let plan = stages(&format!("{{name: stop, stop: [{selectors}]}}, {STOP}"));

    lab.run("teardown", &plan).exits(0).says("no workload matches");
    assert_eq!(lab.names("pods"), ["lookalike"]);

    assert_eq!(lab.run("install", &plan).exits(0).did("restored").len(), 3);
    assert_eq!(lab.get("deployments/deployments")["spec"]["replicas"], 2);
    eventually(|| lab.names("pods").len() == 5);
    assert_eq!((&lab.record()["teardown"], &lab.record()["replaced"]), (&json!(null), &json!([])));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn deleting_a_workload_ends_when_its_pods_are_gone() {
    let lab = Sandbox::new();
    lab.workload("DaemonSet", "agent");
    lab.workload("Deployment", "operator");
    let plan =
        stages("{name: s, delete: [{resource: daemonsets.apps, all: true}, {resource: deployments.apps, all: true}]}");
    lab.run("teardown", &plan).exits(0);
    assert_eq!(lab.names("pods"), NONE);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn disarm_clears_the_way_past_a_dead_webhook_and_install_arms_it_again() {
    let lab = Sandbox::new();
    lab.widget("a", &["acme.test/ours"]);
    let _webhook = Webhook::dead(&lab);
    let plan = stages(&format!("{DISARM}, {RELEASE}"));

    lab.run("teardown", &plan).exits(0);
    assert_eq!(lab.finalizers("widgets/a"), NONE);

    lab.run("install", &plan).exits(0);
    eventually(|| Webhook::blocks(&lab));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn patch_merges_and_says_when_the_server_does_not_keep_it() {
    let lab = Sandbox::new();
    lab.apply(
        "{apiVersion: acme.test/v1, kind: Widget, metadata: {name: a}, spec: {size: 1, gone: x, list: [{a: 1, b: 2}]}}",
    );
    let plan = stages(
        "{name: s, patch: [{resource: widgets.acme.test, all: true}], with: {spec: {gone: null, policy: Retain}}}",
    );
    lab.run("teardown", &plan).exits(0);
    let plan = stages("{name: s, patch: [{resource: widgets.acme.test, all: true}], with: {spec: {list: [{a: 1}]}}}");
    lab.run("teardown", &plan).exits(0);
    assert_eq!(lab.get("widgets/a")["spec"], json!({"size": 1, "policy": "Retain", "list": [{"a": 1}]}));

    lab.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}");
    lab.apply(
        "{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {clusterIP: None, publishNotReadyAddresses: true}}",
    );
    lab.run(
        "teardown",
        &stages(
            "{name: s, patch: [{resource: services, names: [a]}], with: {spec: {publishNotReadyAddresses: false}}}",
        ),
    )
    .exits(0);
    assert_eq!(lab.get("services/a")["spec"].get("publishNotReadyAddresses"), None, "the server leaves out a false");

    let plan = stages("{name: s, patch: [{resource: configmaps, names: [a]}], with: {dta: {k: v}}}");
    lab.run("teardown", &plan).exits(1).says("does not have its values");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn wait_deletes_nothing() {
    let lab = Sandbox::new();
    lab.widget("a", &[]);
    let teardown = lab.bookend("teardown", &stages("{name: s, wait: [{resource: widgets.acme.test}]}")).spawn();
    teardown.wait_for("nothing has deleted it");
    lab.delete("widgets/a");
    assert_eq!(teardown.finish().exits(0).did("deleted"), NONE);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_dry_run_only_reads_and_a_repeat_run_changes_nothing() {
    let lab = Sandbox::new();
    lab.widget("a", &["acme.test/ours"]);
    lab.apply("{apiVersion: acme.test/v1, kind: Gadget, metadata: {name: b}}");
    let plan = stages(&format!("{RELEASE}, {{name: gadgets, delete: [{{resource: gadgets.acme.test, all: true}}]}}"));
    let writes = |arguments| {
        let proxy = Proxy::new(|_| Reply::Pass);
        (lab.bookend(arguments, &plan).through(&proxy).run(), proxy.log().iter().filter(|seen| seen.is_write()).count())
    };

    let (run, count) = writes("teardown --dry-run --output text");
    run.exits(0).says("would release widgets.acme.test/a").says("would delete gadgets.acme.test/b");
    assert_eq!(count, 0);
    let (run, count) = writes("verify");
    assert_eq!((run.exits(1).events("problem").len(), count), (2, 0));

    lab.run("teardown", &plan).exits(0);
    for again in ["teardown", "verify"] {
        let (run, count) = writes(again);
        assert_eq!((run.exits(0).summary()["changed"].take(), count), (json!({}), 0));
    }
}
