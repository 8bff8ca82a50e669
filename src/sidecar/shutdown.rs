//! What the sidecar does between SIGTERM and its exit.

use std::time::Duration;

use serde_json::{Value, json};

use super::{
    conditions::Conditions,
    gate::Gate,
    host::{Fate, Host},
};
use crate::{
    cluster::Object,
    lifecycle::{
        Context, Occasion, closing,
        defaults::Owned,
        skip::{self, Skipped},
        stage::{self, Work},
    },
    plan::{GUARDS, Plan, Stage, Verb, When},
    report::{Exit, Failure, NextStep, Outcome, Report, shell},
    safety::{
        fields::{self, Use},
        guards,
    },
};

/// A hung operator leaves its sidecar about two seconds, so no request is waited for long.
const RETRY_BUDGET: Duration = Duration::from_millis(1500);
const INQUIRY: Duration = Duration::from_secs(3);
/// Kept back from the grace period for the report.
const RESERVE: Duration = Duration::from_secs(2);

pub async fn run(cx: &Context, gate: &Gate<'_>, host: &Host, conditions: &Conditions) -> Report {
    let reporter = cx.reporter();
    reporter.restart();
    let idle = |remark: &str| reporter.conclude(Ok(())).with_remark(remark);
    let settings = &cx.plan.sidecar.on_shutdown;
    if settings.when == When::Never || (cx.plan.shutdown_stages().next().is_none() && cx.rules().is_empty()) {
        return idle("the plan has nothing to do at shutdown");
    }
    let cx = &cx.on(cx.cluster.with_retry_budget(RETRY_BUDGET));
    let started = tokio::time::Instant::now();
    let inquiry = &cx.within(INQUIRY);
    let (fate, pod, _) = tokio::join!(host.fate(inquiry), host.pod(inquiry), gate.refresh(inquiry));
    if gate.is_known_shut() {
        return idle("a teardown is under way, and it keeps the order");
    }
    let pod = pod.ok().flatten();
    let (occasion, remark) = match fate {
        Fate::Final(why) => (Occasion::FinalShutdown, format!("this shutdown is final: {why}")),
        Fate::Restart if settings.when == When::Auto => return idle("this is a restart, so the finalizers stay"),
        Fate::Restart => (Occasion::Restart, "this is a restart, and the plan says `when: always`".to_owned()),
        Fate::Unknown(why) => {
            let remark = format!("taking this for a restart, since it cannot tell ({why})");
            if settings.when == When::Auto {
                let mut report = idle(&format!("{remark}. Left as they are: {}", left(&cx.plan)));
                report.summary.next.push(finish_by_hand(cx, "finish the job if the operator is gone for good"));
                return report;
            }
            (Occasion::Restart, remark)
        }
    };

    let limit = settings.timeout.0.saturating_sub(started.elapsed()).min(grace_left(cx, pod.as_ref()));
    let outcome = work(&cx.within(limit).on_occasion(occasion), conditions).await;
    let mut report = reporter.conclude(outcome).with_remark(&remark);
    if report.summary.outcome != Exit::Done {
        report.summary.next.push(finish_by_hand(cx, "finish the job"));
    }
    closing::preserve(&cx.within(RESERVE), "Shutdown", pod, &report).await;
    report
}

/// A pod's deletionTimestamp is when it will be killed.
fn grace_left(cx: &Context, pod: Option<&Object>) -> Duration {
    let Some(kill) = pod.and_then(Object::deletion_timestamp) else { return Duration::MAX };
    let left = Duration::try_from(kill.duration_since(cx.cluster.now())).unwrap_or_default();
    left.saturating_sub(RESERVE).max(RETRY_BUDGET)
}

/// The selectors that decide what a shutdown with these stages writes.
pub fn uses<'a>(plan: &'a Plan, stages: impl Iterator<Item = &'a Stage>) -> impl Iterator<Item = Use> {
    stages.flat_map(fields::of_stage).chain(plan.sidecar.parents.iter().flat_map(fields::of_parent))
}

