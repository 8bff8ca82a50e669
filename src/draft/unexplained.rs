//! Proposes all that `verify` would report after the uninstall, and that no other stage has.

use std::{
    collections::{BTreeMap, BTreeSet},
    slice,
};

use super::{names::Namer, words};
use crate::{
    attribution::{
        domains::{ancestors, domain},
        operator::ties::Ties,
        origin::Origin,
        users::Users,
    },
    inventory::snapshot::{KeyField, Snapshot, SnapshotEntry},
    plan::{Resource, Scope, Selector, Stage, Verb, known, names, pattern},
    plan_writer::{Entry, NotedStage},
    report::ObjectRef,
    verify::{Comparison, DiscrepancyKind, Ignore},
};

/// A busy cluster has much that is new, so the proposals are limited to this many selectors.
const SELECTORS: usize = 100;
/// Each names at most this many objects.
const NAMES: usize = 10;

/// What one proposal covers. The order puts first what is most likely to be the operator's.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Proposal<'a> {
    is_far: bool,
    /// Whether it is for keys on objects that the next cluster lacks, and so takes every object of the kind.
    is_local: bool,
    /// `None` for the objects themselves.
    field: Option<KeyField>,
    resource: &'a Resource,
    namespace: Option<&'a str>,
    managers: &'a [String],
}

/// `mentioned` are the objects that `stages` delete or propose to. What only this cluster has is added to `local`.
pub fn stages(
    ties: &Ties,
    namer: &Namer,
    stages: &[NotedStage],
    mentioned: &BTreeMap<ObjectRef, bool>,
    local: &mut BTreeSet<ObjectRef>,
) -> Vec<NotedStage> {
    let survey = ties.survey;
    let (Some(before), Some(now)) = (&survey.before, &survey.census.snapshot) else { return Vec::new() };
    let ours = survey.release.id();
    let releases = now.entries().iter().filter_map(|entry| entry.traits.release.as_ref());
    let users = Users { releases: releases.filter(|it| **it != ours).cloned().collect(), ..Users::default() };
    let ignore = Ignore::default();
    let identity = Comparison::identity(before, None, now, &users);
    let comparison = Comparison::new(before, None, now, &users, &identity, &ignore);
    let handled = HandledKeys::of(stages);

    let mut proposals = BTreeMap::<_, Vec<_>>::new();
    comparison.for_each(|discrepancy| {
        let entry = discrepancy.entry;
        let (key, managers) = match (discrepancy.kind, discrepancy.key) {
            (DiscrepancyKind::New(Origin::Installation), _)
                if !mentioned.contains_key(&entry.reference()) && !goes_by_itself(entry, &comparison) =>
            {
                (None, &entry.traits.authors[..])
            }
            (DiscrepancyKind::KeyLeft | DiscrepancyKind::FinalizerAbandoned, Some(key))
                if !handled.has(entry, key.field, key.name) =>
            {
                (Some((key.field, key.name)), key.managers)
            }
            _ => return,
        };
        let namespace = entry.namespace();
        let is_peers = ties.names_a_peer(&entry.name) || namespace.is_some_and(|it| ties.peers.contains(it));
        let is_one_of_many = key.is_some() && *entry.resource() == known::NAMESPACES && !namer.is_literal;
        let is_local = is_one_of_many || namer.is_local(&entry.reference());
        if is_peers || goes_with_the_release(entry, now, &ours) {
            return;
        }
        if is_local && key.is_none() {
            let identity = &survey.identity;
            let may_be_its = |it: &SnapshotEntry| {
                it.traits.authors.iter().any(|author| identity.may_write_as(author) || identity.is_named_in(author))
            };
            let may_be_its = may_be_its(entry) || comparison.origins.owner(entry).is_some_and(may_be_its);
            return local.extend(may_be_its.then(|| entry.reference()));
        }
        let is_far = namespace.is_some_and(|it| !namer.is_home(it) && it != "kube-system");
        let (field, resource) = (key.map(|(field, _)| field), entry.resource());
        let namespace = if is_local { namespace.and(Some("*")) } else { namespace };
        let proposal = Proposal { is_far, is_local, field, resource, namespace, managers };
        proposals.entry(proposal).or_default().push((entry, key.map(|(_, name)| name)));
    });
    write(&proposals, namer)
}

/// An object, and its key if the discrepancy is about one.
type Leftover<'a> = (&'a SnapshotEntry, Option<&'a str>);

fn is_selectable((entry, key): &&Leftover) -> bool {
    names::is_object_name(&entry.name) && key.is_none_or(|key| !key.contains('*') && pattern::fault(key).is_none())
}

