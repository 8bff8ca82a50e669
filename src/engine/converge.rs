//! Drives tasks to their goals.
//!
//! A task goes in passes. Each lists its objects and acts on those that need it, and only a pass
//! that finds nothing to do can end the task: an outcome is seen, never inferred from a write. If
//! such a pass finds objects that someone else must move, it goes on to watch them. No watch is
//! open while writes are in flight, so the API server is spared an event for each.

use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
    pin::pin,
    rc::Rc,
    time::Duration,
};

use futures::{TryStreamExt, future::join_all};
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until},
};

use super::{
    Change, Task, Verdict,
    act::{self, PassError},
    task::contested,
    waiting::Waiting,
};
use crate::{
    cluster::{self, Backoff, Cluster, DenialTimer, ErrorKind, Key, Listing, Object, Query},
    report::{Exit, Failure, Outcome, Problem, Progress},
};

/// How often one object may be undone, and in how many passes any may, before the task fails and names who does it.
const UNDOINGS: u32 = 3;
const PASSES_WITH_UNDOINGS: u32 = 20;
/// A shutdown has no time to wait for trouble to pass, since later stages have to get their turn.
const FAILED_PASSES_AT_SHUTDOWN: u32 = 2;
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// How soon a task lists again once all the objects that it could name in its progress have gone.
const DETAIL_INTERVAL: Duration = Duration::from_secs(5);

