//! Decides what the sidecar does on SIGTERM, and reports on it.

use std::time::Duration;

use serde_json::{Value, json};

use super::{
    gate::Gate,
    host::{Host, ShutdownKind},
};
use crate::{
    cluster::{Cluster, Object},
    engine::verbs::{self, Trigger},
    phases::{self, Context},
    plan::{Plan, Verb, When},
    report::{Exit, NextStep, Report, shell},
    safety::fields::Checker,
};

/// A hung operator leaves its sidecar about two seconds, so no request is waited for long.
const RETRY_BUDGET: Duration = Duration::from_millis(1500);
const DECISION_TIME: Duration = Duration::from_secs(3);
/// Kept back from the grace period for the report.
const RESERVE: Duration = Duration::from_secs(2);

pub async fn run(cx: &Context, gate: &Gate<'_>, host: &Host, fields: &Checker) -> Report {
    let reporter = cx.reporter();
    reporter.restart();
    let idle = |remark: &str| reporter.conclude(Ok(())).with_remark(remark);
    let settings = &cx.plan.sidecar.on_shutdown;
    if settings.when == When::Never
        || (verbs::shutdown_stages(&cx.plan).next().is_none() && cx.parents.rules.is_empty())
    {
        return idle("the plan has nothing to do at shutdown");
    }
    let cx = &cx.on(cx.cluster.with_retry_budget(RETRY_BUDGET));
    let started = tokio::time::Instant::now();
    let brief = &cx.within(DECISION_TIME);
    let (kind, pod, record) =
        tokio::join!(host.shutdown_kind(&brief.cluster), host.pod(&brief.cluster), gate.refresh(&brief.store));
    if gate.is_known_shut() {
        return idle("a teardown is under way, and it keeps the order");
    }
    let pod = pod.ok().flatten();
    let (trigger, remark) = match kind {
        ShutdownKind::Final(why) => (Trigger::FinalShutdown, format!("this shutdown is final: {why}")),
        ShutdownKind::Restart if settings.when == When::Auto => {
            return idle("this is a restart, so the finalizers stay");
        }
        ShutdownKind::Restart => (Trigger::Restart, "this is a restart, and the plan says `when: always`".to_owned()),
        ShutdownKind::Unknown(why) => {
            let remark = format!("taking this for a restart, since it cannot tell ({why})");
            if settings.when == When::Auto {
                let mut report = idle(&format!("{remark}. Left as they are: {}", left(&cx.plan)));
                report.summary.next.push(finish_by_hand(cx, "finish the job if the operator is gone for good"));
                return report;
            }
            (Trigger::Restart, remark)
        }
    };

    let record = record.ok().flatten().unwrap_or_default();
    let limit = settings.timeout.0.saturating_sub(started.elapsed()).min(grace_left(&cx.cluster, pod.as_ref()));
    let outcome = phases::shutdown::run(&cx.within(limit).triggered_by(trigger), fields, &record).await;
    let mut report = reporter.conclude(outcome).with_remark(&remark);
    if report.summary.outcome != Exit::Done {
        report.summary.next.push(finish_by_hand(cx, "finish the job"));
    }
    phases::preserve(&cx.cluster.within(RESERVE), &cx.store, "Shutdown", pod, &report).await;
    report
}

/// A pod's deletionTimestamp is when it will be killed.
fn grace_left(cluster: &Cluster, pod: Option<&Object>) -> Duration {
    let Some(kill) = pod.and_then(Object::deletion_timestamp) else { return Duration::MAX };
    let left = Duration::try_from(kill.duration_since(cluster.now())).unwrap_or_default();
    left.saturating_sub(RESERVE).max(RETRY_BUDGET)
}

fn left(plan: &Plan) -> String {
    let stages = verbs::shutdown_stages(plan).flat_map(|stage| {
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
        items("/teardown/stages").filter(|stage| verbs::shutdown_stages(plan).any(|ours| stage["name"] == ours.name));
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
    let step = cx.launch.command(to, "bookend", &["teardown", "--skip", "defaults"]);
    NextStep {
        command: format!("{}BOOKEND_PLAN={} {}", release.collect::<String>(), shell([rest.to_string()]), step.command),
        ..step
    }
}
