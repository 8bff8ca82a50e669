//! Proposes all that `verify` would report after the uninstall, and that no other stage has.

use std::collections::{BTreeMap, BTreeSet};

use super::{names::Namer, words};
use crate::{
    attribution::{operator::survey::Survey, origin::Origin, users::Users},
    inventory::snapshot::{Entry as Seen, Field, Snapshot},
    plan::{Resource, Scope, Selector, Stage, Verb, known, names, pattern},
    plan_writer::{Entry, NotedStage},
    report::ObjectRef,
    verify::{Comparison, Ignore, Reason},
};

/// A busy cluster has much that is new, so the proposals are limited to this many selectors.
const SELECTORS: usize = 100;
/// Each names at most this many objects.
const NAMES: usize = 10;

/// What one proposal covers. The order puts first what is most likely to be the operator's.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Proposal<'a> {
    is_far: bool,
    /// `None` for the objects themselves.
    key: Option<(Field, &'a str)>,
    resource: &'a Resource,
    namespace: Option<&'a str>,
    managers: &'a [String],
}

/// `mentioned` are the objects that `stages` delete or propose to.
pub fn stages(
    survey: &Survey,
    namer: &Namer,
    stages: &[NotedStage],
    mentioned: &BTreeSet<ObjectRef>,
) -> Vec<NotedStage> {
    let (Some(before), Some(now)) = (&survey.before, &survey.census.snapshot) else { return Vec::new() };
    let ours = survey.release.id();
    let releases = now.entries().iter().filter_map(|entry| entry.traits.release.as_ref());
    let users = Users { releases: releases.filter(|it| **it != ours).cloned().collect(), ..Users::default() };
    let (ignore, identity) = (Ignore::default(), Comparison::identity(before, None, now, &users));
    let comparison = Comparison::new(before, None, now, &users, &identity, &ignore);
    let handled = HandledKeys::of(stages);

    let mut proposals = BTreeMap::<_, Vec<_>>::new();
    comparison.for_each(|finding| {
        let entry = finding.entry;
        let (key, managers) = match (finding.reason, finding.key) {
            (Reason::New(Origin::Installation), _)
                if !mentioned.contains(&entry.reference()) && !goes_by_itself(entry, &comparison) =>
            {
                (None, &entry.traits.authors[..])
            }
            (Reason::KeyLeft | Reason::FinalizerAbandoned, Some(key)) if !handled.has(entry, key.field, key.name) => {
                (Some((key.field, key.name)), key.managers)
            }
            _ => return,
        };
        if !goes_with_the_release(entry, now, &ours) {
            let namespace = entry.namespace();
            let is_far = namespace.is_some_and(|it| !namer.is_home(it) && it != "kube-system");
            let proposal = Proposal { is_far, key, resource: entry.resource(), namespace, managers };
            proposals.entry(proposal).or_default().push(entry);
        }
    });
    write(&proposals, namer)
}

fn write(proposals: &BTreeMap<Proposal, Vec<&Seen>>, namer: &Namer) -> Vec<NotedStage> {
    let mut unlisted: usize = proposals.values().map(Vec::len).sum();
    let mut by_key = BTreeMap::<_, Vec<_>>::new();
    for (Proposal { key, resource, namespace, managers, .. }, objects) in proposals.iter().take(SELECTORS) {
        let named: Vec<_> = objects.iter().filter(|entry| names::is_object_name(&entry.name)).take(NAMES).collect();
        if named.is_empty() || key.is_some_and(|(_, key)| key.contains('*') || pattern::fault(key).is_some()) {
            continue;
        }
        unlisted -= named.len();
        let scope = if namespace.is_some() { Scope::Namespaced } else { Scope::Cluster };
        let names = named.iter().flat_map(|entry| namer.of(&entry.reference())).collect();
        let selector =
            Selector { names, ..Selector::of_kind(resource, scope, namer.namespaces_or_literal(*namespace)) };
        by_key.entry(*key).or_default().push(Entry::unsure(words::unexplained_by(managers), selector));
    }
    let stage = |(position, (key, entries)): (usize, (Option<(Field, &str)>, Vec<Entry>))| {
        let (verb, settings) = match key {
            None => (Verb::Delete, Stage::default()),
            Some((Field::Finalizer, key)) => {
                (Verb::Release, Stage { finalizers: vec![key.into()], ..Stage::default() })
            }
            Some((_, key)) => (Verb::Strip, Stage { keys: vec![key.into()], ..Stage::default() }),
        };
        let note = if position == 0 { words::unexplained(unlisted) } else { String::new() };
        NotedStage::new(&format!("unexplained-{}", position + 1), verb, note, entries).set(settings)
    };
    by_key.into_iter().enumerate().map(stage).collect()
}

/// Whether Helm deletes it, or the namespace or the CRD that it is in.
fn goes_with_the_release(entry: &Seen, now: &Snapshot, release: &str) -> bool {
    let namespace = entry.namespace().and_then(|name| now.get(known::NAMESPACES, None, name));
    let crd = now.get(known::CRDS, None, entry.resource().as_str());
    let is_deleted = |it: &Seen| it.traits.release.as_deref() == Some(release) && !it.traits.is_kept_by_policy();
    [Some(entry), namespace, crd].into_iter().flatten().any(is_deleted)
}

/// Whether bookend removes it, or the garbage collector does once its owner has gone.
fn goes_by_itself(entry: &Seen, comparison: &Comparison) -> bool {
    // The garbage collector never follows a cluster-scoped object to an owner in a namespace.
    let is_followed = |owner: &Seen| entry.namespace().is_some() || owner.namespace().is_none();
    entry.traits.labels.contains_key(names::PLAN_LABEL)
        || comparison.origins.owner(entry).is_some_and(|owner| is_followed(owner) && comparison.is_installations(owner))
}

/// The keys and the finalizers that stages remove, or propose to.
struct HandledKeys<'a>(Vec<(&'a NotedStage, BTreeSet<&'a str>, Vec<String>)>);

impl<'a> HandledKeys<'a> {
    /// Exact names are kept apart from patterns, since there may be one for each object.
    fn of(stages: &'a [NotedStage]) -> Self {
        let split = |noted: &'a NotedStage| {
            let all = || noted.stage.finalizers.iter().chain(&noted.stage.keys);
            (noted, all().map(String::as_str).collect(), all().filter(|key| key.contains('*')).cloned().collect())
        };
        Self(stages.iter().map(split).collect())
    }

    fn has(&self, entry: &Seen, field: Field, key: &str) -> bool {
        let verb = if field == Field::Finalizer { Verb::Release } else { Verb::Strip };
        self.0.iter().any(|(noted, names, patterns)| {
            noted.verb == verb
                && noted.entries.iter().any(|it| it.selector.resource.covers(entry.resource()))
                && (names.contains(key) || pattern::any_matches(patterns, key))
        })
    }
}
