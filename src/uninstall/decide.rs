//! Turns the evidence into two plans: one for before Helm's uninstall, and one for after it. All of it is pure.

use std::collections::BTreeSet;

use super::{
    evidence::Evidence,
    fates::{Fates, Spared},
    finalizers,
    journal::{self, Journal},
    leftovers::Leftovers,
    preview, purge,
    stages::{CRDS, DEAD_WEBHOOKS, HOOKS, NAMESPACES, by_name, stage},
};
use crate::{
    attribution::operator::registrations::Owner,
    helm::release::Source,
    inventory::snapshot::SnapshotEntry,
    plan::{
        Duration, Resource, Selector, Stage, Verb, known,
        names::{HELM_HOOK, HELM_NAMESPACE_ANNOTATION, HELM_POLICY_ANNOTATION, HELM_RELEASE_ANNOTATION},
    },
    plan_writer::{Entry, Is, NotedStage, PlanWriter},
    report::{LISTED, ObjectRef, Outcome},
};

pub struct Decision {
    /// The plan for while the operator is still there, as YAML.
    pub before: String,
    pub journal: Journal,
}

fn references<'a>(entries: &'a [&SnapshotEntry]) -> impl Iterator<Item = ObjectRef> + 'a {
    entries.iter().map(|entry| entry.reference())
}

fn written(stages: &[NotedStage]) -> Outcome<String> {
    let mut writer = PlanWriter::default();
    writer.line(0, "version: 1");
    writer.line(0, "teardown:");
    writer.line(2, "onFailure: fail");
    let sure = |stage: &NotedStage| {
        let entries = stage.entries.iter().filter(|it| it.sure).map(|it| Entry::sure("", it.selector.clone()));
        NotedStage { note: String::new(), entries: entries.collect(), ..stage.clone() }
    };
    writer.stages(2, &Vec::from_iter(stages.iter().map(sure)));
    writer.finish()
}

fn before_helm(evidence: &Evidence) -> Vec<NotedStage> {
    let Evidence { survey, parts, .. } = evidence;
    let release = &survey.release;
    let is_served =
        |service| survey.operator.components.iter().any(|it| it.has_ready_pod && it.services.contains(service));
    let mut stages = Vec::new();
    if !survey.registrations.iter().all(|it| is_served(&it.service)) {
        // An operator that is running may undo it.
        let timeout = Some(Duration::seconds(10));
        let stage = Stage { name: DEAD_WEBHOOKS.into(), optional: true, timeout, ..Stage::default() };
        stages.push(NotedStage { stage, ..parts.disarm.clone() });
    }
    if evidence.is_at_work {
        stages.extend(purge::with_the_operator(evidence));
    }
    // The chart's own hook may count on its objects, or delete them in an order of its own.
    if evidence.is_at_work && release.pre_delete_weight.is_none() && release.teardown_hooks.is_empty() {
        stages.push(parts.chart_objects.clone().set(Stage::default()));
    }
    stages
}