/// Objects share one stage. Keys need one for each selector, since a stage takes its keys from all that it selects.
fn write(proposals: &BTreeMap<Proposal, Vec<Leftover>>, namer: &Namer) -> Vec<NotedStage> {
    let mut unlisted: usize = proposals.values().map(Vec::len).sum();
    let mut objects = NotedStage::new("", Verb::Delete, "", Vec::new());
    let mut stages = Vec::new();
    for (Proposal { is_local, field, resource, namespace, managers, .. }, leftovers) in proposals.iter().take(SELECTORS)
    {
        let listed: Vec<_> = leftovers.iter().filter(is_selectable).take(NAMES).collect();
        if listed.is_empty() {
            continue;
        }
        unlisted -= listed.len();
        let scope = if namespace.is_some() { Scope::Namespaced } else { Scope::Cluster };
        let names: BTreeSet<_> = listed.iter().flat_map(|(entry, _)| namer.of(&entry.reference())).collect();
        let place = Selector::of_kind(resource, scope, namer.namespaces_or_literal(*namespace));
        let selector = if *is_local {
            Selector { all: true, ..place }
        } else {
            Selector { names: names.into_iter().collect(), ..place }
        };
        let entry = Entry::unsure(words::unexplained_by(managers), selector);
        let general = |key| namer.locals.general(key);
        let keys = Vec::from_iter(listed.iter().filter_map(|(_, key)| key.map(general)).collect::<BTreeSet<_>>());
        let set_by = if *is_local && *field != Some(KeyField::Taint) { managers.to_vec() } else { Vec::new() };
        let (verb, settings) = match field {
            Some(KeyField::Finalizer) => (Verb::Release, Stage { finalizers: keys, ..Stage::default() }),
            Some(_) => (Verb::Strip, Stage { keys, set_by, ..Stage::default() }),
            None => {
                objects.entries.push(entry);
                continue;
            }
        };
        stages.push(NotedStage::new("", verb, "", vec![entry]).set(settings));
    }
    if !objects.entries.is_empty() {
        stages.push(objects);
    }
    for (position, noted) in stages.iter_mut().enumerate() {
        noted.stage.name = format!("unexplained-{}", position + 1);
    }
    if let Some(first) = stages.first_mut() {
        first.note = words::unexplained(unlisted);
    }
    stages
}

/// Whether Helm deletes it, or the namespace or the CRD that it is in.
fn goes_with_the_release(entry: &SnapshotEntry, now: &Snapshot, release: &str) -> bool {
    let namespace = entry.namespace().and_then(|name| now.get(known::NAMESPACES, None, name));
    let crd = now.get(known::CRDS, None, entry.resource().as_str());
    let is_deleted =
        |it: &SnapshotEntry| it.traits.release.as_deref() == Some(release) && !it.traits.is_kept_by_policy();
    [Some(entry), namespace, crd].into_iter().flatten().any(is_deleted)
}

/// Whether bookend removes it, or the garbage collector does once its owner has gone.
fn goes_by_itself(entry: &SnapshotEntry, comparison: &Comparison) -> bool {
    // The garbage collector never follows a cluster-scoped object to an owner in a namespace.
    let is_followed = |owner: &SnapshotEntry| entry.namespace().is_some() || owner.namespace().is_none();
    entry.traits.labels.contains_key(names::PLAN_LABEL)
        || comparison.origins.owner(entry).is_some_and(|owner| is_followed(owner) && comparison.is_installations(owner))
}

/// The stages that remove keys or finalizers, or propose to.
///
/// There may be a pattern for each object, so each is filed under the domain that it spells out.
struct HandledKeys<'a>(BTreeMap<&'a str, Vec<(&'a NotedStage, &'a String)>>);

impl<'a> HandledKeys<'a> {
    fn of(stages: &'a [NotedStage]) -> Self {
        let mut by_domain = BTreeMap::<_, Vec<_>>::new();
        for noted in stages {
            for pattern in noted.stage.finalizers.iter().chain(&noted.stage.keys) {
                by_domain.entry(domain(pattern).trim_start_matches("*.")).or_default().push((noted, pattern));
            }
        }
        Self(by_domain)
    }

    fn has(&self, entry: &SnapshotEntry, field: KeyField, key: &str) -> bool {
        let verb = if field == KeyField::Finalizer { Verb::Release } else { Verb::Strip };
        ancestors(domain(key)).filter_map(|domain| self.0.get(domain)).flatten().any(|(noted, pattern)| {
            noted.verb == verb
                && noted.entries.iter().any(|it| it.selector.resource.covers(entry.resource()))
                && pattern::any_matches(slice::from_ref(pattern), key)
        })
    }
}