/// The guards come first, as in a teardown. The skip annotation counts here too.
async fn work(cx: &Context, conditions: &Conditions) -> Outcome {
    let mut skipped = Skipped::default();
    skipped.add_annotated(cx.plan_config_map().await?.as_ref(), &cx.plan.stages())?;
    let stages: Vec<_> = cx.plan.shutdown_stages().filter(|stage| !skip::announce(cx, &skipped, &stage.name)).collect();
    let guard_uses = fields::of_guards(&cx.plan).filter(|_| !skipped.contains(GUARDS));
    let uses: Vec<_> = guard_uses.chain(uses(&cx.plan, stages.iter().copied())).collect();
    conditions.check(cx, &uses, Duration::MAX).await?;
    guards::check(cx, &skipped, &Default::default()).await?;
    run_stages(cx, stages).await.map_err(Failure::midway)
}

/// Unlike a teardown it goes on past a failure, as there will be no second run.
async fn run_stages(cx: &Context, stages: Vec<&Stage>) -> Outcome {
    let has_defaults = stages.iter().flat_map(|stage| stage.selectors()).any(|selector| selector.defaults);
    let record =
        if has_defaults { cx.record().read_or_do_without().await.unwrap_or_default() } else { Default::default() };
    let defaults = Owned::all(&cx.plan, &record);

    // Tells a replica that is still running not to arm the webhooks again just yet.
    let disarms = stages.iter().any(|stage| stage.verb() == Verb::Disarm);
    let mark = async |until| {
        if disarms {
            let _ = cx.within(RETRY_BUDGET).record().try_update(|record| record.shutdown_until = until).await;
        }
    };
    mark(cx.cluster.now().checked_add(cx.plan.sidecar.on_shutdown.timeout.0).ok()).await;
    let mut outcomes = Vec::new();
    for stage in stages {
        outcomes.push(Work::new(cx, stage, &defaults).run(cx).await);
    }
    if cx.occasion == Occasion::FinalShutdown {
        outcomes.push(stage::leave_parents(cx).await);
    }
    mark(None).await;
    Failure::gather(outcomes)
}

fn left(plan: &Plan) -> String {
    let stages = plan.shutdown_stages().flat_map(|stage| {
        let what = if stage.verb() == Verb::Disarm {
            "the failurePolicy of".to_owned()
        } else {
            format!("{} on", stage.finalizers.join(", "))
        };
        stage.selectors().iter().map(move |selector| format!("{what} {selector}"))
    });
    let parents = plan.sidecar.parents.iter().map(|parent| format!("{} on {}", parent.finalizer, parent.select));
    stages.chain(parents).collect::<Vec<_>>().join("; ")
}

/// A command that carries its plan, since the release's copy may be gone by the time it is read.
/// It holds only what a shutdown does, and so no object of the plan's and no Secret.
fn finish_by_hand(cx: &Context, to: &str) -> NextStep {
    let plan = &cx.plan;
    let items = |pointer| plan.source.pointer(pointer).and_then(Value::as_array).into_iter().flatten();
    let stages =
        items("/teardown/stages").filter(|stage| plan.shutdown_stages().any(|ours| stage["name"] == ours.name));
    let mut stages: Vec<_> = stages.cloned().collect();
    stages
        .iter_mut()
        .filter(|stage| stage["name"] == "defaults")
        .for_each(|stage| stage["name"] = "defaults.release".into());
    let parents: Value = items("/sidecar/parents")
        .map(|parent| json!({"select": parent["select"], "finalizer": parent["finalizer"]}))
        .collect();
    let mut rest = json!({"name": plan.name, "teardown": {"stages": stages}, "sidecar": {"parents": parents}});
    for guards in ["refuseIf", "refuseUnless"] {
        json_patch::merge(&mut rest, &json!({"teardown": {guards: plan.source["teardown"][guards]}}));
    }
    let release = cx.launch.release.iter().map(|release| format!("BOOKEND_RELEASE={} ", shell([release])));
    // That implied stage would delete the defaults on the record.
    let step = cx.step(to, "bookend", &["teardown", "--skip", "defaults"]);
    NextStep {
        command: format!("{}BOOKEND_PLAN={} {}", release.collect::<String>(), shell([rest.to_string()]), step.command),
        ..step
    }
}
