//! What goes along with a deletion, and how users opt out of one.

use crate::{
    harness::{NONE, Proxy, Reply, Sandbox, eventually},
    parents::{WIDGETS, parent, sidecar},
    stages::{DELETE, RELEASE, stages},
};

const KEEP: &str = "metadata: {annotations: {bookend.dev/keep: 'true'}}";

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_kept_object_is_released_and_never_deleted_however_late_it_is_marked() {
    let lab = Sandbox::new();
    for name in ["kept", "late", "plain"] {
        lab.widget(name, &["acme.test/ours"]);
    }
    lab.patch("widgets/kept", KEEP);
    let space = lab.space();
    let proxy = Proxy::new(move |seen| {
        if seen.is("DELETE", "/widgets/late") {
            space.patch("widgets/late", KEEP);
        }
        Reply::Pass
    });
    let plan = stages(&format!("{RELEASE}, {DELETE}"));
    assert_eq!(lab.run("teardown --dry-run", &plan).exits(0).did("deleted"), ["late", "plain"]);
    lab.bookend("teardown", &plan).through(&proxy).run().exits(0).says("is not deleted");
    assert_eq!((lab.names("widgets"), lab.finalizers("widgets/kept").len()), (vec!["kept".into(), "late".into()], 0));
    lab.run("verify", &plan).exits(0);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_kept_default_and_a_kept_dependent_stay() {
    let lab = Sandbox::new();
    let plan = format!("defaults: [{{object: {{apiVersion: v1, kind: Secret, metadata: {{name: a}}}}}}]\n{WIDGETS}");
    lab.run("install", &plan).exits(0);
    parent(&lab, "a");
    let _running = sidecar(&lab, &plan);
    eventually(|| lab.exists("gadgets/for-a"));
    for address in ["gadgets/for-a", "secrets/a"] {
        lab.patch(address, KEEP);
    }
    lab.delete("widgets/a");
    eventually(|| !lab.exists("widgets/a"));
    lab.run("teardown", &plan).exits(0);
    assert!(lab.exists("gadgets/for-a") && lab.exists("secrets/a"));
    assert_eq!(lab.events("DependentDeleted"), NONE);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_crd_or_a_namespace_that_holds_a_kept_object_stays_even_with_its_contents() {
    let (lab, home) = (Sandbox::new(), Sandbox::new());
    lab.crd("Thing", "Namespaced");
    home.apply(
        &lab.fill(&format!("{{apiVersion: $GROUP/v1, kind: Thing, {}}}", KEEP.replacen('{', "{name: kept, ", 1))),
    );
    let thing = format!("{}:things.$GROUP/kept", home.namespace);
    for consent in [false, true] {
        let plan = stages(&format!(
            "{{name: all, delete: [{{resource: things.$GROUP, namespaces: ['*'], all: true}},
               {{resource: customresourcedefinitions.apiextensions.k8s.io, names: [things.$GROUP], withContents: {consent}}},
               {{resource: namespaces, names: [{}], withContents: {consent}}}]}}",
            home.namespace
        ));
        for command in ["teardown --dry-run", "teardown", "verify"] {
            assert_eq!(lab.run(command, &plan).exits(0).says("would go with it").did("deleted"), NONE);
        }
        assert!(lab.metadata(&thing, "deletionTimestamp").is_null());
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn the_claims_that_go_with_a_stateful_set_are_named_and_a_kept_one_keeps_the_set() {
    let lab = Sandbox::new();
    lab.apply(
        "{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {selector: {matchLabels: {a: b}},
          persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Delete},
          volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}],
          template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}}",
    );
    let claim = "persistentvolumeclaims/data-db-0";
    eventually(|| lab.get(claim)["metadata"]["ownerReferences"].is_array());
    let scale = stages("{name: s, patch: [{resource: statefulsets.apps, all: true}], with: {spec: {replicas: 0}}}");
    lab.run("teardown", &scale).exits(3).says("deletes its volumes");

    let plan = stages("{name: s, delete: [{resource: statefulsets.apps, names: [db]}]}");
    lab.run("teardown --dry-run", &plan).exits(0).says("go with it: data-db-0");
    let token = lab.token("hook");
    lab.grant("hook", "[{apiGroups: [apps, ''], resources: [statefulsets, configmaps], verbs: ['*']}]");
    let run = lab.bookend("teardown --dry-run", &plan).with_token(&token).run();
    run.exits(0).says("data-db-0").says("no permission to list persistentvolumeclaims");

    lab.patch(claim, KEEP);
    assert_eq!(lab.run("teardown", &plan).exits(0).did("deleted"), NONE);
    lab.patch(claim, "metadata: {annotations: null}");
    assert_eq!(lab.run("teardown", &plan).exits(0).says("go with it: data-db-0").did("deleted"), ["db"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn an_orphan_finalizer_is_obeyed_and_what_it_leaves_holds_up_its_crd() {
    let lab = Sandbox::new();
    lab.crd("Thing", "Namespaced");
    let uid = lab.widget("owner", &["orphan"])["metadata"]["uid"].take();
    let owned = format!(
        "metadata: {{name: child, ownerReferences: [{{apiVersion: acme.test/v1, kind: Widget, name: owner, uid: {uid}}}]}}"
    );
    lab.apply(&format!("{{apiVersion: v1, kind: Secret, {owned}}}"));
    lab.apply(&format!("{{apiVersion: $GROUP/v1, kind: Thing, {owned}}}"));
    let crd =
        "{name: crd, delete: [{resource: customresourcedefinitions.apiextensions.k8s.io, names: [things.$GROUP]}]}";
    lab.run("teardown", &stages(&format!("{DELETE}, {crd}"))).exits(3).says("child");

    assert_eq!(lab.run("teardown", &stages(DELETE)).exits(0).did("deleted"), ["owner"]);
    assert!(lab.metadata("secrets/child", "ownerReferences").is_null());
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn looking_for_kept_objects_does_not_need_the_conversion_webhook() {
    let lab = Sandbox::new();
    lab.crd("Thing", "Namespaced");
    lab.apply("{apiVersion: $GROUP/v1, kind: Thing, metadata: {name: a}}");
    let crd = "customresourcedefinitions/things.$GROUP";
    let stored = lab.get(crd)["spec"]["versions"][0].take();
    let mut preferred = stored.clone();
    json_patch::merge(&mut preferred, &serde_json::json!({"name": "v2", "storage": false}));
    let dead =
        "{strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: 'https://127.0.0.1:1/'}}}";
    lab.patch(crd, &format!("spec: {{versions: [{stored}, {preferred}], conversion: {dead}}}"));
    let plan = stages(
        "{name: s, delete: [{resource: customresourcedefinitions.apiextensions.k8s.io, names: [things.$GROUP], withContents: true}]}",
    );
    lab.run("teardown --timeout 1m", &plan).exits(0);
}