/// Runs `tasks` together until all are seen done. Says whether each had any object at all.
///
/// When one fails, the others finish their writes but wait for nothing more.
pub async fn converge(cluster: &Cluster, tasks: &[Task<'_>]) -> Outcome<Vec<bool>> {
    let halt = watch::Sender::new(false);
    let run = async |task| {
        let outcome = converge_kinds(cluster, task, &halt).await;
        if outcome.is_err() && !cluster.is_out_of_time() {
            halt.send_replace(true);
        }
        outcome
    };
    Failure::collect(join_all(tasks.iter().map(run)).await)
}

/// A task on a whole group ends only once no new kind has appeared in it.
async fn converge_kinds(cluster: &Cluster, task: &Task<'_>, halt: &watch::Sender<bool>) -> Outcome<bool> {
    let run = async |query: Query| {
        let mut driver = Driver::new(cluster, task, query, halt.subscribe());
        let outcome = driver.drive(false).await;
        outcome.map(|()| driver.history.into_inner().found_any)
    };
    let mut done = HashSet::new();
    let mut found_any = false;
    loop {
        let mut queries = cluster.retry(async || cluster.expand(&task.query).await).await?;
        queries.retain(|query| done.insert(query.kind.clone()));
        if queries.is_empty() {
            return Ok(found_any);
        }
        found_any |= Failure::collect(join_all(queries.into_iter().map(run)).await)?.contains(&true);
    }
}

/// Keeps `tasks` at their goals for as long as it is polled. Returns only if that fails.
pub async fn hold(cluster: &Cluster, tasks: &[Task<'_>]) -> Failure {
    let halt = watch::Sender::new(false);
    let run =
        async |task: &Task<'_>| Driver::new(cluster, task, task.query.clone(), halt.subscribe()).drive(true).await;
    match futures::future::try_join_all(tasks.iter().map(run)).await {
        Ok(_) => std::future::pending().await,
        Err(failure) => failure,
    }
}

/// What a task carries from one pass to the next.
#[derive(Default)]
struct TaskHistory {
    found_any: bool,
    /// Whether a pass has seen every object. One that needs a change after that has been undone.
    swept: bool,
    /// The UIDs of the exceptions to that: their change failed, or was the first of two.
    unfinished: HashSet<String>,
    undoings: HashMap<Key, u32>,
    passes_with_undoings: u32,
    denials: DenialTimer,
}

struct Pass {
    acted: bool,
    saw_undoing: bool,
    waiting: Waiting,
    failure: Failure,
    lasting: bool,
    /// Whether it was cut short, and so knows less than the pass before it.
    out_of_time: bool,
}

impl Pass {
    fn new() -> Self {
        let waiting = Waiting::default();
        let failure = Failure::none(Exit::NotDone);
        Self { acted: false, saw_undoing: false, waiting, failure, lasting: false, out_of_time: false }
    }
}

struct Driver<'a> {
    cluster: &'a Cluster,
    task: &'a Task<'a>,
    /// The task's query for one kind, and the same with no condition, for the objects that it follows.
    queries: Rc<[Query; 2]>,
    halt: watch::Receiver<bool>,
    history: RefCell<TaskHistory>,
    progress: Progress,
}

impl<'a> Driver<'a> {
    fn new(cluster: &'a Cluster, task: &'a Task<'a>, query: Query, halt: watch::Receiver<bool>) -> Self {
        let queries = Rc::new([query.clone(), query.unconditional()]);
        Self { cluster, task, queries, halt, history: RefCell::default(), progress: cluster.reporter().progress() }
    }

    fn fail(&self, pass: &mut Pass, error: PassError) {
        pass.lasting |= error.is_final(self.cluster, &mut self.history.borrow_mut().denials);
        pass.out_of_time |= error.kind == Some(ErrorKind::OutOfTime);
        pass.failure.merge(error.failure);
    }

    async fn drive(&mut self, holding: bool) -> Outcome {
        let cluster = self.cluster;
        let queries = self.queries.clone();
        let mut backoff = Backoff::up_to(LONGEST_PAUSE);
        let mut failed_passes = 0;
        // The best explanation so far, in case time runs out.
        let mut obstacle = Failure::none(Exit::NotDone);
        loop {
            let was_following = self.task.is_following();
            let query = &queries[usize::from(was_following)];
            let (mut pass, listing) = self.sweep(query).await;
            // A watch with conditions would show an object that stops matching as one that is gone.
            pass.acted |= self.task.is_following() != was_following;
            if pass.lasting {
                return Err(pass.failure);
            }
            let mut pause = pass.failure.count() > 0;
            if let Some(listing) = listing
                && !pause
                && !pass.acted
            {
                match self.watch(query, listing, &mut pass.waiting, holding).await {
                    Ok(true) => return Ok(()),
                    Ok(false) => {}
                    Err(error) => {
                        tracing::debug!(%error, "listing again");
                        pause = true;
                    }
                }
            } else if pause && !pass.out_of_time {
                failed_passes += 1;
                if cluster.is_hurried() && failed_passes >= FAILED_PASSES_AT_SHUTDOWN {
                    return Err(pass.failure);
                }
                self.cluster.reporter().warn_of(&pass.failure);
                self.progress.waiting_for(Some(format!("this to pass: {}", pass.failure)));
            }
            if !pass.out_of_time || obstacle.count() == 0 {
                obstacle = pass.failure;
                obstacle.merge(pass.waiting.failure(cluster.now()));
            }
            if pause {
                tokio::select! {
                    _ = backoff.pause(cluster) => {}
                    _ = self.halt.wait_for(|halt| *halt) => return Err(obstacle),
                }
            }
            if cluster.is_out_of_time() {
                if obstacle.count() == 0 && !holding {
                    obstacle.push(Problem::new(format!("time ran out before {} was seen done", self.task.query)));
                }
                return obstacle.into_outcome();
            }
        }
    }

    /// One pass. The listing comes back if it was read to its end.
    async fn sweep<'q>(&self, query: &'q Query) -> (Pass, Option<Listing<'q>>)
    where
        'a: 'q,
    {
        let cluster = self.cluster;
        let pass = RefCell::new(Pass::new());
        let listed = async {
            let mut listing = cluster.list(query).await?;
            let visit = async |object, remaining| self.visit(object, remaining, &pass).await;
            listing.for_each(self.task.goal.width() * cluster.concurrency(), visit).await?;
            cluster::Result::Ok(listing)
        };
        let listed = listed.await;
        let mut pass = pass.into_inner();
        self.history.borrow_mut().passes_with_undoings += u32::from(pass.saw_undoing);
        self.history.borrow_mut().swept |= listed.is_ok();
        let listing = match listed {
            Ok(listing) => Some(listing),
            Err(error) if error.kind == ErrorKind::Expired && pass.acted => None,
            Err(error) => {
                self.fail(&mut pass, error.into());
                None
            }
        };
        (pass, listing)
    }

    async fn visit(&self, object: Object, remaining: u64, pass: &RefCell<Pass>) {
        let swept = self.history.borrow().swept;
        self.history.borrow_mut().found_any |= self.task.selects(&object);
        let change = match self.assess(&object) {
            Verdict::Change(change) => change,
            Verdict::Confirm(change) if !swept => change,
            Verdict::Wait { due } => return pass.borrow_mut().waiting.put(&object, &*self.task.goal, due),
            Verdict::Met | Verdict::Spare(_) | Verdict::Confirm(_) => return,
        };
        let noted = self.note_undoing(&object, &change, &mut pass.borrow_mut());
        if let Err(failure) = noted {
            return self.fail(&mut pass.borrow_mut(), PassError { failure, kind: None });
        }
        self.progress.left(remaining + 1);
        let uid = object.uid().to_owned();
        let is_partial = change.is_partial;
        let outcome = act::perform(self.cluster, self.task, object, change).await;
        if outcome.is_err() || is_partial {
            self.history.borrow_mut().unfinished.insert(uid);
        }
        match outcome {
            Ok(()) => pass.borrow_mut().acted = true,
            Err(error) => self.fail(&mut pass.borrow_mut(), error),
        }
    }

    fn assess(&self, object: &Object) -> Verdict {
        if !self.task.selects(object) {
            return Verdict::Met;
        }
        let verdict = self.task.assess(self.cluster, object);
        if let (Some(followed), Verdict::Change(_) | Verdict::Wait { .. }) = (&self.task.followed, &verdict) {
            followed.add(object);
        }
        verdict
    }

    /// Fails if something keeps undoing the work, since waiting would not end that.
    fn note_undoing(&self, object: &Object, change: &Change, pass: &mut Pass) -> Outcome {
        let mut history = self.history.borrow_mut();
        if history.unfinished.remove(object.uid()) || !history.swept {
            return Ok(());
        }
        let Some(undoing) = change.undone.clone() else { return Ok(()) };
        pass.saw_undoing = true;
        let exhausted = history.passes_with_undoings >= PASSES_WITH_UNDOINGS;
        let times = history.undoings.entry(object.key()).or_default();
        *times += 1;
        if *times >= UNDOINGS || exhausted {
            return Err(Failure::new(Exit::NotDone, contested(object, undoing)));
        }
        if history.undoings.len() == 1 {
            self.cluster.reporter().warn(format!("{} {undoing}", object.reference()));
        }
        Ok(())
    }

    /// Returns `true` when the task is over, and `false` when it takes another pass.
    async fn watch(
        &mut self,
        query: &Query,
        listing: Listing<'_>,
        waiting: &mut Waiting,
        holding: bool,
    ) -> cluster::Result<bool> {
        let Self { cluster, task, progress, .. } = &*self;
        let started = Instant::now();
        let Some(changes) = cluster.watch(query, listing, 1) else { return Ok(true) };
        let mut changes = pin!(changes);
        let mut halt = self.halt.clone();
        while holding || waiting.count() > 0 {
            if !holding {
                progress.left(waiting.count() as u64);
                progress.waiting_for(waiting.describe());
            }
            let until_due = waiting.due.map(|due| due.duration_since(cluster.now()).try_into().unwrap_or_default());
            let change = tokio::select! {
                change = changes.try_next() => change?,
                _ = halt.wait_for(|halt| *halt) => return Ok(true),
                () = sleep_until(cluster.deadline()) => None,
                () = sleep(until_due.unwrap_or_default()), if until_due.is_some() => None,
                () = sleep_until(started + DETAIL_INTERVAL), if waiting.lacks_detail() => None,
            };
            match change {
                None => return Ok(false),
                Some(cluster::WatchEvent::Gone(object)) => waiting.remove(&object),
                Some(cluster::WatchEvent::Put(object)) => match self.assess(&object) {
                    Verdict::Met | Verdict::Spare(_) | Verdict::Confirm(_) => waiting.remove(&object),
                    Verdict::Wait { due } => waiting.put(&object, &*task.goal, due),
                    Verdict::Change(_) => return Ok(false),
                },
            }
        }
        Ok(true)
    }
}
