//! The uninstall under test, and the verdict on it.

use std::{collections::HashSet, time::Duration};

use tokio::time::Instant;

use super::{
    check::Version,
    create::SAMPLES_MANAGER,
    ledger::{crd_of, namespace_of},
    scene::{Scene, entry_of, get},
    words,
};
use crate::{
    cluster::{Backoff, Cluster, ErrorKind, Object, Query},
    inventory::snapshot::{Snapshot, SnapshotEntry, Uid},
    plan::{Plan, Selector, Target, known},
    report::{Action, Exit, Failure, ObjectRef, Outcome},
    upgrade::unless,
    verify::{DELETION_ALLOWANCE, since},
};

/// The garbage collector can take half a minute to learn of a new kind.
const TIME_TO_COLLECT: Duration = Duration::from_secs(60);
/// Stands for kubectl as the author of what the chart's own Jobs have made with it.
const A_HOOKS_KUBECTL: &str = "a pod of the chart, with kubectl";

/// The cluster just before the uninstall.
pub struct InUse {
    snapshot: Snapshot,
    /// What a plan deletes on purpose.
    doomed: HashSet<Uid>,
}

/// The objects that the selectors of each plan pick now.
async fn selected(
    cluster: &Cluster,
    plans: &[Plan],
    selectors: impl Fn(&Plan) -> Vec<&Selector>,
) -> Outcome<Vec<Object>> {
    let mut objects = Vec::new();
    for plan in plans {
        for selector in selectors(plan).into_iter().filter(|selector| selector.target() == Target::Objects) {
            for query in Query::covering(selector, &plan.namespace) {
                objects.extend(cluster.collect(&query).await?.iter().map(Object::stub));
            }
        }
    }
    Ok(objects)
}

fn deletions(plan: &Plan) -> Vec<&Selector> {
    plan.teardown.stages.iter().flat_map(|stage| &stage.delete).collect()
}

fn stops(plan: &Plan) -> Vec<&Selector> {
    plan.teardown.stages.iter().flat_map(|stage| &stage.stop).collect()
}

fn uids(objects: &[Object]) -> HashSet<Uid> {
    objects.iter().map(|object| Uid::of(object.uid())).collect()
}

/// `roots`, and all that the garbage collector deletes after them.
fn with_dependents(now: &Snapshot, mut roots: HashSet<Uid>) -> HashSet<Uid> {
    loop {
        let goes = |it: &&SnapshotEntry| !it.owners.is_empty() && it.owners.iter().all(|owner| roots.contains(owner));
        let more: Vec<_> =
            now.entries().iter().filter(goes).map(|it| it.uid).filter(|it| !roots.contains(it)).collect();
        if more.is_empty() {
            return roots;
        }
        roots.extend(more);
    }
}

