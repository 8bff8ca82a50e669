//! Warns of objects that are stuck on the plan's finalizers, though no selector took them.

use std::{collections::BTreeSet, time::Duration};

use futures::future::join_all;

use crate::{
    cluster::{Cluster, ErrorKind, Kind, Object, Query},
    plan::{Plan, Resource, Selector, Stage, Target, pattern},
    report::{Exit, Failure, Problem},
};

/// The most time that this may take, since it only gives warnings.
const TIME: Duration = Duration::from_secs(10);
const NAMED: usize = 10;

/// The finalizers that the plan removes, as names or patterns.
fn finalizers(plan: &Plan) -> Vec<String> {
    let staged = plan
        .teardown
        .stages
        .iter()
        .flat_map(|it| it.finalizers.iter().chain(it.force.iter().flat_map(|it| &it.finalizers)));
    staged.chain(plan.sidecar.parents.iter().map(|parent| &parent.finalizer)).cloned().collect()
}

/// Whether `stage` has just seen every object of `resource` gone, or free of all of `finalizers`.
fn has_cleared(plan: &Plan, stage: &Stage, resource: &Resource, finalizers: &[String]) -> bool {
    let takes_all =
        |it: &Selector| it.resource == *resource && !it.is_narrowed() && it.namespaces(&plan.namespace) == [None];
    let releases_all = finalizers.iter().all(|name| stage.finalizers.contains(name));
    stage.is_unconditional() && stage.delete.iter().chain(stage.release.iter().filter(|_| releases_all)).any(takes_all)
}

/// Looks at the kinds that the teardown handles, as widely as its rights allow. `has_run` says
/// whether a stage's outcome has been seen.
pub async fn warn(cluster: &Cluster, plan: &Plan, has_run: impl Fn(&Stage) -> bool) {
    let cluster = &cluster.within(TIME).with_retry_budget(Duration::ZERO);
    let finalizers = &finalizers(plan);
    let staged =
        plan.teardown.stages.iter().flat_map(|stage| stage.delete.iter().chain(&stage.release).chain(&stage.wait));
    let mut selectors: Vec<_> = staged.filter(|it| it.target() == Target::Objects).cloned().collect();
    selectors.extend(plan.sidecar.parents.iter().map(|parent| parent.select.clone()));
    selectors.extend(plan.defaults.iter().map(|default| default.selector()));
    let is_clear = |resource: &Resource| {
        finalizers.is_empty()
            || plan.teardown.stages.iter().any(|it| has_run(it) && has_cleared(plan, it, resource, finalizers))
    };
    let note = |found: &mut Option<Failure>, object: Object| {
        let holding: Vec<_> =
            object.finalizers().into_iter().filter(|it| pattern::any_matches(finalizers, it)).collect();
        if object.is_deleting() && !holding.is_empty() {
            let message = format!(
                "is being deleted and is stuck on {}, which this plan does not take off it",
                holding.join(", ")
            );
            found.get_or_insert(Failure::none(Exit::NotDone)).push(Problem::about(object.reference(), message));
        }
    };
    let look =
        async |resource: &Resource| match cluster.fold(&Query::all(Kind::Resource(resource.clone()), None), note).await
        {
            Err(error) if error.kind == ErrorKind::Forbidden => {
                let queries = selectors
                    .iter()
                    .filter(|it| it.resource == *resource)
                    .flat_map(|it| Query::covering(it, &plan.namespace));
                let each = queries.map(async |query| cluster.fold(&query.unconditional(), note).await.ok().flatten());
                Failure::gather(join_all(each).await.into_iter().flatten().map(Err))
            }
            found => found.ok().flatten().map_or(Ok(()), Err),
        };
    let resources: BTreeSet<_> = selectors.iter().map(|it| &it.resource).filter(|it| !is_clear(it)).collect();
    if let Err(stuck) = Failure::gather(join_all(resources.into_iter().map(look)).await) {
        cluster.reporter().warn_of_each(stuck.problems.iter().take(NAMED));
        if let Some(more @ 1..) = stuck.count().checked_sub(NAMED) {
            cluster.reporter().warn(format!("{more} more are stuck so; `bookend why -A` shows them"));
        }
    }
}
