//! `refuseIf` and `refuseUnless`.

use futures::future::join_all;

use crate::{
    cluster::{Object, Query},
    lifecycle::{
        Context,
        skip::{
            Skipped, {self},
        },
    },
    plan::{GUARDS, Plan, Selector},
    report::{Exit, Failure, Outcome, Problem},
};

/// A guard that cannot be evaluated does not pass. `resuming` says that they have passed before.
pub async fn check(cx: &Context, skipped: &Skipped, resuming: bool) -> Outcome {
    if skip::announce(cx, skipped, GUARDS) {
        return Ok(());
    }
    let refuse_if = async |guard| matches(cx, guard).await?.into_outcome();
    let refuse_unless = async |guard: &Selector| {
        if (resuming && may_be_used_up(&cx.plan, guard)) || matches(cx, guard).await?.count() > 0 {
            return Ok(());
        }
        let problem = Problem::new(format!("the plan refuses unless there are {guard}, and there is none"));
        Err(Failure::new(Exit::Refused, Problem { advice: guard.message.clone(), ..problem }))
    };
    let teardown = &cx.plan.teardown;
    let (hits, misses) = tokio::join!(
        join_all(teardown.refuse_if.iter().map(refuse_if)),
        join_all(teardown.refuse_unless.iter().map(refuse_unless))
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
async fn matches(cx: &Context, guard: &Selector) -> Outcome<Failure> {
    let note = |found: &mut Option<Failure>, object: Object| {
        let problem = Problem::about(object.reference(), format!("the plan refuses while there are {guard}"));
        found.get_or_insert(Failure::none(Exit::Refused)).push(Problem { advice: guard.message.clone(), ..problem });
    };
    let mut all = Failure::none(Exit::Refused);
    for query in Query::covering(guard, &cx.plan.namespace) {
        cx.retry(async || cx.cluster.fold(&query, note).await).await?.into_iter().for_each(|found| all.merge(found));
    }
    Ok(all)
}
