//! The controller for `sidecar.parents`. Watches say which parent to look at, and each look reads
//! the cluster afresh: nothing is deleted on the word of a cache.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashMap, HashSet},
    convert::Infallible,
    rc::Rc,
    time::Duration,
};

use futures::FutureExt;

use super::{
    conditions::{Conditions, RECENT},
    forever::{then_idle, together},
    gate::Gate,
    queue::Queue,
    sharers::Sharers,
};
use crate::{
    cluster::{ErrorKind, Key, Kind, MirrorEvent, Notice, Object, Query},
    managed::parents::{
        self, Disposition, Link, ParentRule, Slot, dependents, recreated,
        restore::{self, Restore, Wait},
    },
    phases::Context,
    plan::{Dependent, Manifest, names},
    record::Finalizer,
    report::{Exit, Failure, ObjectRef, Outcome},
    safety::fields::{self, Use},
};

/// Parents in work at once. Most of that work is waiting for dependents to go.
const WIDTH: usize = 64;
/// After this long, a parent that is held up says why and makes room for others.
const TURN: Duration = Duration::from_secs(30);
/// An Event expires, so a parent that waits for a restore says so again this often.
const REMINDER: Duration = Duration::from_secs(600);

pub async fn run(cx: &Context, gate: &Gate<'_>, conditions: &Conditions) -> Infallible {
    let sharers = Sharers::default();
    let controllers: Vec<_> =
        cx.parents.rules.iter().map(|rule| ParentController::new(cx, gate, conditions, &sharers, rule)).collect();
    let record = async {
        let note = async || cx.store.try_update(|record| record.finalizers.extend(Finalizer::of(&cx.plan))).await;
        if Finalizer::of(&cx.plan).next().is_some() && gate.is_open().await.unwrap_or(false) {
            let _ = cx.cluster.retry(note).await;
        }
    };
    together(
        controllers.iter().map(|controller| controller.run().boxed_local()).chain([then_idle(record).boxed_local()]),
    )
    .await
}

/// What is remembered of a dependent. A change of its status alone does not show.
#[derive(PartialEq)]
struct SeenDependent {
    object: ObjectRef,
    parent: Key,
    parent_uid: String,
    fingerprint: String,
}

impl SeenDependent {
    fn of(rule: &ParentRule, object: &Object) -> Option<Self> {
        let link = Link::of(rule, object)?;
        let metadata = object.metadata();
        let version = metadata.get("generation").unwrap_or(&metadata["resourceVersion"]);
        let fields =
            [version, &metadata["uid"], &metadata["labels"], &metadata["annotations"], &metadata["deletionTimestamp"]];
        let fingerprint = names::digest(&serde_json::json!(fields).to_string());
        Some(Self { object: object.reference(), parent: link.parent(), parent_uid: link.uid, fingerprint })
    }
}

/// What one look at a parent has found of its `object` dependents.
#[derive(Default)]
struct DependentsStatus<'a> {
    /// All that the parent gives a name, whether they exist or not.
    wanted: Vec<ObjectRef>,
    shared: Vec<ObjectRef>,
    /// Those that a restore has unlimited time to bring.
    awaited: Vec<ObjectRef>,
    unserved_kinds: Vec<&'a str>,
    /// Whether one is missing or has failed. The rest are still repaired, but none is created out of order.
    has_gap: bool,
}

struct ParentController<'a> {
    cx: &'a Context,
    gate: &'a Gate<'a>,
    conditions: &'a Conditions,
    sharers: &'a Sharers,
    rule: &'a ParentRule,
    /// The parents' selector, and then those of the `select` dependents.
    uses: Vec<Use>,
    queue: Rc<Queue<Key>>,
    /// By parent: each dependent, with the UID of the parent that it was made for.
    dependents: RefCell<HashMap<Key, Vec<(ObjectRef, String)>>>,
    /// The parents whose dependents have been seen to.
    provided: RefCell<HashSet<Key>>,
}

