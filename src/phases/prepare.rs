//! `bookend prepare`: the guards, a dry run of the CRDs, the certificates, the stages, and then the CRDs.

use std::pin::pin;

use futures::FutureExt;

use super::{
    Context, Options, Phase,
    certificates::{self, Certificates},
    closing, handover,
    hook::{HookRun, TIDYING_TIME},
    installation, interim,
    phase::Step,
    retry,
    skip::Skipped,
};
use crate::{
    cluster::Result,
    engine::verbs::Trigger,
    managed::{
        crds::{Applier, Crds, ReleaseHistory},
        defaults::Owned,
    },
    plan::{Guards, Mode, Stage, known},
    record::Record,
    report::{Exit, Failure, Outcome, Report},
    rules::Needs,
    safety::{
        crds::forecast,
        fields::{self, Checker},
        preflight, proof,
    },
};

/// Before a rollback there are no guards and no stages, and the CRDs keep their schemas.
pub async fn run(
    cx: &Context,
    options: &Options,
    crds: &Crds,
    is_rollback: bool,
    signal: impl Future<Output = ()>,
) -> Report {
    let cx = &cx.triggered_by(Trigger::Prepare);
    let fields = Checker::default();
    let hook = HookRun::new(cx, options, &fields);
    let applier = Applier {
        crds,
        plan: &cx.plan,
        store: &hook.cx.store,
        revision: cx.launch.revision.as_deref(),
        is_rollback,
        cleared: Default::default(),
    };
    // Helm ends the Job when its own timeout runs out, and there is then just as much to put back.
    let signal = signal.shared();
    let interrupted = signal.clone().map(|()| closing::interrupted());
    let last_call = signal.then(|()| tokio::time::sleep(TIDYING_TIME));
    let (mut report, has_ended) = hook.run(work(&hook, &applier, interrupted), last_call).await;
    report.summary.next = retry::steps(&cx.launch, options, &report.summary, &cx.plan.prepare.guards());
    let store = cx.store.within(cx.cluster.request_timeout());
    if has_ended && report.summary.outcome != Exit::Done {
        store.remove_if_spent().await;
    }
    // Before a first install, the Job is all there is to leave the report's Event on.
    let job = match &options.job {
        Some(name) => store.neighbour(known::JOBS, name).await.ok().flatten(),
        None => None,
    };
    hook.close("Prepare", job, report).await
}

async fn work(hook: &HookRun<'_>, crds: &Applier<'_>, interrupted: impl Future<Output = Failure>) -> Outcome {
    let HookRun { cx, options, .. } = hook;
    let mut interrupted = pin!(interrupted);
    let start = tokio::select! {
        start = start(hook, crds) => start?,
        failure = &mut interrupted => return Err(failure),
    };
    let Some(start) = start else { return Ok(()) };
    let is_early = start.is_early;
    let mut outcome = tokio::select! {
        outcome = attempt(hook, crds, start) => outcome,
        failure = interrupted => Err(failure),
    };
    if cx.is_dry_run() {
        return outcome;
    }
    if is_early {
        let cx = &hook.overtime();
        if let Err(failure) = &mut outcome {
            // Helm applies nothing now, so no install hook is going to undo any of it.
            let record = cx.store.read().await.ok().flatten().unwrap_or_default();
            if let Err(more) = interim::call_off(cx, &record).await {
                failure.merge(more.midway());
            }
        }
        handover::update(cx, &options.accounts, &[]).await;
    }
    let has_changed = cx.reporter().changes() > 0;
    outcome.map_err(|failure| if has_changed { failure.midway() } else { failure })
}

/// What is found out before anything is changed.
struct Start<'a> {
    skipped: Skipped,
    needs: Needs<'a>,
    /// Whether this runs before the release is applied, and not beside it.
    is_early: bool,
}

/// `None` where there is nothing to do.
async fn start<'a>(hook: &'a HookRun<'_>, crds: &Applier<'_>) -> Outcome<Option<Start<'a>>> {
    let HookRun { cx, options, rights_due, .. } = hook;
    let prepare = &cx.plan.prepare;
    let skipped = Skipped::new(&options.skip, &prepare.guards(), &prepare.stages)?;
    let mut needs = hook.first_needs();
    preflight::permissions(&cx.cluster, &needs, *rights_due).await?;
    let blind_creator = blind_creator(cx, options).await?;
    if let Some(creator) = &blind_creator {
        if crds.is_rollback {
            return Ok(None);
        }
        if !prepare.stages.is_empty() {
            cx.reporter().warn(format!(
                "no stage is run, since {creator} does not run this Job before the release. Run `bookend prepare` yourself before you apply"
            ));
        }
    }
    needs.crds(crds.crds.names()).certificates(Mode::Prepare);
    Ok(Some(Start { skipped, needs, is_early: blind_creator.is_none() }))
}

