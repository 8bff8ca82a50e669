//! Lets one prepare, install or teardown at a time act for a plan.
//!
//! The lock is a field of the record, so it needs no further right. A run takes it just before its
//! first write. It then reads the record every second, and each read lets it write for one term.
//!
//! A run that wants a held lock says so in the record. If it has the same command, the holder
//! answers and goes on. If it has another, the holder stops. A holder that does neither for
//! longer than a term can no longer be writing, so the lock passes on.

use std::{cell::Cell, time::Duration};

use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::{
    Store,
    format::{Record, Run},
};
use crate::{
    cluster::{self, Cluster, ErrorKind, Object, Term, Writes},
    kubernetes::conditions,
    plan::known,
    report::{Exit, Failure, Outcome, Problem},
};

const POLL_WHILE_WAITING: Duration = Duration::from_millis(200);
const LOOKS_PER_TERM: u32 = 6;
/// Allows for a write that was sent at the very end of a term.
const MARGIN: Duration = Duration::from_secs(1);
const RELEASE_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Debug, PartialEq)]
enum LockMove {
    Take,
    Ask,
    /// Note on the record since when the holder has been asked.
    Stamp,
    Wait,
    GiveWay,
}

/// What a run that wants the lock does, when `latest` has not changed for `unchanged`.
fn next_move(me: &Run, latest: Option<&Run>, unchanged: Duration, now: Timestamp) -> LockMove {
    let Some(latest) = latest.filter(|latest| latest.id != me.id) else { return LockMove::Take };
    let is_rival = latest.command != me.command;
    // A time in the future comes from another cluster's clock, and says nothing of the order.
    if is_rival && latest.asked > me.asked && latest.asked <= now {
        return LockMove::GiveWay;
    }
    // An earlier run may have begun the wait. The server's time is known only to the second.
    let on_record = latest.waiting_since.and_then(|since| Duration::try_from(now.duration_since(since)).ok());
    let unanswered = unchanged.max(on_record.unwrap_or_default().saturating_sub(MARGIN));
    match (latest.lock_seconds, &latest.waiting) {
        (None, _) => LockMove::Take,
        (_, None) => LockMove::Ask,
        (_, Some(waiting)) if is_rival && *waiting != me.command => LockMove::Ask,
        (Some(term), _) if unanswered.saturating_sub(MARGIN) > Duration::from_secs(term) => LockMove::Take,
        _ if latest.waiting_since.is_none() => LockMove::Stamp,
        _ => LockMove::Wait,
    }
}

/// When the run in `job` was asked for, which decides who gives way. That is the Job's creation, even if a
/// queue has suspended it since. Only an install counts from when manifests resumed it, and is `None`
/// until the Job's status shows that.
fn asked_for(job: &Object, command: &str) -> Option<Timestamp> {
    match conditions::find(job, "Suspended").filter(|_| command == "install") {
        Some(suspension) if suspension.is_true() => None,
        Some(suspension) => suspension.since(),
        None => job.created(),
    }
}

fn overtaken(by: &str) -> Failure {
    let other = if by == "install" { "an install" } else { &format!("a {by}") };
    let message = format!("{other} has begun for this plan and has taken over, so this run has stopped");
    Failure::new(Exit::NotDone, Problem::new(message))
}

pub struct Lock {
    /// The handle whose writes wait for the lock.
    cluster: Cluster,
    store: Store,
    id: String,
    term: Duration,
    held: Cell<bool>,
    lost: Cell<bool>,
}

impl Lock {
    pub fn new(cluster: &Cluster, store: &Store) -> Self {
        let id = format!("{}-{}", std::process::id(), Timestamp::now().as_nanosecond());
        let term = Duration::from_secs((cluster.request_timeout().as_secs() / 2).max(1));
        Self {
            cluster: cluster.clone(),
            store: store.unfenced(),
            id,
            term,
            held: Cell::new(false),
            lost: Cell::new(false),
        }
    }

    /// Whether another run has taken over.
    pub fn is_lost(&self) -> bool {
        self.lost.get()
    }

    /// Runs `work`, whose writes wait for the lock. `job` is the Job that this runs in.
    pub async fn guard(&self, job: Option<&str>, work: impl Future<Output = Outcome>) -> Outcome {
        let fence = self.cluster.fence();
        let started = self.cluster.now();
        fence.set(Writes::Waiting);
        let mut verdict = None;
        let keep = async {
            fence.wanted().await;
            let me = self.run(self.cluster.reporter().command(), self.asked(job).await.unwrap_or(started));
            let Err(failure) = self.keep(&me).await;
            self.lost.set(true);
            verdict = Some(failure);
            fence.set(Writes::Refused);
            self.cluster.settling(async {}).await;
        };
        let outcome = tokio::select! {
            outcome = work => outcome,
            () = keep => Ok(()),
        };
        verdict.map_or(outcome, Err)
    }

