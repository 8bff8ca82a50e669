//! The guards that keep Helm from deleting users' objects along with the chart's CRDs and namespaces.

use std::collections::BTreeMap;

use super::{names::Namer, sharing::not_owned_within, words};
use crate::{
    attribution::{
        domains::is_reserved,
        operator::{census::Usage, kinds::CustomKind, survey::Survey},
    },
    cluster::Object,
    helm::installers::user_tools,
    kubernetes::managed_fields::{Write, writes},
    plan::{
        Resource, Scope, Selector, known,
        names::{HELM_HOOK, HELM_NAMESPACE_ANNOTATION, HELM_POLICY_ANNOTATION, HELM_RELEASE_ANNOTATION},
    },
    plan_writer::{Entry, Is},
};

/// With more objects than this, the operator makes them for users, and no exception is proposed.
const PROPOSED: usize = 2;
const WRITERS: &str = "metadata.managedFields[*].manager";

pub fn whole_group(group: &str) -> Selector {
    Selector::everywhere(&Resource::new("*", group), Scope::Namespaced)
}

/// Narrows `pick` to what Helm does not delete itself: what is not this release's, and what it is told to keep.
fn left_by_helm(selector: Selector, namer: &Namer) -> Vec<Selector> {
    vec![
        selector.clone().with_annotation(HELM_RELEASE_ANNOTATION, !Is::equal(namer.release_name())),
        selector.clone().with_annotation(HELM_NAMESPACE_ANNOTATION, !Is::equal(namer.release_namespace()).or_absent()),
        selector.with_annotation(HELM_POLICY_ANNOTATION, Is::equal("keep")),
    ]
}

/// The objects that only the operator has written, in its own namespace or in none.
fn operators_objects<'t>(survey: &Survey, namer: &Namer, usage: &'t Usage) -> Vec<&'t Object> {
    let is_operators = |object: &&Object| {
        let writers: Vec<_> = writes(object).map(Write::manager).collect();
        !writers.is_empty()
            && writers.iter().all(|writer| survey.identity.managers.contains(*writer))
            && object.namespace().is_none_or(|namespace| namer.is_home(namespace))
    };
    usage.unowned.iter().filter(is_operators).collect()
}

/// Whether the object cannot have been made for a user: the chart knew its name before there was one.
fn is_proven_default(survey: &Survey, object: &Object) -> bool {
    survey.is_new(object) && survey.operator.rights.names(object)
}

/// Narrows `pick` to all but `defaults`, for as long as nobody but the operator has written to those.
fn all_but(selector: &Selector, defaults: &[&Object], survey: &Survey, namer: &Namer) -> Vec<Selector> {
    let names: Vec<_> = defaults.iter().flat_map(|object| namer.of(&object.reference())).collect();
    let mut selectors = vec![selector.clone().with("metadata.name", !Is::any_of(&names))];
    // A user may have one of the same name in another namespace.
    if let Some(home) = defaults.iter().find_map(|object| namer.namespace(object.namespace()?)) {
        selectors.push(selector.clone().with("metadata.namespace", !Is::equal(home)));
    }
    // A condition can ask for a stranger among the writers only position by position.
    let named = selector.clone().with("metadata.name", Is::any_of(&names));
    let is_stranger = !Is::any_of(&survey.identity.managers).or_absent();
    let count = defaults.iter().map(|object| writes(object).count()).max().unwrap_or(0);
    for at in 0..count {
        selectors.push(named.clone().with(&format!("metadata.managedFields[{at}].manager"), is_stranger.clone()));
    }
    selectors.push(named.with(&format!("metadata.managedFields[{count}]"), Is::present()));
    selectors
}

/// Entries for `picks`, of which the first has the note.
fn noted(entry: fn(String, Selector) -> Entry, mut note: String, selectors: Vec<Selector>) -> Vec<Entry> {
    selectors.into_iter().map(|selector| entry(std::mem::take(&mut note), selector)).collect()
}

