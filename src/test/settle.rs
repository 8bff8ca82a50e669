//! Waits until the operator has settled: the release's workloads are rolled out, the operator has done what
//! operators usually do, and nothing has changed for a while.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{
    check::Version,
    create::SAMPLES_MANAGER,
    ledger::crd_of,
    scene::{Scene, entry_of, get, live},
    words,
};
use crate::{
    attribution::origin::{is_replica, is_system_object},
    cluster::{Backoff, Cluster, Error, ErrorKind, Kind, Object, Query},
    inventory::snapshot::{Snapshot, SnapshotEntry, Traits, Uid},
    kubernetes::{lease::LeaseSpec, managed_fields, pod, workload},
    plan::{Resource, known},
    report::{Exit, Failure, ObjectRef, Outcome, Problem},
    upgrade::unless,
};

/// The longest pause between two looks at a cluster that is not settled.
const PAUSE: Duration = Duration::from_secs(1);
/// A webhook may answer only some time after its pod is ready.
const WEBHOOK_START: Duration = Duration::from_secs(15);

/// What a snapshot holds of each object that the uninstall will be judged by.
type Fingerprint = HashMap<Uid, (ObjectRef, Arc<Traits>)>;

fn first_change(before: &Fingerprint, now: &Fingerprint) -> Option<ObjectRef> {
    let differences = [(before, now), (now, before)].into_iter();
    let differences = differences.flat_map(|(one, other)| one.iter().filter(|(uid, it)| other.get(uid) != Some(it)));
    differences.map(|(_, (object, _))| object.clone()).min()
}

/// Whether the status says that its controller has yet to see the latest spec.
fn is_behind(object: &Object) -> bool {
    let observed = object.value["status"]["observedGeneration"].as_i64();
    observed.zip(object.generation()).is_some_and(|(observed, generation)| observed < generation)
}

