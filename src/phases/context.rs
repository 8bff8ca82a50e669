//! One plan at work on one cluster. Only the phases and the commands see all of it.

use std::{rc::Rc, time::Duration};

use super::Launch;
use crate::{
    cluster::Cluster,
    engine::verbs::Trigger,
    managed::parents::Parents,
    plan::Plan,
    record::Store,
    report::{Event, Reporter},
};

/// It is cheap to clone.
#[derive(Clone)]
pub struct Context {
    pub cluster: Cluster,
    pub plan: Rc<Plan>,
    pub store: Store,
    pub parents: Rc<Parents>,
    pub launch: Rc<Launch>,
}

impl Context {
    pub fn new(cluster: Cluster, plan: Plan, launch: Launch) -> Self {
        let plan = Rc::new(plan);
        let store = Store::new(cluster.clone(), plan.clone(), launch.release.is_some());
        let parents = Parents::new(plan.clone(), Trigger::Command).into();
        Self { cluster, plan, store, parents, launch: launch.into() }
    }

    pub fn with_plan(&self, plan: Plan) -> Self {
        Self::new(self.cluster.clone(), plan, (*self.launch).clone())
    }

    pub fn on(&self, cluster: Cluster) -> Self {
        Self { store: self.store.on(&cluster), cluster, ..self.clone() }
    }

    pub fn within(&self, limit: Duration) -> Self {
        self.on(self.cluster.within(limit))
    }

    /// The same plan and cluster, where nothing can be changed.
    pub fn dry_run(&self) -> Self {
        self.on(self.cluster.dry_run())
    }

    pub fn is_dry_run(&self) -> bool {
        self.cluster.is_dry_run()
    }

    pub fn triggered_by(&self, trigger: Trigger) -> Self {
        Self { parents: Parents::new(self.plan.clone(), trigger).into(), ..self.clone() }
    }

    pub fn reporter(&self) -> &Reporter {
        self.cluster.reporter()
    }

    pub fn report_start(&self) {
        self.reporter().emit(Event::Started {
            command: self.reporter().command(),
            plan: self.plan.name.clone(),
            namespace: self.plan.namespace.clone(),
            context: self.cluster.context().to_owned(),
            dry_run: self.is_dry_run(),
        });
    }
}
