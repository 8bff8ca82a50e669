//! What `why -A` and `draft` cost where every stuck object has a finalizer domain of its own.

use std::ops::Range;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    crd::crd,
    lab::{Lab, timed, until},
    median, percentile, row, runs,
};

/// `why` tells apart 50 ways of being held in one kind, so with this many it looks into every object.
const OBJECTS_OF_A_KIND: usize = 40;

const OPERATOR: &str = "
{apiVersion: v1, kind: ServiceAccount, metadata: {name: operator}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: operator},
 rules: [{apiGroups: [many.test], resources: ['*'], verbs: ['*']}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: operator},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: operator},
 subjects: [{kind: ServiceAccount, name: operator, namespace: n0}]}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: many-operator}, spec: {replicas: 0, selector: {matchLabels: {a: b}},
 template: {metadata: {labels: {a: b}}, spec: {serviceAccountName: operator, containers: [{name: main, image: none}]}}}}
";

fn collection(object: usize) -> String {
    format!("/apis/many.test/v1/namespaces/n0/k{}s", object / OBJECTS_OF_A_KIND)
}

/// Installs or upgrades a release with an operator that is scaled to zero, and with `count` kinds among its templates.
pub async fn install(lab: &Lab, count: usize) {
    let chart = lab.dir.join("many");
    std::fs::create_dir_all(chart.join("templates")).unwrap();
    std::fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: many, version: 1.0.0}").unwrap();
    let kinds = (0..count).map(|n| crd(&format!("K{n}"), "many.test", "Namespaced"));
    let crds: String = kinds.map(|crd| format!("---\n{crd:#}\n")).collect();
    // Helm takes a document that begins with a brace for JSON.
    let operator = OPERATOR.replace("\n{apiVersion", "\n# YAML\n{apiVersion");
    std::fs::write(chart.join("templates/all.yaml"), operator + &crds).unwrap();
    lab.shell(&format!("helm upgrade --install many {} --namespace n0", chart.display())).await;
    for kind in 0..count {
        until(async || lab.status(&collection(kind * OBJECTS_OF_A_KIND)).await == 200).await;
    }
}

async fn add_stuck(lab: &Lab, objects: Range<usize>) {
    timed(objects.len(), async |offset| {
        let n = objects.start + offset;
        let metadata = json!({"name": format!("o{n}"), "finalizers": [format!("d{n}.test/cleanup")]});
        let kind = format!("K{}", n / OBJECTS_OF_A_KIND);
        let object = json!({"apiVersion": "many.test/v1", "kind": kind, "metadata": metadata});
        lab.send("POST", &format!("{}?fieldManager=many-operator", collection(n)), object).await;
        lab.send("DELETE", &format!("{}/o{n}", collection(n)), Value::Null).await;
    })
    .await;
}

/// Returns the events of the last run.
async fn measure(lab: &Lab, objects: usize, command: &str) -> Vec<Value> {
    let arguments: Vec<_> = command.split(' ').chain(["--output=json", "--timeout=10m"]).collect();
    let mut cpu = Vec::new();
    let mut peaks = Vec::new();
    let mut since = Timestamp::now();
    for _ in 0..runs() {
        since = Timestamp::now();
        let run = lab.bookend(&arguments).await;
        cpu.push(run.cpu_seconds);
        peaks.push(run.peak_mib);
    }
    let requests = lab.audit(since).iter().filter(|entry| entry.is_bookends).count();
    let peak = percentile(&peaks, 1.0);
    row!(
        format!("{objects} finalizers: {command}"),
        "{:.2} s of CPU, {requests} requests, {peak:.1} MiB",
        median(&cpu)
    );
    lab.events()
}

pub async fn finalizers(lab: &Lab) {
    for objects in [0..600, 600..6000] {
        let count = objects.end;
        install(lab, count / OBJECTS_OF_A_KIND).await;
        add_stuck(lab, objects).await;
        let findings = measure(lab, count, "why -A").await;
        assert_eq!(findings.iter().filter(|finding| finding["cause"] == "finalizer").count(), count);
        // Each prints a plan only if `check` would pass it.
        for command in ["why -A --print-plan", "draft --release many -n n0"] {
            assert!(measure(lab, count, command).await.iter().any(|event| event["event"] == "plan"));
        }
    }
}
