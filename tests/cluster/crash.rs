//! Kills each mode at one request after another, runs it again, and compares the end state with
//! that of a run that was left alone.

use fastrand::Rng;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Proxy, Reply, Run, Sandbox, Seen, eventually, items};

const PLAN: &str = "
defaults:
  - object: {apiVersion: acme.test/v1, kind: Gadget, metadata: {name: created}, spec: {size: 1}}
  - {object: {apiVersion: acme.test/v1, kind: Gadget, metadata: {name: adopted}}, adopt: true}
teardown:
  stages:
    - {name: stop, stop: [{resource: replicasets.apps, names: [operator]}]}
    - {name: disarm, disarm: [{resource: validatingwebhookconfigurations.admissionregistration.k8s.io, names: [$NS]}]}
    - {name: defaults, delete: [{defaults: true}], force: {after: 0s, finalizers: [acme.test/ours]}}
    - {name: release, release: [{resource: widgets.acme.test}], finalizers: [acme.test/ours]}
sidecar:
  parents:
    - select: {resource: widgets.acme.test, labels: {role: parent}}
      finalizer: acme.test/parent
      dependents:
        - object: {apiVersion: other.test/v1, kind: Widget, metadata: {name: '${parent.metadata.name}-1'}}
        - object: {apiVersion: other.test/v1, kind: Widget, metadata: {name: '${parent.metadata.name}-2'}}
";

const SIDECAR: &str = "sidecar --identity one";

fn scene() -> Sandbox {
    let lab = Sandbox::new();
    lab.remove_afterwards("validatingwebhookconfigurations/$NS");
    lab.apply(
        "{apiVersion: acme.test/v1, kind: Gadget, metadata: {name: adopted, finalizers: [acme.test/ours]}}
---
{apiVersion: acme.test/v1, kind: Widget, metadata: {name: a, labels: {role: parent}, finalizers: [acme.test/ours, other.test/theirs]}}
---
{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: operator}, spec: {replicas: 2, selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}},
  spec: {schedulerName: none, containers: [{name: a, image: 'localhost/busybox:lab'}]}}}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: $NS},
  webhooks: [{name: idle.acme.test, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: 'https://127.0.0.1:1/'}}]}",
    );
    lab
}

/// All that matters of the sandbox, without what differs from one to the next.
fn state(lab: &Sandbox) -> Value {
    let objects = ["widgets", "gadgets", "widgets.other.test"].into_iter().flat_map(|resource| lab.list(resource));
    let objects = objects.map(|object| {
        let metadata = &object["metadata"];
        let marks = metadata["annotations"].as_object().map_or(0, |annotations| annotations.len());
        json!([
            metadata["name"],
            metadata["finalizers"],
            metadata["labels"]["bookend.dev/plan"],
            metadata["deletionTimestamp"].is_string(),
            marks,
            object["spec"]
        ])
    });
    let record = lab.record();
    json!({
        "objects": objects.collect::<Value>(),
        "replicas": lab.get("replicasets/operator")["spec"]["replicas"],
        "policy": lab.get("validatingwebhookconfigurations/$NS")["webhooks"][0]["failurePolicy"],
        "marked": record["teardown"].is_string(),
        "defaults": items(&record["defaults"]).iter().map(|entry| json!([entry["object"]["name"], entry["uid"].is_string()])).collect::<Value>(),
        "replaced": items(&record["replaced"]).iter().map(|entry| entry["was"].clone()).collect::<Value>(),
    })
}

/// The Lease is renewed at any time, and an Event changes no state.
fn is_work(seen: &Seen) -> bool {
    seen.is_write() && !seen.path.contains("/events") && !seen.path.contains("/leases")
}

