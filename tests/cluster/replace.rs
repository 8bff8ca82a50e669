//! `update: replace`, and the fields that a plan has dropped.

use serde_json::json;

use crate::harness::{NONE, Proxy, Reply, Sandbox, eventually};

const CLASS: &str = "storageclasses/$NS";

fn plan(fields: &str) -> String {
    format!(
        "defaults: [{{update: replace, object: {{apiVersion: storage.k8s.io/v1, kind: StorageClass,
          metadata: {{name: $NS}}, provisioner: acme.test/csi, {fields}}}}}]"
    )
}

fn installed() -> Sandbox {
    let lab = Sandbox::new();
    lab.remove_afterwards(CLASS);
    lab.run("install", &plan("parameters: {tier: one}")).exits(0);
    lab.patch(CLASS, "metadata: {labels: {team: a}, annotations: {note: b}}");
    lab
}

#[track_caller]
fn assert_tier_with_users_marks(lab: &Sandbox, tier: &str) {
    let class = lab.get(CLASS);
    let found =
        [&class["parameters"]["tier"], &class["metadata"]["labels"]["team"], &class["metadata"]["annotations"]["note"]];
    assert_eq!(found, [tier, "a", "b"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_default_is_replaced_only_for_an_immutable_field_and_keeps_users_marks() {
    let lab = installed();
    let uid = lab.metadata(CLASS, "uid");
    assert_eq!(lab.run("install", &plan("parameters: {tier: one}")).exits(0).did("replaced"), NONE);
    lab.run("install", &plan("parameters: {tier: one}, allowVolumeExpansion: true")).exits(0);
    lab.run("install", &plan("parameters: {tier: two}, reclaimPolicy: Nonsense")).exits(1).says("Nonsense");
    assert_eq!(lab.run("install --dry-run", &plan("parameters: {tier: two}")).exits(0).did("replaced").len(), 1);
    assert_eq!(lab.metadata(CLASS, "uid"), uid);

    for tier in ["two", "three"] {
        let plan = plan(&format!("parameters: {{tier: {tier}}}"));
        assert_eq!(lab.run("install", &plan).exits(0).did("replaced").len(), 1);
        lab.run("install", &plan.replace("parameters", "allowVolumeExpansion: true, parameters")).exits(0);
        assert_tier_with_users_marks(&lab, tier);
    }
    lab.patch(CLASS, "metadata: {annotations: {bookend.dev/keep: 'true'}}");
    lab.run("install", &plan("parameters: {tier: four}")).exits(0).says("is not replaced");
    assert_tier_with_users_marks(&lab, "three");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_kill_at_any_write_of_a_replacement_loses_nothing() {
    let lab = installed();
    for nth in 0.. {
        let tier = format!("t{nth}");
        let mut writes = 0;
        let plan = plan(&format!("parameters: {{tier: {tier}}}"));
        let proxy = Proxy::new(move |seen| {
            writes += usize::from(seen.is_write() && seen.path.contains("storageclasses"));
            if writes > nth && seen.is_write() { Reply::PassThenStall } else { Reply::Pass }
        });
        let mut install = lab.bookend("install --request-timeout 2s", &plan).through(&proxy).spawn();
        eventually(|| proxy.is_stalling() || !install.is_running());
        drop(install);
        lab.run("install", &plan).exits(0);
        assert_tier_with_users_marks(&lab, &tier);
        if !proxy.is_stalling() {
            return assert!(nth >= 4, "a replacement took only {nth} writes");
        }
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_field_that_the_plan_drops_goes_from_an_adopted_object_and_others_fields_stay() {
    let lab = Sandbox::new();
    lab.apply(
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: applied}, data: {a: '1', dropped: '2', theirs: '3'}}",
    );
    let created = lab.yaml("{metadata: {name: created}, data: {a: '1', dropped: '2', theirs: '3'}}");
    assert_eq!(lab.request("POST", "configmaps?fieldManager=tester", &created).0, 201);
    for data in ["a: '1', dropped: '2'", "a: '1'"] {
        let entry = |name| {
            format!(
                "{{adopt: true, update: apply, object: {{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{{data}}}}}}}"
            )
        };
        lab.run("install", &format!("defaults: [{}, {}]", entry("applied"), entry("created"))).exits(0);
    }
    for name in ["applied", "created"] {
        assert_eq!(lab.get(&format!("configmaps/{name}"))["data"], json!({"a": "1", "theirs": "3"}), "{name}");
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn the_old_object_is_put_back_when_its_successor_is_refused() {
    let lab = installed();
    let mut is_deleted = false;
    let mut has_refused = false;
    let proxy = Proxy::new(move |seen| {
        is_deleted |= seen.is("DELETE", "/storageclasses/");
        let refuses = is_deleted && seen.is("PATCH", "/storageclasses/") && !std::mem::replace(&mut has_refused, true);
        if refuses { Reply::Status(400) } else { Reply::Pass }
    });
    let run = lab.bookend("install", &plan("parameters: {tier: two}")).through(&proxy).run();
    assert_eq!(run.exits(1).did("deleted").len(), 1);
    assert_tier_with_users_marks(&lab, "one");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn nothing_is_deleted_whose_successor_a_dry_run_refuses() {
    let lab = installed();
    let uid = lab.metadata(CLASS, "uid");
    lab.remove_afterwards("validatingwebhookconfigurations/$NS");
    lab.apply(
        "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: $NS}, webhooks: [{
          name: dead.acme.test, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: 'https://127.0.0.1:1/'},
          objectSelector: {matchLabels: {bookend.dev/plan-namespace: $NS}},
          rules: [{apiGroups: [storage.k8s.io], apiVersions: [v1], resources: [storageclasses], operations: [CREATE]}]}]}",
    );
    let probe = lab.yaml("{metadata: {name: $NS-probe, labels: {bookend.dev/plan-namespace: $NS}}, provisioner: a}");
    eventually(|| lab.request("POST", "storageclasses?dryRun=All", &probe).0 == 500);
    lab.times_out("install", 8, &plan("parameters: {tier: two}"), "dead.acme.test");
    assert_eq!(lab.metadata(CLASS, "uid"), uid);
}