/// The guards for those objects of `crd` that `pick` selects, and that are not proven to be nobody's data.
///
/// That the operator wrote an object is no such proof, nor is an owner: either may stand for a user's volume.
fn users_objects(survey: &Survey, namer: &Namer, crd: &CustomKind, selector: Selector) -> Vec<Entry> {
    let Some(usage) = survey.usage(&crd.resource) else { return vec![Entry::sure("", selector)] };
    let guards = |selector: Selector, defaults: &[&Object]| {
        let selectors = if defaults.is_empty() { vec![selector] } else { all_but(&selector, defaults, survey, namer) };
        if usage.chart_objects.is_empty() {
            return selectors;
        }
        selectors.into_iter().flat_map(|selector| left_by_helm(selector, namer)).collect()
    };
    let operators = operators_objects(survey, namer, usage);
    let proven: Vec<_> = operators.iter().copied().filter(|object| is_proven_default(survey, object)).collect();
    let note = words::exceptions(!usage.chart_objects.is_empty(), !proven.is_empty());
    let mut entries = noted(Entry::sure, note.to_owned(), guards(selector.clone(), &proven));

    // The operator may make these again, and a guard that takes them then never passes.
    let has_doubtful_defaults = operators.len() > proven.len() && operators.len() <= PROPOSED;
    let authors = &usage.authors_of_dependents;
    let has_dependents = !authors.is_empty() && authors.iter().all(|author| survey.identity.may_write_as(author));
    if has_doubtful_defaults || has_dependents {
        // Under an owner of any other group, it may be what a user asked another controller for.
        let groups = survey.identity.groups.union(&usage.groups_of_owners);
        let narrower = if has_dependents { not_owned_within(selector, groups) } else { selector };
        let defaults = if has_doubtful_defaults { &operators } else { &proven };
        let names: Vec<_> = operators.iter().filter(|_| has_doubtful_defaults).map(|object| object.name()).collect();
        let note = words::narrower_guard(&crd.resource, &names, has_dependents);
        entries.extend(noted(Entry::unsure, note, guards(narrower, defaults)));
    }
    entries
}

/// The guards for what Helm would delete with the namespaces among the chart's templates.
fn namespace_guards(survey: &Survey, namer: &Namer) -> Vec<Entry> {
    let namespaces: Vec<_> = namer.deleted_namespaces().into_iter().map(|(_, text)| text).collect();
    if namespaces.is_empty() {
        return Vec::new();
    }
    let within = |resource: &Resource| Selector::of_kind(resource, Scope::Namespaced, namespaces.clone());
    let unless_helms =
        |selectors: Vec<Selector>| selectors.into_iter().flat_map(|selector| left_by_helm(selector, namer)).collect();
    // Helm's record of a release, and a hook, have no annotation that names the release.
    let of = |resource| {
        let selector = within(&Resource::known(resource)).with_annotation(HELM_HOOK, Is::absent());
        selector.with_label("owner", !Is::equal("helm"))
    };
    let by_users = |resource| of(resource).with(WRITERS, Is::like(user_tools()));
    let users = vec![within(&Resource::known(known::CLAIMS)), by_users(known::SECRETS), by_users(known::CONFIG_MAPS)];
    let mut entries = noted(Entry::sure, words::USERS_IN_NAMESPACE.to_owned(), unless_helms(users));

    let unowned = |resource| of(resource).with("metadata.ownerReferences", Is::absent());
    let mut programs = vec![unowned(known::SECRETS).with("type", Is::equal("Opaque"))];
    if !survey.identity.managers.is_empty() {
        let operators = unowned(known::CONFIG_MAPS).with(WRITERS, Is::any_of(&survey.identity.managers));
        programs.push(operators.with("data", Is::present()));
    }
    entries.extend(noted(Entry::sure, words::PROGRAMS_IN_NAMESPACE.to_owned(), unless_helms(programs)));
    let staying = survey.kinds.crds.iter().filter(|crd| !crd.may_be_deleted);
    for crd in staying.filter(|crd| crd.scope == Scope::Namespaced) {
        entries.extend(users_objects(survey, namer, crd, within(&crd.resource)));
    }
    entries
}

pub fn guards(survey: &Survey, namer: &Namer) -> Vec<Entry> {
    let saying =
        |message: &'static str| move |entry: Entry| Entry { selector: entry.selector.saying(message), ..entry };
    let for_crds = crd_guards(survey, namer).into_iter().map(saying(words::CRD_GUARD));
    for_crds.chain(namespace_guards(survey, namer).into_iter().map(saying(words::NAMESPACE_GUARD))).collect()
}

/// The guards for what Helm would delete with the CRDs among the chart's templates.
fn crd_guards(survey: &Survey, namer: &Namer) -> Vec<Entry> {
    let mut by_group = BTreeMap::<_, Vec<_>>::new();
    for crd in survey.kinds.crds.iter().filter(|crd| crd.may_be_deleted) {
        by_group.entry(crd.resource.group()).or_default().push(crd);
    }
    let of_group = |(group, crds): (&str, Vec<&CustomKind>)| {
        let of_kind =
            |crd: &&CustomKind| users_objects(survey, namer, crd, Selector::everywhere(&crd.resource, crd.scope));
        let entries: Vec<_> = crds.iter().flat_map(of_kind).collect();
        let is_plain = entries.iter().all(|entry| entry.selector.filter.is_empty());
        if is_plain && !is_reserved(group) && survey.kinds.fill_a_group(&crds) {
            vec![Entry::sure("", whole_group(group))]
        } else {
            entries
        }
    };
    by_group.into_iter().flat_map(of_group).collect()
}
