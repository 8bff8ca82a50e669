//! `refuseIf` and `refuseUnless`.

use std::collections::BTreeSet;

use futures::future::join_all;
use serde_json::json;

use crate::{
    cluster::{Absence, Object, Query},
    lifecycle::{
        Context,
        skip::{self, Skipped},
    },
    plan::{GUARDS, Plan, Selector, names},
    report::{Exit, Failure, Outcome, Problem},
};

/// What the record knows the `refuseUnless` guard at `position` by. Unnamed plans share a record,
/// so a confirmation has to be tied to the stages that it was given for.
fn digest(plan: &Plan, position: usize) -> String {
    let teardown = &plan.source["teardown"];
    names::digest(&json!([teardown["refuseUnless"][position], teardown["stages"], plan.source["defaults"]]).to_string())
}

/// A guard that cannot be evaluated does not pass. `passed` has the `refuseUnless` guards that an
/// earlier run of this teardown passed, and the result has those that this one did.
pub async fn check(cx: &Context, skipped: &Skipped, passed: &BTreeSet<String>) -> Outcome<BTreeSet<String>> {
    if skip::announce(cx, skipped, GUARDS) {
        return Ok(BTreeSet::new());
    }
    let refuse_if = async |guard| matches(cx, guard, Absence::Proven).await?.into_outcome();
    let refuse_unless = async |(position, guard): (usize, &Selector)| {
        let is_settled = passed.contains(&digest(&cx.plan, position)) && may_be_used_up(&cx.plan, guard);
        if is_settled || matches(cx, guard, Absence::Assumed).await?.count() > 0 {
            return Ok(());
        }
        let problem = Problem::new(format!("the plan refuses unless there are {guard}, and there is none"));
        Err(Failure::new(Exit::Refused, Problem { advice: guard.message.clone(), ..problem }))
    };
    let teardown = &cx.plan.teardown;
    let (hits, misses) = tokio::join!(
        join_all(teardown.refuse_if.iter().map(refuse_if)),
        join_all(teardown.refuse_unless.iter().enumerate().map(refuse_unless))
    );
    Failure::gather(hits.into_iter().chain(misses)).map_err(|failure| failure.in_stage(GUARDS))?;
    Ok((0..teardown.refuse_unless.len()).map(|position| digest(&cx.plan, position)).collect())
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
async fn matches(cx: &Context, guard: &Selector, absence: Absence) -> Outcome<Failure> {
    let note = |found: &mut Option<Failure>, object: Object| {
        let problem = Problem::about(object.reference(), format!("the plan refuses while there are {guard}"));
        found.get_or_insert(Failure::none(Exit::Refused)).push(Problem { advice: guard.message.clone(), ..problem });
    };
    let mut all = Failure::none(Exit::Refused);
    for query in Query::covering(guard, &cx.plan.namespace) {
        let query = Query { absence, ..query };
        cx.retry(async || cx.cluster.fold(&query, note).await).await?.into_iter().for_each(|found| all.merge(found));
    }
    Ok(all)
}
