//! What every step works with: the cluster, the ledger, and the samples that have been created.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures::{
    FutureExt,
    future::{LocalBoxFuture, Shared},
};

use super::{ledger::Ledger, names::Names, samples::Samples};
use crate::{
    cluster::{Cluster, Kind, Object, Result},
    helm::{records, release::Release},
    inventory::snapshot::{self, Snapshot, SnapshotEntry, Traits, Uid},
    phases,
    plan::known,
    report::{ObjectRef, Outcome},
    upgrade::unless,
    verify::Ignore,
    why,
};

/// Reading a large cluster takes time of its own, however short the waits are.
pub const TIME_TO_READ: Duration = Duration::from_secs(300);
const TIME_TO_EXPLAIN: Duration = Duration::from_secs(30);

pub struct Options {
    pub names: Names,
    pub samples: Samples,
    pub ignore: Ignore,
    /// How long nothing may change for the operator to count as settled.
    pub quiet: Duration,
    pub timeout: Duration,
    pub is_drafting: bool,
}

impl Options {
    /// How long to wait for what an operator usually does, but need not.
    pub fn patience(&self) -> Duration {
        self.quiet.saturating_mul(6).min(self.timeout)
    }
}

/// Ends at the first SIGINT or SIGTERM.
pub type Signal<'a> = Shared<LocalBoxFuture<'a, ()>>;

pub struct Scene<'a> {
    pub cluster: &'a Cluster,
    pub options: &'a Options,
    pub signal: Signal<'a>,
    pub ledger: Ledger,
    /// The samples that have been created, and that the run has not deleted.
    pub samples: Vec<Object>,
    /// Whether the uninstall has left something of the run's terminating.
    pub is_held_up: bool,
    /// The versions of objects that have been read whole, and proved nothing.
    read: HashSet<(Uid, Arc<Traits>)>,
}

pub async fn get(cluster: &Cluster, object: &ObjectRef) -> Result<Option<Object>> {
    cluster.get(&Kind::Resource(object.resource.clone()), object.namespace.as_deref(), &object.name).await
}

/// The very object of `entry`, and no other that has its name by now.
pub async fn live(cluster: &Cluster, entry: &SnapshotEntry) -> Result<Option<Object>> {
    Ok(get(cluster, &entry.reference()).await?.filter(|object| Uid::of(object.uid()) == entry.uid))
}

/// The entry of that very object.
pub fn entry_of<'a>(now: &'a Snapshot, object: &Object) -> Option<&'a SnapshotEntry> {
    now.get(object.api.resource.as_str(), object.namespace(), object.name())
        .filter(|it| it.uid == Uid::of(object.uid()))
}

impl<'a> Scene<'a> {
    pub fn new(cluster: &'a Cluster, options: &'a Options, signal: Signal<'a>, ledger: Ledger) -> Self {
        Self { cluster, options, signal, ledger, samples: Vec::new(), is_held_up: false, read: HashSet::new() }
    }

    /// A handle for one wait.
    pub fn waiting(&self) -> Cluster {
        self.cluster.within(self.options.timeout)
    }

    pub fn is_interrupted(&self) -> bool {
        self.signal.clone().now_or_never().is_some()
    }

    pub fn heed_signal(&self) -> Outcome {
        if self.is_interrupted() { Err(phases::interrupted()) } else { Ok(()) }
    }

    /// Takes a snapshot, and brings the ledger up to date with it.
    pub async fn look(&mut self) -> Outcome<Snapshot> {
        let cluster = self.cluster.within(self.options.timeout.max(TIME_TO_READ));
        cluster.forget_all();
        let now = snapshot::take(&cluster).await?;
        for entry in now.entries() {
            if self.ledger.is_new_neighbour(entry)
                && self.read.insert((entry.uid, entry.traits.clone()))
                && let Some(workload) = live(&cluster, entry).await?
            {
                self.ledger.neighbours.add(&workload);
            }
        }
        self.ledger.observe(&now);
        self.note_other_releases(&cluster, &now).await;
        let mut has_learnt = false;
        for entry in now.entries() {
            let key = (entry.uid, entry.traits.clone());
            if !self.ledger.is_worth_reading(&now, entry) || self.read.contains(&key) {
                continue;
            }
            // What cannot be read proves nothing, and is tried again at the next look.
            let Ok(Some(object)) = live(&cluster, entry).await else { continue };
            if self.ledger.is_tied(&now, entry, &object) {
                self.ledger.add(entry.uid);
                has_learnt = true;
            } else if object.api.resource != known::LEASES {
                self.read.insert(key);
            }
        }
        if has_learnt {
            self.ledger.observe(&now);
        }
        Ok(now)
    }

    /// Helm passes over a CRD in `crds/` that is there already, so a release that came later may count on the run's.
    async fn note_other_releases(&mut self, cluster: &Cluster, now: &Snapshot) {
        for entry in now.entries().iter().filter(|it| self.ledger.first.same(it).is_none()) {
            let Some((name, namespace)) = records::release_of(&entry.name).zip(entry.namespace()) else { continue };
            let is_own = name == self.options.names.release && namespace == self.options.names.namespace;
            if is_own || !self.read.insert((entry.uid, entry.traits.clone())) {
                continue;
            }
            // A record that is damaged, or has gone again, has no CRD.
            let Ok(Some(release)) = Release::find(&cluster.in_namespace(namespace), name).await else { continue };
            let crds = release.of_kind("apiextensions.k8s.io", "CustomResourceDefinition");
            self.ledger.shared_crds.extend(crds.map(|(crd, _)| (crd.name.clone(), release.record())));
        }
    }

    /// Shows what `why` says of the object. Its commands are left out, since the clean-up comes next.
    pub async fn explain(&self, object: &ObjectRef) {
        if let Ok(target) = why::Target::new(object.resource.as_str(), Some(&object.name)) {
            let namespace = object.namespace.as_deref().unwrap_or(self.cluster.default_namespace());
            self.ask(&self.cluster.in_namespace(namespace), why::Question::Object(target)).await;
        }
    }

    pub async fn explain_release(&self) {
        self.ask(self.cluster, why::Question::Release(self.options.names.release.clone())).await;
    }

    async fn ask(&self, cluster: &Cluster, question: why::Question) {
        let (cluster, options) = (cluster.within(TIME_TO_EXPLAIN), why::Options { question, print_plan: false });
        // The step has failed already, and says so whether or not there is more to tell.
        let _ = unless(self.signal.clone(), Box::pin(why::run(&cluster, &options))).await;
    }
}
