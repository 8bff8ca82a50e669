//! A parent's finalizer: putting it on, and taking it off after the dependents.

use std::rc::Rc;

use futures::{FutureExt, future::LocalBoxFuture};
use jiff::Timestamp;

use super::{ParentRule, Parents, dependents, recreated};
use crate::{
    cluster::{Cluster, ErrorKind, Object, Patch, Result, by_managers},
    engine::{ActionError, Change, Goal, Task, Verdict, WriteKind, finalizers, verbs::Trigger},
    kubernetes::managed_fields,
    plan::pattern,
    report::{Action, Outcome},
};

/// Puts the finalizer on, unless `object` has changed since it was found to be selected.
pub async fn claim(cluster: &Cluster, rule: &ParentRule, object: &Object) -> Result<()> {
    cluster.patch(object, "put the finalizer on", Patch::Exact(rule.claiming(object))).await?;
    if rule.finds_foreign_finalizer(object) {
        let finalizer = &rule.parent.finalizer;
        let set = by_managers(&managed_fields::writers_of_finalizer(object, finalizer));
        cluster.reporter().warn(format!(
            "{} already has {finalizer}, set{set}, so it will be left on; `adopt: true` takes it over",
            object.reference()
        ));
    }
    cluster.report(Action::Protected, object.reference(), Some(rule.parent.finalizer.clone()));
    Ok(())
}

/// Takes the finalizer off, unless `object` has changed since it was read.
async fn disown(cluster: &Cluster, rule: &ParentRule, object: &Object) -> Result<()> {
    cluster.patch(object, "release", Patch::Exact(rule.disowning(object))).await?;
    cluster.report(Action::Released, object.reference(), Some(rule.parent.finalizer.clone()));
    Ok(())
}

/// Deletes the dependents of `parent`, and then takes its finalizer off.
pub async fn finalize(cluster: &Cluster, parents: &Parents, rule: &ParentRule, parent: &Object) -> Outcome {
    let latest = async || {
        let latest = cluster.refresh(parent).await?;
        Ok(latest.filter(|latest| latest.uid() == parent.uid() && rule.has_claimed(latest)))
    };
    // The templates need all of it, and a list gives only metadata.
    let Some(whole) = cluster.retry(latest).await? else { return Ok(()) };
    if rule.selects(&parents.plan, &whole) {
        parents.let_go(&whole);
    }
    dependents::remove(cluster, parents, rule, &whole).await?;
    if whole.is_deleting() {
        recreated::note(cluster, rule, &whole);
    }
    // Most parents have not changed meanwhile, which spares a read.
    if disown(cluster, rule, &whole).await.is_ok() {
        return Ok(());
    }
    // If two plans let go at once, each has left the `select` dependents to the other. The patch
    // holds only on an unchanged parent, so exactly one of them finds itself the last.
    let release = async || match latest().await? {
        Some(latest) if rule.stays_for_another_plan(&whole) && !rule.stays_for_another_plan(&latest) => Ok(false),
        Some(latest) => disown(cluster, rule, &latest).await.map(|()| true),
        None => Ok(true),
    };
    match cluster.retry(release).await {
        Err(error) if error.kind == ErrorKind::NotServed => Ok(()),
        Ok(false) => Box::pin(finalize(cluster, parents, rule, parent)).await,
        outcome => Ok(outcome.map(drop)?),
    }
}

/// A shutdown deletes the dependents only of a parent that a user has deleted.
fn loses_dependents(trigger: Trigger, parent: &Object) -> bool {
    parent.is_deleting() || trigger != Trigger::FinalShutdown
}

/// No object is a parent under `rules` any more. Other objects are up to `otherwise`.
struct LetGo<'a> {
    parents: &'a Parents,
    rules: Vec<&'a ParentRule>,
    only_deleted: bool,
    otherwise: Option<Rc<dyn Goal + 'a>>,
}

impl LetGo<'_> {
    fn rule_for(&self, object: &Object) -> Option<&ParentRule> {
        let mut claiming = self.rules.iter().copied().filter(|rule| rule.has_claimed(object));
        claiming.next().filter(|_| object.is_deleting() || !self.only_deleted)
    }
}

