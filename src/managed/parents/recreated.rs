//! Deletes the `select` dependents that an operator put back while their parent was on its way out.
//!
//! An operator does so for as long as it can read the parent, and a moment longer from its cache.
//! So each released parent is remembered until it has been gone for a while.

use crate::plan::installers::is_user_tool;
use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::Timestamp;

use super::{ParentRule, Parents, dependents, index, rule::ReleasedParent};
use crate::{
    cluster::{Cluster, Key, Kind, Object, Query},
    engine::converge,
    kubernetes::managed_fields,
    plan::Selector,
    report::{Exit, Failure, Outcome, Problem},
};

/// How long an operator is given to notice that a parent has gone.
pub const SETTLING: Duration = Duration::from_secs(2);
/// How long the sidecar keeps looking, which catches a slower operator than a teardown waits for.
const WATCHED_FOR: Duration = Duration::from_secs(15);
const ROUNDS: usize = 4;

/// Remembers `parent`, which is being deleted and no longer has the finalizer of `rule`.
pub fn note(cluster: &Cluster, rule: &ParentRule, parent: &Object) {
    let entries = rule.parent.dependents.iter().enumerate().rev();
    let selectors = entries.filter_map(|(position, it)| {
        Some((position, dependents::selector(cluster, rule, it.select.as_ref()?, parent)?))
    });
    let released = ReleasedParent { uid: parent.uid().to_owned(), selectors: selectors.collect(), gone: None };
    if !released.selectors.is_empty() {
        rule.released_parents.borrow_mut().insert(parent.key(), released);
    }
}

fn requires(selector: &Selector, uid: &str) -> bool {
    index::requirements(&selector.labels, &selector.filter).any(|(_, value)| value.contains(uid))
        || selector.names.iter().any(|name| name.contains(uid))
}

/// Whether a person or an installer created it, and so no operator.
fn is_installed(object: &Object) -> bool {
    managed_fields::writers(object, &[]).first().is_some_and(|manager| is_user_tool(manager))
}

/// A dependent that is tied only to its parent's name may be meant for a new parent of that name. It
/// counts as the old parent's if it was created just as that went, and no new parent has come since.
fn was_put_back(created: Timestamp, gone: Timestamp, now: Timestamp) -> bool {
    created.duration_since(gone).as_secs_f64() <= SETTLING.as_secs_f64()
        && now.duration_since(created).as_secs_f64() >= 2.0 * SETTLING.as_secs_f64()
}

/// Whether the sidecar looks again. It goes on for longer while dependents still come back, but not for ever.
fn is_still_watched(gone_for: Duration, found_any: bool) -> bool {
    gone_for < if found_any { 4 * WATCHED_FOR } else { WATCHED_FOR }
}

/// Deletes what has come back for the parent `key`, if that has gone. Says whether there was any.
async fn sweep(cluster: &Cluster, parents: &Parents, rule: &ParentRule, key: &Key, since: Timestamp) -> Outcome<bool> {
    let Some(ReleasedParent { uid, selectors, gone }) = rule.released_parents.borrow().get(key).cloned() else {
        return Ok(false);
    };
    let mut found_any = false;
    for selector in selectors.iter() {
        let look = async || {
            let tasks = dependents::selected_tasks(cluster, parents, rule, selector, &uid, since).await?;
            let mut found = dependents::found(cluster, &tasks).await?;
            found.retain(|object| tasks.iter().any(|task| task.removes(cluster, object)));
            if let Some(gone) = gone
                && !requires(&selector.1, &uid)
            {
                found.retain(|object| {
                    !is_installed(object)
                        && object.created().is_some_and(|created| was_put_back(created, gone, cluster.now()))
                });
            }
            Ok((tasks, found))
        };
        let (tasks, found) = cluster.retry(look).await?;
        if found.is_empty() {
            continue;
        }
        // Only a read after that list shows that they are not those of a new parent of the same name.
        let query =
            Query::one(Kind::Resource(rule.parent.select.resource.clone()), key.namespace.as_deref(), &key.name);
        if let Some(parent) = cluster.retry(async || cluster.get_one(&query).await).await? {
            if parent.uid() == uid {
                let warn = |it: &Object| {
                    format!("{} was put back, and its parent {} has yet to go", it.reference(), parent.reference())
                };
                cluster.reporter().warn_of_each(found.iter().map(warn));
            }
            return Ok(false);
        }
        converge(cluster, &dependents::only_these(tasks, &found)).await?;
        found_any = true;
    }
    Ok(found_any)
}

