//! All that `verify` says.

use std::collections::BTreeMap;

use super::{
    discrepancy::{Discrepancy, DiscrepancyKind, Worth},
    gaps::Uncompared,
};
use crate::{
    attribution::origin::{KeptBecause, Origin},
    inventory::snapshot::{SnapshotEntry, Unknown},
    report::{Difference, Problem, Verdict, words::few},
};

pub const WAITING: &str = "waiting for deletions that are under way";
pub const NO_SECOND_SNAPSHOT: &str =
    "without a second snapshot, what was made after the first and then lost cannot be seen";
pub const SEE_WHY: &str = "see why it is stuck";
pub const FINISH: &str = "finish the teardown";

pub fn nothing_left(has_warned: bool) -> &'static str {
    if has_warned { "nothing is left that the plan has to remove" } else { "nothing is left" }
}

pub fn still_installed(release: &str) -> Problem {
    Problem::new(format!("the Helm release {release} is still installed"))
        .advise("Uninstall it. If it is not the release under test, name that one with --release.")
}

pub fn uncompared(gap: &Uncompared) -> Problem {
    let (resource, reason) = match gap {
        Uncompared::InSnapshot(Unknown { resource, forbidden: false, reason }) => {
            return Problem::new(format!(
                "{resource} is unknown in a snapshot ({reason}), and is not compared with it"
            ));
        }
        Uncompared::InSnapshot(unknown) => (&*unknown.resource, "that was forbidden when a snapshot was taken"),
        Uncompared::InCluster(unknown) => (&*unknown.resource, &*unknown.reason),
        Uncompared::Unserved(crd) => (*crd, "its CRD serves no version"),
    };
    Problem::new(format!("could not list {resource}: {reason}"))
        .advise("What cannot be read is not known to be clean. To do without it, pass it to --ignore.")
}

/// `is_whole` says that every kind could be read.
pub fn tally(counts: &BTreeMap<Verdict, usize>, is_whole: bool) -> String {
    let counted = [Verdict::Stuck, Verdict::Leaked, Verdict::Lost, Verdict::Kept]
        .map(|verdict| format!("{} {verdict}", counts.get(&verdict).unwrap_or(&0)));
    format!("{}{}", counted.join(", "), if is_whole { "" } else { ", among the kinds that could be read" })
}

pub fn difference(discrepancy: &Discrepancy) -> Difference {
    Difference {
        verdict: discrepancy.verdict(),
        object: discrepancy.entry.reference(),
        field: discrepancy.key.map(|key| key.field.noun()),
        key: discrepancy.key.map(|key| key.name.to_owned()),
        message: message(discrepancy),
    }
}

fn message(Discrepancy { entry, key, kind }: &Discrepancy) -> String {
    let the_key = key.map_or(String::new(), |key| {
        let by = if key.managers.is_empty() { String::new() } else { format!(", set by {},", few(key.managers)) };
        format!("the {} {}{by}", key.field.noun(), key.name)
    });
    match *kind {
        DiscrepancyKind::New(origin) => new(entry, origin),
        DiscrepancyKind::Terminating if entry.traits.finalizers.is_empty() => "it is terminating".into(),
        DiscrepancyKind::Terminating => format!("it is terminating, held by {}", few(entry.traits.finalizers.keys())),
        DiscrepancyKind::FinalizerAbandoned => format!("{the_key} has no controller left to remove it"),
        DiscrepancyKind::KeyLeft | DiscrepancyKind::KeyAdded => format!("{the_key} is new"),
        DiscrepancyKind::KeyGone => format!("{the_key} is gone"),
        DiscrepancyKind::Gone(why) => format!("{}, and is gone", worth(why)),
        DiscrepancyKind::Replaced(why) => format!("{}, and was deleted and made again", worth(why)),
    }
}

fn new(entry: &SnapshotEntry, origin: Origin) -> String {
    let traits = &entry.traits;
    match (origin, &traits.release) {
        (Origin::User | Origin::Kubernetes, _) => "a user made it".into(),
        (Origin::Dependent, _) => "it belongs to a user's object".into(),
        (Origin::OlderProgram, _) => {
            format!("{} put one into every namespace before the install", few(&traits.authors))
        }
        (Origin::Kept(because), _) => kept(because).into(),
        (Origin::Orphan, _) => "its owner is gone, and it was not collected".into(),
        (Origin::Installation, Some(release)) => format!("it is of the Helm release {release}"),
        (Origin::Installation, None) if traits.is_hook() => "it is a hook, which Helm does not remove".into(),
        (Origin::Installation, None) if traits.authors.is_empty() => "it is new, and nothing shows who made it".into(),
        (Origin::Installation, None) => format!("it is new, and was written by {}", few(&traits.authors)),
    }
}

fn kept(because: KeptBecause) -> &'static str {
    match because {
        KeptBecause::ReleaseHistory => "it is the history of a Helm release",
        KeptBecause::ResourcePolicy => "the chart keeps it by its resource policy",
        KeptBecause::CrdOutsideTemplates => "Helm never deletes a CRD that is in crds/ or is a hook",
        KeptBecause::ReleaseNamespace => "Helm never deletes the namespace that it creates for a release",
        KeptBecause::Marked => "it is marked bookend.dev/keep",
        KeptBecause::HoldsUsersObjects => "it holds users' objects",
        KeptBecause::MayHoldData => "it may hold a user's data",
    }
}

fn worth(worth: Worth) -> &'static str {
    match worth {
        Worth::OlderThanInstall => "it was there before the install",
        Worth::Users => "a user had it before the uninstall",
        Worth::Claim => "it may have held a user's data",
        Worth::WentWithCrd => "it went with its CRD, may have held a user's data",
        Worth::WentWithNamespace => "it went with the chart's namespace, may have held a user's data",
    }
}
