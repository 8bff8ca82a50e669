//! Keeps the sidecar from undoing a teardown.

use std::convert::Infallible;

use tokio::sync::watch;

use super::metrics::Health;
use crate::{
    cluster::{Cluster, Error, ErrorKind, Kind, MirrorEvent, Object, Query, Result},
    plan::{Plan, known},
    record::{Record, Store},
};

/// Shut by the record's teardown mark, and opened only by a record without it. The record's going
/// leaves it as it is: Helm deletes the record while the pod is still running.
pub struct Gate<'a> {
    cluster: &'a Cluster,
    store: &'a Store,
    plan: &'a Plan,
    shut: watch::Sender<bool>,
    record: watch::Sender<Record>,
}

impl<'a> Gate<'a> {
    pub fn new(cluster: &'a Cluster, store: &'a Store, plan: &'a Plan) -> Self {
        Self { cluster, store, plan, shut: watch::Sender::default(), record: watch::Sender::default() }
    }

    fn observe(&self, record: &Record) {
        let shut = record.is_torn_down();
        if self.shut.send_if_modified(|was| std::mem::replace(was, shut) != shut) {
            self.cluster.reporter().note(if shut {
                "a teardown is under way, so nothing is created or added"
            } else {
                "the teardown was called off"
            });
        }
    }

    pub async fn follow(&self, health: &Health) -> Infallible {
        let plan = self.plan;
        let query = Query::one(Kind::known(known::CONFIG_MAPS), Some(&plan.namespace), &plan.record_name()).whole();
        let digest = |object: &Object| Some((Record::of(object).ok()?, object.resource_version().to_owned()));
        let update = |update: MirrorEvent<'_, (Record, String)>| {
            if let MirrorEvent::Changed { new: Some((record, _)), .. } = update {
                self.observe(record);
                health.paused.set(self.is_known_shut());
                self.record.send_replace(record.clone());
            }
        };
        self.cluster.mirror(&query, digest, update).await
    }

    /// The record as the watch last showed it.
    pub fn record(&self) -> watch::Receiver<Record> {
        self.record.subscribe()
    }

    pub fn is_known_shut(&self) -> bool {
        *self.shut.borrow()
    }

    /// Reads the record afresh.
    pub async fn refresh(&self, store: &Store) -> Result<Option<Record>> {
        let watched = self.record.subscribe();
        let record = store.read().await?;
        // If the watch delivered a record during this read, that one may be newer. Going by the read
        // would then leave the gate wrong until the record next changes.
        if let Some(record) = &record
            && let Ok(false) = watched.has_changed()
        {
            self.observe(record);
        }
        Ok(record)
    }

    /// To be asked right before creating or adding something.
    ///
    /// A teardown sets its mark before it deletes anything, so a read made after a deletion was
    /// seen is sure to find the mark. The watch on the record could still be behind.
    pub async fn is_open(&self) -> Result<bool> {
        if self.is_known_shut() {
            return Ok(false);
        }
        let record = self.refresh(self.store).await?;
        // This process may have started after Helm removed the record of a finished teardown.
        if record.is_none() && self.store.is_in_release() && self.store.plan_config_map().await?.is_none() {
            let message = format!(
                "the plan's ConfigMap {} is not there, so the release may be gone",
                self.plan.config_map_name()
            );
            return Err(Error::new(ErrorKind::NotFound, "go on", message));
        }
        Ok(!self.is_known_shut() && record.is_none_or(|record| !record.is_torn_down()))
    }

    pub async fn reopened(&self) {
        let mut shut = self.shut.subscribe();
        while shut.changed().await.is_ok() && *shut.borrow_and_update() {}
    }
}