impl Scene<'_> {
    /// Fails if the uninstall would delete what the run has not made, or stop another's workload.
    pub async fn check_for_strangers(&self, version: &Version<'_>, now: &Snapshot) -> Outcome {
        let deleted = uids(&selected(&self.waiting(), &version.plans, deletions).await?);
        let stopped = uids(&selected(&self.waiting(), &version.plans, stops).await?);
        let is_deleted = |entry: &&SnapshotEntry| {
            deleted.contains(&entry.uid) || (entry.traits.release.is_some() && !entry.traits.is_kept_by_policy())
        };
        let contents = self.ledger.made(now).filter(is_deleted).filter_map(|it| self.ledger.stranger_in(now, it));
        // What is new and has no known maker is most likely what the plan is there to delete.
        let picked = now.entries().iter().filter(|entry| deleted.contains(&entry.uid) || stopped.contains(&entry.uid));
        let mut failure = Failure::none(Exit::NotDone);
        for stranger in contents.chain(picked.filter(|it| self.ledger.is_anothers(it))) {
            failure.push(words::endangered(stranger.reference()));
        }
        failure.into_outcome()
    }

    /// Notes the samples that a plan selects for deletion, with what they own, and the contents of its CRDs.
    async fn in_use(&self, version: &Version<'_>, snapshot: Snapshot) -> Outcome<InUse> {
        let cluster = &self.waiting();
        let deleted = uids(&selected(cluster, &version.plans, deletions).await?);
        let with_contents: fn(&Plan) -> Vec<&Selector> =
            |plan| deletions(plan).into_iter().filter(|selector| selector.with_contents).collect();
        let emptied = uids(&selected(cluster, &version.plans, with_contents).await?);
        let is_emptied = |entry: &SnapshotEntry| {
            let containers = [crd_of(&snapshot, entry), namespace_of(&snapshot, entry)];
            containers.into_iter().flatten().any(|container| emptied.contains(&container.uid))
        };
        let samples = uids(&self.samples);
        let is_doomed =
            |it: &&SnapshotEntry| is_emptied(it) || (samples.contains(&it.uid) && deleted.contains(&it.uid));
        let roots: Vec<_> = self.ledger.made(&snapshot).filter(is_doomed).collect();
        let named: Vec<_> = roots.iter().filter(|it| samples.contains(&it.uid)).map(|it| it.reference()).collect();
        if !named.is_empty() {
            cluster.reporter().note(words::on_purpose(&named));
        }
        let doomed = with_dependents(&snapshot, roots.iter().map(|entry| entry.uid).collect());
        Ok(InUse { snapshot, doomed })
    }

    /// Runs a plain `helm uninstall`. If a guard refuses, it does what the guard asks of users, and tries again.
    pub async fn uninstall(&mut self, version: &Version<'_>, mut now: Snapshot) -> Outcome<InUse> {
        let mut has_obeyed = false;
        loop {
            let look = async {
                self.check_for_strangers(version, &now).await?;
                self.in_use(version, now).await
            };
            let in_use = unless(self.signal.clone(), look).await?;
            let Err(failure) = version.helm.uninstall(&version.rendering, self.signal.clone()).await else {
                return Ok(in_use);
            };
            let obeyed = if has_obeyed { None } else { unless(self.signal.clone(), self.obey_guards(version)).await? };
            let Some(emptied) = obeyed else {
                self.explain_release().await;
                return Err(failure);
            };
            (now, has_obeyed) = (emptied, true);
        }
    }

    async fn guarded(&self, version: &Version<'_>) -> Outcome<HashSet<Uid>> {
        let objects =
            selected(&self.waiting(), &version.plans, |plan| plan.teardown.refuse_if.iter().collect()).await?;
        Ok(uids(&objects))
    }

    /// Deletes the samples that a guard selects, and then the others if a guard still selects anything.
    ///
    /// Returns `None` if the samples are not what is in the way, or if the refusal has already cost one.
    async fn obey_guards(&mut self, version: &Version<'_>) -> Outcome<Option<Snapshot>> {
        let guarded = self.guarded(version).await?;
        let now = self.look().await?;
        let is_intact = |sample| entry_of(&now, sample).is_some_and(|entry| entry.traits.deleting.is_none());
        let is_its_doing = self.ledger.made(&now).any(|entry| guarded.contains(&entry.uid));
        if self.samples.is_empty() || !is_its_doing || !self.samples.iter().all(is_intact) {
            return Ok(None);
        }
        self.cluster.reporter().note(words::GUARD_REFUSED);
        let (named, rest): (Vec<_>, _) =
            self.samples.iter().cloned().partition(|it| guarded.contains(&Uid::of(it.uid())));
        self.delete_samples(&named, self.options.patience()).await?;
        if self.guarded(version).await?.is_empty() {
            self.samples = rest;
        } else {
            let held = self.delete_samples(&self.samples, self.options.timeout).await?;
            if let Some(first) = held.first() {
                self.explain(first).await;
                return Err(words::still_there(&held));
            }
            self.samples.clear();
        }
        self.await_quiet().await.map(Some)
    }

    /// Deletes them as a user would, and waits for the operator. Returns those that are still there after `limit`.
    ///
    /// A namespace or a CRD stays, since others may have put something into it.
    pub async fn delete_samples(&self, samples: &[Object], limit: Duration) -> Outcome<Vec<ObjectRef>> {
        let cluster = &self.waiting();
        let waiting = self.cluster.within(limit);
        let progress = cluster.reporter().progress();
        let mut backoff = Backoff::up_to(Duration::from_secs(1));
        loop {
            let mut held = Vec::new();
            for sample in samples.iter().rev().filter(|it| !it.api.resource.is_one_of(&known::CONTAINERS)) {
                let live = get(cluster, &sample.reference()).await?;
                let Some(live) = live.filter(|live| live.uid() == sample.uid()) else { continue };
                held.push(live.reference());
                if live.is_deleting() {
                    continue;
                }
                match cluster.delete_in_background(&live).await {
                    Ok(()) => cluster.report(Action::Deleted, live.reference(), Some(words::SAMPLE.into())),
                    // A webhook may want another sample to go first.
                    Err(error) if error.kind.is_denial() => {}
                    Err(error) if matches!(error.kind, ErrorKind::NotFound | ErrorKind::Conflict) => {}
                    Err(error) => return Err(error.into()),
                }
            }
            progress.waiting_for(held.first().map(|sample| format!("{sample} to go")));
            if held.is_empty() || waiting.is_out_of_time() {
                return Ok(held);
            }
            backoff.pause(&waiting).await;
        }
    }

    /// Looks until nothing of the run's is being deleted, since Helm returns before its deletions have finished.
    async fn await_deletions(&mut self) -> Outcome<Snapshot> {
        let waiting = self.waiting();
        let started = Instant::now();
        let progress = self.cluster.reporter().progress();
        loop {
            let now = self.look().await?;
            let present: HashSet<_> = now.entries().iter().map(|entry| entry.uid).collect();
            let is_going = |entry: &&SnapshotEntry| match entry.traits.deleting {
                Some(due) => now.header.taken.duration_since(due) < DELETION_ALLOWANCE,
                None => {
                    let is_orphan = !entry.owners.is_empty() && !entry.owners.iter().any(|it| present.contains(it));
                    is_orphan && started.elapsed() < TIME_TO_COLLECT
                }
            };
            let going = self.ledger.made(&now).find(is_going).map(SnapshotEntry::reference);
            let Some(going) = going.filter(|_| !waiting.is_out_of_time()) else { return Ok(now) };
            progress.waiting_for(Some(format!("{going} to go")));
            tokio::time::sleep(Duration::from_secs(1) + started.elapsed() / 4).await;
        }
    }

    /// Here it is known what users have made: a sample is theirs even if it is too bare to have a field manager, and
    /// the rest that kubectl wrote for the run is the chart's.
    fn correct_authors(&self, snapshot: &mut Snapshot) {
        let samples = uids(&self.samples);
        let is_kubectl = |author: &String| author.starts_with("kubectl") && author != SAMPLES_MANAGER;
        snapshot.reattribute(|entry| {
            let authors = &entry.traits.authors;
            if samples.contains(&entry.uid) {
                return Some(authors.iter().cloned().chain([SAMPLES_MANAGER.to_owned()]).collect());
            }
            let rename = |author: &String| if is_kubectl(author) { A_HOOKS_KUBECTL.into() } else { author.clone() };
            let is_a_hooks = self.ledger.has_made(entry) && authors.iter().any(is_kubectl);
            is_a_hooks.then(|| authors.iter().map(rename).collect())
        });
    }

    /// Compares the cluster with both snapshots, while the release's namespace is still there.
    pub async fn verify(&mut self, in_use: InUse) -> Outcome {
        let InUse { snapshot: mut second, doomed } = in_use;
        let mut now = unless(self.signal.clone(), self.await_deletions()).await?;
        self.correct_authors(&mut second);
        self.correct_authors(&mut now);
        let present: HashSet<_> = now.entries().iter().map(|entry| entry.uid).collect();
        let mut ignore = self.options.ignore.clone();
        ignore.add_objects(self.ledger.others());
        ignore.add_objects(doomed.into_iter().filter(|uid| !present.contains(uid)));
        let options = since::Options {
            first: self.ledger.first.clone(),
            second: Some(second),
            release: Some(self.options.names.id()),
            user_managers: Vec::new(),
            ignore,
            timeout: self.options.timeout,
        };
        let report = since::run_once(&self.waiting(), &options, &now).await;
        self.cluster.reporter().note(report.remark.clone().unwrap_or_default());
        let outcome = report.into_failure().into_outcome();
        let terminating = self.ledger.made(&now).find(|it| it.traits.deleting.is_some() && !options.ignore.object(it));
        if let Some(stuck) = terminating.map(SnapshotEntry::reference) {
            self.is_held_up = true;
            self.explain(&stuck).await;
        }
        outcome
    }
}
