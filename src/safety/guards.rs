//! `refuseIf` and `refuseUnless`.

use std::collections::BTreeSet;

use futures::future::join_all;
use serde_json::json;

use crate::{
    cluster::{Absence, Cluster, Object, Query},
    plan::{GUARDS, Guards, Plan, Selector, names},
    report::{Exit, Failure, Outcome, Problem},
};

/// What the record knows the teardown's `refuseUnless` guards by. Unnamed plans share a record, so
/// a confirmation is tied to the stages that it was given for.
pub fn digests(plan: &Plan) -> impl Iterator<Item = String> {
    let (teardown, defaults) = (&plan.source["teardown"], &plan.source["defaults"]);
    let guards = teardown["refuseUnless"].as_array().into_iter().flatten();
    guards.map(move |guard| names::digest(&json!([guard, teardown["stages"], defaults]).to_string()))
}

/// The teardown's `refuseUnless` guards that a retry does not check again, given those that have `passed`.
pub fn settled<'a>(plan: &'a Plan, passed: &BTreeSet<String>) -> Vec<&'a Selector> {
    let guards = plan.teardown.refuse_unless.iter().zip(digests(plan));
    guards
        .filter(|(guard, digest)| passed.contains(digest) && may_be_used_up(plan, guard))
        .map(|(guard, _)| guard)
        .collect()
}

/// A guard that cannot be evaluated does not pass.
pub async fn check(cluster: &Cluster, namespace: &str, guards: Guards<'_>, settled: &[&Selector]) -> Outcome {
    let refuse_if = async |guard| matches(cluster, namespace, guard, Absence::Proven).await?.into_outcome();
    let refuse_unless = async |guard: &Selector| {
        if settled.contains(&guard) || matches(cluster, namespace, guard, Absence::Assumed).await?.count() > 0 {
            return Ok(());
        }
        let problem = Problem::new(format!("the plan refuses unless there are {guard}, and there is none"));
        Err(Failure::new(Exit::Refused, Problem { advice: guard.message.clone(), ..problem }))
    };
    let (hits, misses) = tokio::join!(
        join_all(guards.refuse_if.iter().map(refuse_if)),
        join_all(guards.refuse_unless.iter().map(refuse_unless))
    );
    Failure::gather(hits.into_iter().chain(misses)).map_err(|failure| failure.in_stage(GUARDS))
}

/// A confirmation that the teardown itself deletes must not stop the run that resumes it.
fn may_be_used_up(plan: &Plan, guard: &Selector) -> bool {
    let changed =
        plan.teardown.stages.iter().flat_map(|stage| stage.selectors()).map(|selector| selector.resource.clone());
    changed
        .chain(plan.defaults.iter().map(|default| default.selector().resource))
        .any(|resource| resource == guard.resource)
}

/// The refusal that `guard` would give as a `refuseIf`. It is empty if nothing matches.
async fn matches(cluster: &Cluster, namespace: &str, guard: &Selector, absence: Absence) -> Outcome<Failure> {
    let note = |found: &mut Option<Failure>, object: Object| {
        let problem = Problem::about(object.reference(), format!("the plan refuses while there are {guard}"));
        found.get_or_insert(Failure::none(Exit::Refused)).push(Problem { advice: guard.message.clone(), ..problem });
    };
    let mut all = Failure::none(Exit::Refused);
    for query in Query::covering(guard, namespace) {
        let query = Query { absence, ..query };
        cluster.retry(async || cluster.fold(&query, note).await).await?.into_iter().for_each(|found| all.merge(found));
    }
    Ok(all)
}
