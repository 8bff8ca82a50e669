//! `bookend verify --since`: what an install and an uninstall have left behind or taken away.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::compare::Comparison;
pub use super::ignore::Ignore;
use crate::{
    attribution::origin::{Users, releases},
    cluster::{Backoff, Cluster},
    inventory::{
        snapshot,
        snapshot::{Snapshot, Unknown},
    },
    plan::known,
    report::{Difference, Event, Exit, Failure, NextStep, Outcome, Problem, Report, Verdict},
};

/// Reading a large cluster takes time of its own, however short the wait for deletions is.
const TIME_TO_READ: Duration = Duration::from_secs(300);
/// Text names this many of the objects that are kept. JSON has them all.
const KEPT_SHOWN: usize = 50;

pub struct Options {
    pub first: Snapshot,
    /// The snapshot from just before the uninstall.
    pub second: Option<Snapshot>,
    /// The release that was uninstalled, as `NAMESPACE/NAME`, if the user has named it.
    pub release: Option<String>,
    pub user_managers: Vec<String>,
    pub ignore: Ignore,
    /// How long to wait for deletions that are under way.
    pub timeout: Duration,
}

/// Looks until nothing more is being deleted, since Helm returns before its deletions have finished.
pub async fn run(cluster: &Cluster, options: &Options) -> Outcome<Report> {
    let (first, second) = (&options.first, options.second.as_ref());
    let (waiting, mut backoff) = (cluster.within(options.timeout), Backoff::up_to(Duration::from_secs(2)));
    let mut has_waited = false;
    loop {
        let now = snapshot::take(&cluster.within(options.timeout.max(TIME_TO_READ))).await?;
        let releases = users_releases(first, second, &now, options.release.as_deref());
        let users = Users { managers: options.user_managers.clone(), releases };
        let comparison = Comparison::new(first, second, &now, &users, &options.ignore);
        if waiting.is_out_of_time() || !comparison.is_settling() {
            return Ok(conclude(cluster, options, &comparison, &now, &users));
        }
        if !std::mem::replace(&mut has_waited, true) {
            cluster.reporter().note("waiting for deletions that are under way");
        }
        backoff.pause(&waiting).await;
    }
}

/// The installed releases that are known not to be the one under test.
///
/// A new release may be one that nobody uninstalled. It counts as a user's only once another is
/// known to be the one under test, so that a forgotten `helm uninstall` cannot pass.
fn users_releases(
    first: &Snapshot,
    second: Option<&Snapshot>,
    now: &Snapshot,
    tested: Option<&str>,
) -> BTreeSet<String> {
    let (old, mut installed) = (releases(first), releases(now));
    let one_was_removed =
        second.is_some_and(|second| releases(second).difference(&old).any(|it| !installed.contains(it)));
    // A slip in the name or a forgotten `-n` must not make the release under test a user's.
    let was_there = |tested: &str| second.is_some_and(|second| releases(second).contains(tested));
    let name = |release: &str| release.rsplit('/').next().unwrap_or_default().to_owned();
    installed.retain(|release| match tested {
        Some(tested) if release == tested => false,
        Some(_) if old.contains(release) => true,
        Some(tested) if second.is_some() => was_there(tested),
        Some(tested) => strsim::damerau_levenshtein(&name(release), &name(tested)) > 1,
        None => old.contains(release) || one_was_removed,
    });
    installed
}

