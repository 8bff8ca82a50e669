//! `bookend install`: undoes an unfinished teardown, and creates the defaults in order.

mod defaults;
mod drift;
mod witness;

use std::collections::BTreeSet;

use futures::FutureExt;

use super::{Context, Options, Phase, hook::Hook, phase::Step};
use crate::{
    engine::undo,
    plan::{DefaultObject, Plan, Selector},
    record::Record,
    report::{Exit, Outcome, Report},
    rules::{Needs, rights},
    safety::{
        fields::{self, Checker, Use},
        preflight,
    },
};

pub async fn run(cx: &Context, options: &Options, signal: impl Future<Output = ()>) -> Report {
    let fields = Checker::default();
    let hook = Hook::new(cx, options, &fields);
    let (mut report, _) = hook.run(work(&hook), signal).await;
    if matches!(report.summary.outcome, Exit::NotDone | Exit::NoAccess) {
        report.summary.next.push(cx.launch.with_plan("try again", &["install"]));
    }
    hook.close("Install", report).await
}

fn wanted(plan: &Plan) -> impl Iterator<Item = &DefaultObject> {
    plan.defaults.iter().filter(|default| !default.retired)
}

/// The selectors of the other phases. At uninstall it would be too late to mend the chart.
fn later_selectors(plan: &Plan) -> impl Iterator<Item = &Selector> {
    plan.teardown_selectors().chain(plan.sidecar_selectors())
}

async fn work(hook: &Hook<'_>) -> Outcome {
    let Hook { cx, options, runner, rights_due, .. } = hook;
    let Context { cluster, plan, store, .. } = cx;
    if !options.dry_run {
        let mut needs = Needs::new(plan);
        needs.own(rights::STATE).own(rights::RECORD);
        for default in wanted(plan) {
            needs.on(rights::CREATE, &defaults::served_selector(cluster, default).await);
        }
        preflight::permissions(cluster, &needs, *rights_due).await?;
    }
    let record = &cluster.retry(async || store.read().await).await?.unwrap_or_default();
    let check = async {
        preflight::selectors(cluster, plan, later_selectors(plan)).await?;
        sound_conditions(hook, record).await.map(drop)
    };
    let create = |default| match options.dry_run {
        true => Step::chore(defaults::preview(cluster, store, plan, default)),
        false => Step::chore(defaults::establish(cluster, store, plan, default)),
    };
    let mut steps = vec![Step::chore(reopen(cx, options)), Step::chore(note_conditions(hook, record))];
    steps.extend(wanted(plan).map(create));
    // A kind that was missing at first may have come by now.
    steps.push(Step::chore(preflight::selectors_or_warn(cluster, plan, later_selectors(plan))));
    steps.push(Step::chore(note_conditions(hook, record)));
    runner.run(Phase { checks: vec![check.boxed_local()], steps, ..Phase::of(cx, [], &[]) }, record).await
}

async fn sound_conditions(hook: &Hook<'_>, record: &Record) -> Outcome<BTreeSet<String>> {
    let Context { cluster, plan, .. } = &hook.cx;
    Ok(hook.fields.require(cluster, &plan.namespace, &fields::of_plan(plan), &record.conditions).await?.sound)
}

/// Records the conditions that fit the cluster now. If a CRD later drops a field that one of them
/// names, the plan is still known to have no slip there.
async fn note_conditions(hook: &Hook<'_>, record: &Record) -> Outcome {
    let Context { cluster, plan, store, .. } = &hook.cx;
    let digests = |Use(selector, _): Use| -> Vec<_> {
        selector.filter.conditions().iter().map(|condition| fields::digest(&selector.resource, condition)).collect()
    };
    let planned: BTreeSet<_> = fields::of_plan(plan).into_iter().flat_map(digests).collect();
    let sound = sound_conditions(hook, record).await?;
    if !hook.options.dry_run {
        let note = |record: &mut Record| record.conditions = &(&record.conditions & &planned) | &sound;
        cluster.retry(async || store.update(note).await).await?;
    }
    Ok(())
}

/// Takes over the record, puts back what a teardown replaced, and only then lifts its mark.
async fn reopen(cx: &Context, options: &Options) -> Outcome {
    let (Context { cluster, plan, store, launch, .. }, dry_run) = (cx, options.dry_run);
    let is_hook = options.job.is_some() && !dry_run;
    if is_hook {
        // This puts the run on the record, so that a teardown Job whose pod has yet to start gives way.
        cluster.await_fence().await?;
    }
    let config_map = cluster.retry(async || store.plan_config_map().await).await?;
    if let (Some(owner), false) = (&config_map, dry_run) {
        cluster.retry(async || store.hand_to(owner).await).await?;
        if is_hook {
            witness::leave(cluster, store, plan, owner).await;
        }
    }
    let record = cluster.retry(async || store.read().await).await?.unwrap_or_default();
    for warning in drift::warnings(plan, launch, &record, config_map.as_ref()) {
        cluster.reporter().warn(warning);
    }
    undo::restore(cluster, store, &record.replaced, dry_run).await?;
    if !dry_run {
        cluster.retry(async || store.update(|record| drift::settle(plan, record)).await).await?;
    }
    if record.teardown.is_some() {
        cluster.reporter().note(if dry_run { "would call off the teardown" } else { "called off the teardown" });
    }
    Ok(())
}
