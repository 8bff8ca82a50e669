//! How fast and how small `why -A` is, beside `kubectl get` of the same kinds.

use serde_json::{Value, json};

use crate::{
    crd::crd,
    lab::{FINALIZER, Lab, timed, until},
    median,
    program::Measured,
    row, runs, seconds,
};

const KINDS: usize = 100;
const NAMESPACES: usize = 10;
const OBJECTS: usize = 100_000;

/// Object `n` is of this kind and in this namespace, so that each kind is in every namespace.
fn collection(n: usize) -> String {
    format!("/apis/why.test/v1/namespaces/why{}/k{}s", n / KINDS % NAMESPACES, n % KINDS)
}

async fn populate(lab: &Lab) {
    timed(KINDS, async |n| {
        let definition = crd(&format!("K{n}"), "why.test", "Namespaced");
        lab.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition).await;
        until(async || lab.status(&collection(n)).await == 200).await;
    })
    .await;
    timed(NAMESPACES, async |n| lab.post("/api/v1/namespaces", json!({"metadata": {"name": format!("why{n}")}})).await)
        .await;
    let spec = json!({"filler": "x".repeat(1000)});
    timed(OBJECTS, async |n| {
        let metadata = json!({"name": format!("o{n}"), "finalizers": [FINALIZER]});
        let object =
            json!({"apiVersion": "why.test/v1", "kind": format!("K{}", n % KINDS), "metadata": metadata, "spec": spec});
        lab.send("POST", &collection(n), object).await
    })
    .await;
}

/// Checks that the last run saw everything, and blamed the finalizer for exactly `stuck` objects.
fn assert_found(lab: &Lab, stuck: usize) {
    let events: Vec<Value> = lab.output().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(events.iter().all(|event| event["event"] != "unseen"), "{}", lab.output());
    let causes: Vec<_> =
        events.iter().filter(|it| it["depth"] == 1).map(|it| (&it["finalizer"], &it["holds"]["objects"])).collect();
    assert_eq!(causes, [(&json!(FINALIZER), &json!(stuck))]);
}

pub async fn scan(lab: &Lab) {
    populate(lab).await;
    let why = format!("exec {} why -A --output json --timeout 10m", lab.binary.display());
    let kinds: Vec<_> = (0..KINDS).map(|n| format!("k{n}s.why.test")).collect();
    let kubectl = format!("exec kubectl get {} --all-namespaces --no-headers", kinds.join(","));
    // kubectl keeps what it has discovered on disk, so it is given that head start.
    lab.shell("kubectl api-resources").await;

    let mut deleted = 0;
    for stuck in [1000, OBJECTS] {
        timed(stuck - deleted, async |n| {
            lab.send("DELETE", &format!("{}/o{}", collection(deleted + n), deleted + n), Value::Null).await
        })
        .await;
        deleted = stuck;
        let (mut theirs, mut ours) = (vec![], vec![]);
        for _ in 0..runs() {
            theirs.push(lab.shell(&kubectl).await);
            assert_eq!(lab.output().lines().filter(|line| !line.is_empty()).count(), OBJECTS);
            ours.push(lab.shell(&why).await);
            assert_found(lab, stuck);
        }
        let times = |runs: &[Measured]| runs.iter().map(|run| run.seconds).collect::<Vec<_>>();
        for (what, runs) in [("kubectl get", &theirs), ("why -A", &ours)] {
            let (ratio, peak) = (
                median(&times(runs)) / median(&times(&theirs)),
                runs.iter().map(|run| run.peak_mib).fold(0.0, f64::max),
            );
            row!(
                format!("100,000 of 100 kinds, {stuck} stuck: {what}"),
                "{}, {ratio:.2}x kubectl, {peak:.1} MiB",
                seconds(&times(runs))
            );
        }
    }
}
