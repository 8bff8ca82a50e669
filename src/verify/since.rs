//! `bookend verify --since`: what an install and an uninstall have left behind or taken away.

use std::{collections::BTreeMap, time::Duration};

use super::{compare::Comparison, ignore::Ignore, releases, words};
use crate::{
    attribution::users::Users,
    cluster::{Backoff, Cluster},
    inventory::snapshot::{self, Snapshot, Unknown},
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
    let first = &options.first;
    let second = options.second.as_ref();
    let waiting = cluster.within(options.timeout);
    let mut backoff = Backoff::up_to(Duration::from_secs(2));
    let mut has_waited = false;
    loop {
        let reading = cluster.within(options.timeout.max(TIME_TO_READ));
        let now = snapshot::take(&reading).await?;
        let targets = releases::targets(&reading, &now).await;
        let releases = releases::of_users(first, second, &now, &targets, options.release.as_deref());
        let users = Users { managers: options.user_managers.clone(), releases };
        let identity = Comparison::identity(first, second, &now, &users);
        let comparison = Comparison::new(first, second, &now, &users, &identity, &options.ignore);
        if waiting.is_out_of_time() || !comparison.is_settling() {
            return Ok(conclude(cluster, options, &comparison, &now, &users));
        }
        if !std::mem::replace(&mut has_waited, true) {
            cluster.reporter().note("waiting for deletions that are under way");
        }
        backoff.pause(&waiting).await;
    }
}

fn conclude(cluster: &Cluster, options: &Options, comparison: &Comparison, now: &Snapshot, users: &Users) -> Report {
    let reporter = cluster.reporter();
    let mut failure = Failure::none(Exit::NotDone);
    for release in releases::stored(now).difference(&users.releases) {
        let advice = "Uninstall it. If it is not the release under test, name that one with --release.";
        let is_heeded =
            |it: &snapshot::SnapshotEntry| it.traits.release.as_ref() == Some(release) && !options.ignore.object(it);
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
            Uncompared::Tolerated(message) => _ = reporter.warn(message),
            Uncompared::Fatal(exit, problem) => failure.merge(Failure::new(exit, problem)),
        }
    }

    let mut counts = BTreeMap::<Verdict, usize>::new();
    let mut problems = BTreeMap::<Verdict, Failure>::new();
    let mut first_stuck = None;
    comparison.for_each(|discrepancy| {
        let difference = words::difference(&discrepancy);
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
enum Uncompared {
    /// It was unreadable before the install too, so the uninstall is not to blame.
    Tolerated(String),
    Fatal(Exit, Problem),
}

fn gaps(options: &Options, now: &Snapshot) -> Vec<Uncompared> {
    let earlier = || [&options.first].into_iter().chain(&options.second);
    let is_heeded = |unknown: &&Unknown| !options.ignore.resource(&unknown.resource);
    let fatal = |exit, resource: &str, reason: &str| {
        let advice = "What cannot be read is not known to be clean. To do without it, pass it to --ignore.";
        Uncompared::Fatal(exit, Problem::new(format!("could not list {resource}: {reason}")).advise(advice))
    };
    let in_files = earlier().flat_map(|snapshot| &snapshot.unknown).filter(is_heeded).map(
        |Unknown { resource, forbidden, reason }| {
            if *forbidden {
                return fatal(Exit::NoAccess, resource, "that was forbidden when a snapshot was taken");
            }
            Uncompared::Tolerated(format!(
                "{resource} is unknown in a snapshot ({reason}), and is not compared with it"
            ))
        },
    );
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
