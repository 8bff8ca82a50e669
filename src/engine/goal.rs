//! What is wanted of an object, and how far an object is from that.

use futures::{FutureExt, future::LocalBoxFuture};
use jiff::Timestamp;

use crate::{
    cluster::{self, Cluster, Object, Patch, owners},
    plan::Resource,
    report::{Action, Failure},
};

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Met,
    /// It is left as it is, for this reason, and that is no failure.
    Spare(String),
    Change(Change),
    /// It looks met, but only the API server can say for sure. That is worth one write and no retry.
    Confirm(Change),
    /// Someone else has to move. The verdict changes by itself at `due`.
    Wait {
        due: Option<Timestamp>,
    },
}

impl Verdict {
    /// For an object that has had its change by [`Change::send_unowned`]. A run that was killed
    /// between the two writes has yet to give up the fields.
    pub fn met_once_unowned(object: &Object, action: Action) -> Self {
        if !owners::has_patched_fields(object) {
            return Self::Met;
        }
        Self::Confirm(Change::new(action, WriteKind::Patch(Patch::Json(Vec::new())), "has fields that bookend owns"))
    }
}

/// One write that an object needs, and the words for it.
#[derive(Debug, PartialEq)]
pub struct Change {
    pub action: Action,
    pub write: WriteKind,
    pub detail: Option<String>,
    /// What is wrong with the object until then, as in "is still there".
    pub lack: String,
    /// What must have happened if the object needs this a second time. It is `None` for a change
    /// that falls due in the normal course of things.
    pub undone: Option<String>,
    /// Whether the object may need another change after this one.
    pub is_partial: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum WriteKind {
    Delete,
    /// A delete that leaves what the object owns.
    Orphan,
    Patch(Patch),
    /// The goal's own [`Goal::act`] knows what to do.
    Custom,
}

#[derive(Debug, thiserror::Error)]
pub enum ActionError {
    /// The answer to the write itself. It may only mean that the object has changed.
    #[error(transparent)]
    Write(cluster::Error),
    /// A request that had to come before the write.
    #[error(transparent)]
    Request(#[from] cluster::Error),
    /// Work that has had its own retries.
    #[error("{0}")]
    Final(Failure),
}

impl Change {
    pub fn new(action: Action, write: WriteKind, lack: impl Into<String>) -> Self {
        Self { action, write, detail: None, lack: lack.into(), undone: None, is_partial: false }
    }

    pub fn with_detail(self, detail: impl Into<String>) -> Self {
        Self { detail: Some(detail.into()), ..self }
    }

    pub fn if_undone(self, undone: String) -> Self {
        Self { undone: Some(undone), ..self }
    }

    /// Makes the write, and reports it.
    pub async fn send(&self, cluster: &Cluster, object: &Object) -> Result<(), ActionError> {
        match &self.write {
            WriteKind::Delete => cluster.delete(object).await,
            WriteKind::Orphan => cluster.delete_alone(object).await,
            WriteKind::Patch(patch) => cluster.patch(object, self.action.infinitive(), patch.clone()).await,
            WriteKind::Custom => Ok(()),
        }
        .map_err(ActionError::Write)?;
        cluster.report(self.action, object.reference(), self.detail.clone());
        Ok(())
    }

    /// The same for a change that is to be undone, and that therefore takes no field from its owner.
    pub async fn send_unowned(&self, cluster: &Cluster, object: &Object) -> Result<(), ActionError> {
        match &self.write {
            WriteKind::Patch(Patch::Scale(_)) | WriteKind::Delete | WriteKind::Orphan | WriteKind::Custom => {
                self.send(cluster, object).await
            }
            WriteKind::Patch(patch) => {
                let written = cluster.update_unowned(object, self.action.infinitive(), patch.clone()).await;
                written.map_err(ActionError::Write)?;
                cluster.report(self.action, object.reference(), self.detail.clone());
                Ok(())
            }
        }
    }
}

pub trait Goal {
    /// Decides what `object` needs, without a request. `now` is the API server's time.
    fn assess(&self, object: &Object, now: Timestamp) -> Verdict;

    /// Whether [`Self::assess`] reads more than metadata.
    fn needs_body(&self) -> bool {
        false
    }

    /// Whether an object that has yet to meet this goal will be gone once it does.
    fn removes(&self) -> bool {
        false
    }

    /// Whether what `object` owns outlives it.
    fn orphans(&self, object: &Object) -> bool {
        object.orphans()
    }

    /// How many objects to have in work for each request that may be in flight.
    fn width(&self) -> usize {
        1
    }

    /// Why `object` is waited for, where that is not its deletion.
    fn obstacle(&self, _object: &Object) -> Option<String> {
        None
    }

    /// Whether an object of `resource` takes [`Self::examine`] before its verdict can be trusted.
    fn examines(&self, _resource: &Resource) -> bool {
        false
    }

    /// Looks beyond `object`, for what [`Self::assess`] cannot see in it.
    fn examine<'a>(&'a self, _cluster: &'a Cluster, _object: &'a Object) -> LocalBoxFuture<'a, cluster::Result<()>> {
        async { Ok(()) }.boxed_local()
    }

    fn act<'a>(
        &'a self,
        cluster: &'a Cluster,
        object: &'a Object,
        change: &'a Change,
    ) -> LocalBoxFuture<'a, Result<(), ActionError>> {
        change.send(cluster, object).boxed_local()
    }

    /// For a dry run: reports what else goes with `object`, and gives a remark on what it needs.
    fn preview<'a>(
        &'a self,
        _cluster: &'a Cluster,
        _object: &'a Object,
    ) -> LocalBoxFuture<'a, cluster::Result<Option<String>>> {
        async { Ok(None) }.boxed_local()
    }
}

#[cfg(test)]
impl Verdict {
    /// In a few words, for a table of cases.
    pub fn summary(&self) -> String {
        let words = |change: &Change| {
            format!("{} {}", change.action.infinitive(), change.detail.as_deref().unwrap_or_default())
        };
        match self {
            Self::Met => "met".into(),
            Self::Spare(_) => "spare".into(),
            Self::Change(change) => words(change).trim().into(),
            Self::Confirm(_) => "confirm".into(),
            Self::Wait { due: None } => "wait".into(),
            Self::Wait { due: Some(due) } => format!("wait until {due}"),
        }
    }
}
