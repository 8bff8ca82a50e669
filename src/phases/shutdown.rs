//! The phase that the sidecar runs on SIGTERM: the teardown's guards, then some of its stages.

use std::time::Duration;

use super::{
    Context, Phase, RunMode, Runner,
    phase::{AfterFailure, Step},
    skip::Skipped,
};
use crate::{
    engine::{
        converge,
        verbs::{self, Trigger},
    },
    managed::defaults::Owned,
    plan::Verb,
    record::Record,
    report::Outcome,
    safety::fields::{self, Checker},
};

/// The record is not worth more of the grace period than this.
const RECORD_TIME: Duration = Duration::from_millis(1500);

/// Runs until the deadline of `cx`. The skip annotation counts here too.
pub async fn run(cx: &Context, fields: &Checker, record: &Record) -> Outcome {
    let cx = &cx.on(cx.cluster.hurried());
    let Context { cluster, plan, store, parents, .. } = cx;
    let mut skipped = Skipped::default();
    skipped.add_annotated(store.plan_config_map().await?.as_ref(), &plan.stages())?;
    let defaults = Owned::all(plan, record);
    let mut phase = Phase {
        guards: plan.teardown.guards(),
        skipped,
        after_failure: AfterFailure::CarryOn,
        ..Phase::of(cx, verbs::shutdown_stages(plan), &defaults)
    };
    if parents.trigger == Trigger::FinalShutdown {
        phase.steps.push(Step::chore(async {
            let uses: Vec<_> = plan.sidecar.parents.iter().flat_map(fields::of_parent).collect();
            fields.require(cluster, &plan.namespace, &uses, &record.conditions).await?;
            converge(cluster, &parents.tasks(false)).await.map(drop)
        }));
    }
    if verbs::shutdown_stages(plan).any(|stage| stage.verb() == Verb::Disarm) {
        // This tells a replica that is still running not to arm the webhooks again just yet.
        let mark = async |until| {
            let _ = store.within(RECORD_TIME).try_update(|record| record.shutdown_until = until).await;
            Ok(())
        };
        let until = cluster.now().checked_add(plan.sidecar.on_shutdown.timeout.0).ok();
        phase.steps.insert(0, Step::chore(async move { mark(until).await }));
        phase.steps.push(Step::chore(async move { mark(None).await }));
    }
    Runner::new(cluster, plan, fields, RunMode::Apply).run(phase, record).await
}
