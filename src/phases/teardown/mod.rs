//! `bookend teardown`: the guards, a mark on the record, and then the stages in order.

mod allowed;
mod installed;
mod installer;
mod job;
mod next;
mod out_of_reach;
mod reapply;
mod steps;

use futures::FutureExt;

pub use self::installed::with_installed_plan;
use self::{allowed::AllowedWork, steps::TeardownSteps};
use super::{
    Context, Options, Phase, Runner, handover, hook::HookRun, installation, interim, phase::AfterFailure, rescue,
    skip::Skipped,
};
use crate::{
    engine::verbs::{self, Trigger},
    managed::{certificates, defaults::Owned},
    plan::{GUARDS, Guards, Mode, OnFailure, Stage},
    record::Record,
    report::{Exit, Failure, NextStep, Outcome, Problem, Report},
    rules::Needs,
    safety::{fields::Checker, guards, manifest, preflight, proof, stuck},
};

/// How far the work has come. A signal or another run can end it at any point, and the report still needs this.
struct TeardownProgress<'a> {
    runner: Runner<'a>,
    skipped: Skipped,
    is_argo_cds: bool,
    /// What another revision left, and this one cannot remove.
    by_hand: Vec<NextStep>,
}

pub async fn run(cx: &Context, options: &Options, signal: impl Future<Output = ()>) -> Report {
    let fields = Checker::default();
    let hook = HookRun::new(cx, options, &fields);
    let mut progress = TeardownProgress {
        runner: hook.runner(),
        skipped: Skipped::default(),
        is_argo_cds: false,
        by_hand: Vec::new(),
    };
    if cx.plan.teardown.guards().iter().next().is_none() {
        progress.runner.clear();
    }
    let (mut report, has_ended) = hook.run(work(&hook, &mut progress), signal).await;
    if cx.is_dry_run() {
        return report;
    }
    let TeardownProgress { runner, skipped, is_argo_cds, by_hand } = progress;
    if has_ended && is_forgiven(cx.plan.teardown.on_failure, report.summary.outcome, runner.is_cleared()) {
        cx.reporter().warn("the teardown is not done, and the plan says to continue regardless");
        report.summary.exit_code = 0;
    }
    let revision = cx.launch.revision.as_deref().filter(|_| !is_argo_cds);
    let ending = next::Ending { report: &report, skipped: &skipped, revision, has_begun: runner.has_begun() };
    report.summary.next = next::steps(&cx.launch, &cx.plan, options, &ending);
    report.summary.next.extend(by_hand);
    if report.summary.exit_code == 0 && options.job.is_some() {
        cx.store.within(cx.cluster.request_timeout()).remove_if_spent().await;
    }
    if let Some(rescue) = rescue::of(cx).filter(|_| !hook.lock.is_lost()) {
        rescue::finish(cx, rescue, &mut report).await;
        return report;
    }
    hook.close("Teardown", None, report).await
}

/// Whether a run that is not done exits 0, which lets the uninstall go on. It never does so past a
/// guard or a check against losses that has objected or not been heard, which `is_cleared` rules out.
fn is_forgiven(on_failure: OnFailure, outcome: Exit, is_cleared: bool) -> bool {
    on_failure == OnFailure::Continue && is_cleared && matches!(outcome, Exit::NotDone | Exit::NoAccess)
}

