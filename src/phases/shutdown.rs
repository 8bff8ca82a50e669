//! The phase that the sidecar runs on SIGTERM: the teardown's guards, then some of its stages.

use std::time::Duration;

use futures::future::try_join_all;

use super::{
    Context, Phase, Runner,
    phase::{AfterFailure, Step},
    skip::Skipped,
};
use crate::{
    cluster::{ErrorKind, Kind},
    engine::{
        converge,
        verbs::{self, Trigger},
    },
    managed::{defaults::Owned, parents::recreated},
    plan::{Verb, known},
    record::Record,
    report::Outcome,
    safety::fields::{self, Checker},
};

/// The most of the grace period that one write to the record may take.
const RECORD_TIME: Duration = Duration::from_millis(1500);

/// The last step of a final shutdown. Only a parent that is being deleted loses its dependents.
pub async fn let_parents_go(cx: &Context, fields: &Checker, record: &Record) -> Outcome {
    let Context { cluster, plan, parents, .. } = cx;
    let uses: Vec<_> = plan.sidecar.parents.iter().flat_map(fields::of_parent).collect();
    fields.require(cluster, &plan.namespace, &uses, &record.conditions).await?;
    let tasks = parents.tasks(false);
    if cx.is_dry_run() {
        return Ok(try_join_all(tasks.iter().map(|task| task.preview(cluster))).await.map(drop)?);
    }
    converge(cluster, &tasks).await.map(drop)
}

/// Runs until the deadline of `cx`. The skip annotation counts here too.
pub async fn run(cx: &Context, fields: &Checker, record: &Record) -> Outcome {
    let cx = &cx.on(cx.cluster.hurried());
    let Context { cluster, plan, store, parents, .. } = cx;
    let mut skipped = Skipped::new(&[], &plan.teardown.guards(), &plan.stages())?;
    match store.plan_config_map().await {
        // A namespace that is being deleted takes the Role along, and the ConfigMap too.
        Err(error) if error.kind == ErrorKind::Forbidden && is_namespace_going(cx).await => {}
        config_map => skipped.add_annotated(config_map?.as_ref())?,
    }
    let defaults = Owned::all(plan, record);
    let mut phase = Phase {
        guards: plan.teardown.guards(),
        skipped,
        after_failure: AfterFailure::CarryOn,
        ..Phase::of(cx, verbs::shutdown_stages(plan), &defaults)
    };
    if parents.trigger == Trigger::FinalShutdown {
        phase.steps.push(Step::builtin(let_parents_go(cx, fields, record)));
        phase.steps.push(Step::builtin(recreated::settle(cluster, parents)));
    }
    if verbs::shutdown_stages(plan).any(|stage| stage.verb() == Verb::Disarm) {
        // This tells a replica that is still running not to arm the webhooks again just yet.
        let mark = async |until| {
            let _ = store.within(RECORD_TIME).try_update(|record| record.shutdown_until = until).await;
            Ok(())
        };
        let until = cluster.now().checked_add(plan.sidecar.on_shutdown.timeout.0).ok();
        phase.steps.insert(0, Step::builtin(async move { mark(until).await }));
        phase.steps.push(Step::builtin(async move { mark(None).await }));
    }
    Runner::new(cluster, plan, fields).run(phase, record).await
}

async fn is_namespace_going(cx: &Context) -> bool {
    let namespace = cx.cluster.get(&Kind::known(known::NAMESPACES), None, &cx.plan.namespace).await;
    namespace.is_ok_and(|namespace| namespace.is_none_or(|namespace| namespace.is_deleting()))
}
