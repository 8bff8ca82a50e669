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
        preflight,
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
    preflight::permissions(cluster, needs.own(rights::STATE), *rights_due).await?;
    let mut record = cluster.retry(async || store.read_or_do_without().await).await?;
    // A guard here is about the old version, so the CRD may well have dropped its field by now.
    record.conditions.extend(fields::digests(fields::of_guards(guards.clone())));
    let (defaults, migrating) =
        (Owned::planned(plan, &record), migrated(stages.iter().filter(|it| !skipped.contains(&it.name))));
    needs.crds(crds.names());
    let phase = Phase {
        guards,
        checks: vec![crds.rehearse(cluster, &migrating).boxed_local()],
        skipped,
        rights: Some((needs, *rights_due)),
        ..Phase::of(cx, stages, &defaults)
    };
    runner.run(phase, &record).await?;
    // The runner's last look at the stages has to be at the old CRDs.
    crds.apply(cluster, &migrated(plan.written_stages()), options.dry_run).await.map_err(Failure::midway)
}