    /// Spares the next run the wait. If this fails, the lock runs out by itself.
    pub async fn release(&self) {
        self.cluster.fence().set(Writes::Allowed);
        if self.held.get() {
            let release = |record: &mut Record| {
                if let Some(run) = record.run.as_mut().filter(|run| run.id == self.id) {
                    run.lock_seconds = None;
                    run.waiting = None;
                    run.waiting_since = None;
                }
            };
            let store = self.store.within(RELEASE_TIMEOUT);
            // The teardown may have deleted the record, which must not come back for this.
            if let Ok(Some(_)) = store.read().await {
                let _ = store.update(release).await;
            }
        }
    }

    /// A Job's pod can start, or start again, long after something else was asked for.
    async fn asked(&self, job: Option<&str>) -> Option<Timestamp> {
        let reporter = self.cluster.reporter();
        match self.store.neighbour(known::JOBS, job?).await {
            Ok(job) => asked_for(&job?, reporter.command()),
            Err(error) => {
                reporter.warn(error.to_string());
                None
            }
        }
    }

    fn run(&self, command: &str, asked: Timestamp) -> Run {
        // Cut to the second, as a Job's time is, so that the two can be compared.
        let asked = Timestamp::from_second(asked.as_second()).unwrap_or(asked);
        let lock_seconds = Some(self.term.as_secs());
        let id = self.id.clone();
        let command = command.into();
        Run { id, command, asked, lock_seconds, waiting: None, waiting_since: None, answers: 0 }
    }

    /// Takes the lock and keeps the fence open, until another run takes over.
    async fn keep(&self, me: &Run) -> Outcome<std::convert::Infallible> {
        let (mut term, holder) = self.take(me).await?;
        loop {
            self.cluster.fence().set(Writes::AllowedFor(term));
            sleep(self.term / LOOKS_PER_TERM).await;
            let next = Term::from_now(self.term);
            if self.look(me, holder.as_deref()).await? {
                term = next;
            }
        }
    }

    /// Returns the first term, and the run that the record names from now on. That is another's
    /// where the record cannot be written, which must not keep a teardown from its work.
    async fn take(&self, me: &Run) -> Outcome<(Term, Option<String>)> {
        let progress = self.cluster.reporter().progress();
        let mut seen = None::<Run>;
        let mut since = Instant::now();
        loop {
            let term = Term::from_now(self.term);
            match self.contend(me, &mut seen, &mut since).await {
                Ok(LockMove::Take) => return Ok((term, Some(me.id.clone()))),
                Ok(LockMove::GiveWay) => return Err(overtaken(seen.as_ref().map_or("run", |run| &run.command))),
                Ok(LockMove::Ask | LockMove::Stamp | LockMove::Wait) => {
                    progress.waiting_for(seen.as_ref().map(|run| format!("an earlier {} of this plan", run.command)));
                }
                Err(error) if error.kind.is_outage() => progress.waiting_for(Some(format!("this to pass: {error}"))),
                Err(_) => return Ok((Term::from_now(self.term), seen.map(|run| run.id))),
            }
            sleep(POLL_WHILE_WAITING).await;
        }
    }

    /// Makes one move. `seen` is the run that the record had last time, and has had `since`.
    async fn contend(&self, me: &Run, seen: &mut Option<Run>, since: &mut Instant) -> cluster::Result<LockMove> {
        let record = self.store.read().await?.unwrap_or_default();
        if record.run != *seen {
            *seen = record.run;
            *since = Instant::now();
        }
        let now = self.cluster.now();
        let next = next_move(me, seen.as_ref(), since.elapsed(), now);
        if matches!(next, LockMove::Wait | LockMove::GiveWay) {
            return Ok(next);
        }
        let wanted = match seen.clone() {
            Some(holder) if next == LockMove::Ask => {
                Run { waiting: Some(me.command.clone()), waiting_since: None, ..holder }
            }
            Some(holder) if next == LockMove::Stamp => Run { waiting_since: Some(now), ..holder },
            // The later time stays, so that a run of the other command from in between still gives way.
            Some(last) if last.asked <= now => Run { asked: me.asked.max(last.asked), ..me.clone() },
            _ => me.clone(),
        };
        self.held.set(self.held.get() || next == LockMove::Take);
        Ok(if self.replace(seen.as_ref(), &wanted).await? { next } else { LockMove::Wait })
    }

