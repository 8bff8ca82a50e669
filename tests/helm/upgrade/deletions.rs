//! What Helm would delete.

use super::fixture::{CLAIM, CRDS, FAILING_HOOK, Op, USERS_THING, config_map, workload};
use crate::harness::{Helm, get};

on_both_helms!(
    an_atomic_upgrade_that_has_kept_something_is_still_rolled_back,
    what_holds_data_outlasts_its_template_and_the_rest_goes
);
on_helm3!(a_field_that_the_chart_takes_off_its_own_object_is_no_loss);
on_helm4!(
    a_claim_that_would_go_with_its_owner_or_as_a_hook_is_a_refusal,
    undoing_a_failure_does_not_delete_what_helm_has_adopted
);

fn claim(metadata: &str) -> String {
    format!("{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{{metadata}}}, {CLAIM}}}")
}

fn what_holds_data_outlasts_its_template_and_the_rest_goes(helm: Helm) {
    let op = Op::new(helm);
    let id = &op.lab.id;
    let namespace = |name: &str| format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: {id}-{name}}}}}");
    let unused = op.things("v1:size").replace("Thing", "Gadget").replace("things", "gadgets");
    let (used, empty) = (namespace("used"), namespace("empty"));
    let maps = [config_map("plain", ""), config_map("moved", "")];
    op.publish(&[], &[&op.things("v1:size,vault"), &unused, &used, &empty, &claim("name: data"), &maps[0], &maps[1]])
        .install();
    op.lab.apply(USERS_THING);
    op.lab.apply_in(&format!("{id}-used"), &config_map("users", ""));
    op.lab.kubectl("annotate --overwrite configmap moved meta.helm.sh/release-name=other").ok();

    let shown = op.publish(&[], &[]).upgrade("--dry-run --yes").ok();
    assert!(shown.contains("Helm alone would fail or lose something"), "{shown}");
    op.follow(&shown);
    let stays = |resource: &str, namespace: &str, name: &str| {
        let object = get(resource, namespace, &op.lab.localize(name));
        object.is_object() && object["metadata"]["deletionTimestamp"].is_null()
    };
    assert!(stays(CRDS, "", "things.acme.io") && !stays(CRDS, "", "gadgets.acme.io"));
    assert!(stays("namespaces", "", &format!("{id}-used")) && !stays("namespaces", "", &format!("{id}-empty")));
    assert!(stays("configmaps", id, "moved") && !stays("configmaps", id, "plain"));
    assert!(stays("persistentvolumeclaims", id, "data"));
    op.assert_users_thing_is_whole("v1");
}

fn a_claim_that_would_go_with_its_owner_or_as_a_hook_is_a_refusal(helm: Helm) {
    let op = Op::new(helm);
    let hook = claim("name: hook, annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}");
    op.publish(&[], &[&workload("Deployment", "db", "db", ""), &hook]).install();
    let owned_by = |resource, api_version, kind, name| {
        let uid = &op.lab.get(resource, name)["metadata"]["uid"];
        format!("ownerReferences: [{{apiVersion: {api_version}, kind: {kind}, name: {name}, uid: {uid}}}]")
    };
    let owner = owned_by("deployments.apps", "apps/v1", "Deployment", "db");
    op.lab.apply(&format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: between, {owner}}}}}"));
    op.lab.apply(&claim(&format!("name: data, {}", owned_by("configmaps", "v1", "ConfigMap", "between"))));
    let hook = hook.replace("helm.sh/hook:", "helm.sh/hook-delete-policy: hook-succeeded, helm.sh/hook:");
    let uids = || ["data", "hook"].map(|name| op.lab.get("persistentvolumeclaims", name)["metadata"]["uid"].take());
    let before = uids();
    let refusal = op
        .publish(&[], &[&hook])
        .is_refused("", &["with it persistentvolumeclaims/data", "persistentvolumeclaims/hook"]);
    op.follow(&refusal);
    assert_eq!((uids(), op.revisions().len()), (before, 2));
}

fn a_field_that_the_chart_takes_off_its_own_object_is_no_loss(helm: Helm) {
    let op = Op::new(helm);
    let own =
        |field| format!("{{apiVersion: acme.io/v1, kind: Thing, metadata: {{name: own}}, spec: {{{field}: a}} }}");
    op.publish(&[("crds/things.json", &op.things("v1:old"))], &[&own("old")]).install();
    op.publish(&[("crds/things.json", &op.things("v1:new"))], &[&own("new")]).upgrade("--yes").ok();
    assert_eq!(op.thing("v1", "own")["spec"], serde_json::json!({"new": "a"}));
}

fn an_atomic_upgrade_that_has_kept_something_is_still_rolled_back(helm: Helm) {
    let op = Op::new(helm);
    op.publish(&[], &[&op.things("v1:size,vault")]);
    op.shell(&format!("helm3 install op {} -n {}", op.chart, op.lab.id)).ok();
    op.lab.apply(USERS_THING);
    let flags = format!("--yes -- {}", helm.atomic());
    op.publish(&[], &[FAILING_HOOK]).upgrade(&flags).fails("Helm's upgrade failed");
    assert_eq!(op.revisions().last().unwrap(), "deployed");

    // A CRD that was sent ahead does not store its new version yet, so the old one can come back.
    let own = "{apiVersion: acme.io/v2, kind: Thing, metadata: {name: own}, spec: {size: s} }";
    let templates = [&op.things("v1:size,vault v2:size,vault"), own, &FAILING_HOOK.replace("post-", "pre-")];
    op.publish(&[], &templates).upgrade(&flags).fails("Helm's upgrade failed");
    assert_eq!((op.revisions().last().unwrap().as_str(), op.served().as_str()), ("deployed", "*v1"));
    op.assert_users_thing_is_whole("v1");
}

fn undoing_a_failure_does_not_delete_what_helm_has_adopted(helm: Helm) {
    let op = Op::new(helm);
    let crd = op.things("v1:size,vault");
    op.lab.apply(&crd);
    op.lab.apply(USERS_THING);
    let flags = format!("-- --install --take-ownership {}", helm.atomic());
    op.publish(&[], &[&crd, FAILING_HOOK]).is_refused(&flags, &["deleted if Helm failed"]);
    op.publish(&[], &[]).install();
    op.publish(&[], &[&crd, FAILING_HOOK]).upgrade(&format!("--yes {flags}")).fails("Helm's upgrade failed");
    assert_eq!(op.revisions(), ["superseded", "failed", "deployed"]);
    assert!(op.crd()["metadata"]["deletionTimestamp"].is_null());
    op.assert_users_thing_is_whole("v1");
}
