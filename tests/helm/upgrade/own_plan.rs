//! A chart that has a bookend plan.

use serde_json::json;

use super::fixture::{Op, USERS_THING, workload};
use crate::harness::{Helm, yaml};

on_helm4!(a_stage_that_clears_an_obstacle_is_no_reason_to_refuse);

fn a_stage_that_clears_an_obstacle_is_no_reason_to_refuse(helm: Helm) {
    let mut op = Op::new(helm);
    op.chart = op.lab.host();
    let lab = &op.lab;
    let values = |objects: &[&str], plan: &str| {
        let objects: Vec<_> = objects.iter().map(|text| yaml(text)).collect();
        let bookend = json!({"crds": {"files": ["definitions/*"]}, "plan": {"prepare": yaml(plan)}});
        format!("-- {}", lab.values(&json!({"objects": objects, "bookend": bookend}).to_string()))
    };
    let (old, new) = (workload("Deployment", "web", "old", ""), workload("Deployment", "web", "new", ""));
    let own = "{apiVersion: acme.io/v1, kind: Thing, metadata: {name: own}}";
    op.chart.write("definitions/a.json", &op.things("v1:size,vault"));
    op.upgrade(&format!("--yes {} --install", values(&[&old, own], "{}"))).ok();
    lab.apply(USERS_THING);

    op.chart.write("definitions/a.json", &op.things("v1:size"));
    op.is_refused(&values(&[&new, own], "{}"), &["would lose spec.vault", "field is immutable"]);
    let stages = "stages: [
        {name: selector, delete: [{resource: deployments.apps, names: [web], where: {spec.selector.matchLabels.app: old}}]},
        {name: vault, patch: [{resource: things.acme.io, names: [users]}], with: {spec: {vault: null}}}]";
    op.is_refused(&format!("{} --no-hooks", values(&[&new, own], stages)), &["field is immutable"]);
    op.upgrade(&format!("--yes {}", values(&[&new, own], stages))).ok();
    assert_eq!(lab.get("deployments.apps", "web")["spec"]["selector"]["matchLabels"]["app"], "new");
    assert_eq!(op.thing("v1", "users")["spec"], json!({"size": "s"}));
    lab.helm("uninstall op").ok();
}
