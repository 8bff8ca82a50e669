//! All that `uninstall` says.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    evidence::Evidence,
    fates::{Fates, Spared},
    journal::{Doubtful, Proposal},
    leftovers::Leftovers,
    purge::{self, Objection},
};
use crate::{
    attribution::operator::registrations::Owner,
    helm::release::{Release, Source},
    inventory::snapshot::SnapshotEntry,
    plan::{Resource, known},
    report::{
        Action, Exit, Failure, ObjectRef, Problem, Sample, Unseen,
        words::{counted, few, some_of},
    },
};

pub const RESUMING: &str = "Helm has removed the release, and the rest of its uninstall is still to do";
pub const IMAGE_NOT_PULLED: &str = "the image of the teardown's hook cannot be pulled, so its plan is run from here";
pub const NO_CLEAN_UP: &str = "the operator is not running, so their objects would go without its clean-up";
pub const RECORDS: &str = "with the rest of the release, by Helm";
pub const ANCHORED: &str = "kept from the garbage collector";
pub const ORPHANED: &str = "left with no owner";
pub const AMENDED: &str = "Made ready for an uninstall by bookend";
pub const TRY_AGAIN: &str = "go on";
pub const SEE_WHY: &str = "see what holds the release";
pub const STOP_THE_OPERATOR: &str = "do without the operator's clean-up and its webhooks, stop it first";

fn failure(exit: Exit, message: String, advice: &str) -> Failure {
    Failure::new(exit, Problem::new(message).advise(advice))
}

pub fn pending(release: &Release) -> Failure {
    let message =
        format!("the release {} is {}, so a Helm may still be working on it", release.name, release.info.status);
    failure(Exit::Refused, message, "If you know that none is, add --unlock.")
}

pub fn unparsed(release: &Release) -> Failure {
    let message = format!("{} of the release cannot be parsed", counted(release.unread, "document"));
    failure(
        Exit::Refused,
        message,
        "What Helm would delete is not known. Read `helm get manifest`, and run Helm yourself.",
    )
}

pub fn unseen(resource: &str) -> Failure {
    let message = format!("cannot list {resource}, so what the uninstall would take along is not known");
    failure(Exit::NotDone, message, "Try again once the API server answers.")
}

pub fn forbidden(unseen: Vec<Unseen>) -> Failure {
    let advice =
        "What the uninstall would lose or leave stuck is not known. Use an account that may read the whole cluster.";
    let problems = unseen.into_iter().map(|unseen| Problem::new(unseen.message).advise(advice)).collect();
    Failure { problems, ..Failure::none(Exit::NoAccess) }
}

pub fn would_return(why: &str) -> Failure {
    let message = format!("the release would be installed again, since {why}");
    failure(Exit::Refused, message, "Suspend a Flux HelmRelease first. Remove a k3s release by deleting its HelmChart.")
}

pub fn anchor_undone(object: ObjectRef) -> Failure {
    let problem = Problem::about(object, "would go with the release, and a controller undoes what keeps it");
    Failure::new(Exit::NotDone, problem.advise("Stop that controller, or delete the object if it may go."))
}

pub fn lost(object: &ObjectRef) -> Problem {
    Problem::about(object.clone(), "was to stay, and a hook or a controller has deleted it")
}

pub fn blocking(registration: &ObjectRef) -> Problem {
    Problem::about(registration.clone(), "calls a Service that is gone, so the requests that it covers fail")
        .advise("It is not the release's alone to delete. Delete it, or take that entry out of it.")
}

pub fn doubt(Doubtful { resource, finalizer }: &Doubtful) -> String {
    format!("the finalizer {finalizer} on {resource} may be the operator's, and will be left")
}

pub fn abandoned(Doubtful { resource, finalizer }: &Doubtful, count: usize) -> Problem {
    Problem::new(format!("the finalizer {finalizer} is left on {count} {resource}, and may have no controller now"))
}

pub fn unreadable(crd: &str) -> Problem {
    Problem::new(format!("{crd} cannot be listed without the release's conversion webhook, which holds up namespaces"))
        .advise("Install the release again, and uninstall it while its webhook runs. Or see `bookend why -A`.")
}

pub fn unreadable_journal(journal: ObjectRef) -> Failure {
    let problem = Problem::about(journal, "is damaged, or a later bookend wrote it");
    Failure::new(
        Exit::NotDone,
        problem.advise("Use that bookend. If you delete it, the rest of the uninstall is not done."),
    )
}

pub fn still_installed(release: &str) -> Failure {
    Failure::new(Exit::NotDone, Problem::new(format!("Helm has ended, and the release {release} is still there")))
}

pub fn question(release: &str, context: &str) -> String {
    format!("Uninstall {release} on {context}?")
}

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

pub fn changes(changes: &BTreeMap<(Action, Resource), Sample>) -> impl Iterator<Item = String> {
    // A preview does not see that the objects of a purge will be gone before any is released.
    let is_moot = |((action, resource), sample): &(&(Action, Resource), &Sample)| {
        let deleted = changes.get(&(Action::Deleted, resource.clone()));
        sample.dry_run && *action == Action::Released && deleted.is_some_and(|it| it.covers(sample))
    };
    changes.iter().filter(move |change| !is_moot(change)).map(|((action, resource), sample)| {
        let (Sample { names, detail, dry_run, .. }, count) = (sample, sample.count());
        let verb = if *dry_run { format!("would {}", action.infinitive()) } else { action.to_string() };
        let detail = detail.as_ref().map(|detail| format!(" ({detail})")).unwrap_or_default();
        format!("{verb} {count} {resource}: {}{detail}", some_of(names, count))
    })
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
        lines.push(format!("keeps {} {}: they may serve users' objects that stay", resource.plural(), few(names)));
    }
    for registration in survey.registrations.iter().filter(|it| it.object.resource != known::API_SERVICES) {
        if matches!(registration.owner, Owner::Unclear | Owner::Chart(Source::Kept)) && !registration.is_shared {
            lines.push(format!("keeps {}, and would disarm it: it calls the release", registration.object));
        }
    }
    let purged: Vec<_> = purge::kinds(evidence).filter(|_| is_purge).map(|crd| &crd.resource).collect();
    let staying: Vec<_> = survey.kinds.crds.iter().filter(|crd| !purged.contains(&&crd.resource)).collect();
    let deleted: BTreeSet<_> = fates.deleted.iter().chain(&fates.collected).map(|entry| entry.reference()).collect();
    let own = staying.iter().filter(|crd| crd.source.is_some() || survey.is_own_kind(&crd.resource));
    let objects = own.clone().flat_map(|crd| now.of_resource(crd.resource.as_str()));
    let objects: Vec<_> = objects.filter(|entry| !deleted.contains(&entry.reference())).collect();
    if !objects.is_empty() {
        lines.push(format!("keeps users' objects: {}", by_kind(&objects)));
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
                "the release converts {}, so they are stored at their preferred version, and no other can be used",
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

pub fn still_honoured(failure: &Failure) -> String {
    format!("{failure}, so it has a controller that outlives the release, and stays")
}

pub fn left(Proposal { resource, namespace, names, why }: &Proposal) -> String {
    let place = namespace.as_ref().map(|namespace| format!(" in {namespace}")).unwrap_or_default();
    format!("leaves {resource} {}{place}, which may be the release's: {why}", few(names))
}

pub fn delete_if_ours(resource: &str) -> String {
    format!("delete the {resource} that were left, if they are the release's and nothing needs them")
}

pub fn release_if_ours(finalizer: &str) -> String {
    format!("take {finalizer} off, if it is the operator's")
}
