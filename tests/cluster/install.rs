//! `bookend install`, and what teardown makes of the defaults afterwards.

use serde_json::json;

use crate::harness::{NONE, Proxy, Reply, Sandbox, Webhook, eventually};

/// A default that is a widget. `keys` go beside `object`.
fn widget(name: &str, spec: &str, keys: &str) -> String {
    format!(
        "{{object: {{apiVersion: acme.test/v1, kind: Widget, metadata: {{name: {name}}}, spec: {{{spec}}}}}, {keys}}}"
    )
}

fn defaults(defaults: &[String]) -> String {
    format!("defaults: [{}]", defaults.join(", "))
}

const THING: &str = "{object: {apiVersion: $GROUP/v1, kind: Thing, metadata: {name: a}}}";

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn it_waits_in_order_for_a_late_crd_and_a_late_webhook_and_says_for_what() {
    let lab = Sandbox::new();
    let webhook = Webhook::dead(&lab);
    let install = lab.bookend("install", &defaults(&[THING.into(), widget("b", "", "")])).spawn();

    install.wait_for(&lab.fill("Thing ($GROUP/v1) to be served"));
    lab.crd("Thing", "Namespaced");
    install.wait_for("the webhook check.acme.test to answer");
    assert_eq!(lab.record()["defaults"][1]["object"]["name"], "b", "it is recorded before it is created");
    webhook.set_up(true);

    assert_eq!(install.finish().exits(0).did("created"), ["a", "b"]);
    assert_eq!(
        lab.metadata("widgets/b", "labels"),
        json!({"bookend.dev/plan": "test", "bookend.dev/plan-namespace": lab.namespace})
    );
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_schema_error_or_a_denial_fails_at_once_with_the_servers_reason() {
    let lab = Sandbox::new();
    let _webhook = Webhook::new(&lab, |_| Webhook::deny("not on a Friday"));
    for (default, reason) in [
        (widget("a", "size: large", ""), ".spec.size"),
        (widget("a", "size: 1", ""), "not on a Friday"),
        (
            "{object: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, dta: {}}}".into(),
            ".dta: field not declared in schema",
        ),
        (
            "{object: {apiVersion: v1, kind: Service, metadata: {name: a}, spec: {}}}".into(),
            "spec.ports: Required value",
        ),
    ] {
        lab.run("install --timeout 1h", &defaults(&[default])).exits(1).says(reason);
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn an_object_or_a_crd_that_is_terminating_does_not_count_as_present() {
    let lab = Sandbox::new();
    let old = lab.widget("a", &["acme.test/slow"]);
    lab.delete("widgets/a");
    lab.crd("Thing", "Namespaced");
    lab.apply("{apiVersion: $GROUP/v1, kind: Thing, metadata: {name: holder, finalizers: [acme.test/slow]}}");
    lab.delete("customresourcedefinitions/things.$GROUP");

    let install = lab.bookend("install", &defaults(&[widget("a", "", ""), THING.into()])).spawn();
    install.wait_for("is held by the finalizer acme.test/slow");
    lab.patch("widgets/a", "metadata: {finalizers: null}");
    install.wait_for("to be served");
    lab.patch("things.$GROUP/holder", "metadata: {finalizers: null}");
    eventually(|| !lab.exists("customresourcedefinitions/things.$GROUP"));
    lab.crd("Thing", "Namespaced");

    install.finish().exits(0);
    assert_ne!(lab.metadata("widgets/a", "uid"), old["metadata"]["uid"]);
    assert!(lab.exists("things.$GROUP/a"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn upgrades_keep_uids_and_users_edits_and_a_repeat_run_writes_nothing() {
    let lab = Sandbox::new();
    let plan = |spec| defaults(&[widget("once", spec, ""), widget("applied", spec, "update: apply")]);
    assert_eq!(lab.run("install --dry-run", &plan("size: 1")).exits(0).did("created"), ["applied", "once"]);
    assert_eq!(lab.versions(&["widgets", "configmaps"]), NONE);
    lab.run("install", &plan("size: 1, dropped: x")).exits(0);
    let uids = || ["widgets/once", "widgets/applied"].map(|address| lab.metadata(address, "uid"));
    let before = uids();
    for address in ["widgets/once", "widgets/applied"] {
        lab.patch(address, "spec: {size: 7, mine: edit}");
    }

    assert_eq!(lab.run("install", &plan("size: 2")).exits(0).did("updated"), ["applied"]);
    assert_eq!(lab.get("widgets/once")["spec"], json!({"size": 7, "dropped": "x", "mine": "edit"}));
    assert_eq!(lab.get("widgets/applied")["spec"], json!({"size": 2, "mine": "edit"}));
    assert_eq!(uids(), before);

    let proxy = Proxy::new(|_| Reply::Pass);
    lab.bookend("install", &plan("size: 2")).through(&proxy).run().exits(0);
    assert_eq!(proxy.log().into_iter().filter(|seen| seen.is_write()).count(), 0);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn only_what_it_created_or_adopted_is_changed_and_deleted() {
    let lab = Sandbox::new();
    let theirs = lab.widget("theirs", &[]);
    lab.widget("adopted", &[]);
    let plan = defaults(&[
        widget("theirs", "size: 1", "update: apply"),
        widget("adopted", "size: 1", "adopt: true"),
        widget("kept", "", "keep: true"),
        widget("relabelled", "", ""),
        widget("replaced", "", ""),
    ]);
    assert_eq!(lab.run("install", &plan).exits(0).says("`adopt: true` takes it over").did("adopted"), ["adopted"]);
    assert_eq!((lab.get("widgets/theirs"), &lab.get("widgets/adopted")["spec"]), (theirs, &json!(null)));

    lab.patch("widgets/relabelled", "metadata: {labels: null}");
    lab.delete("widgets/replaced");
    lab.widget("replaced", &[]);
    lab.run("teardown", &plan).exits(0).says("is left alone");
    assert_eq!(lab.names("widgets"), ["kept", "replaced", "theirs"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_second_release_of_the_same_chart_neither_takes_nor_deletes_the_firsts_default() {
    let (first, second) = (Sandbox::new(), Sandbox::new());
    first.remove_afterwards("globes/$NS");
    let plan = first.fill("defaults: [{object: {apiVersion: acme.test/v1, kind: Globe, metadata: {name: $NS}}, scope: cluster, adopt: true}]");
    first.run("install", &plan).exits(0);
    let globe = first.get("globes/$NS");

    second.run("install", &plan).exits(0).says("it is another plan's");
    second.run("teardown", &plan).exits(0);
    assert_eq!(first.get("globes/$NS"), globe);

    first.delete("configmaps/test-bookend-record");
    assert_eq!(first.run("teardown", &plan).exits(0).did("deleted").len(), 1, "the labels are enough");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn an_object_that_appears_just_before_the_create_is_not_overwritten() {
    let lab = Sandbox::new();
    let space = lab.space();
    let proxy = Proxy::new(move |seen| {
        if seen.is("PATCH", "/widgets/a") && !space.exists("widgets/a") {
            space.widget("a", &[]);
        }
        Reply::Pass
    });
    let run = lab.bookend("install", &defaults(&[widget("a", "size: 1", "")])).through(&proxy).run();
    assert_eq!(run.exits(0).did("created"), NONE);
    assert_eq!((&lab.get("widgets/a")["spec"], &lab.record()["defaults"]), (&json!(null), &json!([])));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn wait_for_holds_back_the_next_default() {
    let lab = Sandbox::new();
    let plan = defaults(&[
        widget("a", "", "waitFor: {condition: Ready}"),
        widget("b", "", "waitFor: {where: {status.phase: Up}}"),
    ]);
    let install = lab.bookend("install", &plan).spawn();
    eventually(|| lab.exists("widgets/a"));
    lab.patch("widgets/a", "status: {conditions: [{type: Ready, status: 'False', message: warming up}]}");
    install.wait_for("it says: warming up");
    assert!(!lab.exists("widgets/b"));

    lab.patch("widgets/a", "status: {conditions: [{type: Ready, status: 'True'}]}");
    eventually(|| lab.exists("widgets/b"));
    lab.patch("widgets/b", "status: {phase: Up}");
    install.finish().exits(0);

    lab.patch("widgets/b", "status: {phase: Down}");
    lab.times_out("install", 3, &plan, "not yet so that status.phase is");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_default_that_a_later_plan_dropped_is_still_removed() {
    let lab = Sandbox::new();
    lab.run("install", &defaults(&[widget("dropped", "", ""), widget("retired", "", ""), widget("kept", "", "")]))
        .exits(0);
    let later = defaults(&[
        widget("retired", "", "retired: true"),
        widget("kept", "", "retired: true, keep: true"),
        widget("never", "", "retired: true"),
    ]);

    let warnings = lab.run("install", &later).exits(0).events("warning");
    assert_eq!(warnings.len(), 1);
    assert!(warnings[0]["message"].as_str().unwrap().contains("`retired: true`"));

    lab.run("teardown", "teardown: {stages: [{name: s, wait: [{resource: gadgets.acme.test}]}]}").exits(0);
    assert_eq!(lab.names("widgets"), ["kept"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_reinstall_does_not_lose_its_record_to_the_last_releases_garbage_collection() {
    let lab = Sandbox::new();
    let plan = defaults(&[widget("a", "", "")]);
    lab.release(&plan);
    lab.run("install --release rel -n $NS", "").exits(0);
    // An owner of another UID that the collector has yet to find gone.
    let stale = lab.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: old-plan}}")["metadata"]["uid"].take();
    let old = lab.patch(
        "configmaps/test-bookend-record",
        &format!("metadata: {{ownerReferences: [{{apiVersion: v1, kind: ConfigMap, name: old-plan, uid: {stale}}}]}}"),
    );

    lab.run("install --release rel -n $NS", "").exits(0);

    let record = lab.get("configmaps/test-bookend-record");
    assert_ne!(record["metadata"]["uid"], old["metadata"]["uid"]);
    assert_eq!(record["metadata"]["ownerReferences"][0]["name"], "test-bookend-plan");
    assert_eq!(lab.record()["defaults"][0]["object"]["name"], "a");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn values_reach_the_cluster_as_kubectl_would_send_them() {
    let lab = Sandbox::new();
    let spec = "a: yes, b: 0644, c: 1e+06, d: 1_000, e: 0x1F, f: '0644', g: 1:30, h: 2001-01-01, i: Off, j: 1.0, k: 1.5, l: ~, m: !!str 5,
        big: 9007199254740993, base: &base {p: 1, q: 2}, merged: {<<: *base, q: 3}, 80: http";
    lab.run("install", &defaults(&[widget("ours", spec, "")])).exits(0);
    let manifest = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &manifest,
        format!("apiVersion: acme.test/v1\nkind: Widget\nmetadata: {{name: theirs}}\nspec: {{{spec}}}"),
    )
    .unwrap();
    let mut kubectl = std::process::Command::new("kubectl");
    kubectl.env("KUBECONFIG", crate::harness::lab_dir().join("kubeconfig"));
    assert!(
        kubectl
            .args(["create", "--validate=false", "-n", &lab.namespace, "-f"])
            .arg(manifest.path())
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(lab.get("widgets/ours")["spec"], lab.get("widgets/theirs")["spec"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn an_install_that_is_still_waiting_creates_nothing_behind_a_teardown() {
    let (lab, plan) = (Sandbox::new(), defaults(&[THING.into()]));
    let install = lab.bookend("install", &plan).spawn();
    install.wait_for("to be served");
    lab.run("teardown", &plan).exits(0);
    lab.crd("Thing", "Namespaced");
    install.finish().exits(1).says("a teardown has begun");
    assert_eq!(lab.names("things.$GROUP"), NONE);
}
