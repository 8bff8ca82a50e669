//! `bookend test`: installs, upgrades and uninstalls a chart, and proves that this leaves the cluster as it was.
//!
//! Helm does the three, `verify` judges, and `why` explains. `ledger` knows what the run has made, so that
//! `clean_up` can remove that and nothing else.

mod check;
mod clean_up;
mod create;
mod ledger;
mod names;
mod removal;
mod samples;
mod scene;
mod settle;
mod steps;
mod words;

use std::collections::BTreeSet;

use futures::FutureExt;

use self::{
    check::Version,
    ledger::Ledger,
    samples::Sample,
    scene::{Scene, TIME_TO_READ, entry_of},
};
pub use self::{names::Names, samples::Samples, scene::Options, steps::Steps, words::question};
use crate::{
    cluster::{Kind, Query},
    helm::{history::History, upgrade::HelmUpgrade},
    inventory::snapshot::{self, Snapshot},
    plan::known,
    report::{Exit, Failure, Outcome},
    upgrade::{Upgrade, unless},
};

/// The chart under test, and the version to upgrade from.
struct Versions<'a> {
    upgrade: &'a Upgrade<'a>,
    tested: Version<'a>,
    earlier: Option<Version<'a>>,
}

/// `draft` writes the plan into the chart, given the snapshot from before the install.
pub async fn run<'a>(
    upgrade: &'a Upgrade<'a>,
    earlier: Option<&'a HelmUpgrade<'a>>,
    options: &'a Options,
    steps: &mut Steps,
    draft: impl AsyncFnOnce(Snapshot) -> Outcome,
    signal: impl Future<Output = ()> + 'a,
) {
    let signal = signal.boxed_local().shared();
    let checked = unless(signal.clone(), prepare(upgrade, earlier, options));
    let Some((versions, ledger)) = steps.run(steps::CHECK, checked).await else { return };
    let mut scene = Scene::new(upgrade.helm.cluster, options, signal, ledger);

    let mut installed = None;
    Box::pin(exercise(&mut scene, &versions, steps, draft, &mut installed)).await;
    let all = ["install", "samples", "upgrade", "draft", "uninstall", "verify", "reinstall"];
    steps.skip_the_rest(&Vec::from_iter(all.into_iter().filter(|step| options.is_drafting || *step != "draft")));

    let mut next = Vec::new();
    steps.run("clean-up", scene.clean_up(installed, &mut next)).await;
    steps.next = next;
}

/// The check, which changes nothing.
async fn prepare<'a>(
    upgrade: &'a Upgrade<'a>,
    earlier: Option<&'a HelmUpgrade<'a>>,
    options: &Options,
) -> Outcome<(Versions<'a>, Ledger)> {
    let cluster = &upgrade.helm.cluster.within(options.timeout.max(TIME_TO_READ));
    let tested = Version::render(&upgrade.helm, None).await?;
    let earlier = match earlier {
        Some(helm) => Some(Version::render(helm, None).await?),
        None => None,
    };
    let first = snapshot::take(cluster).await?;
    let mut claims = BTreeSet::new();
    for version in earlier.iter().chain([&tested]) {
        claims.extend(version.claims(cluster, &first).await?);
    }
    check::refuse_what_is_taken(cluster, &first, &options.names, &claims, &options.samples).await?;
    if options.samples.0.is_empty() {
        cluster.reporter().note(words::NO_SAMPLES);
    }
    let mut ledger = Ledger::new(first, options.names.clone(), claims);
    for version in earlier.iter().chain([&tested]) {
        version.workloads(cluster).await?.iter().for_each(|workload| ledger.own.add(workload));
    }
    for resource in known::WITH_ROLLOUTS {
        let query = Query::all(Kind::known(resource), None).whole();
        cluster.fold(&query, |(), workload| ledger.neighbours.add(&workload)).await?;
    }
    Ok((Versions { upgrade, tested, earlier }, ledger))
}

