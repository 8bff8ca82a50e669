//! How fast and how small the sidecar is.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    audit::tally,
    lab::{ALL_WIDGETS, Lab, timed, until},
    median, percentile, row,
};

const PLAN: &str = "sidecar:
  parents:
    - select: {resource: services, namespaces: ['*'], where: {spec.type: LoadBalancer}}
      finalizer: acme.test/balancer
      dependents:
        - object: {apiVersion: acme.test/v1, kind: Gadget, metadata: {name: 'for-${parent.metadata.name}'}, spec: {of: '${parent.metadata.uid}'}}
  references:
    - {select: {resource: widgets.acme.test, namespaces: ['*']}, configMap: spec.images}";

const CORE: &str = "/api/v1/namespaces/n0";
const GADGETS: &str = "/apis/acme.test/v1/namespaces/n0/gadgets";
const IDLE: Duration = Duration::from_secs(65);

pub async fn footprint(lab: &Lab) {
    let service = async |name: String, spec: Value| {
        lab.post(&format!("{CORE}/services"), json!({"metadata": {"name": name}, "spec": spec})).await
    };
    let config_map = async |n| {
        lab.post(
            &format!("{CORE}/configmaps"),
            json!({"metadata": {"name": format!("c{n}")}, "data": {"a": "x".repeat(1000)}}),
        )
        .await
    };
    timed(10_000, config_map).await;
    timed(10_000, async |n| {
        service(format!("s{n}"), json!({"type": "ExternalName", "externalName": "example.test"})).await
    })
    .await;

    let sidecar = lab.sidecar(PLAN).await;
    let started = Timestamp::now();
    until(async || {
        lab.audit(started - Duration::from_secs(1))
            .iter()
            .any(|entry| entry.is_bookends && entry.verb == "watch" && entry.resource == "services")
    })
    .await;
    let since = Timestamp::now();
    tokio::time::sleep(IDLE).await;
    let requests = tally(&lab.audit(since), |entry| {
        if entry.verb == "watch" { "watches".into() } else { format!("{} {}", entry.verb, entry.resource) }
    });
    row!(
        "Idle sidecar among 10,000 ConfigMaps and 10,000 Services",
        "{:.1} MiB; in {} s: {requests}",
        sidecar.peak_mib(),
        IDLE.as_secs()
    );
    drop(sidecar);

    let balancer = json!({"type": "LoadBalancer", "allocateLoadBalancerNodePorts": false, "ports": [{"port": 80}]});
    timed(1000, async |n| service(format!("lb{n}"), balancer.clone()).await).await;
    let widget = |n| json!({"apiVersion": "acme.test/v1", "kind": "Widget", "metadata": {"name": format!("w{n}")}, "spec": {"images": format!("c{n}")}});
    timed(1000, async |n| lab.post("/apis/acme.test/v1/namespaces/n0/widgets", widget(n)).await).await;

    let (started, sidecar) = (Instant::now(), lab.sidecar(PLAN).await);
    until(async || {
        lab.output().matches("\n  created ").count() == 1000 && lab.output().matches("\n  touched ").count() == 1000
    })
    .await;
    let settled = started.elapsed().as_secs_f64();
    assert_eq!(lab.count(GADGETS, |_| true).await, 1000);
    assert_eq!(
        lab.count(ALL_WIDGETS, |metadata| metadata["annotations"]["bookend.dev/config-hash"].is_string()).await,
        1000
    );

    let mut repairs = Vec::new();
    for n in 0..500 {
        let (path, deleted) = (format!("{GADGETS}/for-lb{n}"), Instant::now());
        lab.send("DELETE", &path, Value::Null).await;
        while lab.status(&path).await != 200 {
            assert!(deleted.elapsed().as_secs() < 60, "{}", lab.output());
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        repairs.push(deleted.elapsed().as_secs_f64() * 1000.0);
    }
    row!(
        "Sidecar with 1,000 parents and 1,000 references",
        "{:.1} MiB; all in place {settled:.1} s after its start",
        sidecar.peak_mib()
    );
    row!(
        "Repair of a deleted dependent",
        "{:.0} ms; {:.0} ms at the 99th percentile of 500",
        median(&repairs),
        percentile(&repairs, 0.99)
    );
}
