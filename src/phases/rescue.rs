//! The end of a rescue: a plan that is run once, by hand. No release owns its record, so nothing
//! else would ever remove that.

use std::time::Duration;

use serde_json::json;

use super::{Context, Launch};
use crate::{
    engine::undo,
    plan::Rescue,
    record::{PreviousValue, Replaced},
    report::{Exit, NextStep, Report},
};

/// The phase's own timeout may have all but run out.
const CLOSING_TIME: Duration = Duration::from_secs(10);

/// Returns the plan's `rescue`, unless a chart manages the plan and so needs its record.
pub fn of(cx: &Context) -> Option<Rescue> {
    cx.plan.teardown.rescue.filter(|_| !cx.store.is_in_release())
}

fn is_webhook(entry: &Replaced) -> bool {
    matches!(entry.was, PreviousValue::FailurePolicies(_))
}

/// Ends a teardown.
pub async fn finish(cx: &Context, rescue: Rescue, report: &mut Report) {
    close(cx, report, |entry| rescue == Rescue::Rearm && is_webhook(entry)).await;
}

/// Ends an install, which calls the rescue off.
pub async fn call_off(cx: &Context, report: &mut Report) {
    close(cx, report, |_| true).await;
}

/// Removes the record and restores the values that `restores` picks. The report gets a command for
/// each webhook that stays disarmed.
///
/// The record goes first, because a dead webhook that is armed again may cover ConfigMaps too. So
/// that a kill in between loses nothing, the commands are printed before the record goes.
async fn close(cx: &Context, report: &mut Report, restores: impl Fn(&Replaced) -> bool) {
    let Context { cluster, plan, store, launch, .. } = &cx.within(CLOSING_TIME);
    let (reporter, summary) = (cluster.reporter(), &mut report.summary);
    let mut stays = |error| {
        reporter.warn(format!("the record {} stays: {error}", plan.record_name()));
        summary.next.push(launch.with_plan("arm the webhooks and remove the record", &["install"]));
    };
    let mut replaced = match cluster.retry(async || store.replaced().await).await {
        Ok(replaced) => replaced,
        Err(error) if store.was_written() => return stays(error),
        Err(_) => return,
    };
    // A second run, or an install, has to know what this one has disarmed.
    if summary.outcome != Exit::Done && !replaced.is_empty() {
        return;
    }
    for step in replaced.iter().filter_map(|entry| arming(launch, entry)) {
        reporter.note(format!(
            "removing the record; should this run be killed now, arm the webhooks with: {}",
            step.command
        ));
    }
    if let Err(error) = cluster.retry(async || store.remove().await).await {
        return stays(error);
    }
    // A webhook that is armed again while its server is still stopped could block the workloads.
    replaced.sort_by_key(is_webhook);
    for entry in &replaced {
        if restores(entry) {
            let Err(error) = cluster.retry(async || undo::put_back(cluster, entry, false).await).await else {
                continue;
            };
            reporter.warn(error.to_string());
        }
        summary.next.extend(arming(launch, entry));
    }
    summary.changed = reporter.changed();
}

/// kubectl merges webhooks by name, so the command holds even if their order has changed.
fn arming(launch: &Launch, Replaced { object, was, .. }: &Replaced) -> Option<NextStep> {
    let PreviousValue::FailurePolicies(policies) = was else { return None };
    let webhooks: Vec<_> =
        policies.iter().map(|(name, policy)| json!({"name": name, "failurePolicy": policy})).collect();
    let (target, patch) = (object.reference().to_string(), json!({"webhooks": webhooks}).to_string());
    let to = format!("arm {} again, once nothing needs it disarmed", object.name);
    Some(launch.command(to, "kubectl", &["patch", &target, "--patch", &patch]))
}
