//! `bookend snapshot` and `verify --since`. They see the whole cluster, so each test has it to itself.

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::harness::{Proxy, Reply, Run, Sandbox, eventually_eq};

/// What earlier tests left may still be on its way out, in their namespaces and groups.
fn others(lab: &Sandbox) -> String {
    let names = |resource| lab.names(resource).into_iter().filter(|name| !name.contains(&lab.namespace));
    let namespaces: Vec<_> = names("namespaces").filter(|name| name.starts_with('t')).collect();
    let objects = namespaces.iter().map(|id| format!("*.{id}.test,*/*{id}*"));
    let flags = objects.zip(&namespaces).map(|(objects, id)| format!(" --ignore {objects} --ignore-namespace {id}"));
    flags.collect()
}

fn save(run: &Run) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, &run.exits(0).output).unwrap();
    file
}

fn snapshot(lab: &Sandbox) -> NamedTempFile {
    save(&lab.run("snapshot", ""))
}

fn verify(lab: &Sandbox, snapshots: &[&NamedTempFile], flags: &str) -> String {
    let since: String = snapshots.iter().map(|file| format!(" --since {}", file.path().display())).collect();
    format!("verify{since} --user-manager tester {flags}{}", others(lab))
}

/// Each difference as `VERDICT NAME [KEY]`.
fn differences(run: &Run) -> Vec<String> {
    let describe = |it: &Value| {
        let words = [&it["verdict"], &it["object"]["name"], &it["key"]];
        words.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" ")
    };
    let mut found: Vec<_> = run.events("difference").iter().map(describe).collect();
    found.sort();
    found
}

