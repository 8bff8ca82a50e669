//! Many stuck objects that each have a finalizer of their own: what `why` asks for, and the plan that it prints.

use std::ops::Range;

use super::{found, plan_for};
use crate::harness::{Proxy, Reply, Sandbox};

const KINDS: [&str; 5] = ["Ant", "Bee", "Cat", "Dog", "Eel"];

fn plural(kind: &str) -> String {
    format!("{}s.$GROUP", kind.to_lowercase())
}

fn with_kinds() -> Sandbox {
    let lab = Sandbox::new();
    for kind in KINDS {
        lab.crd(kind, "Namespaced");
    }
    lab
}

fn stuck_objects(lab: &Sandbox, numbers: Range<usize>) {
    for n in numbers {
        let kind = KINDS[n % KINDS.len()];
        let metadata = format!("{{name: o{n}, finalizers: [d{n}.test/x]}}");
        let object = lab.yaml(&format!("{{apiVersion: $GROUP/v1, kind: {kind}, metadata: {metadata}}}"));
        assert_eq!(lab.try_apply(&object, "fieldManager=$NS-ctl").0, 201);
        lab.delete(&format!("{}/o{n}", plural(kind)));
    }
}

/// A plan of this size does not fit an environment variable.
fn tear_down(lab: &Sandbox, plan: &str) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, plan).unwrap();
    lab.run(&format!("teardown -n $NS --plan {}", file.path().display()), "").exits(0);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn the_requests_follow_the_kinds_and_not_the_finalizers() {
    let lab = with_kinds();
    // Other tests add and remove kinds meanwhile, so only the requests for these kinds, their CRDs and pods count.
    let follow_ups = |finalizers| {
        let proxy = Proxy::new(|_| Reply::Pass);
        assert_eq!(found(lab.bookend("why -n $NS", "").through(&proxy).run().exits(0), "finalizer").len(), finalizers);
        let log = proxy.log();
        let count = |part: &str| log.iter().filter(|request| request.path.contains(&lab.fill(part))).count();
        [count("$GROUP"), count("/namespaces/$NS/pods")]
    };
    lab.apply(
        "{apiVersion: apps/v1, kind: Deployment, metadata: {name: $NS-ctl}, spec: {replicas: 0,
          selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: none}]}}}}",
    );
    stuck_objects(&lab, 0..5);
    let few = follow_ups(5);
    stuck_objects(&lab, 5..100);
    assert_eq!(follow_ups(100), few);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_plan_that_has_no_room_for_every_finalizer_says_so_and_the_next_one_goes_on() {
    let lab = with_kinds();
    let left = || KINDS.iter().flat_map(|kind| lab.names(&plural(kind))).count();
    stuck_objects(&lab, 0..205);
    lab.apply("{apiVersion: $GROUP/v1, kind: Ant, metadata: {name: healthy, finalizers: [d0.test/x]}}");

    let plan = plan_for(&lab, "-n $NS");
    assert!(plan.contains("5 finalizers for which one plan has no room"), "{plan}");
    tear_down(&lab, &plan);
    assert_eq!(left(), 6);

    let plan = plan_for(&lab, "-n $NS");
    assert!(!plan.contains("no room"), "{plan}");
    tear_down(&lab, &plan);
    assert_eq!((left(), lab.metadata("ants.$GROUP/healthy", "finalizers")[0].as_str()), (1, Some("d0.test/x")));
}
