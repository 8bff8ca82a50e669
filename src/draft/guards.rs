//! The guards that keep Helm from deleting users' objects along with the chart's CRDs.

use std::collections::BTreeMap;

use super::{
    evidence::Evidence,
    kinds::Crd,
    names::Namer,
    sharing::{RELEASE_NAME, RELEASE_NAMESPACE, not_owned_within},
};
use crate::{
    cluster::Object,
    inspect::{
        domains::is_reserved,
        managers::authors,
        plan_writer::{Entry, Pick},
        release::Source,
    },
    plan::{Resource, Scope},
};

const MESSAGE: &str = "If this release installed their CRD, Helm deletes them with it, so back them up and delete them first. \
                       If it did not, skip the guards.";
/// With more objects than this, the operator is taken to make them for users, and not as its own defaults.
const DEFAULTS: usize = 2;

/// A selector for every object of one kind, or of all the kinds of a group.
fn everywhere(resource: &Resource, scope: Scope) -> Pick {
    Pick::all(resource, scope, vec!["*".into()])
}

pub fn whole_group(group: &str) -> Pick {
    everywhere(&Resource::new("*", group), Scope::Namespaced)
}

/// The selectors for those objects of `crd` that are neither the chart's nor the operator's own.
///
/// The operator would make its own again, so a guard that took them could never pass.
fn users_objects(evidence: &Evidence, namer: &Namer, crd: &Crd) -> Vec<Entry> {
    let mut pick = everywhere(&crd.resource, crd.scope);
    let Some(tally) = evidence.tally(&crd.resource) else { return vec![Entry::sure("", pick)] };
    let mut exceptions = Vec::new();
    let authors_of_dependents = &tally.authors_of_dependents;
    if !authors_of_dependents.is_empty() && authors_of_dependents.iter().all(|it| evidence.identity.may_write_as(it)) {
        exceptions.push("those that the operator derives from an owner".to_owned());
        // Under an owner of any other group, it may be what a user asked another controller for.
        pick = not_owned_within(pick, evidence.identity.groups.union(&tally.groups_of_owners));
    }
    let is_default = |object: &&Object| {
        let authors = authors(object);
        let is_ours = |author: &String| evidence.identity.managers.contains(author);
        !authors.is_empty() && authors.iter().all(is_ours) && object.namespace().is_none_or(|it| namer.is_home(it))
    };
    let defaults: Vec<_> = tally.strays.iter().filter(is_default).collect();
    let mut picks = vec![pick.clone()];
    if (1..=DEFAULTS).contains(&defaults.len()) && tally.chart_objects.is_empty() {
        exceptions.push("the operator's own default".to_owned());
        let names: Vec<_> = defaults.iter().flat_map(|object| namer.of(&object.reference())).collect();
        picks = vec![pick.clone().with("metadata.name", format!("{{not: [{}]}}", names.join(", ")))];
        // A user may have one of the same name in another namespace.
        let home = defaults.iter().find_map(|object| namer.namespace(object.namespace()?));
        picks.extend(home.map(|home| pick.clone().with("metadata.namespace", format!("{{not: [{home}]}}"))));
    }
    if !tally.chart_objects.is_empty() {
        exceptions.push("this release's own".to_owned());
        picks = vec![
            pick.clone().with(RELEASE_NAME, format!("{{not: {}}}", namer.release_name())),
            pick.with(RELEASE_NAMESPACE, format!("{{not: [{}, null]}}", namer.release_namespace())),
        ];
    }
    let mut note = if exceptions.is_empty() { String::new() } else { format!("All but {}.", exceptions.join(" and ")) };
    picks.into_iter().map(|pick| Entry::sure(std::mem::take(&mut note), pick)).collect()
}

pub fn guards(evidence: &Evidence, namer: &Namer) -> Vec<Entry> {
    let mut by_group = BTreeMap::<_, Vec<_>>::new();
    for crd in evidence.kinds.crds.iter().filter(|crd| crd.source == Some(Source::Template)) {
        by_group.entry(crd.resource.group()).or_default().push(crd);
    }
    let of_group = |(group, crds): (&str, Vec<&Crd>)| {
        let entries: Vec<_> = crds.iter().flat_map(|crd| users_objects(evidence, namer, crd)).collect();
        let is_plain = entries.iter().all(|entry| entry.pick.filter.is_empty());
        if is_plain && !is_reserved(group) && evidence.kinds.fill_a_group(&crds) {
            vec![Entry::sure("", whole_group(group))]
        } else {
            entries
        }
    };
    let mut entries: Vec<_> = by_group.into_iter().flat_map(of_group).collect();
    if let [only] = &mut entries[..] {
        only.pick.message = Some(MESSAGE.into());
        return entries;
    }
    // A YAML anchor keeps a chart with forty CRDs from repeating the sentence forty times.
    for (at, entry) in entries.iter_mut().enumerate() {
        entry.pick.shared_message = Some((at == 0).then_some(MESSAGE));
    }
    entries
}
