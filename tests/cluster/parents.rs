//! The sidecar's parents and dependents, and what teardown does with them.

use serde_json::{Value, json};

use crate::{
    harness::{NONE, Process, Proxy, Reply, Sandbox, eventually, eventually_eq},
    stages::{DELETE, stages},
};

const POD: &str = "selector: {matchLabels: {app: agent}}, template: {metadata: {labels: {app: agent}}, spec: {terminationGracePeriodSeconds: 1,
    containers: [{name: main, image: 'localhost/busybox:lab', resources: {requests: {cpu: 0.001}}, env: [{name: LEVEL, value: '${parent.data.level}'}]}]}}";

/// A ConfigMap that is the parent of a DaemonSet, a CSIDriver and a kind that may not be served.
fn driver_plan() -> String {
    format!(
        "sidecar: {{parents: [{{select: {{resource: configmaps, names: [config]}}, finalizer: acme.test/driver, dependents: [
          {{object: {{apiVersion: $GROUP/v1, kind: Constraint, metadata: {{name: $NS}}, level: '${{parent.data.level}}'}}, scope: cluster}},
          {{object: {{apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {{name: $NS}}, spec: {{requiresRepublish: true}}}},
            force: {{after: 0s, finalizers: [acme.test/legacy]}}}},
          {{object: {{apiVersion: apps/v1, kind: DaemonSet, metadata: {{name: agent}}, spec: {{{POD}}}}}}}]}}]}}"
    )
}

const DRIVER_PARTS: [&str; 3] = ["constraints.$GROUP/$NS", "csidrivers/$NS", "daemonsets/agent"];

/// Every widget with the label has a gadget named after its UID.
pub const WIDGETS: &str = "sidecar: {parents: [{select: {resource: widgets.acme.test, labels: {role: parent}}, finalizer: acme.test/parent,
    dependents: [{object: {apiVersion: acme.test/v1, kind: Gadget, metadata: {name: 'for-${parent.metadata.name}'}, spec: {size: 1}}}]}]}";

pub fn parent(lab: &Sandbox, name: &str) -> Value {
    lab.apply(&format!(
        "{{apiVersion: acme.test/v1, kind: Widget, metadata: {{name: {name}, labels: {{role: parent}}}}}}"
    ))
}

/// With one identity, a new process does not have to wait for the Lease of one that was killed.
pub fn sidecar(lab: &Sandbox, plan: &str) -> Process {
    let sidecar = lab.bookend("sidecar --identity one", plan).spawn();
    sidecar.wait_for("holding the Lease");
    sidecar
}

/// The parent `a` and its dependent, as a sidecar that was killed left them.
fn dead_sidecar_scene() -> Sandbox {
    let lab = Sandbox::new();
    parent(&lab, "a");
    let running = sidecar(&lab, WIDGETS);
    eventually(|| lab.exists("gadgets/for-a"));
    drop(running);
    lab
}

/// Returns once the sidecar has seen all that came before, since it has dealt with something after.
pub fn catch_up(lab: &Sandbox) {
    let name = format!("probe{}", fastrand::u32(..));
    parent(lab, &name);
    eventually(|| lab.exists(&format!("gadgets/for-{name}")));
    lab.delete(&format!("widgets/{name}"));
    eventually(|| !lab.exists(&format!("widgets/{name}")));
}

