//! What `--purge` takes, and in which stages. All of it is pure.

use super::{
    evidence::Evidence,
    stages::{PURGE, stage},
};
use crate::{
    attribution::{
        identity::{brand, has_brand},
        operator::kinds::CustomKind,
    },
    helm::{records, release::Source},
    inventory::snapshot::SnapshotEntry,
    plan::{
        Selector, Stage, Verb, known,
        names::{HELM_NAMESPACE_ANNOTATION, HELM_POLICY_ANNOTATION, HELM_RELEASE_ANNOTATION, PLAN_LABEL},
    },
    plan_writer::{Is, NotedStage},
    report::ObjectRef,
};

/// Why a kind of the release is not purged.
pub enum Objection<'a> {
    AnothersCrd,
    /// Nothing shows that the CRD came with this chart.
    WasThereBefore,
    Followed(&'a ObjectRef),
    /// The release only uses it.
    NotItsOwn,
}

/// Whether another release has the CRD, and is still installed.
fn is_anothers(evidence: &Evidence, crd: &CustomKind) -> bool {
    let now = &evidence.now;
    let Some(live) = now.get(known::CRDS, None, crd.resource.as_str()) else { return false };
    let owner = live.traits.release.as_deref().unwrap_or_default();
    // Flux may store a release in any namespace.
    let is_of_flux = live.traits.labels.contains_key("helm.toolkit.fluxcd.io/name");
    let is_its_record = |entry: &SnapshotEntry| {
        records::release_of(&entry.name).is_some_and(|name| {
            entry.traits.release.as_deref() == Some(owner) || (is_of_flux && owner.rsplit('/').next() == Some(name))
        })
    };
    crd.is_anothers && now.entries().iter().any(is_its_record)
}

pub fn objection<'a>(evidence: &'a Evidence, crd: &CustomKind) -> Option<Objection<'a>> {
    let survey = &evidence.survey;
    // Helm installs a template only if it is the release's, and leaves a CRD of `crds/` that is there already.
    let is_named_after_it = brand(&survey.release.chart_name).is_some_and(|it| has_brand(crd.resource.group(), it));
    let came_with_it = match crd.source {
        Some(Source::Template | Source::Kept) => true,
        Some(_) => crd.is_new || is_named_after_it,
        None => crd.is_new || (crd.is_anothers && is_named_after_it),
    };
    match evidence.follower_of(&crd.resource) {
        _ if is_anothers(evidence, crd) => Some(Objection::AnothersCrd),
        _ if !survey.is_own_kind(&crd.resource) => Some(Objection::NotItsOwn),
        Some(follower) => Some(Objection::Followed(follower)),
        None => (!came_with_it).then_some(Objection::WasThereBefore),
    }
}

pub fn kinds(evidence: &Evidence) -> impl Iterator<Item = &CustomKind> {
    evidence.survey.kinds.crds.iter().filter(|crd| objection(evidence, crd).is_none())
}

fn everything(crd: &CustomKind) -> Selector {
    Selector::everywhere(&crd.resource, crd.scope).with_annotation(HELM_POLICY_ANNOTATION, Is::absent())
}

/// Selects all objects but the chart's own, which its hooks may count on.
fn not_the_charts(evidence: &Evidence, crd: &CustomKind) -> [Selector; 2] {
    let release = &evidence.survey.release;
    let all = everything(crd).with_label(PLAN_LABEL, Is::absent());
    [
        all.clone().with_annotation(HELM_RELEASE_ANNOTATION, !Is::equal(&*release.name)),
        all.with_annotation(HELM_RELEASE_ANNOTATION, Is::equal(&*release.name))
            .with_annotation(HELM_NAMESPACE_ANNOTATION, !Is::equal(&*release.namespace)),
    ]
}

/// The stages for while the operator is at work. None of them takes a finalizer off.
pub fn with_the_operator(evidence: &Evidence) -> Vec<NotedStage> {
    let identity = &evidence.survey.identity;
    let versions = Vec::from_iter(identity.groups.iter().map(|group| format!("{group}/*")));
    let (mut first, mut users, mut rest) = (Vec::new(), Vec::new(), Vec::new());
    for crd in kinds(evidence) {
        let unowned = evidence.now.of_resource(crd.resource.as_str()).filter(|entry| entry.owners.is_empty());
        let by_the_operator =
            |authors: &[String]| !authors.is_empty() && authors.iter().all(|it| identity.may_write_as(it));
        let defaults: Vec<_> = unowned.filter(|it| by_the_operator(&it.traits.authors)).map(|it| &it.name).collect();
        for selector in not_the_charts(evidence, crd) {
            let mut theirs = selector.clone();
            if !defaults.is_empty() {
                theirs = theirs.with("metadata.name", !Is::any_of(&defaults));
            }
            first.push(theirs.clone().with("metadata.ownerReferences[*].apiVersion", !Is::like(&versions)));
            users.push(theirs.with("metadata.ownerReferences", Is::absent()));
            rest.push(selector);
        }
    }
    let going = kinds(evidence).map(|crd| everything(crd).with("metadata.deletionTimestamp", Is::present()));
    // The operator may make its own objects again, or refuse to let them go. Those go after it.
    let optional = Stage { optional: true, ..Stage::default() };
    let stages = [
        // A user's object may wait for one that the operator has made for a Job or an Ingress, and would make again.
        stage(&format!("{PURGE}-together"), Verb::Delete, first).set(optional.clone()),
        stage(PURGE, Verb::Delete, users),
        stage(&format!("{PURGE}-operators"), Verb::Delete, rest).set(optional),
        stage(&format!("{PURGE}-clean-up"), Verb::Wait, going),
    ];
    stages.map(|stage| stage.skip_if(evidence.parts.peers.clone())).into()
}

/// The stage for once the operator and its finalizers are gone.
pub fn without_the_operator(evidence: &Evidence) -> NotedStage {
    let objects = kinds(evidence).map(everything);
    stage(&format!("{PURGE}-rest"), Verb::Delete, objects).skip_if(evidence.parts.peers.clone())
}
