//! The end of a rescue: a plan that is run once, by hand. No release owns its record, so nothing
//! else would ever remove that.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Context, Launch};
use crate::{
    cluster::{Cluster, Kind, Object, Patch, Result, crd::Crd},
    engine::undo,
    plan::{Plan, Rescue, known},
    record::{PreviousValue, Replaced},
    report::{Action, Exit, NextStep, Report},
    safety::abandoned,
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

/// The patch that gives `crd` the conversion that a rescue has saved on it, if one has.
fn conversion_patch(crd: &Object) -> Option<Value> {
    let saved: Value = serde_json::from_str(crd.annotation(Rescue::CONVERSION_ANNOTATION)?).ok()?;
    let mut patch = json!({"metadata": {"annotations": {Rescue::CONVERSION_ANNOTATION: null}}});
    // An installer may have set a webhook meanwhile, which is then the newer one.
    if !Crd(&crd.value).has_webhook() {
        patch["spec"] = json!({"conversion": saved});
    }
    Some(patch)
}

async fn restore_conversion(cluster: &Cluster, name: &str) -> Result<()> {
    let Some(crd) = cluster.get(&Kind::known(known::CRDS), None, name).await? else { return Ok(()) };
    let Some(patch) = conversion_patch(&crd) else { return Ok(()) };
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
    let reporter = cluster.reporter();
    let summary = &mut report.summary;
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
                warn_if_abandoned(cluster, entry).await;
                continue;
            };
            reporter.warn(error.to_string());
        }
        summary.next.extend(arming(launch, entry));
    }
    summary.changed = reporter.changed();
}

async fn warn_if_abandoned(cluster: &Cluster, entry: &Replaced) {
    if is_webhook(entry)
        && let Ok(Some(armed)) = cluster.get(&Kind::Resource(entry.object.resource()), None, &entry.object.name).await
    {
        abandoned::warn_of(cluster, &armed).await;
    }
}

/// kubectl merges webhooks by name, so the command holds even if their order has changed.
fn arming(launch: &Launch, Replaced { object, was, .. }: &Replaced) -> Option<NextStep> {
    let PreviousValue::FailurePolicies(policies) = was else { return None };
    let webhooks: Vec<_> =
        policies.iter().map(|(name, policy)| json!({"name": name, "failurePolicy": policy})).collect();
    let target = object.reference().to_string();
    let patch = json!({"webhooks": webhooks}).to_string();
    let to = format!("arm {} again, once nothing needs it disarmed", object.name);
    Some(launch.command(to, "kubectl", &["patch", &target, "--patch", &patch]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_saved_conversion_is_put_back_unless_the_crd_has_a_webhook_again() {
        let unmark = json!({"annotations": {Rescue::CONVERSION_ANNOTATION: null}});
        let saved = Some(r#"{"strategy": "Webhook"}"#);
        for (annotation, strategy, expected) in [
            (saved, "None", Some(json!({"metadata": unmark, "spec": {"conversion": {"strategy": "Webhook"}}}))),
            (saved, "Webhook", Some(json!({"metadata": unmark}))),
            (Some("{"), "None", None),
            (None, "None", None),
        ] {
            let metadata = json!({"annotations": {Rescue::CONVERSION_ANNOTATION: annotation}});
            let crd = json!({"metadata": metadata, "spec": {"conversion": {"strategy": strategy}}});
            assert_eq!(conversion_patch(&Object::example(known::CRDS, &crd.to_string())), expected, "{crd}");
        }
    }

    #[test]
    fn only_a_patch_that_saves_a_conversion_counts_as_turning_it_off() {
        let stage = |name: &str, annotation: &str| json!({"name": name, "patch": [{"resource": known::CRDS, "names": [name]}], "with": {"metadata": {"annotations": {annotation: "{}"}}}});
        let stages = [stage("a.acme.io", Rescue::CONVERSION_ANNOTATION), stage("b.acme.io", "other")];
        let plan = Plan::example(&json!({"teardown": {"stages": stages}}).to_string());
        assert_eq!(Vec::from_iter(crds_without_conversion(&plan)), ["a.acme.io"]);
    }

    #[test]
    fn only_a_disarmed_webhook_gets_a_command() {
        let command = |was: &str| {
            let entry =
                serde_saphyr::from_str(&format!("{{object: {{resource: hooks, name: a}}, uid: u, was: {was}}}"));
            arming(&Launch::example(None), &entry.unwrap()).map(|step| shlex::split(&step.command).unwrap())
        };
        let words = command("{failurePolicies: {check: Fail}}").unwrap();
        assert_eq!(words[..4], ["kubectl", "patch", "hooks/a", "--patch"]);
        let patch: Value = serde_json::from_str(&words[4]).unwrap();
        assert_eq!(patch, json!({"webhooks": [{"name": "check", "failurePolicy": "Fail"}]}));
        assert_eq!(command("{replicas: 2}"), None);
    }
}