impl Goal for LetGo<'_> {
    fn assess(&self, object: &Object, now: Timestamp) -> Verdict {
        let Some(rule) = self.rule_for(object) else {
            return self.otherwise.as_ref().map_or(Verdict::Met, |goal| goal.assess(object, now));
        };
        let finalizer = &rule.parent.finalizer;
        let lack = format!("is still a parent, with the finalizer {finalizer}");
        Verdict::Change(Change {
            undone: (!object.is_deleting()).then(|| finalizers::added_again(object, finalizer)),
            is_partial: self.otherwise.is_some(),
            ..Change::new(Action::Released, WriteKind::Custom, lack).with_detail(finalizer)
        })
    }

    /// A parent spends most of its time waiting for its dependents, with no request in flight.
    fn width(&self) -> usize {
        if self.otherwise.is_some() { 1 } else { 4 }
    }

    fn act<'a>(
        &'a self,
        cluster: &'a Cluster,
        object: &'a Object,
        change: &'a Change,
    ) -> LocalBoxFuture<'a, std::result::Result<(), ActionError>> {
        async move {
            match (self.rule_for(object), &self.otherwise) {
                (Some(rule), _) if !loses_dependents(self.parents.trigger, object) => {
                    disown(cluster, rule, object).await.map_err(ActionError::Write)
                }
                (Some(rule), _) => finalize(cluster, self.parents, rule, object).await.map_err(ActionError::Final),
                (None, Some(goal)) => goal.act(cluster, object, change).await,
                (None, None) => Ok(()),
            }
        }
        .boxed_local()
    }

    fn preview<'a>(&'a self, cluster: &'a Cluster, object: &'a Object) -> LocalBoxFuture<'a, Result<Option<String>>> {
        async move {
            // The stage that takes every parent shows their dependents, so that none is shown twice.
            if let Some(rule) = self.rule_for(object)
                && self.otherwise.is_none()
                && loses_dependents(self.parents.trigger, object)
            {
                dependents::preview_selected(cluster, self.parents, rule, object).await?;
            }
            Ok(None)
        }
        .boxed_local()
    }
}

impl Parents {
    /// The tasks that let go of every parent, or of every one that is being deleted.
    pub fn tasks(&self, only_deleted: bool) -> Vec<Task<'_>> {
        let tasks = self.rules.iter().flat_map(|rule| {
            let goal = move || LetGo { parents: self, rules: vec![rule], only_deleted, otherwise: None };
            rule.queries(&self.plan).into_iter().map(move |query| Task::new(query, goal()))
        });
        tasks.collect()
    }

    /// Has a task that removes the finalizers `names` first let go of a parent that has one of them.
    pub fn finalize_first<'a>(&'a self, names: &[String], mut task: Task<'a>) -> Task<'a> {
        let rules: Vec<_> =
            self.rules.iter().filter(|rule| pattern::any_matches(names, &rule.parent.finalizer)).collect();
        if !rules.is_empty() && self.trigger != Trigger::Restart {
            task.goal = Rc::new(LetGo { parents: self, rules, only_deleted: false, otherwise: Some(task.goal) });
        }
        task
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Plan;

    #[test]
    fn a_shutdown_leaves_the_dependents_of_a_live_parent() {
        for (trigger, metadata, expected) in [
            (Trigger::FinalShutdown, "{}", false),
            (Trigger::FinalShutdown, "{deletionTimestamp: x}", true),
            (Trigger::Command, "{}", true),
        ] {
            let parent = Object::example("pods", &format!("metadata: {metadata}"));
            assert_eq!(loses_dependents(trigger, &parent), expected, "{trigger:?} {metadata}");
        }
    }

    #[test]
    fn only_a_claimed_parent_is_let_go_and_beside_a_stage_only_a_deleted_one() {
        let plan = Plan::example("sidecar: {parents: [{select: {resource: pods}, finalizer: a.io/b}]}");
        let parents = Parents::new(plan.into(), Trigger::Command);
        for (is_claimed, metadata, only_deleted, expected) in [
            (true, "name: p", false, "release a.io/b"),
            (true, "name: p", true, "met"),
            (true, "deletionTimestamp: x", true, "release a.io/b"),
            (false, "deletionTimestamp: x, finalizers: [a.io/b]", false, "met"),
        ] {
            let mut object = Object::example("pods", &format!("metadata: {{{metadata}}}"));
            if is_claimed {
                let claim = parents.rules[0].claiming(&object);
                json_patch::merge(&mut object.value, &claim);
            }
            let verdict = parents.tasks(only_deleted)[0].goal.assess(&object, Timestamp::MIN);
            assert_eq!(verdict.summary(), expected, "{is_claimed} {metadata} {only_deleted}");
        }
    }
}