fn conclude(cluster: &Cluster, options: &Options, comparison: &Comparison, now: &Snapshot, users: &Users) -> Report {
    let reporter = cluster.reporter();
    let mut failure = Failure::none(Exit::NotDone);
    for release in releases(now).difference(&users.releases) {
        let advice = "Uninstall it. If it is not the release under test, name that one with --release.";
        let is_heeded =
            |it: &snapshot::Entry| it.traits.release.as_ref() == Some(release) && !options.ignore.object(it);
        if now.entries().iter().any(is_heeded) {
            failure.push(Problem::new(format!("the Helm release {release} is still installed")).advise(advice));
        }
    }
    if options.second.is_none() {
        reporter.note("without a second snapshot, what was made after the first and then lost cannot be seen");
    }
    let gaps = gaps(options, now);
    let is_whole = gaps.is_empty();
    for gap in gaps {
        match gap {
            Gap::Tolerated(message) => _ = reporter.warn(message),
            Gap::Fatal(exit, problem) => failure.merge(Failure::new(exit, problem)),
        }
    }

    let mut counts = BTreeMap::<Verdict, usize>::new();
    let mut problems = BTreeMap::<Verdict, Failure>::new();
    let mut first_stuck = None;
    comparison.for_each(|difference| {
        let Difference { verdict, object, message, .. } = &difference;
        let count = counts.entry(*verdict).or_default();
        *count += 1;
        if *verdict != Verdict::Kept {
            let problem = Problem::about(object.clone(), format!("{verdict}: {message}"));
            problems.entry(*verdict).or_insert(Failure::none(Exit::NotDone)).push(problem);
        } else if *count <= KEPT_SHOWN && !reporter.is_json() {
            reporter.note(format!("kept {object}: {message}"));
        }
        if *verdict == Verdict::Stuck {
            first_stuck.get_or_insert_with(|| object.clone());
        }
        reporter.emit(Event::Difference(difference));
    });
    problems.into_values().for_each(|problems| failure.merge(problems));

    let tally = [Verdict::Stuck, Verdict::Leaked, Verdict::Lost, Verdict::Kept]
        .map(|verdict| format!("{} {verdict}", counts.get(&verdict).unwrap_or(&0)));
    let remark = format!("{}{}", tally.join(", "), if is_whole { "" } else { ", among the kinds that could be read" });
    let mut report = reporter.conclude(failure.into_outcome()).with_remark(&remark);
    report.summary.next.extend(first_stuck.map(|object| NextStep {
        to: "see why it is stuck".into(),
        command: cluster.commands().spell("bookend", &[vec!["why".to_owned()], object.arguments()].concat()),
    }));
    report
}

/// Something that could not be compared.
enum Gap {
    /// It was unreadable before the install too, so the uninstall is not to blame.
    Tolerated(String),
    Fatal(Exit, Problem),
}

fn gaps(options: &Options, now: &Snapshot) -> Vec<Gap> {
    let earlier = || [&options.first].into_iter().chain(&options.second);
    let is_heeded = |unknown: &&Unknown| !options.ignore.resource(&unknown.resource);
    let fatal = |exit, resource: &str, reason: &str| {
        let advice = "What cannot be read is not known to be clean. To do without it, pass it to --ignore.";
        Gap::Fatal(exit, Problem::new(format!("could not list {resource}: {reason}")).advise(advice))
    };
    let in_files = earlier().flat_map(|snapshot| &snapshot.unknown).filter(is_heeded).map(|it| match it.forbidden {
        true => fatal(Exit::NoAccess, &it.resource, "that was forbidden when a snapshot was taken"),
        false => Gap::Tolerated(format!(
            "{} is unknown in a snapshot ({}), and is not compared with it",
            it.resource, it.reason
        )),
    });
    let was_unknown = |unknown: &Unknown| options.first.unknown.iter().any(|it| it.resource == unknown.resource);
    let in_cluster = now.unknown.iter().filter(is_heeded).filter(|it| it.forbidden || !was_unknown(it));
    let in_cluster =
        in_cluster.map(|it| fatal(if it.forbidden { Exit::NoAccess } else { Exit::NotDone }, &it.resource, &it.reason));
    // Discovery does not show a CRD that serves no version, though its objects may still be stored.
    let unserved = now.of_resource(known::CRDS).filter(|crd| {
        !now.is_complete(&crate::plan::Resource::known(&crd.name))
            && !now.unknown.iter().any(|unknown| unknown.covers(&crd.name))
            && !options.ignore.resource(&crd.name)
            && earlier().any(|snapshot| snapshot.of_resource(&crd.name).next().is_some())
    });
    let unserved = unserved.map(|crd| fatal(Exit::NotDone, &crd.name, "its CRD serves no version"));
    in_files.chain(in_cluster).chain(unserved).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn installed(names: &[&str]) -> Snapshot {
        let record = |name| format!("secrets/n/sh.helm.release.v1.{name}.v1 {{release: n/{name}}}\n");
        Snapshot::sketch(&names.iter().map(record).collect::<String>())
    }

    #[test]
    fn a_new_release_is_a_users_only_once_another_is_known_to_be_under_test() {
        let (first, second, now) =
            (installed(&["old"]), installed(&["old", "op", "shop"]), installed(&["old", "shop"]));
        let users = |second, tested| Vec::from_iter(users_releases(&first, second, &now, tested));
        assert_eq!(users(None, None), ["n/old"]);
        assert_eq!(users(Some(&now), None), ["n/old"]);
        assert_eq!(users(Some(&second), None), ["n/old", "n/shop"]);
        assert_eq!(users(None, Some("n/op")), ["n/old", "n/shop"]);
        assert_eq!(users(Some(&second), Some("n/shop")), ["n/old"]);
        for slip in ["default/shop", "n/shpo"] {
            assert_eq!([users(None, Some(slip)), users(Some(&second), Some(slip))], [["n/old"], ["n/old"]]);
        }
    }
}
