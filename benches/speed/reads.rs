//! `snapshot` and `why -A` on ordinary shapes, against a floor that only lists the same kinds' metadata.

use std::time::Instant;

use serde_json::{Value, json};

use crate::{
    crd::crd,
    lab::{CRDS, FINALIZER, Lab, Widgets, timed, until},
    program::{Measured, cpu_seconds_of},
    ratios::{Pairs, collect_garbage},
    row, runs,
};

const OBJECTS: usize = 30_000;
const STUCK: usize = 1000;
const KINDS: usize = 100;
const WIDGETS: Widgets = Widgets { namespaces: 100, ..Widgets::of_1_kb(OBJECTS) };
const METADATA: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

pub async fn reads(lab: &Lab) {
    lab.create(WIDGETS, &[FINALIZER]).await;
    timed(STUCK, async |n| lab.send("DELETE", &WIDGETS.path(n), Value::Null).await).await;
    compare(lab, "30,000 of one kind", OBJECTS).await;
    add_kinds(lab).await;
    compare(lab, "60,000 of 101 kinds", 2 * OBJECTS).await;

    lab.bookend(&["snapshot"]).await;
    row!("60,000 of 101 kinds: the snapshot's file", "{:.1} MB", lab.output().len() as f64 / 1e6);
}

async fn add_kinds(lab: &Lab) {
    let collection = |n: usize| format!("/apis/many.test/v1/namespaces/n{}/k{}s", n / KINDS % 10, n % KINDS);
    timed(KINDS, async |n| {
        lab.post(CRDS, crd(&format!("K{n}"), "many.test", "Namespaced")).await;
        until(async || lab.status(&collection(n)).await == 200).await;
    })
    .await;
    let spec = json!({"filler": "x".repeat(1000)});
    timed(OBJECTS, async |n| {
        let metadata = json!({"name": format!("o{n}"), "finalizers": [FINALIZER]});
        let kind = format!("K{}", n % KINDS);
        let object = json!({"apiVersion": "many.test/v1", "kind": kind, "metadata": metadata, "spec": spec});
        lab.send("POST", &collection(n), object).await
    })
    .await;
}

/// The floor and the two commands run in rounds, and each round starts with another of them.
async fn compare(lab: &Lab, shape: &str, objects: usize) {
    let paths = listed_paths(lab).await;
    // Other labs may be up. This one shares the network namespace of the driver.
    lab.shell("pgrep --exact kube-apiserver --ns $$ --nslist net").await;
    let server = lab.output();
    let mut times = <[Pairs; 2]>::default();
    let mut cpu = <[Pairs; 2]>::default();
    for round in 0..2 * runs() {
        let mut results = [Measured::default(); 3];
        for contestant in (0..3).map(|turn| (round + turn) % 3) {
            collect_garbage(lab).await;
            let servers_before = cpu_seconds_of(server.trim());
            let mut run = match contestant {
                0 => snapshot(lab, objects).await,
                1 => why(lab).await,
                _ => floor(lab, &paths).await,
            };
            run.cpu_seconds += cpu_seconds_of(server.trim()) - servers_before;
            results[contestant] = run;
        }
        let [ours @ .., floor] = results;
        for (command, run) in ours.into_iter().enumerate() {
            times[command].add(run, floor.seconds);
            cpu[command].add(Measured { seconds: run.cpu_seconds, ..run }, floor.cpu_seconds);
        }
    }
    for (command, name) in ["snapshot", "why -A"].into_iter().enumerate() {
        row!(format!("{shape}: {name}, time"), "{}", times[command].summary());
        row!(format!("{shape}: {name}, CPU of client and API server"), "{}", cpu[command].summary());
    }
}

async fn snapshot(lab: &Lab, objects: usize) -> Measured {
    let run = lab.bookend(&["snapshot"]).await;
    assert_eq!(lab.output().lines().filter(|line| line.contains(FINALIZER)).count(), objects);
    run
}

/// Checks that it saw everything, and blamed the finalizer for exactly the stuck objects.
async fn why(lab: &Lab) -> Measured {
    let run = lab.bookend(&["why", "-A", "--output=json", "--timeout=10m"]).await;
    let events = lab.events();
    assert!(events.iter().all(|event| event["event"] != "unseen"), "{}", lab.output());
    let causes = events.iter().filter(|event| event["depth"] == 1);
    let causes: Vec<_> = causes.map(|cause| (&cause["finalizer"], &cause["holds"]["objects"])).collect();
    assert_eq!(causes, [(&json!(FINALIZER), &json!(STUCK))]);
    run
}

/// It is given the paths, asks for pages as large as bookend's largest, and parses no object.
async fn floor(lab: &Lab, paths: &[String]) -> Measured {
    let started = Instant::now();
    let cpu_before = cpu_seconds_of("self");
    timed(paths.len(), async |n| {
        let mut token = String::new();
        loop {
            let page = lab.get_as(METADATA, &format!("{}?limit=2000&continue={token}", paths[n])).await;
            token = continue_token(&page);
            if token.is_empty() {
                break;
            }
        }
    })
    .await;
    Measured {
        seconds: started.elapsed().as_secs_f64(),
        cpu_seconds: cpu_seconds_of("self") - cpu_before,
        peak_mib: 0.0,
    }
}

/// A page has its own metadata before its items. The token is empty on the last page.
fn continue_token(page: &[u8]) -> String {
    let start = String::from_utf8_lossy(&page[..page.len().min(2000)]);
    let (head, _) = start.split_once(r#","items":"#).expect("the items follow the metadata");
    let head: Value = serde_json::from_str(&format!("{head}}}")).unwrap();
    assert!(head["metadata"].is_object(), "{head}");
    head["metadata"]["continue"].as_str().unwrap_or_default().to_owned()
}

/// The path of each kind that a snapshot lists, at its group's preferred version.
async fn listed_paths(lab: &Lab) -> Vec<String> {
    let groups: Value = serde_json::from_slice(&lab.send("GET", "/apis", Value::Null).await).unwrap();
    let path = |resource: &str| match resource.split_once('.') {
        None => format!("/api/v1/{resource}"),
        Some((plural, name)) => {
            let group = groups["groups"].as_array().unwrap().iter().find(|group| group["name"] == name).unwrap();
            format!("/apis/{}/{plural}", group["preferredVersion"]["groupVersion"].as_str().unwrap())
        }
    };
    lab.bookend(&["snapshot"]).await;
    lab.events().iter().filter_map(|line| line["listed"].as_str()).map(path).collect()
}
