//! Parents and dependents that a backup tool brings back, each with a new UID.

use serde_json::{Value, json};

use crate::{
    harness::{NONE, Sandbox, eventually, eventually_eq},
    parents::{catch_up, parent, sidecar},
};

/// The gadget is for `catch_up`. One Secret is named after the parent, and one after its UID.
const PLAN: &str = "sidecar: {parents: [{select: {resource: widgets.acme.test, labels: {role: parent}}, finalizer: acme.test/parent, dependents: [
    {object: {apiVersion: acme.test/v1, kind: Gadget, metadata: {name: 'for-${parent.metadata.name}'}}},
    {object: {apiVersion: v1, kind: Secret, metadata: {name: 'by-${parent.metadata.uid}'}}},
    {object: {apiVersion: v1, kind: Secret, metadata: {name: 'for-${parent.metadata.name}'}}}]}]}";

const DATA: &str = "b25seSBjb3B5";

/// Without the Secret that is named after the UID, for which a restored parent waits a minute.
fn plan_without_uid() -> String {
    PLAN.lines().filter(|line| !line.contains("by-")).collect()
}

struct Backup {
    parent: Value,
    gadget: Value,
    secrets: Vec<Value>,
}

/// Saves the parent `a` and its Secrets, into which a user has put data, and then loses them.
fn back_up(lab: &Sandbox) -> Backup {
    parent(lab, "a");
    let _running = sidecar(lab, PLAN);
    eventually(|| lab.exists("secrets/for-a"));
    catch_up(lab);
    let names = lab.names("secrets");
    let secrets = names.iter().map(|name| lab.patch(&format!("secrets/{name}"), &format!("data: {{key: {DATA}}}")));
    let backup = Backup { secrets: secrets.collect(), parent: lab.get("widgets/a"), gadget: lab.get("gadgets/for-a") };
    lab.delete("widgets/a");
    eventually(|| !lab.exists("widgets/a"));
    assert_eq!((backup.secrets.len(), lab.names("secrets").len()), (2, 0));
    backup
}

/// As such tools do, it only creates.
fn restore(lab: &Sandbox, resource: &str, saved: &Value) {
    let mut object = saved.clone();
    let fresh = json!({"uid": null, "resourceVersion": null, "creationTimestamp": null, "managedFields": null});
    json_patch::merge(&mut object["metadata"], &fresh);
    assert_eq!(lab.request("POST", &format!("{resource}?fieldManager=backup"), &object).0, 201);
}

impl Backup {
    fn restore_secrets(&self, lab: &Sandbox) {
        self.secrets.iter().for_each(|secret| restore(lab, "secrets", secret));
    }

    /// The parent's UID and the data of each Secret that was saved.
    fn secrets_now(&self, lab: &Sandbox) -> Vec<Value> {
        let now = |saved: &Value| lab.get(&format!("secrets/{}", saved["metadata"]["name"].as_str().unwrap()));
        let state = |it: Value| json!([it["metadata"]["labels"]["bookend.dev/parent-uid"], it["data"]["key"]]);
        self.secrets.iter().map(now).map(state).collect()
    }

