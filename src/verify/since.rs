//! `bookend verify --since`: what an install and an uninstall have left behind or taken away.

use std::{collections::BTreeMap, time::Duration};

use super::{compare::Comparison, gaps, ignore::Ignore, releases, words};
use crate::{
    attribution::users::Users,
    cluster::{Backoff, Cluster},
    inventory::snapshot::{self, Snapshot},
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
        let users = users(&reading, options, &now).await;
        let identity = Comparison::identity(first, second, &now, &users);
        let comparison = Comparison::new(first, second, &now, &users, &identity, &options.ignore);
        if waiting.is_out_of_time() || !comparison.is_settling() {
            return Ok(conclude(cluster, options, &comparison, &now, &users));
        }
        if !std::mem::replace(&mut has_waited, true) {
            cluster.reporter().note(words::WAITING);
        }
        backoff.pause(&waiting).await;
    }
}

/// Compares once, for a caller that has done its own waiting.
pub async fn run_once(cluster: &Cluster, options: &Options, now: &Snapshot) -> Report {
    let (first, second) = (&options.first, options.second.as_ref());
    let users = users(cluster, options, now).await;
    let identity = Comparison::identity(first, second, now, &users);
    conclude(cluster, options, &Comparison::new(first, second, now, &users, &identity, &options.ignore), now, &users)
}

async fn users(cluster: &Cluster, options: &Options, now: &Snapshot) -> Users {
    let targets = releases::targets(cluster, now).await;
    let tested = options.release.as_deref();
    let releases = releases::of_users(&options.first, options.second.as_ref(), now, &targets, tested);
    Users { managers: options.user_managers.clone(), releases }
}

fn conclude(cluster: &Cluster, options: &Options, comparison: &Comparison, now: &Snapshot, users: &Users) -> Report {
    let reporter = cluster.reporter();
    let mut failure = Failure::none(Exit::NotDone);
    for release in releases::stored(now).difference(&users.releases) {
        let is_heeded =
            |it: &snapshot::SnapshotEntry| it.traits.release.as_ref() == Some(release) && !options.ignore.object(it);
        if now.entries().iter().any(is_heeded) {
            failure.push(words::still_installed(release));
        }
    }
    if options.second.is_none() {
        reporter.note(words::NO_SECOND_SNAPSHOT);
    }
    let gaps = gaps::find(&options.first, options.second.as_ref(), now, &options.ignore);
    for gap in &gaps {
        match gap.exit() {
            Some(exit) => failure.merge(Failure::new(exit, words::uncompared(gap))),
            None => _ = reporter.warn(words::uncompared(gap).to_string()),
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

    let mut report = reporter.conclude(failure.into_outcome()).with_remark(&words::tally(&counts, gaps.is_empty()));
    if let Some(object) = first_stuck {
        let arguments = [vec!["why".to_owned()], object.arguments()].concat();
        let command = cluster.commands().spell("bookend", &arguments);
        report.summary.next.push(NextStep { to: words::SEE_WHY.into(), command });
    }
    report
}
