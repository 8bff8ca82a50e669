//! All that `uninstall` says.

use std::collections::BTreeMap;

use super::fates::{Fates, Spared};
use crate::{
    attribution::operator::survey::Survey,
    helm::release::Release,
    plan::Resource,
    report::{
        Action, Exit, Failure, ObjectRef, Problem, Sample,
        words::{counted, few, some_of},
    },
};

pub const RESUMING: &str = "going on with an uninstall that has begun";
pub const BY_ITS_PLAN: &str = "the chart has a bookend plan, and is torn down by that";
pub const IMAGE_NOT_PULLED: &str = "the image of the teardown's hook cannot be pulled, so its plan is run from here";
pub const ORPHANED: &str = "it has no owner now";
pub const AMENDED: &str = "Made ready for an uninstall by bookend";
pub const TRY_AGAIN: &str = "go on";
pub const SEE_WHY: &str = "see what holds the release";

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
    let message =
        format!("cannot list {resource} in every namespace, so what the uninstall would take along is not known");
    failure(Exit::NoAccess, message, "Use an account that may.")
}

pub fn other_purge(was_purge: bool) -> Failure {
    let message = format!("this uninstall was begun {} --purge", if was_purge { "with" } else { "without" });
    failure(Exit::BadInput, message, "Go on with it in the same way.")
}

pub fn purge_with_a_plan() -> Failure {
    let message = "the chart has a bookend plan, which decides what becomes of users' objects".into();
    failure(Exit::BadInput, message, "Leave out --purge.")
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

pub fn helms_part(release: &Release) -> Vec<String> {
    let mut lines = vec![format!(
        "Helm uninstalls revision {} of {}, which is {}",
        release.revision, release.chart, release.info.status
    )];
    for event in ["pre-delete", "post-delete"] {
        let hooks = release.hooks.iter().filter(|hook| hook.events.iter().flatten().any(|it| it == event));
        let names: Vec<_> = hooks.map(|hook| format!("{} {}", hook.kind, hook.name)).collect();
        if !names.is_empty() {
            lines.push(format!("the chart has {event} hooks: {}", few(names)));
        }
    }
    lines
}

pub fn preview(changes: &BTreeMap<(Action, Resource), Sample>) -> impl Iterator<Item = String> {
    changes.iter().map(|((action, resource), Sample { count, names })| {
        format!("would {} {count} {resource}: {}", action.infinitive(), some_of(names, *count))
    })
}

pub fn what_stays(survey: &Survey, fates: &Fates, purged: &[&str]) -> Vec<String> {
    let mut lines = Vec::new();
    for (object, reason) in &fates.spared {
        let reason = match reason {
            Spared::TakenOver => "another release has taken it over".to_owned(),
            Spared::HoldsData => "it may hold a user's data".to_owned(),
            Spared::HasContents(count) => format!("it holds {} that may be a user's", counted(*count, "object")),
            Spared::Unseen => "its objects could not be listed".to_owned(),
        };
        lines.push(format!("{object} stays, since {reason}"));
    }
    if !fates.orphaned.is_empty() {
        let names = few(fates.orphaned.iter().map(|entry| entry.reference()));
        lines.push(format!("these may hold a user's data, and stay without their owners: {names}"));
    }
    let staying = || survey.own_crds().filter(|crd| !purged.contains(&crd.resource.as_str()));
    let in_use = || {
        staying().filter(|crd| survey.usage(&crd.resource).is_some_and(|it| it.names.len() > it.chart_objects.len()))
    };
    let kinds: Vec<_> = in_use().map(|crd| &crd.resource).collect();
    if !kinds.is_empty() {
        lines.push(format!("users' objects stay, of these kinds: {}", few(kinds)));
    }
    for crd in in_use().filter(|crd| crd.converter.is_some()) {
        lines.push(format!(
            "the release converts {}, which can be read only at the stored version from then on",
            crd.resource
        ));
    }
    lines
}

pub fn left(resource: &str, names: &[String], why: &str) -> String {
    format!("{resource} {} may be the release's, and will be left. {why}", few(names))
}

pub fn delete_if_ours(resource: &str) -> String {
    format!("delete the {resource} that were left, if they are the release's")
}
