//! The screen that an uninstall shows before it asks. All of it is pure.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    evidence::Evidence,
    fates::{Fates, Spared},
    finalizers,
    journal::{Doubtful, Proposal},
    leftovers::Leftovers,
    purge::{self, Objection},
};
use crate::{
    attribution::operator::registrations::Owner,
    helm::release::{Release, Source},
    inventory::snapshot::SnapshotEntry,
    plan::{Resource, known, pattern},
    report::{
        ObjectRef,
        words::{counted, few},
    },
};

pub const CLEAN_UP: &str = "the operator would clean up after their objects, and may delete more that way";
pub const NO_CLEAN_UP: &str = "the operator is not running, so their objects would go without its clean-up";

/// `2 services, 1 secrets`
fn by_kind<'a>(entries: impl IntoIterator<Item = &'a &'a SnapshotEntry>) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    for entry in entries {
        *counts.entry(entry.resource().plural()).or_default() += 1;
    }
    Vec::from_iter(counts.iter().map(|(plural, count)| format!("{count} {plural}"))).join(", ")
}

fn names<'a>(entries: impl IntoIterator<Item = &'a SnapshotEntry>) -> String {
    few(Vec::from_iter(entries.into_iter().map(|entry| &entry.name)))
}

pub fn what_goes(evidence: &Evidence, is_purge: bool) -> Vec<String> {
    let Release { revision, chart, info, hooks, teardown_hooks, .. } = &evidence.survey.release;
    let fates = Fates::of(evidence, &evidence.now, is_purge);
    let mut lines = vec![if info.is_uninstalled() {
        format!("Helm has uninstalled revision {revision} of {chart} already, and its history stays")
    } else {
        format!("Helm uninstalls revision {revision} of {chart}, which is {}", info.status)
    }];
    for event in ["pre-delete", "post-delete"].into_iter().filter(|_| !info.is_uninstalled()) {
        let hooks = hooks.iter().filter(|hook| hook.events.iter().flatten().any(|it| it == event));
        let mut names: Vec<_> =
            hooks.map(|hook| (hook.kind != "Job", format!("{} {}", hook.kind, hook.name))).collect();
        names.sort();
        lines.extend(
            (!names.is_empty()).then(|| format!("the chart has {event} hooks: {}", few(names.iter().map(|it| &it.1)))),
        );
    }
    if !teardown_hooks.is_empty() && !info.is_uninstalled() {
        lines.push("the chart has a bookend plan, and is torn down by that".into());
    }
    if !fates.deleted.is_empty() {
        lines.push(format!("would delete the chart's {}", by_kind(&fates.deleted)));
    }
    if !fates.terminating.is_empty() {
        let objects = few(fates.terminating.iter().map(|entry| entry.reference()));
        lines.push(format!("these are being deleted already, and would go without the operator's clean-up: {objects}"));
    }
    if !fates.collected.is_empty() {
        lines.push(format!("with those go what they own: {}", by_kind(&fates.collected)));
    }
    if !evidence.survey.release.aggregated_roles.is_empty() {
        lines.push("would have Helm keep the parts of the chart's aggregated roles, and delete them after it".into());
    }
    for container in known::CONTAINERS.map(Resource::known) {
        let emptied: Vec<_> = fates.emptied.iter().copied().filter(|it| *it.resource() == container).collect();
        if !emptied.is_empty() {
            let (count, plural) = (emptied.len(), container.plural());
            lines.push(format!(
                "would have Helm keep {count} {plural}, and delete them last if they are empty: {}",
                names(emptied)
            ));
        }
    }
    lines
}

pub fn what_is_purged(evidence: &Evidence) -> Vec<String> {
    let fates = Fates::of(evidence, &evidence.now, true);
    let kinds: Vec<_> = purge::kinds(evidence).map(|crd| crd.resource.as_str()).collect();
    if kinds.is_empty() {
        return Vec::new();
    }
    let mut lines = vec![format!("would purge {}, each with its CRD: {}", counted(kinds.len(), "kind"), few(&kinds))];
    let objects = || kinds.iter().flat_map(|kind| evidence.now.of_resource(kind));
    let ours = evidence.survey.release.id();
    let releases: BTreeSet<_> =
        objects().filter_map(|it| it.traits.release.as_ref()).filter(|it| **it != ours).collect();
    if !releases.is_empty() {
        lines.push(format!("some of their objects belong to other releases: {}", few(releases)));
    }
    if !fates.purged_along.is_empty() {
        lines.push(format!("would delete what their objects own: {}", by_kind(&fates.purged_along)));
    }
    let claims: Vec<_> = fates.purged_along.iter().filter(|it| *it.resource() == known::CLAIMS).collect();
    if !claims.is_empty() {
        lines.push(format!("the data of these claims would be lost: {}", few(claims.iter().map(|it| it.reference()))));
    }
    lines
}

