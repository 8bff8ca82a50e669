//! The guards that keep Helm from deleting users' objects along with the chart's CRDs and namespaces.

use std::collections::BTreeMap;

use super::{names::Namer, own_objects, sharing::not_owned_within, words};
use crate::{
    attribution::{
        domains::is_reserved,
        operator::{kinds::CustomKind, survey::Survey},
    },
    cluster::Object,
    plan::{
        Resource, Scope, Selector, WrittenBy,
        installers::user_tools,
        known,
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

/// Narrows `pick` to all but `defaults`, for as long as nobody but the operator has written to those.
fn all_but(selector: &Selector, defaults: &[&Object], survey: &Survey, namer: &Namer) -> Vec<Selector> {
    let name = |object: &&Object| match namer.locals.loose_glob(object.name()) {
        Some(glob) => namer.guess(&glob).into_iter().map(|it| it.text).collect(),
        None => namer.of(&object.reference()),
    };
    let names: Vec<_> = defaults.iter().flat_map(name).collect();
    let mut selectors = vec![selector.clone().written_by(!WrittenBy::only(&survey.identity.managers))];
    if names.iter().all(|name| name != "*") {
        let names = if names.iter().any(|name| name.contains('*')) { Is::like(&names) } else { Is::any_of(&names) };
        selectors.push(selector.clone().with("metadata.name", !names));
    }
    // A user may have one of the same name in another namespace.
    if let Some(home) = defaults.iter().find_map(|object| namer.namespace(object.namespace()?)) {
        selectors.push(selector.clone().with("metadata.namespace", !Is::equal(home)));
    }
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
    if let Some(written_by) = own_objects::for_each_node(survey, namer, usage) {
        let narrower = selector.clone().written_by(!written_by);
        if own_objects::is_about_nodes(&crd.resource) {
            return vec![Entry::sure(words::BUT_THE_NODES, narrower)];
        }
        let note = words::narrower_guard(&crd.resource, &["one for each node".into()], false);
        return vec![Entry::sure("", selector), Entry::unsure(note, narrower)];
    }
    let guards = |selector: Selector, defaults: &[&Object]| {
        let selectors = if defaults.is_empty() { vec![selector] } else { all_but(&selector, defaults, survey, namer) };
        if usage.chart_objects.is_empty() {
            return selectors;
        }
        selectors.into_iter().flat_map(|selector| left_by_helm(selector, namer)).collect()
    };
    let operators = own_objects::unowned(survey, namer, usage);
    let proven: Vec<_> = operators.iter().copied().filter(|object| own_objects::is_default(survey, object)).collect();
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
        let name = |object: &&Object| namer.locals.glob(object.name()).unwrap_or_else(|| object.name().to_owned());
        let names: Vec<_> = operators.iter().filter(|_| has_doubtful_defaults).map(name).collect();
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
        let is_plain =
            entries.iter().all(|entry| entry.selector.filter.is_empty() && entry.selector.written_by.is_empty());
        if is_plain && !is_reserved(group) && survey.kinds.fill_a_group(&crds) {
            vec![Entry::sure("", whole_group(group))]
        } else {
            entries
        }
    };
    by_group.into_iter().flat_map(of_group).collect()
}