async fn attempt(hook: &HookRun<'_>, crds: &Applier<'_>, start: Start<'_>) -> Outcome {
    let Start { skipped, needs, is_early } = start;
    let HookRun { cx, options, rights_due, .. } = hook;
    let Context { cluster, plan, store, .. } = cx;
    let guards = if crds.is_rollback { Guards::default() } else { plan.prepare.guards() };
    let stages = if is_early && !crds.is_rollback { &plan.prepare.stages[..] } else { &[] };
    let mut record = cluster.retry(async || store.read_or_do_without().await).await?;
    // A run that is not early takes no lock, since that would stop the install beside it.
    record.run = record.run.filter(|_| is_early);
    let writer = &if is_early { cluster.clone() } else { cluster.unfenced() };
    // A guard here is about the old version, so the CRD may well have dropped its field by now.
    record.conditions.extend(fields::digests(fields::of_guards(guards.clone())));
    let coming: Vec<&Stage> = stages.iter().filter(|stage| !skipped.contains(&stage.name)).collect();
    let certain: Vec<_> = coming.iter().copied().filter(|stage| !stage.optional).collect();
    let migrating: Vec<_> = certain.iter().flat_map(|stage| &stage.migrate).map(|it| &it.resource).collect();
    let defaults = Owned::planned(plan, &record);
    let forecast = |object| forecast(&certain, &plan.namespace, object);
    let is_upgrade_hook = is_early && options.job.is_some() && !crds.is_rollback;
    let history = if is_upgrade_hook { cluster.retry(async || history(cx, &record).await).await? } else { None };
    let history = history.as_ref();
    crds.crds.warn_of_the_rest(cx.reporter());
    let certificates = Certificates::for_prepare(cx, options).await;
    let mut checks = vec![crds.rehearse(cluster, &migrating, &forecast, history).boxed_local()];
    if !crds.is_rollback {
        checks.push(certificates.check(cluster).boxed_local());
    }
    let mut steps = vec![Step::builtin(crds.claim(writer))];
    if is_early && record.installed.is_some() {
        steps.push(Step::builtin(certificates::note(cx)));
    }
    steps.push(Step::builtin(certificates.issue(writer)));
    if coming.iter().any(|stage| stage.is_undone()) {
        steps.push(Step::builtin(handover::update(cx, &options.accounts, &coming).map(Ok)));
    }
    steps.extend(Phase::of(cx, stages, &defaults).steps);
    let phase = Phase { guards, checks, steps, skipped, rights: Some((needs, *rights_due)), ..Phase::of(cx, [], &[]) };
    hook.runner().run(phase, &record).await?;
    if cx.is_dry_run() {
        return crds.preview(cluster).await;
    }
    if !coming.is_empty() {
        // A stage may have skipped itself or left something, and then none of the CRDs is to change.
        crds.rehearse(cluster, &[], &Some, history).await?;
    }
    // This is no step of the phase, since the runner's last look at the stages has to be at the old CRDs.
    crds.apply(writer, history).await
}

/// `None` unless Helm has installed the release before.
async fn history(cx: &Context, record: &Record) -> Result<Option<ReleaseHistory>> {
    let Some(config_map) = cx.store.plan_config_map().await?.filter(|it| it.helm_release().is_some()) else {
        return Ok(None);
    };
    let mut finished = None;
    if !record.retiring.is_empty() {
        let installation = installation::read(cx, Some(&config_map), None).await?;
        let revision = record.installed.as_ref().and_then(|installed| installed.revision.clone());
        finished = revision.filter(|revision| !installation.may_have_failed(Some(revision)));
    }
    Ok(Some(ReleaseHistory { config_map, retiring: record.retiring.clone(), finished }))
}

/// A tool that does not know hooks starts the Job beside the new release, which its stages would then hit.
async fn blind_creator(cx: &Context, options: &Options) -> Outcome<Option<String>> {
    let Some(name) = &options.job else { return Ok(None) };
    let read = async || tokio::try_join!(cx.store.neighbour(known::JOBS, name), cx.store.plan_config_map());
    let (job, plan) = cx.cluster.retry(read).await?;
    Ok(job.as_ref().and_then(|job| proof::blind_creator(job, plan.as_ref())).map(str::to_owned))
}
