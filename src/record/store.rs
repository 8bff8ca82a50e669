//! Keeps the record in its ConfigMap, among other writers.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    time::Duration,
};

use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::format::{FormatError, KEY, Record, Replaced};
use crate::{
    cluster::{Cluster, Error, ErrorKind, Kind, Object, Patch, Result},
    kubernetes::metadata,
    plan::{Plan, known, names},
};

#[derive(Default)]
struct WriteState {
    /// This process's writers take turns, so that conflicts are only with other processes.
    turn: Mutex<()>,
    written: Cell<bool>,
    /// Values that could not be stored when they were replaced. The next write takes them along.
    unsaved: RefCell<Vec<Replaced>>,
}

/// A cheap handle on one plan's record, and on the ConfigMap that owns it.
#[derive(Clone)]
pub struct Store {
    cluster: Cluster,
    plan: Rc<Plan>,
    /// Whether a chart manages the plan, and so has to remove whatever is created for it.
    is_in_release: bool,
    state: Rc<WriteState>,
}

fn owners(owner: Option<&Object>) -> Value {
    let reference =
        |owner: &Object| json!({"apiVersion": "v1", "kind": "ConfigMap", "name": owner.name(), "uid": owner.uid()});
    owner.map(reference).into_iter().collect()
}

fn runs_a_sidecar(spec: &Value) -> bool {
    let pod = spec.pointer("/template/spec").unwrap_or(spec);
    let containers = ["initContainers", "containers"].into_iter().filter_map(|key| pod[key].as_array()).flatten();
    let mut words = containers.flat_map(|container| ["command", "args"].map(|key| container[key].to_string()));
    words.any(|words| words.contains("sidecar"))
}

impl Store {
    pub fn new(cluster: Cluster, plan: Rc<Plan>, is_in_release: bool) -> Self {
        Self { cluster, plan, is_in_release, state: Rc::default() }
    }

    /// The same record, through a handle with another deadline.
    pub fn on(&self, cluster: &Cluster) -> Self {
        Self { cluster: cluster.clone(), ..self.clone() }
    }

    pub fn within(&self, limit: Duration) -> Self {
        self.on(&self.cluster.within(limit))
    }

    /// For the lock, whose writes are not held back and do not queue behind those that are.
    pub(super) fn unfenced(&self) -> Self {
        Self::new(self.cluster.unfenced(), self.plan.clone(), self.is_in_release)
    }

    pub fn is_in_release(&self) -> bool {
        self.is_in_release
    }

    /// An object of a built-in resource in the plan's namespace.
    pub async fn neighbour(&self, resource: &str, name: &str) -> Result<Option<Object>> {
        self.cluster.get(&Kind::known(resource), Some(&self.plan.namespace), name).await
    }

    /// The ConfigMap that the chart renders.
    pub async fn plan_config_map(&self) -> Result<Option<Object>> {
        self.neighbour(known::CONFIG_MAPS, &self.plan.config_map_name()).await
    }

    /// The metadata for one of bookend's own objects, about to be created. Where the release is gone
    /// or never got as far as its ConfigMap, nothing would ever remove the object, so this fails.
    pub async fn new_metadata(&self, name: String, role: &str) -> Result<Value> {
        let owner = self.plan_config_map().await?;
        if owner.is_none() && self.is_in_release {
            let message = format!("the plan's ConfigMap {} is not there to own it", self.plan.config_map_name());
            return Err(Error::new(ErrorKind::NotFound, format!("create {name}"), message));
        }
        let labels: Value = self.plan.labels().into_iter().chain([(names::ROLE_LABEL, role)]).collect();
        let namespace = &self.plan.namespace;
        let owners = owners(owner.as_ref());
        Ok(json!({"name": name, "namespace": namespace, "labels": labels, "ownerReferences": owners}))
    }

    pub async fn config_map(&self) -> Result<Option<Object>> {
        self.neighbour(known::CONFIG_MAPS, &self.plan.record_name()).await
    }

    fn open(&self, config_map: &Object) -> Result<Record> {
        Record::of(config_map).map_err(|error| {
            let delete = ["delete", "configmap", config_map.name(), "-n", &self.plan.namespace];
            let message = match error {
                FormatError::LaterVersion(_) => error.to_string(),
                _ => format!(
                    "{error}. A new record would not know what was stopped or disarmed, so read that in it first. Then run: {}",
                    self.cluster.commands().spell("kubectl", &delete)
                ),
            };
            let operation = format!("read the record in {}", config_map.reference());
            Error::new(ErrorKind::Invalid, operation, message).caused_by(error)
        })
    }

    pub async fn read(&self) -> Result<Option<Record>> {
        self.config_map().await?.as_ref().map(|stored| self.open(stored)).transpose()
    }

    /// Empty where it is missing or unreadable, for the modes that can work from the plan alone.
    pub async fn read_or_do_without(&self) -> Result<Record> {
        match self.read().await {
            Err(error) if error.kind == ErrorKind::Invalid => {
                self.cluster.reporter().warn(format!("going by the plan alone: {error}"));
                Ok(Record::default())
            }
            other => other.map(Option::unwrap_or_default),
        }
    }

    /// Whether this process has changed the record.
    pub fn was_written(&self) -> bool {
        self.state.written.get()
    }