fn as_operator(lab: &Sandbox, manifest: &str) {
    let (code, body) = lab.try_apply(&lab.yaml(manifest), "fieldManager=manager");
    assert!(code < 300, "{body}");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn an_idle_cluster_is_clean_and_what_is_stuck_leaked_or_lost_is_not() {
    let lab = Sandbox::exclusive();
    lab.crd("Thing", "Namespaced");
    lab.apply(
        "{apiVersion: v1, kind: Secret, stringData: {password: hunter2},
          metadata: {name: old, labels: {tier: hunter2}, annotations: {note: hunter2}}}",
    );
    let first = snapshot(&lab);
    let text = std::fs::read_to_string(&first).unwrap();
    assert!(
        text.contains(r#""labels":{"tier":["tester"]}"#) && !text.contains("hunter2") && !text.contains("aHVudGVy")
    );
    assert_eq!(differences(lab.run(&verify(&lab, &[&first], ""), "").exits(0)), [""; 0]);

    // The operator does its work, and users theirs.
    let node = |fields: &str| as_operator(&lab, &format!("{{apiVersion: v1, kind: Node, {fields}}}"));
    node(
        "metadata: {name: node, labels: {$GROUP/label: a}, annotations: {$GROUP/note: a}},
         spec: {taints: [{key: $GROUP/taint, effect: PreferNoSchedule}]}",
    );
    as_operator(&lab, "{apiVersion: v1, kind: ConfigMap, metadata: {name: operators}, data: {a: b}}");
    for name in ["fine", "held", "terminating", "taken"] {
        lab.apply(&format!("{{apiVersion: $GROUP/v1, kind: Thing, metadata: {{name: {name}}}, spec: {{size: 1}}}}"));
    }
    let finalize = |name: &str, finalizers: &str| {
        let metadata = format!("{{name: {name}, finalizers: {finalizers}}}");
        as_operator(&lab, &format!("{{apiVersion: $GROUP/v1, kind: Thing, metadata: {metadata}}}"));
    };
    finalize("held", "[$GROUP/cleanup]");
    finalize("terminating", "[$GROUP/cleanup]");
    let second = snapshot(&lab);

    // A bad uninstall.
    ["secrets/old", "things.$GROUP/taken", "things.$GROUP/terminating"].iter().for_each(|it| lab.delete(it));
    let run = lab.run(&verify(&lab, &[&first, &second], "--timeout 0s"), "");
    let ignored = "--timeout 0s --ignore *.$GROUP,secrets/old,configmaps --ignore-key $GROUP/*";
    let ignoring = lab.run(&verify(&lab, &[&first, &second], ignored), "");
    node("metadata: {name: node}");
    ["held", "terminating"].iter().for_each(|name| finalize(name, "[]"));

    let expected = [
        "kept fine",
        "kept held",
        "leaked node $GROUP/label",
        "leaked node $GROUP/note",
        "leaked node $GROUP/taint",
        "leaked operators",
        "lost old",
        "lost taken",
        "stuck held $GROUP/cleanup",
        "stuck terminating",
    ];
    assert_eq!(differences(run.exits(1)), expected.map(|it| lab.fill(it)));
    assert_eq!(run.next(), [lab.fill("bookend why things.$GROUP/held -n $NS")]);
    ignoring.exits(0);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_deletion_under_way_is_waited_for() {
    let lab = Sandbox::exclusive();
    let first = snapshot(&lab);
    lab.widget("going", &["acme.test/slow"]);
    lab.delete("widgets/going");
    let verify = lab.bookend(&verify(&lab, &[&first], ""), "").spawn();
    verify.wait_for("waiting for deletions");
    lab.patch("widgets/going", "metadata: {finalizers: null}");
    verify.finish().exits(0);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn what_cannot_be_read_is_unknown_and_never_absent() {
    let lab = Sandbox::exclusive();
    lab.crd("Thing", "Namespaced");
    lab.apply("{apiVersion: v1, kind: Secret, metadata: {name: old}}\n---\n{apiVersion: $GROUP/v1, kind: Thing, metadata: {name: a}}");
    let nobody = lab.token("nobody");
    let partly = lab.token("partly");
    for kind in ["ClusterRole", "ClusterRoleBinding"] {
        lab.remove_afterwards(&format!("{}s/$NS", kind.to_lowercase()));
    }
    lab.apply(
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS},
          rules: [{apiGroups: [''], resources: [namespaces], verbs: [get, list]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: $NS},
          roleRef: {kind: ClusterRole, name: $NS}, subjects: [{kind: ServiceAccount, name: partly, namespace: $NS}]}",
    );
    let blind =
        Proxy::new(|seen| if seen.path.starts_with("/api/v1/secrets") { Reply::Status(403) } else { Reply::Pass });
    let (whole, partial) =
        (snapshot(&lab), save(lab.bookend("snapshot", "").through(&blind).run().says("recorded as unknown")));

    let run = lab.bookend(&verify(&lab, &[&whole], ""), "").through(&blind).run();
    assert_eq!(differences(run.exits(1).says("could not list secrets")), [""; 0]);
    let run = lab.bookend(&verify(&lab, &[&whole], ""), "").with_token(&nobody).run();
    assert_eq!(differences(run.exits(4).says("could not list nodes: forbidden")), [""; 0]);
    lab.bookend(&verify(&lab, &[&whole], "--ignore secrets"), "").through(&blind).run().exits(0);
    let run = lab.run(&verify(&lab, &[&partial], ""), "");
    assert_eq!(differences(run.exits(0).says("secrets is unknown in a snapshot")), [""; 0]);
    let forbidden = save(lab.bookend("snapshot", "").with_token(&partly).run().says("recorded as unknown"));
    lab.run(&verify(&lab, &[&forbidden], ""), "").exits(4).says("forbidden when a snapshot was taken");

    let version =
        json!({"name": "v1", "served": false, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    lab.patch("customresourcedefinitions/things.$GROUP", &json!({"spec": {"versions": [version]}}).to_string());
    eventually_eq((true, Vec::<String>::new()), || {
        let run = lab.run(&verify(&lab, &[&whole], ""), "");
        (run.code == Some(1) && run.output.contains("serves no version"), differences(&run))
    });
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_snapshot_of_another_cluster_is_refused() {
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/snapshot-v1.jsonl");
    Sandbox::new().run(&format!("verify --since {fixture}"), "").exits(2).says("a snapshot of another cluster");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_mark_keeps_an_object_for_verify_only_if_it_does_for_a_teardown() {
    let lab = Sandbox::exclusive();
    let first = snapshot(&lab);
    for value in ["true", "false"] {
        let metadata = format!("{{name: is-{value}, annotations: {{bookend.dev/keep: '{value}'}}}}");
        as_operator(&lab, &format!("{{apiVersion: v1, kind: ConfigMap, metadata: {metadata}}}"));
    }
    assert_eq!(differences(lab.run(&verify(&lab, &[&first], ""), "").exits(1)), ["kept is-true", "leaked is-false"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_claim_and_what_an_older_program_puts_into_every_namespace_are_kept() {
    let lab = Sandbox::exclusive();
    let root = |namespace: &str| {
        let metadata = format!("{{name: $NS-root, namespace: {namespace}}}");
        let manifest = lab.yaml(&format!("{{apiVersion: v1, kind: ConfigMap, metadata: {metadata}, data: {{a: b}}}}"));
        // A namespace that is being deleted refuses it.
        lab.try_apply(&manifest, "fieldManager=mesh");
    };
    let namespaces = lab.names("namespaces");
    namespaces.iter().filter(|name| **name != lab.namespace).for_each(|name| root(name));
    let first = snapshot(&lab);
    root("$NS");
    as_operator(
        &lab,
        "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
          spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1}}, storageClassName: ''}}",
    );
    let run = lab.run(&verify(&lab, &[&first], ""), "");
    for namespace in &namespaces {
        lab.request("DELETE", &format!("{namespace}:configmaps/$NS-root"), &Value::Null);
    }
    assert_eq!(differences(run.exits(0)), ["kept data", "kept $NS-root"].map(|it| lab.fill(it)));
}
