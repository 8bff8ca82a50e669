//! What a verb has to provide.

use futures::{FutureExt, future::LocalBoxFuture};
use serde::Serialize;

use crate::{
    cluster::{self, Cluster, Object, Query},
    engine::{Task, converge},
    plan::{Plan, Right, Stage},
    record::{PreviousValue, Replaced, Store},
    report::Outcome,
};

/// Why bookend is at work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// A hook or a person has started a teardown.
    Command,
    /// The release is about to be installed or upgraded.
    Prepare,
    /// The release has been installed, upgraded or rolled back.
    Install,
    /// The sidecar is at its everyday work.
    Upkeep,
    /// The operator is going for good, with no hook to tear it down.
    FinalShutdown,
    /// The operator will be back, and will finish the deletions that have begun.
    Restart,
}

impl Trigger {
    /// Whether the operator goes on.
    pub fn is_upgrade(self) -> bool {
        matches!(self, Self::Prepare | Self::Install)
    }
}

/// What a verb makes its tasks from.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub stage: &'a Stage,
    pub plan: &'a Plan,
    pub store: &'a Store,
    pub trigger: Trigger,
}

impl Input<'_> {
    /// Stores what `object` has, which is about to be replaced. An upgrade does not go on without that.
    pub async fn save(self, cluster: &Cluster, object: &Object, was: Option<PreviousValue>) -> cluster::Result<()> {
        let Some(was) = was else { return Ok(()) };
        let by_prepare = self.trigger == Trigger::Prepare;
        let replaced = Replaced { object: object.reference().into(), uid: object.uid().into(), was, by_prepare };
        let store = self.store.on(cluster);
        if self.trigger.is_upgrade() {
            store.update_for_install(|record| record.note_replaced(&replaced)).await
        } else {
            store.save(replaced).await
        }
    }
}

/// What can be said of a verb with no cluster. Validation and RBAC follow from it, in the chart too.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Definition {
    /// The keys of a stage that this verb cannot do without, and those that it may have.
    #[serde(skip)]
    pub required_keys: &'static [&'static str],
    #[serde(skip)]
    pub optional_keys: &'static [&'static str],
    /// The only resources that it takes. Empty is any.
    #[serde(skip)]
    pub resources: &'static [&'static str],
    /// Whether a selector that takes every object has to say `all: true`.
    #[serde(skip)]
    pub needs_all: bool,
    /// Whether its selectors name whole kinds, and so have nothing but `resource`.
    #[serde(skip)]
    pub takes_kinds: bool,
    #[serde(skip)]
    pub takes_defaults: bool,
    #[serde(skip)]
    pub writes: bool,
    /// Whether it can take down a conversion webhook or an aggregated API server.
    #[serde(skip)]
    pub ends_servers: bool,
    pub runs_at_shutdown: bool,
    pub rights: &'static [Right],
    /// What it takes to put back what it changed.
    pub undo_rights: &'static [Right],
}

impl Definition {
    /// A verb that patches objects of any resource. The others say how they differ.
    pub const PATCHING: Self = Self {
        required_keys: &[],
        optional_keys: &[],
        resources: &[],
        needs_all: true,
        takes_kinds: false,
        takes_defaults: false,
        writes: true,
        ends_servers: false,
        runs_at_shutdown: false,
        rights: &[Right::selected("get list watch patch")],
        undo_rights: &[],
    };
}

pub trait Handler {
    fn definition(&self) -> Definition;

    /// The rules of its own that `stage` breaks, each with the key at fault.
    fn violations(&self, _stage: &Stage) -> Vec<(String, String)> {
        Vec::new()
    }

    fn task<'a>(&self, input: Input<'a>, query: Query) -> Task<'a>;

    /// Returns once the stage's outcome has been seen.
    fn run<'a>(&self, _input: Input<'a>, cluster: &'a Cluster, tasks: &'a [Task<'a>]) -> LocalBoxFuture<'a, Outcome> {
        async { converge(cluster, tasks).await.map(drop) }.boxed_local()
    }

    /// The tasks for other objects that are part of the outcome, such as a workload's pods.
    fn consequences<'a>(
        &self,
        _input: Input<'a>,
        _cluster: &'a Cluster,
        _tasks: &'a [Task<'a>],
    ) -> LocalBoxFuture<'a, cluster::Result<Vec<Task<'a>>>> {
        async { Ok(Vec::new()) }.boxed_local()
    }
}
