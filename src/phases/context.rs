//! What the modes share: the stage verbs, defaults, parents and the record.

#[path = "../engine/act.rs"]
mod act;
pub mod closing;
#[path = "../engine/converge.rs"]
mod converge;
#[path = "../managed/defaults.rs"]
pub mod defaults;
#[path = "../managed/parents/dependents.rs"]
pub mod dependents;
#[path = "../engine/finalizers.rs"]
mod finalizers;
#[path = "../engine/goal.rs"]
mod goal;
#[path = "../engine/keep.rs"]
pub mod keep;
#[path = "../managed/parents/lineage.rs"]
mod lineage;
#[path = "../record/lock.rs"]
pub mod lock;
#[path = "../managed/wanted.rs"]
mod managed;
#[path = "../managed/parents/rule.rs"]
pub mod parents;
#[path = "../safety/preflight.rs"]
pub mod preflight;
#[path = "../record/format.rs"]
pub mod record;
#[path = "../engine/undo.rs"]
pub mod replaced;
pub mod skip;
pub mod stage;
#[path = "../record/store.rs"]
mod store;
#[path = "../engine/task.rs"]
mod task;
#[path = "../engine/waiting.rs"]
mod waiting;
#[path = "../engine/verbs/stop.rs"]
mod workload;

use std::{rc::Rc, time::Duration};

pub use self::{
    converge::converge,
    goal::{Goal, Occasion, Verdict},
    store::Store,
    task::Task,
};
use crate::{
    cluster::{self, Backoff, Cluster, Connection, Kind, Object},
    plan::{Plan, known},
    report::{Event, Reporter},
};

/// How bookend was started, which is what it takes to print a command that does the same.
pub struct Launch {
    /// The Helm release, where a chart manages the plan.
    pub release: Option<String>,
    pub revision: Option<String>,
    /// The flags that find this plan again.
    pub plan_flags: Vec<String>,
    pub connection: Connection,
    /// Whether it runs as `kubectl bookend`.
    pub as_plugin: bool,
}

/// One plan at work on one cluster. It is cheap to clone.
#[derive(Clone)]
pub struct Context {
    pub cluster: Cluster,
    pub plan: Rc<Plan>,
    pub launch: Rc<Launch>,
    pub occasion: Occasion,
    rules: Rc<[parents::Rule]>,
    store: Rc<store::State>,
    leaving: Rc<dependents::Leaving>,
}

impl Context {
    pub fn new(cluster: Cluster, plan: Plan, launch: Launch) -> Self {
        let rules = plan.sidecar.parents.iter().map(|parent| parents::Rule::new(&plan, parent)).collect();
        Self {
            cluster,
            plan: plan.into(),
            launch: launch.into(),
            occasion: Occasion::Teardown,
            rules,
            store: Rc::default(),
            leaving: Rc::default(),
        }
    }

    pub fn on(&self, cluster: Cluster) -> Self {
        Self { cluster, ..self.clone() }
    }

    pub fn within(&self, limit: Duration) -> Self {
        self.on(self.cluster.within(limit))
    }

    /// For the lock's own writes to the record.
    fn unfenced(&self) -> Self {
        Self { cluster: self.cluster.unfenced(), store: Rc::default(), ..self.clone() }
    }

    pub fn on_occasion(&self, occasion: Occasion) -> Self {
        Self { occasion, ..self.clone() }
    }

    pub fn reporter(&self) -> &Reporter {
        self.cluster.reporter()
    }

    /// One for each entry of `sidecar.parents`.
    pub fn rules(&self) -> &[parents::Rule] {
        &self.rules
    }

    pub fn record(&self) -> Store<'_> {
        Store(self)
    }

    pub fn report_start(&self, dry_run: bool) {
        self.reporter().emit(Event::Started {
            command: self.reporter().command(),
            plan: self.plan.name.clone(),
            namespace: self.plan.namespace.clone(),
            context: self.cluster.context().to_owned(),
            dry_run,
        });
    }

    /// The ConfigMap that the chart renders.
    pub async fn plan_config_map(&self) -> cluster::Result<Option<Object>> {
        self.config_map(&self.plan.config_map_name()).await
    }

    async fn config_map(&self, name: &str) -> cluster::Result<Option<Object>> {
        self.cluster.get(&Kind::known(known::CONFIG_MAPS), Some(&self.plan.namespace), name).await
    }

    /// Repeats `attempt` until the deadline, for as long as what stops it may pass by itself.
    pub async fn retry<T>(&self, attempt: impl AsyncFn() -> cluster::Result<T>) -> cluster::Result<T> {
        let mut backoff = Backoff::up_to(Duration::from_secs(1));
        let progress = self.reporter().progress();
        let mut cause = None;
        loop {
            let error = match attempt().await {
                Err(error) if error.kind == cluster::ErrorKind::OutOfTime => cause.unwrap_or(error),
                Err(error) if !error.kind.is_lasting() => error,
                outcome => return outcome,
            };
            progress.waiting_for(Some(format!("this to pass: {error}")));
            if !backoff.pause(&self.cluster).await {
                return Err(error);
            }
            cause = Some(error);
        }
    }
}

/// Names whoever wrote a field, for a sentence.
fn by(managers: &[&str]) -> String {
    let others: Vec<_> = managers.iter().copied().filter(|manager| *manager != cluster::FIELD_MANAGER).collect();
    if others.is_empty() { String::new() } else { format!(" by field manager {}", others.join(", ")) }
}
