//! Decides what the sidecar does on SIGTERM, and reports on it.

use std::time::Duration;

use futures::FutureExt;
use serde_json::{Value, json};

use super::{
    gate::Gate,
    host::{Host, ShutdownKind},
    successor,
};
use crate::{
    cluster::{Cluster, Object},
    engine::verbs::{self, Trigger},
    phases::{self, Context},
    plan::{Plan, Verb, When},
    report::{Exit, NextStep, Report},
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
    // Where the record is gone or out of reach, it is as the watch last showed it.
    let record =
        async { gate.refresh(&brief.store).await.ok().flatten().unwrap_or_else(|| gate.record().borrow().clone()) }
            .shared();
    let superseded = record.clone().map(|record| record.superseded);
    let (kind, pod, record) = tokio::join!(
        host.shutdown_kind(&brief.cluster, superseded, successor::exists(brief)),
        host.pod(&brief.cluster),
        record
    );
    if gate.is_known_shut() {
        return idle("a teardown is under way, and it keeps the order");
    }
    let pod = pod.ok().flatten();
    let is_superseded = pod.as_ref().is_some_and(|pod| record.superseded.iter().any(|uid| uid == pod.uid()));
    let (trigger, remark) = match if is_superseded { ShutdownKind::Restart } else { kind } {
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

/// `entry` of a parent's `dependents`, with only what it takes to find and delete them.
fn without_body(entry: &Value) -> Value {
    let mut entry = entry.clone();
    if let Some(object) = entry.get_mut("object") {
        let metadata = json!({"name": object["metadata"]["name"], "namespace": object["metadata"]["namespace"]});
        *object = json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": metadata});
    }
    entry
}

/// The plan that the command carries holds only what a shutdown does, and so no Secret's data.
fn finish_by_hand(cx: &Context, to: &str) -> NextStep {
    let plan = &cx.plan;
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default().into_iter();
    let teardown = &plan.source["teardown"];
    let stages: Value = items(&teardown["stages"])
        .filter(|stage| verbs::shutdown_stages(plan).any(|ours| stage["name"] == ours.name))
        .collect();
    let parent = |mut parent: Value| {
        if let Some(dependents) = parent.get_mut("dependents") {
            *dependents = items(dependents).map(|it| without_body(&it)).collect();
        }
        parent
    };
    let parents: Value = items(&plan.source["sidecar"]["parents"]).map(parent).collect();
    let mut rest = json!({"name": plan.name, "teardown": {"stages": stages}, "sidecar": {"parents": parents}});
    for guards in ["refuseIf", "refuseUnless"] {
        json_patch::merge(&mut rest, &json!({"teardown": {guards: teardown[guards]}}));
    }
    json_patch::merge(&mut rest, &json!({"installations": plan.source["installations"]}));
    cx.launch.carrying(to, &rest, &["teardown", "--as-shutdown"])
}
