//! Keeps the record in its ConfigMap, among other writers.

use std::cell::{Cell, RefCell};

use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::{
    Context, keep,
    record::{self, Finalizer, Record, Replaced},
};
use crate::{
    cluster::{Error, ErrorKind, Object, Patch, Result},
    plan::{Parent, known, names},
};

#[derive(Default)]
pub(super) struct State {
    /// This process's writers take turns, so that conflicts are only with other processes.
    turn: Mutex<()>,
    written: Cell<bool>,
    /// Values that could not be stored when they were replaced. The next write takes them along.
    unsaved: RefCell<Vec<Replaced>>,
}

pub struct Store<'a>(pub(super) &'a Context);

impl Context {
    /// The metadata of one of bookend's own objects. `owner` is the plan's ConfigMap.
    fn own_metadata(&self, name: String, role: &str, owner: Option<&Object>) -> Value {
        let labels: Value = self.plan.labels().into_iter().chain([(names::ROLE_LABEL, role)]).collect();
        json!({"name": name, "namespace": self.plan.namespace, "labels": labels, "ownerReferences": owners(owner)})
    }

    /// The same, for an object about to be created. Where the release is gone or never got as far
    /// as its ConfigMap, nothing would ever remove the object, so it must not be created.
    pub async fn new_metadata(&self, name: String, role: &str) -> Result<Value> {
        match self.plan_config_map().await? {
            None if self.launch.release.is_some() => {
                let message = format!("the plan's ConfigMap {} is not there to own it", self.plan.config_map_name());
                Err(Error { operation: format!("create {name}"), kind: ErrorKind::NotFound, message })
            }
            owner => Ok(self.own_metadata(name, role, owner.as_ref())),
        }
    }
}

fn owners(owner: Option<&Object>) -> Value {
    let reference =
        |owner: &Object| json!({"apiVersion": "v1", "kind": "ConfigMap", "name": owner.name(), "uid": owner.uid()});
    owner.map(reference).into_iter().collect()
}

impl Store<'_> {
    pub async fn config_map(&self) -> Result<Option<Object>> {
        self.0.config_map(&self.0.plan.record_name()).await
    }

    fn open(config_map: &Object) -> Result<Record> {
        let operation = format!("read the record in {}", config_map.reference());
        Record::of(config_map).map_err(|message| Error { operation, kind: ErrorKind::Invalid, message })
    }

    pub async fn read(&self) -> Result<Option<Record>> {
        self.config_map().await?.as_ref().map(Self::open).transpose()
    }

    /// Empty where it is missing or unreadable, for the modes that can work from the plan alone.
    pub async fn read_or_do_without(&self) -> Result<Record> {
        match self.read().await {
            Err(error) if error.kind == ErrorKind::Invalid => {
                self.0.reporter().warn(format!("{error}; going by the plan alone"));
                Ok(Record::default())
            }
            other => other.map(Option::unwrap_or_default),
        }
    }

    /// Whether this process has changed the record.
    pub fn was_written(&self) -> bool {
        self.0.store.written.get()
    }

    /// Applies `change` to the latest record, creating one if need be. No change is no write.
    pub async fn update(&self, change: impl Fn(&mut Record)) -> Result<Record> {
        let state = &self.0.store;
        let _turn = state.turn.lock().await;
        loop {
            let stored = self.config_map().await?;
            let old = stored.as_ref().map(Self::open).transpose()?;
            let mut new = old.clone().unwrap_or_default();
            let unsaved = state.unsaved.borrow().clone();
            unsaved.iter().for_each(|replaced| new.note_replaced(replaced));
            change(&mut new);
            if old.as_ref() != Some(&new) {
                match self.write(stored.as_ref(), &new).await {
                    Err(error) if error.kind == ErrorKind::Conflict => continue,
                    Err(error) if error.kind == ErrorKind::NotFound && stored.is_some() => continue,
                    outcome => outcome?,
                }
            }
            state.unsaved.borrow_mut().retain(|replaced| !unsaved.contains(replaced));
            return Ok(new);
        }
    }

    async fn write(&self, stored: Option<&Object>, record: &Record) -> Result<()> {
        let Self(cx) = self;
        let data = json!({record::KEY: record.encode()});
        match stored {
            Some(stored) => cx.cluster.patch(stored, "write", Patch::Exact(json!({"data": data}))).await?,
            None => {
                let metadata = cx.new_metadata(cx.plan.record_name(), "record").await?;
                let config_map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
                cx.cluster.create(&cx.cluster.builtin(known::CONFIG_MAPS).await?, config_map).await?;
            }
        }
        cx.store.written.set(true);
        Ok(())
    }

    /// As [`Self::update`], for work that has to go on where the record cannot be written. Only
    /// an outage is an error, since the work would meet it too. Returns whether it was written.
    pub async fn try_update(&self, change: impl Fn(&mut Record)) -> Result<bool> {
        match self.update(change).await {
            Err(error) if !error.kind.is_outage() => {
                self.0.reporter().warn(format!("going on without the record: {error}"));
                Ok(false)
            }
            outcome => outcome.map(|_| true),
        }
    }

    /// Stores a value that is about to be replaced.
    pub async fn save(&self, replaced: Replaced) -> Result<()> {
        self.0.store.unsaved.borrow_mut().push(replaced);
        self.try_update(|_| {}).await.map(drop)
    }

    /// The finalizers that the plan puts on parents now.
    pub fn finalizers(&self) -> impl Iterator<Item = Finalizer> {
        let parents = self.0.plan.sidecar.parents.iter().filter(|parent| !parent.retired);
        parents.map(|Parent { select, finalizer, .. }| Finalizer {
            resource: select.resource.to_string(),
            name: finalizer.clone(),
            namespaces: select.namespaces(&self.0.plan.namespace).into_iter().flatten().map(str::to_owned).collect(),
            names: select.names.clone(),
        })
    }

    /// Makes `owner` the owner of a record that is already there.
    pub async fn hand_to(&self, owner: &Object) -> Result<()> {
        let Some(stored) = self.config_map().await? else { return Ok(()) };
        if stored.owners().any(|reference| reference["uid"] == owner.uid()) {
            return Ok(());
        }
        if stored.owners().next().is_none() || keep::is_kept(&stored) {
            let patch = json!({"metadata": {"ownerReferences": owners(Some(owner))}});
            return self.0.cluster.patch(&stored, "write", Patch::Merge(patch)).await;
        }
        // It is the last release's. The garbage collector may be about to delete it by its UID,
        // whatever is written into it now. The lock comes first, so that the copy has it too.
        self.0.cluster.await_fence().await?;
        let Some(stored) = self.config_map().await? else { return Ok(()) };
        let record = Self::open(&stored)?;
        self.0.cluster.delete(&stored).await?;
        self.update(|new| new.clone_from(&record)).await.map(drop)
    }
}
