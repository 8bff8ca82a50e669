//! Turns a survey into two plans: one for before Helm's uninstall, and one for after it. All of it is pure.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{
    fates::Fates,
    journal::{self, Journal, Proposal},
    words,
};
use crate::{
    attribution::{
        identity::has_word,
        operator::{kinds::CustomKind, survey::Survey},
    },
    draft::Parts,
    inventory::snapshot::{Snapshot, SnapshotEntry},
    plan::{
        Labels, Resource, Scope, Selector, Stage, Verb, known,
        names::{HELM_NAMESPACE_ANNOTATION, HELM_RELEASE_ANNOTATION},
    },
    plan_writer::{Entry, Is, NotedStage, PlanWriter},
    report::{ObjectRef, Outcome},
};

/// The stages that only see to Helm's part, and that a preview would show twice.
pub const HELMS_PART: [&str; 2] = ["pods", "templates"];

pub struct Decision {
    /// The plan for while the operator is still there, as YAML.
    pub before: String,
    /// The objects that have to lose their owners before those go.
    pub orphaned: Vec<ObjectRef>,
    pub journal: Journal,
}

/// One selector for each kind and namespace.
fn by_name(objects: impl IntoIterator<Item = ObjectRef>) -> impl Iterator<Item = Selector> {
    let mut places = BTreeMap::<_, Vec<_>>::new();
    for ObjectRef { resource, namespace, name } in objects {
        places.entry((resource, namespace)).or_default().push(name);
    }
    places.into_iter().map(|((resource, namespace), names)| Selector::by_names(&resource, namespace.as_deref(), names))
}

fn references<'a>(entries: &'a [&SnapshotEntry]) -> impl Iterator<Item = ObjectRef> + 'a {
    entries.iter().map(|entry| entry.reference())
}

fn stage(name: &str, verb: Verb, selectors: impl IntoIterator<Item = Selector>) -> NotedStage {
    NotedStage::new(name, verb, "", selectors.into_iter().map(|selector| Entry::sure("", selector)).collect())
}

fn written(stages: &[NotedStage]) -> Outcome<String> {
    let mut writer = PlanWriter::default();
    writer.line(0, "version: 1");
    writer.line(0, "teardown:");
    writer.line(2, "onFailure: fail");
    writer.stages(2, stages);
    writer.finish()
}

/// The kinds that `--purge` empties. A CRD that another release has, or that was there before, may serve others.
fn purged(survey: &Survey) -> impl Iterator<Item = &CustomKind> {
    survey.own_crds().filter(|crd| crd.source.is_some() || (crd.is_new && !crd.is_anothers))
}

/// The pods that could put a finalizer back.
fn operators_pods(survey: &Survey) -> impl Iterator<Item = Selector> {
    survey.operator.components.iter().filter(|component| component.rights.writes()).map(|component| {
        let object = component.object();
        let labels = Labels::try_from(Value::from(component.workload.selector.to_string())).unwrap_or_default();
        let pods = Selector::of_kind(
            &Resource::known(known::PODS),
            Scope::Namespaced,
            object.namespace.iter().cloned().collect(),
        );
        Selector { labels, ..pods }.with("metadata.name", Is::like([format!("{}-*", object.name)]))
    })
}

fn proposals(survey: &Survey, parts: &Parts) -> Vec<Proposal> {
    // Much is newer than a release on a cluster that is in use, so only a name makes such an object likely.
    let is_named = |name: &String| survey.identity.is_named_in(name) || has_word(name, &survey.release.name);
    let doubtful =
        parts.leftovers.iter().map(|stage| (stage, true)).chain(parts.unexplained.iter().map(|it| (it, false)));
    let mut proposals = Vec::new();
    for (stage, is_tied) in doubtful.filter(|(stage, _)| stage.verb == Verb::Delete) {
        for Entry { note, selector, .. } in stage.entries.iter().filter(|entry| !entry.sure) {
            let names: Vec<_> = selector.names.iter().filter(|name| is_tied || is_named(name)).cloned().collect();
            let mut words = names.iter().chain(&selector.namespaces);
            let is_peers = words.any(|text| parts.peer_names.iter().any(|peer| has_word(text, peer)));
            if !names.is_empty() && !is_peers {
                let namespace = selector.namespaces.first().cloned();
                proposals.push(Proposal {
                    why: note.clone(),
                    resource: selector.resource.to_string(),
                    namespace,
                    names,
                });
            }
        }
    }
    proposals
}

pub fn decide(survey: &Survey, now: &Snapshot, parts: Parts, purge: bool) -> Outcome<Decision> {
    let release = &survey.release;
    let purged: Vec<_> = purged(survey).filter(|_| purge).collect();
    let purged_names: Vec<_> = purged.iter().map(|crd| crd.resource.as_str()).collect();
    let fates = Fates::of(survey, now, &parts.deleted, &purged_names);
    let is_ours = |selector: Selector| {
        selector
            .with_annotation(HELM_RELEASE_ANNOTATION, Is::equal(&*release.name))
            .with_annotation(HELM_NAMESPACE_ANNOTATION, Is::equal(&*release.namespace))
    };
    let retain = json!({"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain"}});
    let with = [("spec".to_owned(), retain)].into_iter().collect();
    let retain = stage("retain-claims", Verb::Patch, by_name(fates.retaining.iter().cloned()));
    let mut before = vec![retain.set(Stage { with, ..Stage::default() })];
    let mut after = vec![stage(HELMS_PART[0], Verb::Wait, operators_pods(survey)), parts.disarm.clone()];
    after.extend(parts.releases.iter().cloned());

    let objects = purged.iter().map(|crd| Selector { all: true, ..Selector::everywhere(&crd.resource, crd.scope) });
    let purge_stage = stage("purge", Verb::Delete, objects).skip_if(parts.peers.clone());
    if survey.operator.is_running() {
        // The chart's own hook may count on its objects, or delete them in an order of its own.
        if release.pre_delete_weight.is_none() {
            before.push(parts.chart_objects.clone().set(Stage::default()));
        }
        before.push(purge_stage);
    } else {
        before.insert(0, parts.disarm.clone());
        after.push(purge_stage);
    }
    before.push(parts.aggregated_roles.clone());

    after.push(stage(HELMS_PART[1], Verb::Delete, by_name(references(&fates.deleted)).map(is_ours)));
    after.extend(parts.leftovers.iter().chain(&parts.keys).cloned());
    let crds = purged_names.iter().map(|name| ObjectRef {
        resource: Resource::known(known::CRDS),
        namespace: None,
        name: (*name).into(),
    });
    let (crds, namespaces): (BTreeSet<_>, _) =
        references(&fates.emptied).chain(crds).partition(|it| it.resource == known::CRDS);
    for (name, containers) in [("crds", crds), ("namespaces", namespaces)] {
        // The runner refuses to delete one that someone has put an object into meanwhile, and it then stays.
        let settings = Stage { optional: true, ..Stage::default() };
        after.push(stage(name, Verb::Delete, by_name(containers)).set(settings).skip_if(parts.peers.clone()));
    }

    let journal = Journal {
        version: journal::VERSION,
        purge,
        notes: words::what_stays(survey, &fates, &purged_names),
        proposals: proposals(survey, &parts),
        kept: fates.kept_from_helm.clone(),
        plan: written(&after)?,
    };
    Ok(Decision { before: written(&before)?, orphaned: references(&fates.orphaned).collect(), journal })
}