/// For the sidecar, which has just read `parent` under `key`. Says whether to look again in a moment.
pub async fn follow(
    cluster: &Cluster,
    parents: &Parents,
    rule: &ParentRule,
    key: &Key,
    parent: Option<&Object>,
) -> Outcome<bool> {
    match parent {
        Some(parent) if rule.has_released(parent) => note(cluster, rule, parent),
        Some(_) => {
            rule.released_parents.borrow_mut().remove(key);
        }
        None => {
            let now = cluster.now();
            let Some(gone) = rule.released_parents.borrow_mut().get_mut(key).map(|it| *it.gone.get_or_insert(now))
            else {
                return Ok(false);
            };
            let found_any = sweep(cluster, parents, rule, key, now.checked_sub(SETTLING / 2).unwrap_or(now)).await?;
            if is_still_watched(now.duration_since(gone).unsigned_abs(), found_any) {
                return Ok(true);
            }
            rule.released_parents.borrow_mut().remove(key);
        }
    }
    Ok(false)
}

/// For a teardown or a shutdown: looks until nothing has come back for a moment.
pub async fn settle(cluster: &Cluster, parents: &Parents) -> Outcome {
    let keys = |rule| ParentRule::released_keys(rule).into_iter().map(move |key| (rule, key));
    let all: Vec<_> = parents.rules.iter().flat_map(keys).collect();
    if all.is_empty() {
        return Ok(());
    }
    for _ in 0..ROUNDS {
        tokio::time::sleep(SETTLING.min(cluster.time_left() / 4)).await;
        let since = cluster.now();
        let sweeps = stream::iter(&all).map(|(rule, key)| sweep(cluster, parents, rule, key, since));
        if !Failure::collect(sweeps.buffer_unordered(4 * cluster.concurrency()).collect::<Vec<_>>().await)?
            .contains(&true)
        {
            return Ok(());
        }
    }
    let problem = Problem::new("something keeps creating the dependents of parents that are gone");
    Err(Failure::new(Exit::NotDone, problem.advise("If that is the operator, put a `stop` stage first.")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dependent_is_the_old_parents_only_if_it_came_as_that_went_and_no_new_one_followed() {
        let at = |second| Timestamp::from_second(second).unwrap();
        for (created, now, expected) in [(99, 104, true), (101, 103, false), (101, 105, true), (103, 110, false)] {
            assert_eq!(was_put_back(at(created), at(100), at(now)), expected, "{created} at {now}");
        }
    }

    #[test]
    fn the_sidecar_stops_looking_even_if_dependents_keep_coming() {
        for (seconds, found_any, expected) in
            [(14, false, true), (15, false, false), (59, true, true), (60, true, false)]
        {
            assert_eq!(is_still_watched(Duration::from_secs(seconds), found_any), expected, "{seconds} s, {found_any}");
        }
    }

    #[test]
    fn a_selector_is_tied_to_a_uid_only_where_it_requires_that() {
        for (selector, expected) in [
            ("labels: {owner: u-1}", true),
            ("names: [for-u-1]", true),
            ("where: {spec.owner: u-1}", true),
            ("where: {spec.owner: {not: u-1}}", false),
            ("labels: {owner: its-name}", false),
        ] {
            assert_eq!(requires(&serde_saphyr::from_str(selector).unwrap(), "u-1"), expected, "{selector}");
        }
    }
}
