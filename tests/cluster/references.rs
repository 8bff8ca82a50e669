//! The sidecar's ConfigMap references.

use serde_json::Value;

use crate::{
    harness::{Proxy, Reply, Sandbox, eventually, eventually_eq},
    parents::sidecar,
};

/// Widgets stand for drivers, and a gadget for the operator-wide configuration.
const PLAN: &str = "sidecar: {references: [
    {select: {resource: widgets.acme.test}, configMap: spec.images},
    {select: {resource: gadgets.acme.test}, configMap: spec.images, touch: [{resource: widgets.acme.test}]}]}";

fn scene() -> Sandbox {
    let lab = Sandbox::new();
    for name in ["wide", "own", "unrelated"] {
        lab.apply(&format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{image: '1'}}}}"));
    }
    lab.apply("{apiVersion: acme.test/v1, kind: Gadget, metadata: {name: config}, spec: {images: wide}}");
    lab.apply("{apiVersion: acme.test/v1, kind: Widget, metadata: {name: a}, spec: {images: own}}");
    lab.widget("b", &[]);
    lab
}

fn hash(lab: &Sandbox, name: &str) -> Value {
    lab.metadata(&format!("widgets/{name}"), "annotations")["bookend.dev/config-hash"].take()
}

/// Makes `change`, and waits for the hash of each of `woken` to change.
fn wakes(lab: &Sandbox, woken: &[&str], change: impl FnOnce()) {
    let before: Vec<_> = woken.iter().map(|name| hash(lab, name)).collect();
    change();
    eventually(|| woken.iter().zip(&before).all(|(name, before)| hash(lab, name) != *before));
}

/// How often each of the two widgets was written.
fn writes(proxy: &Proxy) -> [usize; 2] {
    ["/widgets/a", "/widgets/b"].map(|path| proxy.log().iter().filter(|seen| seen.is("PATCH", path)).count())
}

fn reads(proxy: &Proxy, name: &str) -> usize {
    proxy.log().iter().filter(|seen| seen.is("GET", &format!("/configmaps/{name}"))).count()
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn an_edit_wakes_exactly_the_objects_concerned_and_only_once() {
    let (lab, proxy) = (scene(), Proxy::new(|_| Reply::Pass));
    let mut running = None;
    wakes(&lab, &["a", "b"], || running = Some(lab.bookend("sidecar", PLAN).through(&proxy).spawn()));
    assert_eq!(writes(&proxy), [1, 1]);

    let read = reads(&proxy, "wide");
    lab.patch("configmaps/unrelated", "data: {image: '2'}");
    lab.patch("configmaps/wide", "metadata: {labels: {just: metadata}}");
    eventually(|| reads(&proxy, "wide") > read);
    wakes(&lab, &["a"], || {
        for n in 2..6 {
            lab.patch("configmaps/own", &format!("data: {{image: '{n}'}}"));
        }
    });
    assert_eq!(writes(&proxy), [2, 1]);

    wakes(&lab, &["a", "b"], || _ = lab.patch("configmaps/wide", "binaryData: {blob: AAEC}"));
    assert_eq!(writes(&proxy), [3, 2]);
    assert_eq!(reads(&proxy, "unrelated"), 0);
    let lists = proxy.log().into_iter().filter(|seen| seen.is("GET", "/widgets?") && !seen.is_watch());
    assert_eq!(lists.count(), 2, "one for each selector, at start");

    let long_name = "long".repeat(30);
    wakes(&lab, &["a", "b"], || _ = lab.patch("gadgets/config", &format!("spec: {{images: {long_name}}}")));
    wakes(&lab, &["a", "b"], || {
        _ = lab.apply(&format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {long_name}}}}}"))
    });
    assert_eq!(lab.metadata("gadgets/config", "annotations"), Value::Null);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn an_edit_during_downtime_is_caught_and_a_restart_alone_wakes_nothing() {
    let lab = scene();
    let mut running = None;
    wakes(&lab, &["a", "b"], || running = Some(sidecar(&lab, PLAN)));
    drop(running.take());
    lab.patch("configmaps/own", "data: {image: '2'}");

    // The operator-wide rule is slow to list. A hash made without it would differ.
    let mut stalls = 0..2;
    let proxy = Proxy::new(move |seen| {
        if seen.is("GET", "/gadgets?") && stalls.next().is_some() { Reply::Status(429) } else { Reply::Pass }
    });
    wakes(&lab, &["a"], || running = Some(lab.bookend("sidecar --identity one", PLAN).through(&proxy).spawn()));
    wakes(&lab, &["a"], || _ = lab.patch("configmaps/own", "data: {image: '3'}"));
    assert_eq!(writes(&proxy), [2, 0]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_missing_config_map_gives_a_warning_event_and_a_failed_look_up_does_not() {
    let lab = scene();
    let mut failures = 0..3;
    let proxy = Proxy::new(move |seen| {
        if seen.is("GET", "/configmaps/own") && failures.next().is_some() { Reply::Status(403) } else { Reply::Pass }
    });
    let mut running = None;
    wakes(&lab, &["a", "b"], || running = Some(lab.bookend("sidecar", PLAN).through(&proxy).spawn()));
    running.as_ref().unwrap().wait_for("could not read configmaps/own");
    assert_eq!((lab.events("ConfigMapMissing").len(), writes(&proxy)), (0, [1, 1]));

    let present = hash(&lab, "a");
    wakes(&lab, &["a"], || lab.delete("configmaps/own"));
    eventually(|| lab.events("ConfigMapMissing").len() == 1);
    let event = lab.list("events?fieldSelector=reason=ConfigMapMissing").remove(0);
    assert_eq!((event["type"].as_str(), event["involvedObject"]["name"].as_str()), (Some("Warning"), Some("a")));

    lab.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: own}, data: {image: '1'}}");
    eventually_eq(present, || hash(&lab, "a"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_workload_rolls_for_new_data_but_not_at_first_sight_or_for_a_missing_config_map() {
    let lab = scene();
    lab.apply(
        "{apiVersion: apps/v1, kind: Deployment, metadata: {name: app}, spec: {replicas: 0, selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}},
          spec: {containers: [{name: a, image: a}], volumes: [{name: a, configMap: {name: own}}, {name: b, configMap: {name: wide}}]}}}}",
    );
    let _running = sidecar(
        &lab,
        "sidecar: {references: [{select: {resource: deployments.apps}, configMap: 'spec.template.spec.volumes[*].configMap.name'}]}",
    );
    let template = || lab.get("deployments/app")["spec"]["template"]["metadata"]["annotations"].take();
    eventually(|| lab.metadata("deployments/app", "annotations")["bookend.dev/config-seen"].is_string());
    lab.delete("configmaps/own");
    eventually(|| lab.events("ConfigMapMissing").len() == 1);
    assert_eq!(template(), Value::Null);

    lab.patch("configmaps/wide", "data: {image: '2'}");
    eventually(|| template()["bookend.dev/config-hash"].is_string() && lab.names("replicasets").len() >= 2);
    assert_eq!(lab.names("replicasets").len(), 2);
}
