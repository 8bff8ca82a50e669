//! A teardown leaves what is not the release's to destroy.

use crate::{
    harness::{Helm, Sandbox, bookend, eventually},
    proof::{WITH_A_DEFAULT, is_intact, scene},
};

on_both_helms!(
    an_install_that_fails_in_a_later_hook_deletes_what_it_made_and_nothing_older,
    an_operator_that_another_release_has_taken_over_goes_on,
);

const INVALID_HOOK: &str = "objects: [{apiVersion: v1, kind: Secret,
  metadata: {name: Invalid, annotations: {helm.sh/hook: 'post-install,post-upgrade', helm.sh/hook-weight: '5'}}}]";

fn an_install_that_fails_in_a_later_hook_deletes_what_it_made_and_nothing_older(helm: Helm) {
    let lab = Sandbox::new(helm);
    let host = scene(&lab);
    let default = lab.values(WITH_A_DEFAULT);
    let invalid = lab.values(INVALID_HOOK);
    let log = lab.helm(&format!("install op {host} {default} {invalid} {}", helm.atomic())).fails("Invalid");
    assert!(is_intact(&lab) && log.contains("deleted secrets/d") && lab.get("secrets", "d").is_null(), "{log}");
    eventually("the marker to go", || lab.get("configmaps", "op-host-bookend-unfinished").is_null());

    // Once it has finished, the objects are its own, whatever fails later.
    lab.helm(&format!("install op {host}")).ok();
    lab.helm(&format!("upgrade op {host} {invalid}")).fails("Invalid");
    let log = lab.helm("uninstall op").ok();
    assert!(!is_intact(&lab), "{log}");
}

/// A Deployment whose name has nothing of the release's. It asks for a node that is not there.
const OPERATOR: &str = "objects: [{apiVersion: apps/v1, kind: Deployment,
  metadata: {name: operator, annotations: {helm.sh/resource-policy: keep}},
  spec: {replicas: 1, selector: {matchLabels: {a: b}},
    template: {metadata: {labels: {a: b}}, spec: {nodeSelector: {a: b}, containers: [{name: a, image: none}]}}}}]";
const STAGES: &str =
    "bookend: {plan: {teardown: {stages: [{name: all, delete: [{resource: configmaps, names: [precious]}]},
  {name: operator, stop: [{resource: deployments.apps, names: [operator]}]}]}}}";

fn replicas(lab: &Sandbox) -> serde_json::Value {
    lab.get("deployments.apps", "operator")["spec"]["replicas"].clone()
}

fn an_operator_that_another_release_has_taken_over_goes_on(helm: Helm) {
    let lab = Sandbox::new(helm);
    let chart = format!("{} {} {}", scene(&lab), lab.values(OPERATOR), lab.values(STAGES));
    lab.helm(&format!("install first {chart}")).ok();
    lab.helm(&format!("install second {chart} --take-ownership")).ok();
    bookend(&format!("teardown --release first --namespace {}", lab.id), "").fails("has passed to the release");
    lab.helm(&format!("upgrade first {chart} --set objects=null")).ok();
    let log = lab.helm("uninstall first").ok();
    assert!(is_intact(&lab) && replicas(&lab) == 1, "{log}");
    let log = lab.helm("uninstall second").ok();
    assert!(!is_intact(&lab) && replicas(&lab) == 0, "{log}");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn only_a_release_with_no_operator_of_its_own_stops_that_of_another() {
    let lab = Sandbox::new(Helm::V4);
    let (host, stages) = (scene(&lab), lab.values(STAGES));
    lab.helm(&format!("install theirs {host} {} --set bookend.enabled=false", lab.values(OPERATOR))).ok();
    let own = lab.values(&OPERATOR.replace("name: operator", "name: own"));
    lab.helm(&format!("install rival {host} {own} {stages}")).ok();
    let log = lab.helm("uninstall rival").ok();
    assert!(replicas(&lab) == 1 && log.contains("it is of the release"), "{log}");
    lab.helm(&format!("install companion {host} {stages}")).ok();
    let log = lab.helm("uninstall companion").ok();
    assert_eq!(replicas(&lab), 0, "{log}");
}