async fn work(hook: &HookRun<'_>, progress: &mut TeardownProgress<'_>) -> Outcome {
    let HookRun { cx, options, rights_due, .. } = hook;
    let Context { cluster, plan, store, .. } = cx;
    let mut stages = plan.stages();
    let mut skipped = Skipped::new(&options.skip, &plan.teardown.guards(), &stages)?;
    if cx.parents.trigger == Trigger::FinalShutdown {
        stages = verbs::shutdown_stages(plan).cloned().collect();
    }
    progress.skipped = skipped.clone();
    await_first_rights(hook, &stages, &skipped).await?;

    let config_map = cluster.retry(async || store.plan_config_map().await).await?;
    let config_map = config_map.as_ref();
    progress.is_argo_cds = config_map.is_some_and(proof::is_synced_by_argo_cd);
    let account = options.after_prepare.as_deref();
    let installation = cluster.retry(async || installation::read(cx, config_map, account).await).await?;
    let allowed = match &options.job {
        Some(name) => job::allowed_work(cx, name, options, &installation, *rights_due).await?,
        None => AllowedWork::Teardown,
    };
    if allowed == AllowedWork::Nothing {
        return Ok(());
    }
    if options.job.is_some() {
        installed::confirm(plan, config_map)?;
    }
    skipped.add_annotated(config_map)?;
    progress.skipped = skipped.clone();

    if allowed == AllowedWork::Teardown {
        if let Some(why) = installation.taken_over(cx.launch.release.as_deref())
            && !skipped.contains(GUARDS)
        {
            let problem = Problem::new(why).advise("Tear that release down instead, or add `--skip guards`.");
            return Err(Failure::new(Exit::Refused, problem));
        }
        cluster.confine(installation.bounds(&plan.namespace));
    }
    let record = cluster.retry(async || store.read_or_do_without().await).await?;
    if allowed != AllowedWork::Teardown {
        let mut phase = only_guards(hook, &record, &skipped);
        if allowed == (AllowedWork::CallOff { has_guards: false }) {
            phase.guards = Guards::default();
        }
        progress.runner.run(phase, &record).await?;
        if allowed == AllowedWork::GuardsOnly || cx.is_dry_run() {
            return Ok(());
        }
        if allowed == AllowedWork::BeforeReinstall {
            job::announce_return(cx, &installation).await?;
        }
        interim::call_off(cx, &record).await?;
        handover::end(cx).await;
        // `prepare` may have made them for a release that then never came.
        if matches!(allowed, AllowedWork::CallOff { .. }) {
            certificates::removal::remove(cluster, plan).await?;
        }
        return Ok(());
    }

    let mut defaults = Owned::all(plan, &record);
    let mut by_hand = out_of_reach::finalizers(cx, &record).await;
    if options.job.is_some() {
        by_hand.extend(out_of_reach::set_aside_defaults(cx, &mut defaults, *rights_due).await?);
    }
    progress.by_hand = by_hand;
    let running: Vec<_> = stages.iter().filter(|stage| !skipped.contains(&stage.name)).collect();
    let check_manifest = async |stage: &&Stage| {
        let checked = manifest::check(cluster, plan, plan.crds_deleted_by(stage), config_map, Exit::Refused).await;
        checked.map_err(|failure| failure.in_stage(&stage.name))
    };
    let steps = TeardownSteps::new(hook, &skipped, &record, config_map);
    // A shutdown deletes nothing.
    let removes_secrets = cx.parents.trigger != Trigger::FinalShutdown;
    let mut needs = Needs::new(plan);
    if removes_secrets {
        needs.certificates(Mode::Teardown);
    }
    let phase = Phase {
        rights: Some((needs, *rights_due)),
        checks: running.iter().map(|stage| check_manifest(stage).boxed_local()).collect(),
        steps: steps.around(&stages, &defaults),
        ..only_guards(hook, &record, &skipped)
    };
    progress.runner.run(phase, &record).await?;
    // This is no step of the phase, since the runner's last look at the stages may need the webhook.
    if removes_secrets {
        certificates::removal::remove(cluster, plan).await.map_err(Failure::midway)?;
    }
    if !cx.is_dry_run() {
        if options.keeps_access {
            job::end_kept_access(cluster, plan).await;
        }
        stuck::warn(cluster, plan, |stage| running.iter().any(|it| it.name == stage.name)).await;
    }
    Ok(())
}

/// The teardown with no steps.
fn only_guards<'a>(hook: &'a HookRun<'_>, record: &Record, skipped: &Skipped) -> Phase<'a> {
    let plan = &hook.cx.plan;
    Phase {
        guards: plan.teardown.guards(),
        settled_guards: guards::settled(plan, &record.passed_guards()),
        skipped: skipped.clone(),
        after_failure: match plan.teardown.on_failure {
            OnFailure::Fail => AfterFailure::Stop,
            OnFailure::Continue => AfterFailure::ListRemaining,
        },
        rights: Some((Needs::new(plan), hook.rights_due)),
        ..Phase::of(&hook.cx, [], &[])
    }
}

/// What to skip and what was created are in the cluster, and decide which other rights are
/// needed. If they cannot be read, this names every right that the plan alone shows missing.
async fn await_first_rights(hook: &HookRun<'_>, stages: &[Stage], skipped: &Skipped) -> Outcome {
    let Context { cluster, plan, .. } = &hook.cx;
    let mut needs = hook.first_needs();
    let Err(failure) = preflight::permissions(cluster, &needs, hook.rights_due).await else { return Ok(()) };
    needs.guards(&skipped.leave(plan.teardown.guards()));
    let defaults: Vec<_> = Owned::all(plan, &Record::default()).into_iter().map(|owned| owned.selector).collect();
    for stage in stages.iter().filter(|stage| !skipped.contains(&stage.name)) {
        needs.stage(stage, &defaults);
    }
    Err(preflight::permissions(cluster, &needs, hook.rights_due).await.err().unwrap_or(failure))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn continuing_forgives_a_failure_and_never_a_refusal_or_an_unchecked_guard() {
        for (on_failure, outcome, is_cleared, expected) in [
            (OnFailure::Continue, Exit::NotDone, true, true),
            (OnFailure::Continue, Exit::NoAccess, true, true),
            (OnFailure::Continue, Exit::NotDone, false, false),
            (OnFailure::Continue, Exit::NoAccess, false, false),
            (OnFailure::Continue, Exit::Refused, true, false),
            (OnFailure::Continue, Exit::BadInput, true, false),
            (OnFailure::Continue, Exit::Done, true, false),
            (OnFailure::Fail, Exit::NotDone, true, false),
        ] {
            assert_eq!(
                is_forgiven(on_failure, outcome, is_cleared),
                expected,
                "{on_failure:?} {outcome:?} {is_cleared}"
            );
        }
    }
}
