//! `refuseIf` and `refuseUnless`, and a stage's `skipIf` and `skipUnless`.

use std::collections::BTreeSet;

use futures::future::join_all;
use serde_json::json;

use crate::{
    cluster::{Absence, Cluster, Object, Query},
    plan::{GUARDS, Guards, Plan, Selector, Stage, names},
    report::{Exit, Failure, Outcome, Problem},
};

/// What the record knows the teardown's `refuseUnless` guards by. Unnamed plans share a record, so
/// a confirmation is tied to the stages that it was given for.
pub fn digests(plan: &Plan) -> impl Iterator<Item = (&Selector, String)> {
    let teardown = &plan.source["teardown"];
    let defaults = &plan.source["defaults"];
    let guards = teardown["refuseUnless"].as_array().into_iter().flatten();
    plan.teardown
        .refuse_unless
        .iter()
        .zip(guards.map(move |guard| names::digest(&json!([guard, teardown["stages"], defaults]).to_string())))
}

/// The teardown's `refuseUnless` guards that a retry does not check again, given those that have `passed`.
pub fn settled<'a>(plan: &'a Plan, passed: &BTreeSet<String>) -> Vec<&'a Selector> {
    digests(plan)
        .filter(|(guard, digest)| passed.contains(digest) && may_be_used_up(plan, guard))
        .map(|(guard, _)| guard)
        .collect()
}

/// A guard that cannot be evaluated does not pass.
pub async fn check(cluster: &Cluster, namespace: &str, guards: &Guards<'_>, settled: &[&Selector]) -> Outcome {
    let refuse_if = async |guard: &&Selector| matches(cluster, namespace, guard, Absence::Proven).await?.into_outcome();
    let refuse_unless = async |guard: &&Selector| {
        if settled.contains(guard) || matches(cluster, namespace, guard, Absence::Assumed).await?.count() > 0 {
            return Ok(());
        }
        let problem = Problem::new(format!("{} refuses unless there are {guard}, and there is none", subject(guard)));
        Err(Failure::new(Exit::Refused, Problem { advice: guard.message.clone(), ..problem }))
    };
    let (hits, misses) = tokio::join!(
        join_all(guards.refuse_if.iter().map(refuse_if)),
        join_all(guards.refuse_unless.iter().map(refuse_unless))
    );
    let outcomes = [hits, misses].concat();
    // What to skip in order to get past: the names of those that object, if each has one.
    let objecting = guards.iter().zip(&outcomes).filter(|(_, outcome)| outcome.is_err());
    let names: Option<Vec<_>> = objecting.map(|(guard, _)| guard.name.as_deref()).collect();
    let stage = names.map_or(GUARDS.into(), |names| names.join(","));
    Failure::gather(outcomes).map_err(|failure| failure.in_stage(&stage))
}

/// Why the `skipIf` or `skipUnless` of `stage` skips it, if one does.
pub async fn reason_to_skip(cluster: &Cluster, namespace: &str, stage: &Stage) -> Outcome<Option<String>> {
    for selector in &stage.skip_if {
        if matches(cluster, namespace, selector, Absence::Proven).await?.count() > 0 {
            return Ok(Some(format!("there are {selector}")));
        }
    }
    for selector in &stage.skip_unless {
        if matches(cluster, namespace, selector, Absence::Assumed).await?.count() == 0 {
            return Ok(Some(format!("there are no {selector}")));
        }
    }
    Ok(None)
}

fn subject(guard: &Selector) -> String {
    guard.name.as_ref().map_or("the plan".into(), |name| format!("the guard {name}"))
}

/// A confirmation that the teardown itself deletes must not stop the run that resumes it.
fn may_be_used_up(plan: &Plan, guard: &Selector) -> bool {
    let changed =
        plan.teardown.stages.iter().flat_map(|stage| stage.selectors()).map(|selector| selector.resource.clone());
    changed
        .chain(plan.defaults.iter().map(|default| default.selector().resource))
        .any(|resource| resource.covers(&guard.resource))
}

/// The refusal that `guard` would give as a `refuseIf`. It is empty if nothing matches.
async fn matches(cluster: &Cluster, namespace: &str, guard: &Selector, absence: Absence) -> Outcome<Failure> {
    let note = |found: &mut Option<Failure>, object: Object| {
        let problem = Problem::about(object.reference(), format!("{} refuses while there are {guard}", subject(guard)));
        found.get_or_insert(Failure::none(Exit::Refused)).push(Problem { advice: guard.message.clone(), ..problem });
    };
    let mut all = Failure::none(Exit::Refused);
    for query in Query::covering(guard, namespace) {
        let query = Query { absence, ..query };
        if let Some(found) = cluster.retry(async || cluster.fold(&query, note).await).await? {
            all.merge(found);
        }
    }
    Ok(all)
}