    /// Without the marks that the first release did not write.
    fn make_old(&mut self) {
        for object in self.secrets.iter_mut().chain([&mut self.parent]) {
            let annotations = object["metadata"]["annotations"].as_object_mut().unwrap();
            annotations.retain(|key, _| key != "bookend.dev/uid" && !key.starts_with("bookend.dev/lineage-"));
        }
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn restored_dependents_come_back_whole_under_their_restored_parent_in_any_order() {
    for scene in 0..8 {
        let (parent_first, meanwhile, old_marks) = (scene & 1 != 0, scene & 2 != 0, scene & 4 != 0);
        let lab = Sandbox::new();
        let mut backup = back_up(&lab);
        if old_marks {
            backup.make_old();
        }
        let running = meanwhile.then(|| sidecar(&lab, PLAN));
        for is_parent in [parent_first, !parent_first] {
            if is_parent {
                restore(&lab, "widgets", &backup.parent)
            } else {
                backup.restore_secrets(&lab)
            }
            if running.is_some() {
                catch_up(&lab);
            }
        }
        let _running = running.unwrap_or_else(|| sidecar(&lab, PLAN));

        let whole = vec![json!([lab.metadata("widgets/a", "uid"), DATA]); 2];
        eventually_eq(whole.clone(), || backup.secrets_now(&lab));
        catch_up(&lab);
        assert_eq!(backup.secrets_now(&lab), whole, "scene {scene}");

        lab.delete("widgets/a");
        eventually(|| !lab.exists("widgets/a"));
        assert_eq!(lab.names("secrets"), NONE);
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_parent_that_a_user_made_again_neither_inherits_nor_destroys_a_restored_dependent() {
    let lab = Sandbox::new();
    let backup = back_up(&lab);
    backup.restore_secrets(&lab);
    let before = backup.secrets_now(&lab);
    parent(&lab, "a");
    sidecar(&lab, PLAN).wait_for("was restored for an earlier parent");
    assert_eq!(backup.secrets_now(&lab), before);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_restored_parent_gets_afresh_what_was_not_restored_once_the_wait_is_over() {
    let lab = Sandbox::new();
    let backup = back_up(&lab);
    let _running = sidecar(&lab, &PLAN.replace("finalizer:", "restoreWait: 2s, finalizer:"));
    restore(&lab, "widgets", &backup.parent);
    eventually(|| lab.exists("secrets/for-a"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_restored_parent_waits_for_its_data_until_that_comes_or_a_user_says_to_go_on() {
    let plan = plan_without_uid();
    for comes in [true, false] {
        let lab = Sandbox::new();
        let backup = back_up(&lab);
        let running = sidecar(&lab, &plan);
        restore(&lab, "widgets", &backup.parent);
        catch_up(&lab);
        running.wait_for("waits for");
        eventually(|| !lab.events("AwaitingRestore").is_empty());
        assert_eq!(lab.names("secrets"), NONE);

        let event = lab.events("AwaitingRestore").remove(0);
        let (command, mark) = event.rsplit_once(' ').unwrap();
        assert!(command.ends_with(&lab.fill("kubectl annotate widgets.acme.test/a -n $NS --overwrite")), "{event}");
        let (key, uid) = mark.trim_matches('\'').split_once('=').unwrap();
        if comes {
            restore(&lab, "gadgets", &backup.gadget);
            backup.restore_secrets(&lab);
            eventually(|| lab.metadata("widgets/a", "annotations")[key] == uid);
            assert_eq!(lab.get("secrets/for-a")["data"]["key"], DATA);
            // The restore is over, so what is deleted now is repaired.
            lab.delete("secrets/for-a");
        } else {
            lab.patch("widgets/a", &json!({"metadata": {"annotations": {key: uid}}}).to_string());
        }
        eventually(|| lab.exists("secrets/for-a"));
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_restored_parent_waits_for_an_object_whose_crd_comes_back_later() {
    let lab = Sandbox::new();
    let backup = back_up(&lab);
    restore(&lab, "widgets", &backup.parent);
    restore(&lab, "gadgets", &backup.gadget);
    backup.restore_secrets(&lab);
    let volume = format!("{{object: {{apiVersion: {}/v1, kind: Volume, metadata: {{name: data}}}}}}", lab.group);
    let plan = plan_without_uid();
    let running = sidecar(&lab, &plan.replace("]}]}", &format!(", {volume}]}}]}}")));
    running.wait_for("is not served");
    lab.define("Volume", &lab.group, "Namespaced");
    eventually(|| lab.events("AwaitingRestore").iter().any(|event| event.contains("waits for volumes.")));
    assert_eq!(lab.names(&format!("volumes.{}", lab.group)), NONE);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_restored_parent_that_does_not_match_yet_keeps_its_dependents() {
    let lab = Sandbox::new();
    let mut backup = back_up(&lab);
    backup.parent["metadata"]["labels"].take();
    restore(&lab, "widgets", &backup.parent);
    backup.restore_secrets(&lab);
    let running = sidecar(&lab, PLAN);
    running.wait_for("keeps its dependents");
    eventually_eq(vec![json!([lab.metadata("widgets/a", "uid"), DATA]); 2], || backup.secrets_now(&lab));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_restored_parent_that_does_not_match_yet_keeps_what_it_shares_with_one_that_goes() {
    let lab = Sandbox::new();
    let mut backup = back_up(&lab);
    backup.parent["metadata"]["labels"].take();
    restore(&lab, "widgets", &backup.parent);
    parent(&lab, "b");
    let shared = "{object: {apiVersion: v1, kind: Secret, metadata: {name: shared}}}";
    // The label stands in for a status, which a restore may bring later.
    let plan = PLAN.replace("labels: {role:", "where: {metadata.labels.role:");
    let _running = sidecar(&lab, &plan.replace("]}]}", &format!(", {shared}]}}]}}")));
    eventually(|| lab.exists("secrets/shared"));
    lab.delete("widgets/b");
    eventually(|| !lab.exists("widgets/b"));
    assert_eq!(lab.names("secrets"), ["shared"]);
}
