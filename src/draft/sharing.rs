//! Keeps a teardown away from what a second installation of the operator still needs.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    evidence::Evidence,
    names::Namer,
    operator::{Workload, base_name},
};
use crate::{
    attribution::identity::has_word,
    cluster::Object,
    inventory::reader::{BestEffortReader, items, text},
    plan::Scope,
    plan_writer::{Entry, Pick, list, scalar},
};

pub const RELEASE_NAME: &str = "metadata.annotations['meta.helm.sh/release-name']";
pub const RELEASE_NAMESPACE: &str = "metadata.annotations['meta.helm.sh/release-namespace']";
/// The labels by which charts say what a workload is, with the most telling first.
const NAME_LABELS: [&str; 5] = ["app.kubernetes.io/name", "app", "k8s-app", "name", "app.kubernetes.io/part-of"];
const COMPONENT: &str = "app.kubernetes.io/component";

/// Which other installations would use the same object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sharing {
    /// Its name follows the release, so no other has it.
    Nobody,
    /// An installation in the same namespace would.
    Namespace,
    /// An installation anywhere would.
    Cluster,
}

/// The labels that say what the workload is, where they are the same in every release and the name `suits`.
pub fn constant_labels<'e>(
    evidence: &Evidence,
    namer: &Namer,
    workload: &'e Workload,
    suits: impl Fn(&str) -> bool,
) -> Vec<(&'e str, &'e str)> {
    let release = &evidence.release.name;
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
fn own_labels<'e>(evidence: &Evidence, namer: &Namer, workload: &'e Workload) -> Vec<(&'e str, &'e str)> {
    constant_labels(evidence, namer, workload, |name| evidence.identity.is_named_in(name))
}

/// The last two parts of the first container's image, which a mirror keeps, without the tag.
fn image(containers: &[Value]) -> String {
    let image = containers.first().map_or("", |container| text(&container["image"]));
    let owner = image.rsplit('/').nth(1).filter(|owner| !owner.contains(['.', ':']));
    owner.into_iter().chain([base_name(image)]).collect::<Vec<_>>().join("/")
}

/// Narrows a selector to the objects that have no owner in one of these API groups.
pub fn not_owned_within<'g>(pick: Pick, groups: impl IntoIterator<Item = &'g String>) -> Pick {
    let versions = groups.into_iter().map(|group| if group.is_empty() { "v1".into() } else { format!("{group}/*") });
    match versions.collect::<Vec<String>>() {
        none if none.is_empty() => pick.with("metadata.ownerReferences", "null"),
        versions => {
            pick.with("metadata.ownerReferences[*].apiVersion", format!("{{not: {{like: {}}}}}", list(versions)))
        }
    }
}

/// Narrows a selector for an object of the chart, whose name another release may have instead.
pub fn unless_anothers(pick: Pick, namer: &Namer) -> Pick {
    pick.with(RELEASE_NAME, format!("[{}, null]", namer.release_name()))
}

/// The ways to know the operator's workload in another release. A user may have overridden either, but hardly both.
fn twins(evidence: &Evidence, namer: &Namer, workload: &Workload) -> Vec<(&'static str, Pick)> {
    let any = Pick::all(&workload.object.resource, Scope::Namespaced, Vec::new());
    // What the operator deploys for its users may look the same, but one of its objects owns that.
    let any = not_owned_within(any, &evidence.identity.groups);
    let (labels, image) = (own_labels(evidence, namer, workload), image(&workload.containers));
    let name = base_name(&image);
    let globs = match evidence.identity.is_named_in(name) {
        true => vec![format!("*{name}:*"), format!("*{name}@*"), format!("*{name}")],
        false if labels.is_empty() || evidence.identity.is_named_in(&image) => vec![format!("*{image}*")],
        false => Vec::new(),
    };
    let condition = format!("{{like: {}}}", list(&globs));
    let by_image = (!globs.is_empty()).then(|| any.clone().with("spec.template.spec.containers[*].image", condition));
    let by_label = (!labels.is_empty()).then(|| any.labelled(labels));
    [("label", by_label), ("image", by_image)].into_iter().filter_map(|(by, pick)| Some((by, pick?))).collect()
}

/// Selectors that match while another installation that shares that much is in the cluster.
pub fn peers(evidence: &Evidence, namer: &Namer, sharing: Sharing) -> Vec<Entry> {
    let Some(workload) = evidence.operator.main().filter(|_| sharing != Sharing::Nobody) else { return Vec::new() };
    let namespace = workload.object.namespace.as_deref();
    let home = namespace.and_then(|namespace| namer.namespace(namespace)).filter(|_| sharing == Sharing::Cluster);
    let ours = evidence.operator.workloads.iter().filter(|it| it.object.resource == workload.object.resource);
    let ours: Vec<_> = ours.flat_map(|it| namer.of(&it.object)).collect();
    let mut entries = Vec::new();
    for (by, twin) in twins(evidence, namer, workload) {
        let beside = Pick { namespaces: namer.namespaces(namespace).unwrap_or_default(), ..twin.clone() };
        let of_helm = beside.clone().with(RELEASE_NAME, format!("{{not: [{}, null]}}", namer.release_name()));
        // Argo CD and kubectl write no release on it, and nor on ours.
        let applied =
            beside.with(RELEASE_NAME, "null").with("metadata.name", format!("{{not: [{}]}}", ours.join(", ")));
        let elsewhere = home.as_ref().map(|home| {
            Pick { namespaces: vec![scalar("*")], ..twin }.with("metadata.namespace", format!("{{not: [{home}]}}"))
        });
        let picks = [of_helm, applied].into_iter().chain(elsewhere).zip(["here", "applied", "elsewhere"]);
        entries
            .extend(picks.map(|(pick, place)| Entry::sure("", Pick { anchor: Some(format!("{by}-{place}")), ..pick })));
    }
    if let Some(first) = entries.first_mut() {
        first.note = "Another installation: in this namespace, by Helm or applied without it, or anywhere else.".into();
    }
    entries
}

/// The release names and namespaces of the other installations that are in the cluster now.
pub async fn find_peers(reader: &BestEffortReader, evidence: &Evidence, namer: &Namer<'_>) -> BTreeSet<String> {
    let Some(workload) = evidence.operator.main() else { return BTreeSet::new() };
    let labels = own_labels(evidence, namer, workload);
    let words = |other: Object| {
        let containers = items(&other.value["spec"]["template"]["spec"]["containers"]);
        let own_image = image(&workload.containers);
        let has_image =
            image(containers) == own_image && (labels.is_empty() || evidence.identity.is_named_in(&own_image));
        let is_twin =
            has_image || (!labels.is_empty() && labels.iter().all(|(key, value)| other.label(key) == Some(value)));
        let words = [other.annotation("meta.helm.sh/release-name"), other.namespace()];
        let words = words.into_iter().flatten().filter(|_| is_twin && other.owners().next().is_none());
        words.map(str::to_owned).collect::<Vec<_>>()
    };
    let found = reader.gather(workload.object.resource.as_str(), None, words).await.unwrap_or_default();
    let is_ours = |word: &String| *word == evidence.release.name || namer.is_home(word) || namer.is_ambiguous(word);
    found.into_iter().filter(|word| !is_ours(word)).collect()
}