/// Runs `arguments` up to its write number `point`, which lands or not, and signals it before it
/// hears the answer. `None` if it was over in fewer writes.
fn strike(lab: &Sandbox, arguments: &str, point: usize, rng: &mut Rng, is_over: impl Fn() -> bool) -> Option<Run> {
    let stall = if rng.bool() { Reply::PassThenStall } else { Reply::Stall };
    let mut writes = 0..;
    let proxy = Proxy::new(move |seen| if is_work(seen) && writes.next() == Some(point) { stall } else { Reply::Pass });
    // The next run waits half of this for the lock of one that was killed.
    let mut process = lab.bookend(&format!("{arguments} --request-timeout 2s"), PLAN).through(&proxy).spawn();
    eventually(|| proxy.is_stalling() || !process.is_running() || is_over());
    proxy.is_stalling().then(|| {
        process.signal(if arguments == SIDECAR || rng.bool() { Signal::KILL } else { Signal::TERM });
        process.finish()
    })
}

/// Strikes a hook at every one of its writes. `prepare` sets the scene for it.
fn strike_everywhere(command: &str, seed: u64, prepare: impl Fn(&Sandbox)) {
    let undisturbed = scene();
    prepare(&undisturbed);
    undisturbed.run(command, PLAN).exits(0);
    let expected = state(&undisturbed);
    let mut rng = Rng::with_seed(seed);
    for point in 0.. {
        let lab = scene();
        prepare(&lab);
        let Some(struck) = strike(&lab, command, point, &mut rng, || false) else {
            return assert!(point > 5, "it made only {point} writes");
        };
        // Storing the report is the one write that comes after the work is done.
        assert!(struck.code != Some(0) || state(&lab) == expected, "exit 0 at write {point}:\n{}", struck.output);
        lab.run(command, PLAN).exits(0);
        assert_eq!(state(&lab), expected, "struck at write {point}:\n{}", struck.output);
    }
}

/// The UID is the last thing that is written on a dependent.
fn has_dependents(lab: &Sandbox) -> bool {
    lab.get("widgets.other.test/a-2")["metadata"]["annotations"]["bookend.dev/uid"].is_string()
}

fn provide_dependents(lab: &Sandbox) {
    let _sidecar = lab.bookend(SIDECAR, PLAN).spawn();
    eventually(|| has_dependents(lab));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn install_can_be_killed_at_any_write() {
    strike_everywhere("install", 1, |lab| _ = lab.run("teardown --skip defaults,release", PLAN).exits(0));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn teardown_can_be_killed_at_any_write() {
    strike_everywhere("teardown", 2, |lab| {
        lab.run("install", PLAN).exits(0);
        provide_dependents(lab);
    });
}

/// The same for the sidecar, which has no end but a state that `is_over` knows.
fn strike_sidecar_everywhere(seed: u64, prepare: impl Fn(&Sandbox), is_over: impl Fn(&Sandbox) -> bool) {
    let finish = |lab: &Sandbox| {
        let _sidecar = lab.bookend(SIDECAR, PLAN).spawn();
        eventually(|| is_over(lab));
        state(lab)["objects"].take()
    };
    let undisturbed = scene();
    prepare(&undisturbed);
    let expected = finish(&undisturbed);
    let mut rng = Rng::with_seed(seed);
    for point in 0.. {
        let lab = scene();
        prepare(&lab);
        if strike(&lab, SIDECAR, point, &mut rng, || is_over(&lab)).is_none() {
            return assert!(point > 1, "it made only {point} writes");
        }
        assert_eq!(finish(&lab), expected, "struck at write {point}");
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn the_sidecar_can_be_killed_at_any_write_while_it_creates_dependents() {
    strike_sidecar_everywhere(3, |_| {}, has_dependents);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn the_sidecar_can_be_killed_at_any_write_while_it_finalizes_a_parent() {
    let prepare = |lab: &Sandbox| {
        provide_dependents(lab);
        lab.delete("widgets/a");
    };
    strike_sidecar_everywhere(4, prepare, |lab| lab.finalizers("widgets/a").len() == 2);
}