/// The steps between the check and the clean-up, for as long as they make sense.
///
/// `installed` is kept at the version whose release could be uninstalled in good order.
async fn exercise<'v, 'a>(
    scene: &mut Scene<'_>,
    versions: &'v Versions<'a>,
    steps: &mut Steps,
    draft: impl AsyncFnOnce(Snapshot) -> Outcome,
    installed: &mut Option<&'v Version<'a>>,
) -> Option<()> {
    let (options, tested) = (scene.options, &versions.tested);
    let first = versions.earlier.as_ref().unwrap_or(tested);
    let is_for_later = |sample: &&Sample| {
        versions
            .earlier
            .as_ref()
            .is_some_and(|earlier| tested.serves(&sample.kind()) && !earlier.serves(&sample.kind()))
    };
    let (later, early) = options.samples.0.iter().partition(is_for_later);

    let install = async {
        scene.create_release_namespace().await?;
        deploy(scene, first, "install").await
    };
    steps.run("install", install).await?;
    *installed = Some(first);

    let use_it = async {
        scene.create_samples(early).await?;
        scene.settle(first).await
    };
    let before = steps.run("samples", use_it).await?;
    let in_use = steps.run("upgrade", upgrade(scene, versions, later, &before)).await?;
    *installed = Some(tested);

    if options.is_drafting {
        steps.run("draft", unless(scene.signal.clone(), draft(scene.ledger.first.clone()))).await?;
        steps.has_drafted = true;
    }

    let signal = scene.signal.clone();
    let is_interrupted = || signal.clone().now_or_never().is_some();
    let mut removed = None;
    *installed = None;
    let uninstall = async { scene.uninstall(tested, in_use).await.map(|in_use| removed = Some(in_use)) };
    steps.test("uninstall", uninstall, is_interrupted).await;
    steps.test("verify", scene.verify(removed?), is_interrupted).await;

    // Helm would adopt what is still being deleted, and the install would be judged by a race.
    if is_interrupted() || scene.is_held_up {
        return None;
    }
    let reinstall = async {
        deploy(scene, tested, "second install").await?;
        *installed = Some(tested);
        scene.settle(tested).await?;
        scene.await_writable_samples().await
    };
    steps.test("reinstall", reinstall, is_interrupted).await;
    Some(())
}

/// Has Helm install or upgrade, and waits for the release's workloads.
async fn deploy(scene: &Scene<'_>, version: &Version<'_>, task: &str) -> Outcome {
    let outcome = version.helm.run_plain(task, &version.rendering, scene.signal.clone()).await;
    scene.heed_signal()?;
    if outcome.is_err() {
        scene.explain_release().await;
    }
    outcome?;
    scene.await_rollout(version).await
}

/// A chart may have objects only in an upgrade, and Helm deletes whatever has a hook's name.
async fn claim_for_the_upgrade(scene: &mut Scene<'_>, helm: &HelmUpgrade<'_>) -> Outcome {
    let cluster = &scene.cluster.within(TIME_TO_READ);
    let history = History::read(cluster, helm.name, cluster.default_namespace()).await?;
    let claims = Version::render(helm, history.as_ref()).await?.claims(cluster, &scene.ledger.first).await?;
    let wanted = claims.iter().map(|claim| (claim.clone(), words::CHARTS)).collect();
    check::refuse_any_in(&scene.ledger.first, wanted).map_err(Failure::midway)?;
    scene.ledger.claim(claims);
    Ok(())
}

/// Upgrades, and creates the samples that only the new version has kinds for. Returns the cluster as it settled.
async fn upgrade(
    scene: &mut Scene<'_>,
    versions: &Versions<'_>,
    samples: Vec<&Sample>,
    before: &Snapshot,
) -> Outcome<Snapshot> {
    let Versions { upgrade, tested, earlier } = versions;
    unless(scene.signal.clone(), claim_for_the_upgrade(scene, &upgrade.helm)).await?;
    if earlier.is_some() {
        let mut checked = unless(scene.signal.clone(), upgrade.check()).await?;
        unless(scene.signal.clone(), upgrade.show(&mut checked)).await?;
        if checked.needs_bookend() {
            scene.cluster.reporter().warn(words::NEEDS_BOOKEND);
        }
        upgrade.run(&checked, scene.signal.clone()).await.0?;
        scene.await_rollout(tested).await?;
    } else {
        deploy(scene, tested, "upgrade").await?;
    }
    scene.create_samples(samples).await?;
    let now = scene.settle(tested).await?;

    let mut lost = Failure::none(Exit::NotDone);
    for entry in scene.samples.iter().filter_map(|sample| entry_of(before, sample)) {
        let is_gone = now.same(entry).is_none_or(|it| it.traits.deleting.is_some());
        if is_gone && now.is_complete(entry.resource()) && !scene.options.ignore.object(entry) {
            lost.push(words::lost_in_upgrade(entry.reference()));
        }
    }
    lost.into_outcome().map(|()| now)
}