pub fn what_stays(evidence: &Evidence, is_purge: bool) -> Vec<String> {
    let Evidence { survey, parts, now, .. } = evidence;
    let fates = Fates::of(evidence, now, is_purge);
    let mut spared = BTreeMap::<_, Vec<_>>::new();
    for (entry, reason) in &fates.spared {
        let reason = match reason {
            Spared::TakenOver => "another release has taken it over".to_owned(),
            Spared::Marked => "an annotation asks to keep it".to_owned(),
            Spared::HoldsData => "it may hold a user's data".to_owned(),
            Spared::HasContents(_) => "it holds objects that stay".to_owned(),
            Spared::Followed(workload) => format!("{workload} uses it"),
            Spared::Unseen => "its objects could not be listed".to_owned(),
        };
        spared.entry((entry.resource().plural(), reason)).or_default().push(*entry);
    }
    let mut lines =
        Vec::from_iter(spared.into_iter().map(|((plural, why), it)| format!("keeps {plural} {}: {why}", names(it))));
    if !fates.rescued.is_empty() {
        let names = Vec::from_iter(fates.rescued.iter().map(|entry| entry.reference().to_string()));
        lines.push(format!(
            "keeps {} without their owners, as they may hold a user's data: {}",
            by_kind(&fates.rescued),
            few(names)
        ));
    }
    let mut in_use = BTreeMap::<_, Vec<_>>::new();
    for ObjectRef { resource, namespace, name } in Leftovers::of(evidence, is_purge).in_use() {
        in_use.entry(resource).or_default().push(namespace.map_or(name.clone(), |it| format!("{it}/{name}")));
    }
    for (resource, names) in in_use {
        // The operator's own certificates may be among them, and nothing else is going to name those.
        let is_near = |name: &&String| name.starts_with(&format!("{}/", survey.release.namespace));
        let (near, rest): (Vec<_>, Vec<_>) = names.iter().partition(|it| resource == known::SECRETS && is_near(it));
        let names = Vec::from_iter(near.into_iter().cloned().chain((!rest.is_empty()).then(|| few(rest)))).join(", ");
        lines
            .push(format!("keeps {} {names}: they may serve users' objects or workloads that stay", resource.plural()));
    }
    for registration in survey.registrations.iter().filter(|it| it.object.resource != known::API_SERVICES) {
        if matches!(registration.owner, Owner::Unclear | Owner::Chart(Source::Kept)) && !registration.is_shared {
            lines.push(format!("keeps {}, and would disarm it: it calls the release", registration.object));
        }
    }
    let purged: Vec<_> = purge::kinds(evidence).filter(|_| is_purge).map(|crd| &crd.resource).collect();
    let staying: Vec<_> = survey.kinds.crds.iter().filter(|crd| !purged.contains(&&crd.resource)).collect();
    let deleted: BTreeSet<_> = [&fates.deleted, &fates.terminating, &fates.collected]
        .into_iter()
        .flatten()
        .map(|entry| entry.reference())
        .collect();
    let own = staying.iter().filter(|crd| crd.source.is_some() || survey.is_own_kind(&crd.resource));
    let objects = own.clone().flat_map(|crd| now.of_resource(crd.resource.as_str()));
    let objects: Vec<_> = objects.filter(|entry| !deleted.contains(&entry.reference())).collect();
    if !objects.is_empty() {
        lines.push(format!("keeps users' objects: {}", by_kind(&objects)));
    }
    let (releases, doubtful) = finalizers::stages(evidence);
    let is_left = |name: &&String| {
        !releases.iter().any(|it| pattern::any_matches(&it.stage.finalizers, name))
            && doubtful.iter().all(|it| it.finalizer != **name)
    };
    let others: BTreeSet<_> = objects.iter().flat_map(|entry| entry.traits.finalizers.keys()).filter(is_left).collect();
    if !others.is_empty() {
        lines.push(format!("keeps their finalizers that are not shown to be the operator's: {}", few(others)));
    }
    let left: Vec<_> =
        own.clone().filter(|crd| crd.source != Some(Source::Template)).map(|crd| &crd.resource).collect();
    if !left.is_empty() {
        lines.push(format!("keeps {} that Helm would not delete: {}", counted(left.len(), "CRD"), few(left)));
    }
    let mut unpurged = BTreeMap::<_, Vec<_>>::new();
    for crd in own.filter(|_| is_purge) {
        let why = match purge::objection(evidence, crd) {
            Some(Objection::AnothersCrd) => "another release has the CRD".to_owned(),
            Some(Objection::WasThereBefore) => "the CRD is older than the release, and may serve others".to_owned(),
            Some(Objection::Followed(workload)) => format!("{workload} uses it"),
            Some(Objection::NotItsOwn) => "nothing shows that the release's operator is its controller".to_owned(),
            None => continue,
        };
        unpurged.entry(why).or_default().push(&crd.resource);
    }
    lines.extend(unpurged.into_iter().map(|(why, kinds)| format!("does not purge {}: {why}", few(kinds))));
    for crd in staying.iter().filter(|crd| crd.converter.is_some()) {
        if now.of_resource(crd.resource.as_str()).next().is_some() {
            lines.push(format!(
                "the release converts {}, which then work only at their preferred version. They are stored at that if the webhook answers",
                crd.resource
            ));
        }
    }
    if !parts.peer_names.is_empty() {
        let peers = few(&parts.peer_names);
        lines.push(format!("another installation is there ({peers}), and the finalizers and CRDs that it needs stay"));
    }
    lines
}

pub fn left(Proposal { resource, namespace, names, why }: &Proposal) -> String {
    let place = namespace.as_ref().map(|namespace| format!(" in {namespace}")).unwrap_or_default();
    format!("leaves {resource} {}{place}, which may be the release's: {why}", few(names))
}

pub fn doubt(Doubtful { resource, finalizer }: &Doubtful) -> String {
    format!("the finalizer {finalizer} on {resource} may be the operator's, and will be left")
}
