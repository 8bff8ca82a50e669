//! Refuses to delete a CRD while the Helm release has an object of that kind.
//!
//! Helm looks up the kinds of its manifest after the pre-delete hook, and cannot uninstall if one is gone.
//! Only its cache can save it, which a retry or a read-only home does not have.

use crate::{
    cluster::{Cluster, Kind, Object, Query, Result},
    helm::marks,
    plan::{Plan, Selector, names::HELM_POLICY_ANNOTATION},
    report::{Exit, Failure, Outcome, Problem},
};

/// The objects that Helm is going to delete, of the CRDs that `selector` picks.
async fn templated(cluster: &Cluster, plan: &Plan, selector: &Selector) -> Result<Vec<Object>> {
    let mut names = Vec::new();
    for query in Query::covering(selector, &plan.namespace) {
        match &query.name {
            Some(name) if !query.is_conditional() => names.push(name.clone()),
            _ => names.extend(cluster.collect(&query).await?.iter().map(|crd| crd.name().to_owned())),
        }
    }
    let note = |found: &mut Vec<Object>, object: Object| {
        if object.helm_release().is_some() && !marks::is_kept(&object) {
            found.push(object);
        }
    };
    let mut found = Vec::new();
    for name in names {
        found.extend(cluster.fold(&Query::all(Kind::known(&name), None), note).await?);
    }
    Ok(found)
}

/// `crds` pick what a teardown deletes, and `config_map` is the plan's. What cannot be read is passed
/// over, since no data is at stake.
pub async fn check(
    cluster: &Cluster,
    plan: &Plan,
    crds: Vec<Selector>,
    config_map: Option<&Object>,
    exit: Exit,
) -> Outcome {
    let Some(ours) = config_map.and_then(Object::helm_release) else { return Ok(()) };
    let hasty = cluster.with_retry_budget(std::time::Duration::from_secs(2));
    let mut refusal = Failure::none(exit);
    for selector in &crds {
        for object in templated(&hasty, plan, selector).await.unwrap_or_default() {
            let (name, namespace) = object.helm_release().unwrap_or_default();
            let message = format!(
                "is a template of the release {name} in {namespace}, which Helm cannot uninstall once the teardown has \
                 deleted its CRD"
            );
            let problem = Problem::about(object.reference(), message).advise(format!(
                "Make it a default, give its template the annotation {HELM_POLICY_ANNOTATION}: keep, or leave the CRD."
            ));
            if (name, namespace) == ours {
                refusal.push(problem);
            } else {
                cluster.reporter().warn(problem.to_string());
            }
        }
    }
    refusal.into_outcome()
}