fn after_helm(evidence: &Evidence, fates: &Fates, releases: Vec<NotedStage>, leftovers: &Leftovers) -> Vec<NotedStage> {
    let Evidence { survey, parts, .. } = evidence;
    let release = &survey.release;
    let unless_kept = |selector: Selector| selector.with_annotation(HELM_POLICY_ANNOTATION, Is::absent());
    let is_ours = |selector: Selector| {
        unless_kept(selector)
            .with_annotation(HELM_RELEASE_ANNOTATION, Is::equal(&*release.name))
            .with_annotation(HELM_NAMESPACE_ANNOTATION, Is::equal(&*release.namespace))
    };
    // Helm has deleted these already, but for what only an earlier revision has.
    let is_aggregated = |it: &ObjectRef| {
        it.resource == known::CLUSTER_ROLES && release.aggregated_roles.iter().any(|role| role.name == it.name)
    };
    let first = references(&fates.deleted).filter(|it| it.resource.is_one_of(&known::WORKLOADS) || is_aggregated(it));
    let mut stages = vec![
        stage("workloads", Verb::Delete, by_name(first).map(is_ours)),
        stage("pods", Verb::Wait, evidence.controllers_pods()),
        parts.disarm.clone(),
    ];
    stages.extend(releases);
    stages.push(stage("templates", Verb::Delete, by_name(references(&fates.deleted)).map(is_ours)));
    stages.push(purge::without_the_operator(evidence));
    stages.extend(leftovers.stages().into_iter().chain(parts.keys.clone()));

    let (jobs, rights): (Vec<_>, _) =
        leftovers.delete_hooks().into_iter().partition(|hook| hook.resource.is_one_of(&[known::JOBS, known::PODS]));
    let is_hook = |selector: Selector| unless_kept(selector).with_annotation(HELM_HOOK, Is::present());
    stages.push(stage(HOOKS[0], Verb::Delete, by_name(jobs).map(is_hook)));
    stages.push(stage(HOOKS[1], Verb::Delete, by_name(rights).map(is_hook)).skip_if(parts.peers.clone()));

    // An earlier try by Helm alone may have had Kubernetes make an aggregated role anew, with nothing but its name.
    let is_bare = |it: Selector| it.with("aggregationRule", Is::absent()).with("metadata.labels", Is::absent());
    stages.push(stage(
        "bare-roles",
        Verb::Delete,
        by_name(references(&fates.deleted).filter(is_aggregated)).map(is_bare),
    ));

    let is_in_the_way = |entry: &&&SnapshotEntry| {
        !entry.traits.finalizers.is_empty() || fates.emptied.iter().any(|it| entry.namespace() == Some(&it.name))
    };
    let collected = fates.collected.iter().filter(is_in_the_way).map(|entry| entry.reference());
    stages.push(stage("dependents", Verb::Wait, by_name(collected)));

    // A hook may yet delete what a CRD holds, so each is looked at when its turn comes.
    let in_use =
        fates.spared.iter().filter(|(it, why)| matches!(why, Spared::HasContents(_)) && *it.resource() == known::CRDS);
    let holders = references(&fates.emptied).chain(in_use.map(|(entry, _)| entry.reference()));
    let (crds, namespaces): (Vec<_>, _) = holders.partition(|it| it.resource == known::CRDS);
    let purged = purge::kinds(evidence).map(|crd| ObjectRef {
        resource: Resource::known(known::CRDS),
        namespace: None,
        name: crd.resource.to_string(),
    });
    let each = |objects: Vec<ObjectRef>| objects.into_iter().flat_map(|object| by_name([object]));
    let containers = [
        stage(CRDS[0], Verb::Delete, each(purged.collect())),
        stage(CRDS[1], Verb::Delete, each(crds).map(is_ours)),
        stage(NAMESPACES, Verb::Delete, each(namespaces)),
    ];
    stages.extend(containers.map(|stage| stage.skip_if(parts.peers.clone())));
    stages
}

pub fn decide(evidence: &Evidence, purge: bool) -> Outcome<Decision> {
    let survey = &evidence.survey;
    let fates = Fates::of(evidence, &evidence.now, purge);
    let leftovers = Leftovers::of(evidence, purge);
    let (releases, doubtful) = finalizers::stages(evidence);
    let converted = survey.kinds.crds.iter().filter(|crd| crd.converter.is_some());
    let may_stay = survey.registrations.iter().filter(|it| it.is_shared || it.owner != Owner::Chart(Source::Template));
    let journal = Journal {
        version: journal::VERSION,
        deployed: survey.release.info.last_deployed,
        witnesses: fates.witnesses(),
        plan: written(&after_helm(evidence, &fates, releases, &leftovers))?,
        anchored: BTreeSet::new(),
        converted: converted.map(|crd| crd.resource.to_string()).collect(),
        callers: may_stay.map(|it| it.object.clone()).collect(),
        doubtful,
        terminating: references(&fates.terminating).take(LISTED).collect(),
        proposals: leftovers.proposals(),
        purged: preview::what_is_purged(evidence),
        purge,
    };
    Ok(Decision { before: written(&before_helm(evidence))?, journal })
}