impl<'a> ParentController<'a> {
    fn new(
        cx: &'a Context,
        gate: &'a Gate<'a>,
        conditions: &'a Conditions,
        sharers: &'a Sharers,
        rule: &'a ParentRule,
    ) -> Self {
        let uses = fields::of_parent(&rule.parent).collect();
        Self {
            cx,
            gate,
            conditions,
            sharers,
            rule,
            uses,
            queue: Rc::new(Queue::new()),
            dependents: RefCell::default(),
            provided: RefCell::default(),
        }
    }

    async fn run(&self) -> Infallible {
        let Self { cx, rule, .. } = self;
        // This settles the version at which parents are watched. A failure comes up again with each parent.
        let _ = self.conditions.check(&cx.cluster, &self.uses, Duration::MAX).await;
        let mut seen = HashSet::new();
        let dependents =
            dependents::created(rule).flat_map(|(entry, _)| dependents::queries(&cx.plan, rule, entry, None));
        let dependents =
            dependents.filter(|query| seen.insert((query.kind.clone(), query.namespace.clone(), query.name.clone())));
        let mut loops: Vec<_> = dependents.map(|query| self.watch_dependents(query).boxed_local()).collect();
        loops.extend(rule.queries(&cx.plan).into_iter().map(|query| self.watch_parents(query).boxed_local()));
        loops.push(self.queue.run(WIDTH, async |key| self.attend(key).await).boxed_local());
        together(loops).await
    }