    /// Says whether the record still had `old`.
    async fn replace(&self, old: Option<&Run>, new: &Run) -> cluster::Result<bool> {
        let swap = |record: &mut Record| {
            if record.run.as_ref() == old {
                record.run = Some(new.clone());
            }
        };
        Ok(self.store.update(swap).await?.run.as_ref() == Some(new))
    }

    /// Says whether this run may go on for another term.
    async fn look(&self, me: &Run, holder: Option<&str>) -> Outcome<bool> {
        let record = match self.store.read().await {
            Ok(record) => record.unwrap_or_default(),
            // If the record is damaged or forbidden, no other run can take the lock in it, so this one goes on.
            Err(error) => return Ok(!error.kind.is_outage() && error.kind != ErrorKind::Unauthorized),
        };
        match &record.run {
            None => Ok(true),
            Some(run) if Some(&*run.id) != holder => Err(overtaken(&run.command)),
            Some(Run { waiting: Some(waiting), .. }) if *waiting != me.command => Err(overtaken(waiting)),
            Some(run) if run.waiting.is_some() && run.id == me.id => {
                let answer =
                    Run { waiting: None, waiting_since: None, answers: run.answers.wrapping_add(1), ..run.clone() };
                Ok(self.replace(Some(run), &answer).await.unwrap_or(false))
            }
            Some(_) => Ok(true),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(command: &str, asked: i64, held: bool, waiting: Option<&str>) -> Run {
        Run {
            id: format!("{command}{asked}"),
            command: command.into(),
            asked: Timestamp::from_second(asked).unwrap(),
            lock_seconds: held.then_some(6),
            waiting: waiting.map(Into::into),
            waiting_since: waiting.map(|_| Timestamp::from_second(100).unwrap()),
            answers: 0,
        }
    }

    #[test]
    fn the_lock_passes_when_free_or_unanswered_and_never_to_an_earlier_rival() {
        let (me, now) = (run("install", 50, true, None), Timestamp::from_second(100).unwrap());
        let asked_at = |second: Option<i64>| Run {
            waiting_since: second.map(|second| Timestamp::from_second(second).unwrap()),
            ..run("install", 40, true, Some("install"))
        };
        for (latest, unchanged, expected) in [
            (run("teardown", 40, false, None), 0, LockMove::Take),
            (run("teardown", 50, false, None), 0, LockMove::Take),
            (run("teardown", 60, false, None), 0, LockMove::GiveWay),
            (run("teardown", 900, false, None), 0, LockMove::Take),
            (run("install", 60, false, None), 0, LockMove::Take),
            (run("teardown", 40, true, None), 99, LockMove::Ask),
            (run("teardown", 40, true, Some("teardown")), 99, LockMove::Ask),
            (run("teardown", 40, true, Some("install")), 7, LockMove::Wait),
            (run("teardown", 40, true, Some("install")), 8, LockMove::Take),
            (run("install", 40, true, Some("teardown")), 0, LockMove::Wait),
            (asked_at(None), 0, LockMove::Stamp),
            (asked_at(Some(92)), 0, LockMove::Wait),
            (asked_at(Some(91)), 0, LockMove::Take),
            (asked_at(Some(900)), 8, LockMove::Take),
        ] {
            assert_eq!(next_move(&me, Some(&latest), Duration::from_secs(unchanged), now), expected, "{latest:?}");
        }
    }

    #[test]
    fn only_an_install_counts_from_when_its_job_was_resumed() {
        let (created, resumed) = ("2026-01-01T00:00:00Z", "2026-01-02T00:00:00Z");
        for (command, condition, expected) in [
            ("install", "type: Complete, status: 'False'", Some(created)),
            ("install", "type: Suspended, status: 'False'", Some(resumed)),
            ("install", "type: Suspended, status: 'True'", None),
            ("teardown", "type: Suspended, status: 'False'", Some(created)),
        ] {
            let status = format!("conditions: [{{{condition}, lastTransitionTime: '{resumed}'}}]");
            let job = Object::example(
                known::JOBS,
                &format!("{{metadata: {{creationTimestamp: '{created}'}}, status: {{{status}}}}}"),
            );
            assert_eq!(asked_for(&job, command), expected.map(|time| time.parse().unwrap()), "{command} {condition}");
        }
    }
}
