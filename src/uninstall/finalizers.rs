//! The finalizers on the operator's own kinds that a draft leaves. Here the cluster can show more. All of it is pure.

use super::{
    evidence::Evidence,
    journal::Doubtful,
    stages::{by_name, stage},
};
use crate::{
    attribution::{
        domains::domain,
        identity::has_word,
        managers::is_program,
        operator::{kinds::CustomKind, neighbours::Neighbour},
    },
    kubernetes::finalizers::is_removed_by_kubernetes,
    plan::{Selector, Stage, Verb, pattern},
    plan_writer::{Entry, NotedStage},
    report::ObjectRef,
};

/// Whether `object` has finalizers, and none that a draft takes for the operator's.
pub fn has_only_others(evidence: &Evidence, object: &ObjectRef) -> bool {
    let [on_own_kinds, _] = &evidence.parts.releases;
    evidence.now.get(object.resource.as_str(), object.namespace.as_deref(), &object.name).is_some_and(|live| {
        let finalizers = &live.traits.finalizers;
        !finalizers.is_empty()
            && !finalizers.keys().any(|name| pattern::any_matches(&on_own_kinds.stage.finalizers, name))
    })
}

/// Returns the stages that release the operator's finalizers, and those finalizers that are only likely to be its own.
pub fn stages(evidence: &Evidence) -> (Vec<NotedStage>, Vec<Doubtful>) {
    let Evidence { survey, parts, .. } = evidence;
    let identity = &survey.identity;
    let mut stages = parts.releases.to_vec();
    let mut doubtful = Vec::new();
    let [on_own_kinds, on_other_kinds] = &parts.releases;
    let (mut kinds, mut names) = (Vec::new(), Vec::new());
    let is_its = |crd: &&CustomKind| {
        let is_served_by_it = crd.source.is_some() && survey.operator.rights.may_change_some(&crd.resource);
        (is_served_by_it || survey.is_own_kind(&crd.resource)) && evidence.writers_of(&crd.resource).next().is_none()
    };
    for crd in survey.kinds.crds.iter().filter(is_its) {
        let is_own = survey.is_own_kind(&crd.resource);
        let release = if is_own { on_own_kinds } else { on_other_kinds };
        let is_in_reach = release.entries.iter().any(|entry| entry.selector.resource.covers(&crd.resource));
        let released = if is_in_reach { &release.stage.finalizers[..] } else { &[] };
        for (name, managers) in survey.usage(&crd.resource).iter().flat_map(|usage| &usage.finalizers) {
            let is_set_by_it = !managers.is_empty() && managers.iter().all(|it| identity.may_write_as(it));
            // A user may have written it, or an object that has nothing but a name may record no field manager.
            let is_nobodys = !domain(name).contains('.') && !managers.iter().any(|it| is_program(it));
            let is_others = is_own && identity.is_others_domain(name);
            let is_likely = (is_set_by_it && !is_others) || is_nobodys || identity.has_domain_of(name);
            if !is_likely || pattern::any_matches(released, name) || is_removed_by_kubernetes(name) {
                continue;
            }
            // No other workload may write the kind. A bare word, or a framework's name, points to nobody else either.
            let is_unclaimed = !domain(name).contains('.') || managers.iter().all(|manager| has_word(name, manager));
            if is_own && is_set_by_it && is_unclaimed && !name.contains('*') && pattern::fault(name).is_none() {
                kinds.push(Selector::everywhere(&crd.resource, crd.scope));
                names.push(name.clone());
            } else {
                doubtful.push(Doubtful { resource: crd.resource.to_string(), finalizer: name.clone() });
            }
        }
    }
    kinds.dedup();
    names.sort();
    names.dedup();
    let settings = Stage { finalizers: names, ..Stage::default() };
    stages.push(stage("unclaimed-finalizers", Verb::Release, kinds).set(settings).skip_if(parts.peers.clone()));

    // With no workload left to compare others with, only their rights can show a second installation. And a
    // chart that has brought none of its kinds may be only an add-on to their real controller.
    let has_brought_some = survey.own_crds().any(|crd| crd.source.is_some() || crd.is_new);
    let is_twin = |it: &&Neighbour| {
        survey.own_crds().any(|CustomKind { resource, .. }| match survey.operator.main() {
            None => evidence.writers_of(resource).any(|writer| *writer == it.workload),
            Some(_) => !has_brought_some && (it.rights.reconciles(resource) || it.is_seen_on(survey, resource)),
        })
    };
    let twins = evidence.neighbours.iter().filter(is_twin).map(|it| it.workload.clone());
    let twins: Vec<_> = by_name(twins).map(|it| Entry::sure("", it)).collect();
    for stage in &mut stages {
        stage.skip_if.extend(twins.iter().cloned());
    }
    (stages, doubtful)
}