    async fn watch_parents(&self, query: Query) -> Infallible {
        let Self { cx, rule, .. } = self;
        let query = Query { whole: rule.parent.select.filter.needs_body(), ..query };
        let version = |object: &Object| {
            (rule.selects(&cx.plan, object) || rule.has_claimed(object) || rule.has_released(object))
                .then(|| object.resource_version().to_owned())
        };
        let update = |update: MirrorEvent<'_, String>| {
            if let MirrorEvent::Changed { key, .. } = update {
                self.queue.add(key.clone());
            }
        };
        cx.cluster.mirror(&query, version, update).await
    }

    /// A dependent leads to its parent whether or not that exists, which is how orphans are found.
    async fn watch_dependents(&self, query: Query) -> Infallible {
        let update = |update: MirrorEvent<'_, SeenDependent>| match update {
            MirrorEvent::Changed { old, new, .. } => {
                let mut index = self.dependents.borrow_mut();
                if let Some(old) = old
                    && let Some(siblings) = index.get_mut(&old.parent)
                {
                    siblings.retain(|(object, _)| *object != old.object);
                    if siblings.is_empty() {
                        index.remove(&old.parent);
                    }
                }
                if let Some(new) = new {
                    index.entry(new.parent.clone()).or_default().push((new.object.clone(), new.parent_uid.clone()));
                }
                if let (Some(old), None) = (old, new) {
                    self.sharers.wake(&old.object);
                }
                for seen in old.into_iter().chain(new) {
                    self.queue.add(seen.parent.clone());
                }
            }
            // The kind may be new, or a dependent may have come and gone while nothing watched.
            MirrorEvent::Synced { served: true } => {
                for key in self.provided.borrow().iter() {
                    self.queue.add(key.clone());
                }
            }
            MirrorEvent::Synced { served: false } => {}
        };
        self.cx.cluster.mirror(&query, |object| SeenDependent::of(self.rule, object), update).await
    }

    /// Says whether all went well. What did not is said in the log and on the parent.
    async fn attend(&self, key: &Key) -> bool {
        let cx = &self.cx.within(TURN);
        let select = &self.rule.parent.select;
        let query = Query::one(Kind::Resource(select.resource.clone()), key.namespace.as_deref(), &key.name);
        let query = Query { fields: select.filter.paths(), ..query.proving_absence() };
        let (parent, outcome) = match cx.cluster.get_one(&query).await {
            Ok(parent) => {
                let outcome = self.reconcile(cx, key, parent.as_ref()).await;
                (parent, outcome)
            }
            Err(error) => (None, Err(error.into())),
        };
        let Err(mut failure) = outcome else { return true };
        if let Some(parent) = &parent {
            for problem in &mut failure.problems {
                problem.message = parent.hide_data(&problem.message);
                if failure.exit == Exit::BadInput {
                    problem.object.get_or_insert(parent.reference());
                }
            }
        }
        let is_new = cx.reporter().warn_of(&failure);
        if is_new && let Some(parent) = &parent {
            self.cx.cluster.announce(parent, Notice::Warning, "DependentFailed", &failure.to_string()).await;
        }
        false
    }

    fn known_dependents(&self, key: &Key) -> Vec<(ObjectRef, String)> {
        self.dependents.borrow().get(key).cloned().unwrap_or_default()
    }

    async fn reconcile(&self, cx: &Context, key: &Key, parent: Option<&Object>) -> Outcome {
        let rule = self.rule;
        let (own, selected) = self.uses.split_at_checked(1).unwrap_or_default();
        self.provided.borrow_mut().remove(key);
        if Box::pin(recreated::follow(&cx.cluster, &cx.parents, rule, key, parent)).await? {
            self.queue.add_after(key.clone(), recreated::SETTLING);
        }
        // A live parent that does not match loses its dependents. That must not happen because a `where`
        // misnames a field, or because a restore has yet to bring back the status that it asks for.
        let is_doubtful = match parent {
            Some(live) if !live.is_deleting() && !rule.parent.retired && !rule.selects(&cx.plan, live) => {
                rule.is_just_restored(live) || self.conditions.check(&cx.cluster, own, RECENT).await?.has_mistakes()
            }
            _ => false,
        };
        let parent = parent.filter(|parent| is_doubtful || rule.selects(&cx.plan, parent) || rule.has_claimed(parent));
        if parent.is_none_or(|parent| !rule.selects(&cx.plan, parent)) {
            self.sharers.set(rule, &self.queue, key, Vec::new());
        }
        // First, since an orphan may hold the name that the parent's own dependent needs.
        self.settle_inherited_and_orphaned(cx, key, parent).await?;
        let Some(parent) = parent else { return Ok(()) };
        if rule.selects(&cx.plan, parent) {
            self.conditions.check(&cx.cluster, own, Duration::MAX).await?;
            return self.provide(cx, parent).await;
        }
        if is_doubtful {
            let why = "it does not match, but it is back from a backup or the plan misnames a field";
            cx.reporter().warn(format!("{} keeps its dependents: {why}", parent.reference()));
            return Ok(());
        }
        self.conditions.check(&cx.cluster, selected, RECENT).await?;
        Box::pin(parents::finalize(&cx.cluster, &cx.parents, rule, parent)).await
    }

    /// Sees to the dependents that were made for another object of the parent's name.
    async fn settle_inherited_and_orphaned(&self, cx: &Context, key: &Key, parent: Option<&Object>) -> Outcome {
        let rule = self.rule;
        let mut of_other_uids = self.known_dependents(key);
        of_other_uids.retain(|(_, uid)| parent.is_none_or(|parent| parent.uid() != *uid));
        let mut vanished = BTreeSet::new();
        for (ObjectRef { resource, namespace, name }, uid) in of_other_uids {
            let dependent = cx.cluster.get(&Kind::Resource(resource), namespace.as_deref(), &name).await?;
            let Some(dependent) = dependent.filter(|dependent| Link::of(rule, dependent).is_some()) else { continue };
            match (parents::disposition(rule, parent, &dependent), parent) {
                (Disposition::Orphan, _) => {
                    vanished.insert(uid);
                }
                (Disposition::Inherit, Some(parent)) => parents::inherit(&cx.cluster, rule, parent, &dependent).await?,
                (Disposition::RestoredAlone, _) => {
                    cx.reporter().warn(format!(
                        "{} is a restored copy whose parent is not back, so it is left alone",
                        dependent.reference()
                    ));
                }
                _ => {}
            }
        }
        for uid in vanished {
            let is_orphan = |object: &Object| parents::disposition(rule, parent, object) == Disposition::Orphan;
            Box::pin(dependents::prune(&cx.cluster, &cx.parents, rule, key, &uid, is_orphan)).await?;
        }
        Ok(())
    }

    async fn provide(&self, cx: &Context, parent: &Object) -> Outcome {
        let rule = self.rule;
        let key = parent.key();
        if !rule.protects(parent) {
            if !self.gate.is_open().await? {
                return Ok(());
            }
            match parents::claim(&cx.cluster, rule, parent).await {
                // It has changed or gone, and the watch is about to say so.
                Err(error) if matches!(error.kind, ErrorKind::Conflict | ErrorKind::NotFound) => return Ok(()),
                outcome => outcome?,
            }
        }
        self.provided.borrow_mut().insert(key.clone());
        let restore = Restore::of(rule, parent, cx.cluster.now());
        let mut status = DependentsStatus::default();
        let mut outcomes = Vec::new();
        for (entry, manifest) in dependents::created(rule).filter(|(entry, _)| !entry.retired) {
            let outcome = self.keep(cx, entry, manifest, parent, restore.as_ref(), &mut status).await;
            status.has_gap |= outcome.is_err();
            outcomes.push(outcome);
        }
        self.sharers.set(rule, &self.queue, &key, status.shared.clone());
        if let Some(restore) = &restore {
            outcomes.push(self.follow_restore(cx, parent, restore, &status).await);
        }
        Failure::gather(outcomes)?;
        // What is left was made under a name that the parent or the plan no longer gives.
        if self.known_dependents(&key).iter().any(|(object, _)| !status.wanted.contains(object)) {
            let is_stale = |object: &Object| {
                !status.wanted.contains(&object.reference())
                    && !status.unserved_kinds.contains(&&*object.api.kind)
                    && !parents::outlives_its_name(&cx.plan, rule, parent, object)
            };
            Box::pin(dependents::prune(&cx.cluster, &cx.parents, rule, &key, parent.uid(), is_stale)).await?;
        }
        Ok(())
    }

    /// Marks the restore as finished once every dependent is there, and until then says what is missing.
    async fn follow_restore(
        &self,
        cx: &Context,
        parent: &Object,
        restore: &Restore,
        status: &DependentsStatus<'_>,
    ) -> Outcome {
        // The backup may bring a CRD too, and its objects only after that.
        let is_whole = !status.has_gap && status.unserved_kinds.is_empty();
        if is_whole && self.gate.is_open().await? {
            return Ok(restore::finish(&cx.cluster, self.rule, parent).await?);
        }
        self.queue.add_after(parent.key(), restore.time_left().unwrap_or(REMINDER));
        restore::announce(&cx.cluster, self.rule, parent, &status.awaited).await;
        Ok(())
    }

    /// Puts one dependent right, and notes in `status` what became of it.
    async fn keep<'m>(
        &self,
        cx: &Context,
        entry: &Dependent,
        manifest: &'m Manifest,
        parent: &Object,
        restore: Option<&Restore>,
        status: &mut DependentsStatus<'m>,
    ) -> Outcome {
        loop {
            let Some(slot) = Slot::look(&cx.cluster, &cx.plan, self.rule, manifest, parent).await? else {
                cx.reporter().warn(format!("{} is not served; skipping it until it is", Kind::of(manifest)));
                status.unserved_kinds.push(manifest.kind());
                return Ok(());
            };
            let dependent = slot.reference();
            let wait = restore.map_or(Wait::Over, |restore| restore.wait_for(manifest, &dependent.resource));
            if slot.is_right() {
                if slot.is_shared() {
                    status.shared.push(dependent.clone());
                }
            } else if slot.is_empty() && wait == Wait::Unlimited {
                status.awaited.push(dependent.clone());
                status.has_gap = true;
            } else if (slot.is_empty() && (status.has_gap || wait != Wait::Over)) || !self.gate.is_open().await? {
                status.has_gap = true;
            } else if !Box::pin(slot.fill(&cx.cluster, &cx.plan, self.rule, entry, parent)).await? {
                continue;
            }
            status.wanted.push(dependent);
            return Ok(());
        }
    }
}
