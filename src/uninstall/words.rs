//! What `uninstall` says as it works, and when it fails.

use std::collections::BTreeMap;

use crate::{
    helm::release::Release,
    plan::Resource,
    report::{
        Action, Exit, Failure, ObjectRef, Problem, Sample, Unseen,
        words::{counted, some_of},
    },
};

pub const RESUMING: &str = "Helm has removed the release, and the rest of its uninstall is still to do";
pub const IMAGE_NOT_PULLED: &str = "the image of the teardown's hook cannot be pulled, so its plan is run from here";
pub const RECORDS: &str = "with the rest of the release, by Helm";
pub const ANYONES_HOOK: &str = "the chart has such a hook, but so may another.";
pub const ANCHORED: &str = "kept from the garbage collector";
pub const UNANCHORED: &str = "left to its own owner";
pub const ORPHANED: &str = "left with no owner";
pub const AMENDED: &str = "Made ready for an uninstall by bookend";
pub const TRY_AGAIN: &str = "go on";
pub const SEE_WHY_HELD: &str = "see what holds it";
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

pub fn restored(workload: &ObjectRef) -> Failure {
    let problem =
        Problem::about(workload.clone(), "is there although Helm has uninstalled it, so someone has brought it back");
    Failure::new(Exit::Refused, problem.advise("Delete it first, if it is to go."))
}

pub fn anchor_undone(object: ObjectRef) -> Failure {
    let problem = Problem::about(object, "would go with the release, and a controller undoes what keeps it");
    Failure::new(Exit::NotDone, problem.advise("Stop that controller, or delete the object if it may go."))
}

pub fn lost(object: &ObjectRef) -> Problem {
    Problem::about(object.clone(), "was to stay, and a hook or a controller has deleted it")
}

pub fn held(object: &ObjectRef, finalizers: &[&str]) -> Problem {
    Problem::about(object.clone(), format!("is being deleted, and is still held by {}", finalizers.join(", ")))
}

pub fn blocking(registration: &ObjectRef) -> Problem {
    Problem::about(registration.clone(), "calls a Service that is gone, so the requests that it covers fail")
        .advise("It is not the release's alone to delete. Delete it, or take that entry out of it.")
}

pub fn abandoned(resource: &str, finalizer: &str, count: usize) -> Problem {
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

pub fn not_empty(refusal: &Failure) -> String {
    let objects = Vec::from_iter(refusal.problems.iter().filter_map(|problem| problem.object.as_ref()));
    format!("keeps the CRD or the namespace that holds {}", some_of(objects, refusal.count()))
}

pub fn still_honoured(failure: &Failure) -> String {
    format!("{failure}, so it has a controller that outlives the release, and stays")
}

pub fn delete_if_ours(resource: &str) -> String {
    format!("delete the {resource} that were left, if they are the release's and nothing needs them")
}

pub fn release_if_ours(finalizer: &str) -> String {
    format!("take {finalizer} off, if it is the operator's")
}
