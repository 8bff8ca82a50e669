//! Keeps a teardown away from what a second installation of the operator still needs.

use std::collections::BTreeSet;

use super::names::Namer;
use crate::{
    attribution::{
        identity::has_word,
        operator::{survey::Survey, workloads::Component},
    },
    cluster::Object,
    inventory::reader::BestEffortReader,
    kubernetes::{
        rbac::CREATE,
        workload::{Workload, base_name},
    },
    plan::{LastInstallation, Scope, Selector, names::HELM_RELEASE_ANNOTATION},
    plan_writer::{Entry, Is},
};

/// The labels by which charts say what a workload is, with the most telling first.
const NAME_LABELS: [&str; 5] = ["app.kubernetes.io/name", "app", "k8s-app", "name", "app.kubernetes.io/part-of"];
const COMPONENT: &str = "app.kubernetes.io/component";

/// The labels that say what the workload is, where they are the same in every release and the name `suits`.
pub fn constant_labels<'e>(
    survey: &Survey,
    namer: &Namer,
    workload: &'e Component,
    suits: impl Fn(&str) -> bool,
) -> Vec<(&'e str, &'e str)> {
    let release = &survey.release.name;
    let label = |key| workload.labels.get_key_value(key).map(|(key, value)| (key.as_str(), value.as_str()));
    // Where the release is called like the chart, such a label may be the constant or the chart's `fullname`.
    let is_constant = |(key, value): &(&str, &str)| {
        !has_word(value, release) || (namer.is_ambiguous(release) && key.starts_with("app.kubernetes.io/"))
    };
    let mut names = NAME_LABELS.into_iter().filter_map(label).filter(is_constant);
    let Some(name) = names.find(|(_, value)| suits(value)) else { return Vec::new() };
    [name].into_iter().chain(label(COMPONENT).filter(is_constant)).collect()
}

/// The constant labels, if they are ones that no other chart's workload has.
fn own_labels<'e>(survey: &Survey, namer: &Namer, workload: &'e Component) -> Vec<(&'e str, &'e str)> {
    constant_labels(survey, namer, workload, |name| survey.identity.is_named_in(name))
}

/// The last two parts of the first container's image, which a mirror keeps, without the tag.
fn image(workload: &Workload) -> String {
    let image = workload.containers.first().map_or("", |container| &container.image);
    let owner = image.rsplit('/').nth(1).filter(|owner| !owner.contains(['.', ':']));
    owner.into_iter().chain([base_name(image)]).collect::<Vec<_>>().join("/")
}

/// Narrows a selector to the objects that have no owner in one of these API groups.
pub fn not_owned_within<'g>(selector: Selector, groups: impl IntoIterator<Item = &'g String>) -> Selector {
    let versions = groups.into_iter().map(|group| if group.is_empty() { "v1".into() } else { format!("{group}/*") });
    let versions: Vec<String> = versions.collect();
    if versions.is_empty() {
        return selector.with("metadata.ownerReferences", Is::absent());
    }
    selector.with("metadata.ownerReferences[*].apiVersion", !Is::like(versions))
}

/// Narrows a selector for an object of the chart, whose name another release may have instead.
pub fn unless_anothers(selector: Selector, namer: &Namer) -> Selector {
    selector.with_annotation(HELM_RELEASE_ANNOTATION, Is::equal(namer.release_name()).or_absent())
}

/// The ways to know the operator's workload in any release. A user may have overridden either, but hardly both.
pub fn installations(survey: &Survey, namer: &Namer, reach: LastInstallation) -> Vec<Selector> {
    let Survey { identity, operator, .. } = survey;
    let Some(component) = operator.main().filter(|_| reach != LastInstallation::No) else { return Vec::new() };
    let object = component.object();
    let mut any = Selector::everywhere(&object.resource, Scope::Namespaced);
    if reach == LastInstallation::InNamespace {
        any.namespaces = namer.namespaces(object.namespace.as_deref()).unwrap_or_default();
    }
    // What the operator deploys for its users may look the same, but one of its objects owns that.
    if !operator.rights.reach(CREATE, &object.resource).is_empty() {
        any = not_owned_within(any, &identity.groups);
    }
    let labels = own_labels(survey, namer, component);
    let image = image(&component.workload);
    let name = base_name(&image);
    let globs = if identity.is_named_in(name) {
        vec![format!("*{name}:*"), format!("*{name}@*"), format!("*{name}")]
    } else if labels.is_empty() || identity.is_named_in(&image) {
        vec![format!("*{image}*")]
    } else {
        Vec::new()
    };
    let mut twins = Vec::new();
    if !labels.is_empty() {
        twins.push(any.clone().labelled(labels));
    }
    if !globs.is_empty() {
        twins.push(any.with("spec.template.spec.containers[*].image", Is::like(globs)));
    }
    twins
}

/// `lastInstallation` as a `skipIf`, for a plan that outlasts its release and so cannot ask which workloads are its own.
pub fn others(survey: &Survey, namer: &Namer, reach: LastInstallation) -> Vec<Entry> {
    let Survey { release, operator, .. } = survey;
    let Some(home) = operator.main().and_then(|main| main.object().namespace.clone()) else { return Vec::new() };
    let narrow = |twin: Selector| {
        let ours = operator.components.iter().map(Component::object).filter(|it| it.resource == twin.resource);
        let beside = Selector { namespaces: vec![home.clone()], ..twin.clone() }
            .with_annotation(HELM_RELEASE_ANNOTATION, !Is::equal(&*release.name))
            .with("metadata.name", !Is::any_of(ours.map(|it| &it.name)));
        let elsewhere = twin.with("metadata.namespace", !Is::equal(&*home));
        [beside].into_iter().chain((reach == LastInstallation::InCluster).then_some(elsewhere))
    };
    installations(survey, namer, reach).into_iter().flat_map(narrow).map(|it| Entry::sure("", it)).collect()
}

/// The release names and namespaces of the other installations that are in the cluster now.
pub async fn find_peers(reader: &BestEffortReader, survey: &Survey, namer: &Namer<'_>) -> BTreeSet<String> {
    let Some(main) = survey.operator.main() else { return BTreeSet::new() };
    let labels = own_labels(survey, namer, main);
    let own_image = image(&main.workload);
    let is_image_telling = labels.is_empty() || survey.identity.is_named_in(&own_image);
    let words = |other: Object| {
        let has_image = is_image_telling && image(&Workload::of(&other)) == own_image;
        let has_labels = !labels.is_empty() && labels.iter().all(|(key, value)| other.label(key) == Some(value));
        if !(has_image || has_labels) || other.owners().next().is_some() {
            return Vec::new();
        }
        [other.annotation(HELM_RELEASE_ANNOTATION), other.namespace()]
            .into_iter()
            .flatten()
            .map(str::to_owned)
            .collect()
    };
    let found = reader.gather(main.object().resource.as_str(), None, words).await.unwrap_or_default();
    let is_ours = |word: &String| *word == survey.release.name || namer.is_home(word) || namer.is_ambiguous(word);
    found.into_iter().filter(|word| !is_ours(word)).collect()
}
