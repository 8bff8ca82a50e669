//! Keeps a teardown away from what a second installation of the operator still needs.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    evidence::Evidence,
    identity::has_word,
    names::Namer,
    operator::{Workload, base_name},
};
use crate::{
    cluster::Object,
    inspect::{
        plan_writer::{Entry, Pick, scalar},
        reader::{BestEffortReader, items, text},
    },
    plan::Scope,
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
    let is_constant = |(_, value): &(_, &str)| namer.is_ambiguous(release) || !has_word(value, release);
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

/// Selectors that match while another installation that shares that much is in the cluster.
pub fn peers(evidence: &Evidence, namer: &Namer, sharing: Sharing) -> Vec<Entry> {
    let Some(workload) = evidence.operator.main().filter(|_| sharing != Sharing::Nobody) else { return Vec::new() };
    let labels = own_labels(evidence, namer, workload);
    let mut twin = Pick::all(&workload.object.resource, Scope::Namespaced, Vec::new()).labelled(labels.iter().copied());
    if labels.is_empty() {
        twin = twin.with(
            "spec.template.spec.containers[0].image",
            format!("{{like: {}}}", scalar(&format!("*{}*", image(&workload.containers)))),
        );
    }
    // What the operator deploys for its users may have the same labels, but it has an owner.
    let twin = twin.with("metadata.ownerReferences", "null");
    let namespace = workload.object.namespace.as_deref();
    let beside = Pick { namespaces: namer.namespaces(namespace).unwrap_or_default(), ..twin.clone() };
    let beside = beside.with(RELEASE_NAME, format!("{{not: [{}, null]}}", namer.release_name()));
    let home = namespace.and_then(|namespace| namer.namespace(namespace)).filter(|_| sharing == Sharing::Cluster);
    let elsewhere = home.map(|home| {
        Pick { namespaces: vec![scalar("*")], ..twin }.with("metadata.namespace", format!("{{not: [{home}]}}"))
    });
    let picks = [beside].into_iter().chain(elsewhere).zip(["another-release-here", "another-release-elsewhere"]);
    picks.map(|(pick, anchor)| Entry::sure("", Pick { anchor: Some(anchor), ..pick })).collect()
}

/// The release names and namespaces of the other installations that are in the cluster now.
pub async fn find_peers(reader: &BestEffortReader, evidence: &Evidence, namer: &Namer<'_>) -> BTreeSet<String> {
    let Some(workload) = evidence.operator.main() else { return BTreeSet::new() };
    let labels = own_labels(evidence, namer, workload);
    let words = |other: Object| {
        let containers = items(&other.value["spec"]["template"]["spec"]["containers"]);
        let is_twin = match labels.is_empty() {
            true => image(containers) == image(&workload.containers),
            false => labels.iter().all(|(key, value)| other.label(key) == Some(value)),
        };
        let words = [other.annotation("meta.helm.sh/release-name"), other.namespace()];
        let words = words.into_iter().flatten().filter(|_| is_twin && other.owners().next().is_none());
        words.map(str::to_owned).collect::<Vec<_>>()
    };
    let found = reader.gather(workload.object.resource.as_str(), None, words).await.unwrap_or_default();
    let is_ours = |word: &String| *word == evidence.release.name || namer.is_home(word) || namer.is_ambiguous(word);
    found.into_iter().filter(|word| !is_ours(word)).collect()
}
