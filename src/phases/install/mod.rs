//! `bookend install`: undoes an unfinished teardown, creates the defaults in order, and runs its stages.

mod defaults;
mod drift;
mod witness;

use std::collections::BTreeSet;

use futures::FutureExt;

use super::{
    Context, Options, Phase, certificates::Certificates, handover, hook::HookRun, installation, interim, phase::Step,
    rescue, retry, skip::Skipped,
};
use crate::{
    engine::verbs::Trigger,
    managed::defaults::Owned,
    plan::{DefaultObject, Guards, Mode, Plan, Selector},
    record::Record,
    report::{Exit, Outcome, Report},
    rules::{Needs, rights},
    safety::{
        fields::{self, Checker},
        manifest, preflight,
    },
};

pub async fn run(cx: &Context, options: &Options, signal: impl Future<Output = ()>) -> Report {
    let cx = &cx.triggered_by(Trigger::Install);
    let fields = Checker::default();
    let hook = HookRun::new(cx, options, &fields);
    if rescue::of(cx).is_some() && !cx.is_dry_run() {
        // Taking the lock stops a rescue that is still running.
        let (mut report, _) = hook.run(async { Ok(hook.cx.cluster.await_fence().await?) }, signal).await;
        rescue::call_off(cx, &mut report).await;
        return report;
    }
    let (mut report, _) = hook.run(work(&hook), signal).await;
    report.summary.next = retry::steps(&cx.launch, options, &report.summary, &Guards::default());
    hook.close("Install", None, report).await
}

fn wanted(plan: &Plan) -> impl Iterator<Item = &DefaultObject> {
    plan.defaults.iter().filter(|default| !default.retired)
}

/// The selectors of the other phases. At uninstall it would be too late to mend the chart.
fn later_selectors(plan: &Plan) -> impl Iterator<Item = &Selector> {
    plan.teardown_selectors().chain(plan.sidecar_selectors())
}

async fn work(hook: &HookRun<'_>) -> Outcome {
    let HookRun { cx, options, rights_due, .. } = hook;
    let Context { cluster, plan, store, .. } = cx;
    let skipped = Skipped::new(&options.skip, &Guards::default(), &plan.install.stages)?;
    if !cx.is_dry_run() {
        let mut needs = Needs::new(plan);
        needs.own(rights::STATE).own(rights::RECORD).certificates(Mode::Install);
        for default in wanted(plan) {
            needs.default(default, &defaults::served_selector(cluster, default).await);
        }
        preflight::permissions(cluster, &needs, *rights_due).await?;
    }
    let record = &cluster.retry(async || store.read().await).await?.unwrap_or_default();
    let check = async {
        preflight::selectors(cluster, plan, later_selectors(plan)).await?;
        let crds = plan.deleted_crds();
        if !crds.is_empty() {
            let config_map = cluster.retry(async || store.plan_config_map().await).await?;
            manifest::check(cluster, plan, crds, config_map.as_ref(), Exit::BadInput).await?;
        }
        sound_conditions(hook, record).await.map(drop)
    };
    let certificates = &Certificates::for_install(cx, options).await;
    let create = |default| {
        Step::builtin(async move {
            defaults::establish(cluster, store, plan, default).await?;
            certificates.inject_default(cluster, default).await
        })
    };
    let owned = Owned::planned(plan, record);
    let coming: Vec<_> =
        plan.install.stages.iter().filter(|it| it.is_undone() && !skipped.contains(&it.name)).collect();
    let mut steps = vec![Step::builtin(reopen(cx, options)), Step::builtin(note_conditions(hook, record))];
    steps.push(Step::builtin(certificates.inject(cluster)));
    steps.extend(wanted(plan).map(create));
    // A kind that was missing at first may have come by now.
    steps.push(Step::builtin(preflight::selectors_or_warn(cluster, plan, later_selectors(plan))));
    steps.push(Step::builtin(note_conditions(hook, record)));
    if !cx.is_dry_run() {
        // This follows the defaults. By then the operator is up, and there is an object to try its webhook on.
        steps.push(Step::builtin(settle_conversions(cx, true)));
        steps.push(Step::builtin(interim::await_starts(cx, record)));
    }
    if !coming.is_empty() {
        steps.push(Step::builtin(handover::update(cx, &options.accounts, &coming).map(Ok)));
    }
    steps.extend(Phase::of(cx, &plan.install.stages, &owned).steps);
    let phase = Phase {
        checks: vec![check.boxed_local()],
        steps,
        skipped,
        rights: Some((Needs::new(plan), *rights_due)),
        ..Phase::of(cx, [], &[])
    };
    let mut runner = hook.runner();
    let outcome = runner.run(phase, record).await;
    if runner.has_begun() {
        handover::update(&hook.overtime(), &options.accounts, &[]).await;
    }
    outcome
}

/// Finishes the moves of storage versions that this revision began, or else calls off those of another.
async fn settle_conversions(cx: &Context, of_this_revision: bool) -> Outcome {
    let mut record = cx.cluster.retry(async || cx.store.read().await).await?.unwrap_or_default();
    record.conversions.retain(|_, entry| cx.launch.may_be_revision(entry.revision.as_deref()) == of_this_revision);
    interim::settle_conversions(cx, &record, of_this_revision).await
}

async fn sound_conditions(hook: &HookRun<'_>, record: &Record) -> Outcome<BTreeSet<String>> {
    let Context { cluster, plan, .. } = &hook.cx;
    Ok(hook.fields.require(cluster, &plan.namespace, &fields::of_plan(plan), &record.conditions).await?.sound)
}

/// Records the conditions that fit the cluster now. If a CRD later drops a field that one of them
/// names, the plan is still known to have no mistake there.
async fn note_conditions(hook: &HookRun<'_>, record: &Record) -> Outcome {
    let Context { cluster, plan, store, .. } = &hook.cx;
    let planned = fields::digests(fields::of_plan(plan));
    let sound = sound_conditions(hook, record).await?;
    let note = |record: &mut Record| record.conditions = &(&record.conditions & &planned) | &sound;
    cluster.retry(async || store.update(note).await).await?;
    Ok(())
}

/// Takes over the record, puts back what a teardown replaced, and only then lifts its mark.
async fn reopen(cx: &Context, options: &Options) -> Outcome {
    let Context { cluster, plan, store, launch, .. } = cx;
    if options.job.is_some() {
        // This puts the run on the record, so that a teardown Job whose pod has yet to start gives way.
        cluster.await_fence().await?;
    }
    let config_map = cluster.retry(async || store.plan_config_map().await).await?;
    if let Some(owner) = &config_map
        && !cx.is_dry_run()
    {
        cluster.retry(async || store.hand_to(owner).await).await?;
        if let Some(job) = &options.job {
            witness::leave(cluster, store, plan, owner).await;
            cluster.retry(async || installation::note_install(cx, owner, job).await).await?;
        }
    }
    let record = cluster.retry(async || store.read().await).await?.unwrap_or_default();
    for warning in drift::warnings(plan, launch, &record, config_map.as_ref()) {
        cluster.reporter().warn(warning);
    }
    interim::restore(cx, record.replaced.iter(), &Vec::from_iter(plan.written_stages())).await?;
    if !cx.is_dry_run() {
        settle_conversions(cx, false).await?;
        cluster.retry(async || store.update(|record| drift::settle(plan, record)).await).await?;
    }
    if record.is_torn_down() {
        cluster.reporter().note(if cx.is_dry_run() {
            "would call off the teardown"
        } else {
            "called off the teardown"
        });
    }
    Ok(())
}