impl Scene<'_> {
    /// The first of the release's workloads that is not rolled out.
    pub async fn unready(&self, version: &Version<'_>) -> Outcome<Option<ObjectRef>> {
        for rendered in &version.rendering.objects {
            let resource = Resource::guess(rendered.group(), &rendered.kind);
            if !resource.is_one_of(&known::WITH_ROLLOUTS) {
                continue;
            }
            let object =
                ObjectRef { resource, namespace: Some(rendered.namespace.clone()), name: rendered.name.clone() };
            // A chart may name an object at random, so that the next rendering has another.
            let Some(live) = get(self.cluster, &object).await? else { continue };
            if !workload::is_rolled_out(&live) {
                return Ok(Some(object));
            }
        }
        Ok(None)
    }

    /// Waits for the release's workloads alone.
    pub async fn await_rollout(&self, version: &Version<'_>) -> Outcome {
        let waiting = self.waiting();
        let progress = self.cluster.reporter().progress();
        let mut backoff = Backoff::up_to(PAUSE);
        while let Some(workload) = unless(self.signal.clone(), self.unready(version)).await? {
            progress.waiting_for(Some(words::rollout(&workload)));
            if !backoff.pause(&waiting).await {
                let mut failure = words::unsettled(&words::rollout(&workload));
                self.waiting_containers(&workload).await.into_iter().for_each(|problem| failure.push(problem));
                return Err(failure);
            }
        }
        Ok(())
    }

    /// What the kubelet says of the containers beside `workload` that do not run. The clean-up takes that evidence away.
    async fn waiting_containers(&self, workload: &ObjectRef) -> Vec<Problem> {
        let query = Query::all(Kind::known(known::PODS), workload.namespace.as_deref()).whole();
        let mut problems = Vec::new();
        for pod in self.cluster.collect(&query).await.unwrap_or_default() {
            let status = pod::Status::of(&pod);
            let containers = status.init_container_statuses.iter().chain(&status.container_statuses);
            for waiting in containers.filter_map(|container| container.state.waiting.as_ref()) {
                problems.push(words::container_waits(pod.reference(), waiting.reason, waiting.message));
            }
        }
        problems
    }

    /// Returns the snapshot that showed it.
    pub async fn settle(&mut self, version: &Version<'_>) -> Outcome<Snapshot> {
        self.await_rollout(version).await?;
        unless(self.signal.clone(), self.await_quiet()).await
    }

    /// The first sample that nobody can update, the operator included, since a webhook does not answer.
    pub async fn unwritable_sample(&self) -> Option<(ObjectRef, Error)> {
        for sample in &self.samples {
            let Err(error) = self.waiting().try_update(sample).await else { continue };
            if matches!(error.kind, ErrorKind::WebhookDown(_) | ErrorKind::ConversionDown) {
                return Some((sample.reference(), error));
            }
        }
        None
    }

    /// A webhook that an earlier install has left may not work with this one, however ready its pods are.
    pub async fn await_writable_samples(&self) -> Outcome {
        let waiting = self.cluster.within(self.options.patience().max(WEBHOOK_START));
        let progress = self.cluster.reporter().progress();
        let mut backoff = Backoff::up_to(PAUSE);
        while let Some((sample, error)) = self.unwritable_sample().await {
            self.heed_signal()?;
            progress.waiting_for(Some(format!("the webhooks of {sample} to answer")));
            if !backoff.pause(&waiting).await {
                return Err(Failure::new(Exit::NotDone, Problem::new(error.to_string())));
            }
        }
        Ok(())
    }

    pub async fn await_quiet(&mut self) -> Outcome<Snapshot> {
        let started = Instant::now();
        let progress = self.cluster.reporter().progress();
        let mut last = self.look().await.map(|now| self.fingerprint(&now))?;
        loop {
            tokio::time::sleep(self.options.quiet).await;
            let now = self.look().await?;
            let fingerprint = self.fingerprint(&now);
            let awaited = if let Some(changed) = first_change(&last, &fingerprint) {
                if started.elapsed() > self.options.timeout {
                    return Err(words::unsettled(&words::quiet(&changed)));
                }
                words::quiet(&changed)
            } else if let Some(expected) = self.expected(&now).await? {
                if started.elapsed() >= self.options.patience() {
                    self.cluster.reporter().warn(words::gave_up(&expected));
                    return Ok(now);
                }
                expected
            } else {
                return Ok(now);
            };
            progress.waiting_for(Some(awaited));
            last = fingerprint;
        }
    }

    /// Pods and Jobs come and go with their owners. Of an older object, only the operator's keys count.
    fn fingerprint(&self, now: &Snapshot) -> Fingerprint {
        let is_marked = |entry: &SnapshotEntry| entry.traits.authors.iter().any(|it| self.ledger.is_only_operators(it));
        let counts = |entry: &&SnapshotEntry| {
            let is_its_work = self.ledger.has_made(entry) && !is_replica(entry) && !is_system_object(entry);
            (is_its_work || is_marked(entry)) && !self.options.ignore.object(entry)
        };
        now.entries()
            .iter()
            .filter(counts)
            .map(|entry| (entry.uid, (entry.reference(), entry.traits.clone())))
            .collect()
    }

    /// The first thing that a working operator would most likely still do.
    async fn expected(&self, now: &Snapshot) -> Outcome<Option<String>> {
        let cluster = &self.waiting();
        let is_watched =
            |it: &&SnapshotEntry| it.resource().is_one_of(&known::WITH_ROLLOUTS) || *it.resource() == known::LEASES;
        for entry in self.ledger.made(now).filter(is_watched) {
            let Some(object) = live(cluster, entry).await? else { continue };
            if *entry.resource() != known::LEASES {
                if !workload::is_rolled_out(&object) {
                    return Ok(Some(words::rollout(&object.reference())));
                }
            } else if self.is_held_by_a_past_pod(now, &object) {
                return Ok(Some(words::leader(&object.reference())));
            }
        }
        Ok(self.unheeded_sample(cluster, now).await?.map(|sample| words::reaction(&sample)))
    }

    /// A new pod does nothing until the Lease of its predecessor has run out.
    fn is_held_by_a_past_pod(&self, now: &Snapshot, lease: &Object) -> bool {
        let spec = LeaseSpec::of(lease);
        let is_running = |pod: &SnapshotEntry| *pod.name == *spec.host() && pod.traits.deleting.is_none();
        self.ledger.had_pod(spec.host()) && !now.of_resource(known::PODS).any(is_running)
    }

    /// A sample whose status is behind, or one of the chart's kinds while nothing has acted on any such sample.
    ///
    /// Some kinds are only ever read, so an operator need not act on each.
    async fn unheeded_sample(&self, cluster: &Cluster, now: &Snapshot) -> Outcome<Option<ObjectRef>> {
        let mut untouched = None;
        let mut has_acted = false;
        for sample in &self.samples {
            let Some(entry) = entry_of(now, sample) else { continue };
            let is_its_kind = crd_of(now, entry).is_some_and(|crd| self.ledger.has_made(crd));
            let Some(object) = live(cluster, entry).await?.filter(|_| is_its_kind) else { continue };
            if is_behind(&object) {
                return Ok(Some(object.reference()));
            }
            has_acted |= managed_fields::writes(&object).any(|write| write.manager() != SAMPLES_MANAGER)
                || now.entries().iter().any(|other| other.owners.contains(&entry.uid));
            untouched.get_or_insert(object.reference());
        }
        Ok(untouched.filter(|_| !has_acted))
    }
}