    /// Applies `change` to the latest record, creating one if need be. No change is no write.
    pub async fn update(&self, change: impl Fn(&mut Record)) -> Result<Record> {
        let state = &self.state;
        let _turn = state.turn.lock().await;
        loop {
            let stored = self.config_map().await?;
            let old = stored.as_ref().map(|stored| self.open(stored)).transpose()?;
            let mut new = old.clone().unwrap_or_default();
            let unsaved = state.unsaved.borrow().clone();
            for replaced in &unsaved {
                new.note_replaced(replaced);
            }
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
        // A create would be sent to be checked, and a dry run need not have the right for that.
        if self.cluster.is_dry_run() {
            return Ok(());
        }
        let data = json!({KEY: record.encode()});
        match stored {
            Some(stored) => self.cluster.patch(stored, "write", Patch::Exact(json!({"data": data}))).await?,
            None => {
                let metadata = self.new_metadata(self.plan.record_name(), "record").await?;
                let config_map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
                self.cluster.create(&self.cluster.builtin(known::CONFIG_MAPS).await?, config_map).await?;
            }
        }
        self.state.written.set(true);
        Ok(())
    }

    /// As [`Self::update`], for work that has to go on where the record cannot be written. Only
    /// an outage is an error, since the work would meet it too. Returns whether it was written.
    pub async fn try_update(&self, change: impl Fn(&mut Record)) -> Result<bool> {
        match self.update(change).await {
            Err(error) if !error.kind.is_outage() => {
                self.cluster.reporter().warn(format!("going on without the record: {error}"));
                Ok(false)
            }
            outcome => outcome.map(|_| true),
        }
    }

    /// Stores a value that is about to be replaced, or keeps it for the next write that succeeds.
    pub async fn save(&self, replaced: Replaced) -> Result<()> {
        self.state.unsaved.borrow_mut().push(replaced);
        self.try_update(|_| {}).await.map(drop)
    }

    /// As [`Self::update`], for what the install hook has to know. The plan's ConfigMap may be yet to
    /// come, and the install then hands the record to it.
    pub async fn update_for_install(&self, change: impl Fn(&mut Record)) -> Result<()> {
        Self { is_in_release: false, ..self.clone() }.update(change).await.map(drop)
    }

    /// Tells a sidecar in the pods of `object`, which an upgrade is about to delete, that it will be back.
    /// Returns whether there can be one.
    pub async fn supersede(&self, object: &Object) -> Result<bool> {
        let has_pods = object.api.resource.is_one_of(&known::WORKLOADS) || object.api.resource == known::PODS;
        // Before the first install there is no sidecar to tell.
        if !has_pods
            || object.namespace() != Some(&self.plan.namespace)
            || (self.is_in_release && self.plan_config_map().await?.is_none())
        {
            return Ok(false);
        }
        if !self.cluster.refresh(object).await?.is_some_and(|whole| runs_a_sidecar(&whole.value["spec"])) {
            return Ok(false);
        }

        self.update(|record| record.note_superseded(object.uid())).await.map(|_| true)
    }

    /// Returns every value that was replaced, whether or not it could be stored.
    pub async fn replaced(&self) -> Result<Vec<Replaced>> {
        let mut record = self.read().await?.unwrap_or_default();
        for replaced in self.state.unsaved.borrow().iter() {
            record.note_replaced(replaced);
        }
        Ok(record.replaced)
    }

    /// Deletes the record, unless another run holds the lock in it.
    pub async fn remove(&self) -> Result<()> {
        match self.config_map().await? {
            Some(stored) if !self.open(&stored)?.is_locked() => self.cluster.delete(&stored).await,
            _ => Ok(()),
        }
    }

    /// Deletes the record of a release that never got as far as the ConfigMap that would own it,
    /// once there is nothing to remember. What is left if that fails does no harm.
    pub async fn remove_if_spent(&self) {
        if self.is_in_release
            && let Ok(Some(stored)) = self.config_map().await
            && stored.owners().next().is_none()
            && self.open(&stored).is_ok_and(|record| record.is_spent() && !record.is_locked())
        {
            let _ = self.cluster.delete(&stored).await;
        }
    }

    /// Gives a record that has no owner to `owner`.
    pub async fn adopt(&self, owner: &Object) -> Result<()> {
        match self.config_map().await? {
            Some(stored) if stored.owners().next().is_none() => self.hand_to(owner).await,
            _ => Ok(()),
        }
    }

    /// Makes `owner` the owner of a record that is already there.
    pub async fn hand_to(&self, owner: &Object) -> Result<()> {
        let Some(stored) = self.config_map().await? else { return Ok(()) };
        if metadata::is_owned_by(&stored, owner) {
            return Ok(());
        }
        if stored.owners().next().is_none() || stored.is_kept() {
            let patch = json!({"metadata": {"ownerReferences": owners(Some(owner))}});
            return self.cluster.patch(&stored, "write", Patch::Merge(patch)).await;
        }
        // It is the last release's. The garbage collector may be about to delete it by its UID,
        // whatever is written into it now. The lock comes first, so that the copy has it too.
        self.cluster.await_fence().await?;
        let Some(stored) = self.config_map().await? else { return Ok(()) };
        let record = self.open(&stored)?;
        self.cluster.delete(&stored).await?;
        self.update(|new| new.clone_from(&record)).await.map(drop)
    }
}
