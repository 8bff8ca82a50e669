//! `delete`: the objects go, by force if the stage says so.

use std::{cell::RefCell, collections::HashMap};

use futures::{FutureExt, future::LocalBoxFuture};
use jiff::{SignedDuration, Timestamp};

use super::{Definition, Handler, Input};
use crate::{
    cluster::{self, Cluster, Object, Query, by_managers},
    engine::{ActionError, Change, Goal, Task, Verdict, WriteKind, cascade, finalizers, resume},
    kubernetes::managed_fields,
    plan::{Force, On, Plan, Resource, Right, Selector, Stage, known, names::KEEP_ANNOTATION},
    record::Store,
    report::{Action, ObjectRef, Outcome},
};

pub const RIGHTS: &[Right] = &[
    Right::selected("get list watch delete"),
    Right::selected("patch").with("force"),
    Right::new("list", On::Contents).only(known::CRDS),
    Right::new("list", On::Beside { resource: known::CLAIMS }).only(known::STATEFUL_SETS).for_a_check(),
];

pub struct DeleteVerb;

impl Handler for DeleteVerb {
    fn definition(&self) -> Definition {
        Definition {
            optional_keys: &["force", "orphan"],
            takes_defaults: true,
            ends_servers: true,
            rights: RIGHTS,
            ..Definition::PATCHING
        }
    }

    fn violations(&self, stage: &Stage) -> Vec<(String, String)> {
        let is_unfit = |selector: &Selector| selector.dependents || selector.resource.is_one_of(&known::CONTAINERS);
        if !stage.orphan || !stage.delete.iter().any(is_unfit) {
            return Vec::new();
        }
        let message = "is not for dependents, nor for a CRD or a namespace, whose contents go regardless";
        vec![("orphan".into(), message.into())]
    }

    fn task<'a>(&self, input: Input<'a>, query: Query) -> Task<'a> {
        let goal = Deleted {
            orphan: input.stage.orphan,
            upgrade: input.trigger.is_upgrade().then_some(input.store),
            ..Deleted::new(input.plan, input.stage.force.as_ref())
        };
        let mut task = Task::new(query, goal).following();
        task.with_contents = false;
        task
    }

    fn run<'a>(&self, input: Input<'a>, cluster: &'a Cluster, tasks: &'a [Task<'a>]) -> LocalBoxFuture<'a, Outcome> {
        resume::converge_on_record(cluster, input.store, tasks).boxed_local()
    }
}

pub struct Deleted<'a> {
    plan: &'a Plan,
    force: Option<&'a Force>,
    orphan: bool,
    /// It is there during an upgrade, when a workload is deleted only to be replaced.
    upgrade: Option<&'a Store>,
    /// By UID, the objects that would take a kept one along, and that one.
    spared: RefCell<HashMap<String, ObjectRef>>,
}

impl<'a> Deleted<'a> {
    pub fn new(plan: &'a Plan, force: Option<&'a Force>) -> Self {
        Self { plan, force, orphan: false, upgrade: None, spared: RefCell::default() }
    }

    fn force(&self, force: &Force, object: &Object, now: Timestamp) -> Verdict {
        let (mut names, _) = finalizers::carried(self.plan, object, &force.finalizers);
        names.retain(|name| !finalizers::awaits_dependents(self.plan, object, name));
        match force_due(object, force).filter(|_| !names.is_empty()) {
            Some(due) if due <= now => Verdict::Change(finalizers::change(Action::Forced, object, &names)),
            due => Verdict::Wait { due },
        }
    }
}

/// A deletionTimestamp is cut to the second, so the deletion may be a second younger than it says.
fn force_due(object: &Object, force: &Force) -> Option<Timestamp> {
    if force.after.0.is_zero() {
        return Some(Timestamp::MIN);
    }
    object.deletion_began()?.checked_add(force.after.0).ok()?.checked_add(SignedDuration::from_secs(1)).ok()
}