fn driver_scene() -> Sandbox {
    let lab = Sandbox::new();
    lab.remove_afterwards("csidrivers/$NS");
    lab.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: config}, data: {level: '1'}}");
    lab
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn dependents_come_back_and_follow_the_parent_also_after_downtime() {
    let (lab, plan) = (driver_scene(), driver_plan());
    let running = sidecar(&lab, &plan);
    running.wait_for(&lab.fill("Constraint ($GROUP/v1) is not served"));
    eventually(|| lab.exists("daemonsets/agent"));
    lab.crd("Constraint", "Cluster");
    eventually(|| lab.exists(DRIVER_PARTS[0]));
    assert_eq!(lab.finalizers("configmaps/config"), ["acme.test/driver"]);

    for part in DRIVER_PARTS {
        assert_eq!(lab.finalizers(part), NONE);
        let uid = lab.metadata(part, "uid");
        lab.delete(part);
        eventually(|| lab.get(part)["metadata"].get("uid").is_some_and(|now| *now != uid));
    }
    lab.patch("csidrivers/$NS", "{metadata: {labels: null}, spec: {requiresRepublish: false, storageCapacity: true}}");
    eventually(|| lab.get("csidrivers/$NS")["spec"]["requiresRepublish"] == true);
    assert_eq!(lab.get("csidrivers/$NS")["spec"]["storageCapacity"], true, "someone else's field");

    let levels = || {
        [
            lab.get(DRIVER_PARTS[0])["level"].take(),
            lab.get("daemonsets/agent")["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"].take(),
        ]
    };
    lab.patch("configmaps/config", "data: {level: '2'}");
    eventually_eq(["2", "2"], levels);

    drop(running);
    lab.delete("csidrivers/$NS");
    lab.patch(DRIVER_PARTS[0], "level: edited");
    lab.patch("configmaps/config", "data: {level: '3'}");
    let _running = sidecar(&lab, &plan);
    eventually_eq(["3", "3"], levels);
    assert!(lab.exists("csidrivers/$NS"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn server_defaults_and_rewritten_values_cause_no_write_loop() {
    let lab = driver_scene();
    // A dependent takes two writes: one to create it, and one to note its UID on it. Someone else
    // writes just before the first apply after those, which changes nothing.
    let space = lab.space();
    let mut applies = 0;
    let proxy = Proxy::new(move |seen| {
        if seen.is("PATCH", "/daemonsets/") {
            applies += 1;
            if applies == 3 {
                space.patch("daemonsets/agent", "metadata: {annotations: {other.test/note: x}}");
            }
        }
        Reply::Pass
    });
    let sidecar = lab.bookend("sidecar", &driver_plan()).through(&proxy).spawn();
    eventually(|| lab.get("daemonsets/agent")["status"]["numberReady"] == 1);
    let count = |method, path| proxy.log().iter().filter(|seen| seen.is(method, path)).count();
    // A whole interval between two renewals of the Lease passes with no write.
    eventually(|| {
        let (writes, renewals) = (count("PATCH", "/daemonsets/"), count("PATCH", "/leases/"));
        eventually(|| count("PATCH", "/leases/") >= renewals + 2);
        count("PATCH", "/daemonsets/") == writes
    });
    assert_eq!((lab.metadata("daemonsets/agent", "generation"), count("PATCH", "/csidrivers/")), (json!(1), 2));
    assert!(count("PATCH", "/daemonsets/") >= 3 && !sidecar.output().contains("updated"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn dependents_go_one_by_one_in_reverse_with_their_pods_and_the_parent_last() {
    let lab = driver_scene();
    lab.crd("Constraint", "Cluster");
    let _running = sidecar(&lab, &driver_plan());
    eventually(|| lab.names("pods").len() == 1);
    let pod = format!("pods/{}", lab.names("pods")[0]);
    lab.patch(&pod, "metadata: {finalizers: [acme.test/slow]}");
    lab.patch("csidrivers/$NS", "metadata: {finalizers: [acme.test/legacy]}");

    lab.delete("configmaps/config");
    eventually(|| lab.metadata(&pod, "deletionTimestamp").is_string());
    assert!(lab.exists("configmaps/config") && lab.metadata("csidrivers/$NS", "deletionTimestamp").is_null());
    lab.patch(&pod, "metadata: {finalizers: null}");

    eventually(|| !lab.exists("configmaps/config"));
    assert!(DRIVER_PARTS.iter().all(|part| !lab.exists(part)));
    let order = ["daemonsets.apps/agent in $NS", "csidrivers.storage.k8s.io/$NS", "constraints.$GROUP/$NS"];
    assert_eq!(lab.events("DependentDeleted"), order.map(|part| format!("Deleted {}", lab.fill(part))));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_balancer_in_any_namespace_has_its_own_dependents_and_other_services_are_never_written() {
    let (lab, a, b) = (Sandbox::new(), Sandbox::new(), Sandbox::new());
    let plan = "sidecar: {parents: [{select: {resource: services, namespaces: ['*'], where: {spec.type: LoadBalancer, spec.loadBalancerClass: $GROUP/lb}},
        finalizer: acme.test/balancer, dependents: [
          {object: {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: 'lb-${parent.metadata.uid}'}, spec: {selector: {matchLabels: {a: b}},
            template: {metadata: {labels: {a: b}}, spec: {nodeSelector: {no-such: node}, containers: [{name: a, image: a}]}}}}},
          {select: {resource: configmaps, labels: {service: '${parent.metadata.uid}'}}}]}]}";
    let balancer = |at: &Sandbox| {
        let spec = lab.fill("{type: LoadBalancer, loadBalancerClass: $GROUP/lb, allocateLoadBalancerNodePorts: false, ports: [{port: 80}]}");
        let service = at.apply(&format!("{{apiVersion: v1, kind: Service, metadata: {{name: web}}, spec: {spec}}}"));
        let uid = service["metadata"]["uid"].as_str().unwrap().to_owned();
        lab.apply(&format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: cm-{uid}, labels: {{service: '{uid}'}}}}}}"
        ));
        eventually(|| lab.exists(&format!("daemonsets/lb-{uid}")));
        uid
    };
    let has = |uid: &str| {
        [format!("daemonsets/lb-{uid}"), format!("configmaps/cm-{uid}")].map(|address| lab.exists(&address))
    };
    let other = a.apply("{apiVersion: v1, kind: Service, metadata: {name: plain, finalizers: [acme.test/balancer]}, spec: {ports: [{port: 80}]}}");
    let running = sidecar(&lab, plan);
    let (in_a, in_b) = (balancer(&a), balancer(&b));

    a.delete("services/web");
    eventually(|| !a.exists("services/web"));
    assert_eq!((has(&in_a), has(&in_b), a.events("DependentDeleted").len()), ([false; 2], [true; 2], 2));

    let again = balancer(&a);
    b.patch("services/web", "spec: {type: ClusterIP, loadBalancerClass: null, allocateLoadBalancerNodePorts: null}");
    eventually_eq(NONE, || b.finalizers("services/web"));
    assert_eq!((has(&again), has(&in_b), b.events("DependentDeleted").len()), ([true; 2], [false; 2], 2));
    assert_eq!(b.metadata("services/web", "annotations"), json!(null));

    drop(running);
    a.patch("services/web", "metadata: {finalizers: null}");
    a.delete("services/web");
    let _running = sidecar(&lab, plan);
    eventually_eq(NONE, || lab.names("daemonsets"));
    assert_eq!(a.get("services/plain"), other);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_parent_created_again_while_the_sidecar_was_down_gets_a_dependent_of_its_own() {
    let lab = dead_sidecar_scene();
    let mut copy = lab.get("gadgets/for-a");
    let old = copy["metadata"]["uid"].take();
    copy["metadata"] =
        json!({"name": "copy", "labels": copy["metadata"]["labels"], "annotations": copy["metadata"]["annotations"]});
    assert_eq!(lab.request("POST", "gadgets", &copy).0, 201);
    lab.patch("widgets/a", "metadata: {finalizers: null}");
    lab.delete("widgets/a");
    let new = parent(&lab, "a");

    let _running = sidecar(&lab, WIDGETS);
    eventually(|| lab.get("gadgets/for-a")["metadata"]["labels"]["bookend.dev/parent-uid"] == new["metadata"]["uid"]);
    assert_ne!(lab.metadata("gadgets/for-a", "uid"), old);
    assert!(lab.exists("gadgets/copy"), "a user's copy of a dependent is not one");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_parents_fields_cannot_reshape_a_dependent_or_reach_what_is_not_its_own() {
    let lab = Sandbox::new();
    let plan = "sidecar: {parents: [{select: {resource: widgets.acme.test}, finalizer: acme.test/parent, dependents: [
        {object: {apiVersion: acme.test/v1, kind: Gadget, metadata: {name: '${parent.spec.name}'}, spec: {note: 'says ${parent.spec.note}'}}}]}]}";
    let widget = |name: &str, spec: Value| {
        lab.apply(
            &json!({"apiVersion": "acme.test/v1", "kind": "Widget", "metadata": {"name": name}, "spec": spec})
                .to_string(),
        )
    };
    let victim = lab.apply("{apiVersion: acme.test/v1, kind: Gadget, metadata: {name: victim}}");
    let running = sidecar(&lab, plan);
    let note = "x'}, privileged: true, y: {z: '\n${parent.metadata.uid}";
    widget("honest", json!({"name": "fine", "note": note}));
    // The sidecar's last write to a new dependent.
    eventually(|| lab.get("gadgets/fine")["metadata"]["annotations"]["bookend.dev/uid"].is_string());
    let fine = lab.get("gadgets/fine");
    assert_eq!(fine["spec"], json!({"note": format!("says {note}")}));

    let hostile = [
        ("thief", json!({"name": "victim", "note": ""}), "so it is left alone"),
        ("rival", json!({"name": "fine", "note": ""}), "is the dependent of another parent"),
        ("climber", json!({"name": "../../secrets/x", "note": ""}), "metadata.name is not a valid name"),
        ("shifter", json!({"name": "b", "note": {"a": 1}}), "is a list or a map"),
        ("blank", json!({"name": "c"}), "the parent has no spec.note"),
    ];
    for (name, spec, said) in hostile {
        widget(name, spec);
        running.wait_for(said);
        eventually(|| lab.events("DependentFailed").iter().any(|event| event.contains(said)));
        lab.delete(&format!("widgets/{name}"));
    }
    eventually_eq(["honest"], || lab.names("widgets"));
    assert_eq!(lab.list("gadgets"), [fine, victim]);

    lab.patch("widgets/honest", "spec: {name: renamed}");
    eventually_eq(["renamed", "victim"], || lab.names("gadgets"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn adopt_takes_over_what_an_operator_made_before() {
    let lab = Sandbox::new();
    let legacy =
        lab.apply("{apiVersion: acme.test/v1, kind: Gadget, metadata: {name: legacy}, spec: {size: 9, theirs: x}}");
    parent(&lab, "a");
    let _running = sidecar(
        &lab,
        &WIDGETS.replace("for-${parent.metadata.name}", "legacy").replace("[{object", "[{adopt: true, object"),
    );
    eventually_eq(json!({"size": 1, "theirs": "x"}), || lab.get("gadgets/legacy")["spec"].take());
    assert_eq!(lab.metadata("gadgets/legacy", "uid"), legacy["metadata"]["uid"]);
    lab.delete("widgets/a");
    eventually_eq(NONE, || lab.names("gadgets"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn two_plans_that_share_a_finalizer_keep_it_until_both_let_go() {
    let lab = Sandbox::new();
    parent(&lab, "a");
    let other = format!("name: other\n{}", WIDGETS.replace("for-", "other-"));
    let running = [sidecar(&lab, WIDGETS), sidecar(&lab, &other)];
    eventually_eq(["for-a", "other-a"], || lab.names("gadgets"));
    drop(running);

    lab.run("teardown", WIDGETS).exits(0);
    assert_eq!(
        (lab.names("gadgets"), lab.finalizers("widgets/a")),
        (vec!["other-a".into()], vec!["acme.test/parent".into()])
    );
    lab.run("teardown", &other).exits(0);
    assert_eq!(lab.finalizers("widgets/a"), NONE);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn retired_only_cleans_up_and_install_warns_of_a_finalizer_that_was_dropped_instead() {
    let lab = Sandbox::new();
    parent(&lab, "a");
    let running = sidecar(&lab, WIDGETS);
    eventually(|| lab.exists("gadgets/for-a") && !lab.record().is_null());
    drop(running);
    lab.run("install", "version: 1")
        .exits(0)
        .says("no longer names the finalizer acme.test/parent, which it put on widgets.acme.test");

    let retired = WIDGETS.replace("finalizer:", "retired: true, finalizer:");
    let never = parent(&lab, "b");
    lab.run("install", &retired).exits(0).never_says("warning");
    let _running = sidecar(&lab, &retired);
    eventually_eq(NONE, || lab.finalizers("widgets/a"));
    assert_eq!((lab.names("gadgets").len(), lab.get("widgets/b")), (0, never));
    lab.run("install", "version: 1").exits(0).never_says("warning");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn with_a_dead_sidecar_teardown_finalizes_every_parent_that_it_meets() {
    for (stage, parent_stays) in [
        ("", true),
        (
            "{name: s, delete: [{resource: widgets.acme.test, all: true}], force: {after: 0s, finalizers: [acme.test/parent]}}",
            false,
        ),
        ("{name: s, release: [{resource: widgets.acme.test}], finalizers: [acme.test/parent]}", true),
    ] {
        let lab = dead_sidecar_scene();
        let plan = format!("teardown: {{stages: [{stage}]}}\n{WIDGETS}");
        assert!(lab.run("teardown --dry-run", &plan).exits(0).did("deleted").contains(&"for-a".into()));

        let done = lab.run("teardown", &plan).exits(0).events("object");

        let done: Vec<_> = done
            .iter()
            .map(|event| format!("{} {}", event["action"], event["object"]["name"]).replace('"', ""))
            .collect();
        assert_eq!(done[done.len() - 2..], ["deleted for-a", "released a"], "{stage}");
        assert_eq!((lab.exists("widgets/a"), lab.names("gadgets").len()), (parent_stays, 0));
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_parent_that_is_seen_gone_before_its_release_is_answered_is_still_reported() {
    let lab = dead_sidecar_scene();
    let mut first = true;
    let proxy = Proxy::new(move |seen| {
        if seen.is("PATCH", "/widgets/") && std::mem::take(&mut first) { Reply::PassThenStall } else { Reply::Pass }
    });
    let plan = format!("{}\n{WIDGETS}", stages(DELETE));
    let run = lab.bookend("teardown --request-timeout 2s", &plan).through(&proxy).run();
    assert_eq!(run.exits(0).did("released"), ["a"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_finalizer_that_something_else_put_on_stays_unless_it_is_adopted() {
    for (adopt, left) in [(false, &["acme.test/parent"][..]), (true, &[])] {
        let (lab, plan) = (Sandbox::new(), WIDGETS.replace("finalizer:", &format!("adopt: {adopt}, finalizer:")));
        lab.apply("{apiVersion: acme.test/v1, kind: Widget, metadata: {name: a, labels: {role: parent}, finalizers: [acme.test/parent]}}");
        let running = sidecar(&lab, &plan);
        eventually(|| lab.exists("gadgets/for-a"));
        lab.patch("widgets/a", "metadata: {labels: null}");
        running.wait_for("released");
        assert_eq!(lab.finalizers("widgets/a"), left);
        assert_eq!((lab.names("gadgets").len(), running.output().contains("will be left on")), (0, !adopt));
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn dependents_of_one_kind_and_name_in_two_namespaces_both_go_before_the_parent() {
    let (lab, other) = (Sandbox::new(), Sandbox::new());
    let twin = other.fill("}, {object: {apiVersion: acme.test/v1, kind: Gadget, metadata: {namespace: $NS, name: 'for-${parent.metadata.name}'}}}]}]}");
    parent(&lab, "a");
    let _running = sidecar(&lab, &WIDGETS.replace("}]}]}", &twin));
    eventually(|| other.exists("gadgets/for-a"));
    lab.delete("widgets/a");
    eventually(|| !lab.exists("widgets/a"));
    assert_eq!(
        lab.events("DependentDeleted"),
        [&other, &lab].map(|at| at.fill("Deleted gadgets.acme.test/for-a in $NS"))
    );
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn install_warns_once_when_the_plan_stops_looking_where_parents_may_be() {
    let lab = Sandbox::new();
    let plan = |namespaces| WIDGETS.replace("labels:", &format!("namespaces: [{namespaces}], labels:"));
    for (namespaces, warns) in [("a", false), ("a, b", false), ("'*'", false), ("a", true), ("a", false)] {
        let run = lab.run("install", &plan(namespaces));
        assert_eq!(run.exits(0).output.contains("in fewer namespaces"), warns, "{namespaces}");
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_dependent_that_comes_and_goes_before_its_watch_has_begun_is_still_repaired() {
    let lab = Sandbox::new();
    parent(&lab, "a");
    let space = lab.space();
    let mut deleted = false;
    let proxy = Proxy::new(move |seen| {
        if seen.is("GET", "/gadgets?") && !deleted {
            deleted = space.request("DELETE", "gadgets/for-a", &Value::Null).0 == 200;
            return Reply::Status(429);
        }
        Reply::Pass
    });
    let running = lab.bookend("sidecar", WIDGETS).through(&proxy).spawn();
    eventually(|| running.output().matches("created").count() == 2);
    assert!(lab.exists("gadgets/for-a"));
}
