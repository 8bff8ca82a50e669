//! `bookend prepare`: the guards, a dry run of the CRDs, the stages, and then the CRDs.

use futures::FutureExt;

use super::{Context, Options, Phase, hook::Hook, skip::Skipped};
use crate::{
    engine::verbs::Trigger,
    managed::{crds::Crds, defaults::Owned},
    plan::{Resource, Stage, known},
    report::{Failure, Outcome, Report},
    rules::{Needs, rights},
    safety::{
        fields::{self, Checker},
        preflight, proof,
    },
};

/// `arguments` are those that name the same CRDs again.
pub async fn run(
    cx: &Context,
    options: &Options,
    crds: &Crds,
    arguments: &[&str],
    signal: impl Future<Output = ()>,
) -> Report {
    let (cx, fields) = (&cx.triggered_by(Trigger::Upgrade), Checker::default());
    let hook = Hook::new(cx, options, &fields);
    let (mut report, _) = hook.run(work(&hook, crds), signal).await;
    report.summary.next = hook.ways_forward(&report, &cx.plan.prepare.guards(), arguments);
    // Before a first install, the Job is all there is to leave the report's Event on.
    let store = cx.store.within(cx.cluster.request_timeout());
    let job = match &options.job {
        Some(name) => store.neighbour(known::JOBS, name).await.ok().flatten(),
        None => None,
    };
    hook.close("Prepare", job, report).await
}

fn migrated<'a>(stages: impl IntoIterator<Item = &'a Stage>) -> Vec<&'a Resource> {
    stages.into_iter().flat_map(|stage| &stage.migrate).map(|selector| &selector.resource).collect()
}

async fn work(hook: &Hook<'_>, crds: &Crds) -> Outcome {
    let Hook { cx, options, runner, rights_due, .. } = hook;
    let Context { cluster, plan, store, .. } = cx;
    let (guards, stages) = (plan.prepare.guards(), &plan.prepare.stages);
    let skipped = Skipped::new(&options.skip, &guards, stages)?;
    let mut needs = Needs::new(plan);
    options.job.iter().fold(needs.own(rights::STATE), |needs, job| needs.job(job));
    preflight::permissions(cluster, &needs, *rights_due).await?;
    let is_early = is_before_the_release(cx, options).await?;
    let stages = if is_early { &stages[..] } else { &[] };
    let mut record = cluster.retry(async || store.read_or_do_without().await).await?;
    // A run that is not early takes no lock, since that would stop the install beside it.
    record.run = record.run.filter(|_| is_early);
    // A guard here is about the old version, so the CRD may well have dropped its field by now.
    record.conditions.extend(fields::digests(fields::of_guards(guards.clone())));
    let (defaults, migrating) = (
        Owned::planned(plan, &record),
        migrated(stages.iter().filter(|it| !it.optional && !skipped.contains(&it.name))),
    );
    needs.crds(crds.names());
    let phase = Phase {
        guards,
        checks: vec![crds.rehearse(cluster, &migrating).boxed_local()],
        skipped,
        rights: Some((needs, *rights_due)),
        ..Phase::of(cx, stages, &defaults)
    };
    runner.run(phase, &record).await?;
    if !migrating.is_empty() && !options.dry_run {
        // The stage may have been skipped, and then none of the CRDs is to change.
        crds.rehearse(cluster, &[]).await.map_err(Failure::midway)?;
    }
    let cluster = &if is_early { cluster.clone() } else { cluster.unfenced() };
    // This is no step of the phase, since the runner's last look at the stages has to be at the old CRDs.
    crds.apply(cluster, &migrated(plan.written_stages()), options.dry_run).await.map_err(Failure::midway)
}

/// A tool that does not know hooks starts the Job beside the new release, which its stages would then hit.
async fn is_before_the_release(cx: &Context, options: &Options) -> Outcome<bool> {
    let Some(name) = &options.job else { return Ok(true) };
    let read = async || tokio::try_join!(cx.store.neighbour(known::JOBS, name), cx.store.plan_config_map());
    let (job, plan) = cx.cluster.retry(read).await?;
    let Some(creator) = job.as_ref().and_then(|job| proof::blind_creator(job, plan.as_ref())) else { return Ok(true) };
    if !cx.plan.prepare.stages.is_empty() {
        cx.reporter().warn(format!(
            "no stage is run, since {creator} does not run this Job before the release. Run `bookend prepare` yourself before you apply"
        ));
    }
    Ok(false)
}