impl Goal for Deleted<'_> {
    fn assess(&self, object: &Object, now: Timestamp) -> Verdict {
        if object.is_kept() {
            return Verdict::Spare(format!("is not deleted: it has the annotation {KEEP_ANNOTATION}"));
        }
        if let Some(kept) = self.spared.borrow().get(object.uid()) {
            return Verdict::Spare(format!("is not deleted: {kept} would go with it, and has {KEEP_ANNOTATION}"));
        }
        match self.force {
            _ if !object.is_deleting() => Verdict::Change(
                Change::new(
                    Action::Deleted,
                    if self.orphan { WriteKind::Orphan } else { WriteKind::Delete },
                    "is still there",
                )
                .if_undone(format!("was created anew{}", by_managers(&managed_fields::writers(object, &[])))),
            ),
            Some(force) => self.force(force, object, now),
            None => Verdict::Wait { due: None },
        }
    }

    fn removes(&self) -> bool {
        true
    }

    fn orphans(&self, object: &Object) -> bool {
        object.orphans() || (self.orphan && !object.is_deleting())
    }

    fn examines(&self, resource: &Resource) -> bool {
        !self.orphan && cascade::takes_others_along(resource)
    }

    fn examine<'a>(&'a self, cluster: &'a Cluster, object: &'a Object) -> LocalBoxFuture<'a, cluster::Result<()>> {
        async move {
            if self.examines(&object.api.resource) && !object.is_deleting() && !object.is_kept() {
                let kept = cascade::kept_within(cluster, object).await?;
                self.spared.borrow_mut().extend(kept.map(|kept| (object.uid().to_owned(), kept)));
            }
            Ok(())
        }
        .boxed_local()
    }

    fn act<'a>(
        &'a self,
        cluster: &'a Cluster,
        object: &'a Object,
        change: &'a Change,
    ) -> LocalBoxFuture<'a, Result<(), ActionError>> {
        async move {
            self.examine(cluster, object).await?;
            if self.spared.borrow().contains_key(object.uid()) {
                return Ok(());
            }
            let Some(store) = self.upgrade.map(|store| store.on(cluster)) else {
                return change.send(cluster, object).await;
            };
            let is_superseded = store.supersede(object).await?;
            let outcome = change.send(cluster, object).await;
            if is_superseded
                && !object.is_deleting()
                && matches!(&outcome, Err(ActionError::Write(it)) if it.kind.is_lasting())
            {
                store.try_update(|record| record.note_spared(object.uid())).await?;
            }
            outcome
        }
        .boxed_local()
    }

    fn preview<'a>(
        &'a self,
        _: &'a Cluster,
        object: &'a Object,
    ) -> LocalBoxFuture<'a, cluster::Result<Option<String>>> {
        let force = self.force.filter(|_| !object.finalizers().is_empty());
        let remark = force.map(|force| format!("after {}, by force of {}", force.after, force.finalizers.join(", ")));
        async { Ok(remark) }.boxed_local()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_deletes_then_waits_then_forces_only_what_is_named_and_due() {
        let force: Force = serde_saphyr::from_str("{after: 1m, finalizers: [a.io/ours]}").unwrap();
        let (plan, now) = (Plan::default(), "2026-01-01T00:10:00Z".parse().unwrap());
        let held = |minute, finalizers| {
            format!("deletionTimestamp: '2026-01-01T00:0{minute}:00Z', finalizers: [{finalizers}]")
        };
        for (metadata, force, expected) in [
            ("name: a".to_owned(), Some(&force), "delete"),
            ("annotations: {bookend.dev/keep: 'yes'}".into(), None, "spare"),
            ("annotations: {bookend.dev/keep: 'false'}".into(), None, "delete"),
            (held(0, "a.io/ours"), None, "wait"),
            (held(0, "b.io/theirs"), Some(&force), "wait"),
            (held(9, "a.io/ours"), Some(&force), "wait until 2026-01-01T00:10:01Z"),
            (held(8, "b.io/theirs, a.io/ours"), Some(&force), "force a.io/ours"),
            (held(0, "a.io/ours") + ", annotations: {bookend.dev/keep: 'true'}", Some(&force), "spare"),
        ] {
            let object = Object::example("pods", &format!("metadata: {{{metadata}}}"));
            assert_eq!(Deleted::new(&plan, force).assess(&object, now).summary(), expected, "{metadata}");
        }
    }
}
