//! The end of a rescue: a plan that is run once, by hand. No release owns its record, so nothing
//! else would ever remove that.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Context, Launch};
use crate::{
    cluster::{Cluster, Kind, Patch, Result},
    engine::undo,
    plan::{Plan, Rescue, known},
    record::{PreviousValue, Replaced},
    report::{Action, Exit, NextStep, Report},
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
    restore_conversions(cx, report).await;
    close(cx, report, |entry| rescue == Rescue::Rearm && is_webhook(entry)).await;
}

/// Ends an install, which calls the rescue off.
pub async fn call_off(cx: &Context, report: &mut Report) {
    restore_conversions(cx, report).await;
    close(cx, report, |_| true).await;
}

/// Turns conversion on again however the run has ended, since objects can lose fields while it is off.
async fn restore_conversions(cx: &Context, report: &mut Report) {
    let Context { cluster, plan, launch, .. } = &cx.within(CLOSING_TIME);
    let summary = &mut report.summary;
    for crd in crds_without_conversion(plan) {
        let Err(error) = cluster.retry(async || restore_conversion(cluster, crd).await).await else { continue };
        cluster.reporter().warn(format!("the conversion of {crd} may still be off: {error}"));
        summary.next.push(launch.with_plan(format!("turn the conversion of {crd} on again"), &["install"]));
        summary.outcome = summary.outcome.max(Exit::NotDone);
        summary.exit_code = summary.outcome as u8;
    }
    summary.changed = cluster.reporter().changed();
}

/// The names of the CRDs whose conversion the plan turns off for the time of the rescue.
fn crds_without_conversion(plan: &Plan) -> impl Iterator<Item = &String> {
    let saves = |metadata: &Value| metadata["annotations"].get(Rescue::CONVERSION_ANNOTATION).is_some();
    let stages = plan.teardown.stages.iter().filter(move |stage| stage.with.get("metadata").is_some_and(saves));
    let selectors = stages.flat_map(|stage| &stage.patch).filter(|selector| selector.resource == known::CRDS);
    selectors.flat_map(|selector| &selector.names)
}

async fn restore_conversion(cluster: &Cluster, name: &str) -> Result<()> {
    let Some(crd) = cluster.get(&Kind::known(known::CRDS), None, name).await? else { return Ok(()) };
    let saved = crd.annotation(Rescue::CONVERSION_ANNOTATION).and_then(|json| serde_json::from_str::<Value>(json).ok());
    let Some(conversion) = saved else { return Ok(()) };
    let mut patch = json!({"metadata": {"annotations": {Rescue::CONVERSION_ANNOTATION: null}}});
    // An installer may have set a webhook meanwhile, which is then the newer one.
    if crd.value["spec"]["conversion"]["strategy"] != "Webhook" {
        patch["spec"] = json!({"conversion": conversion});
    }
    cluster.patch(&crd, "restore", Patch::Merge(patch)).await?;
    cluster.report(Action::Restored, crd.reference(), Some("its conversion".into()));
    Ok(())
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
            let Err(error) = cluster.retry(async || undo::put_back(cluster, entry).await).await else {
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
