//! A work queue. A key is worked on once at a time, and once more if it is added meanwhile.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashMap, HashSet},
    convert::Infallible,
    hash::Hash,
    time::Duration,
};

use futures::{StreamExt, stream::FuturesUnordered};
use tokio::{
    sync::Notify,
    time::{Instant, sleep_until},
};

use crate::cluster::Backoff;

const LONGEST_RETRY: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
struct Times {
    added: Instant,
    due: Instant,
}

struct Schedule<K> {
    waiting: HashMap<K, Times>,
    /// Those of `waiting` that are not running, soonest first.
    order: BTreeSet<(Instant, K)>,
    running: HashSet<K>,
    failing: HashMap<K, Backoff>,
}

pub struct Queue<K> {
    state: RefCell<Schedule<K>>,
    added: Notify,
}

impl<K: Clone + Hash + Ord> Schedule<K> {
    fn schedule(&mut self, key: K, due: impl FnOnce(Option<Times>) -> Instant) {
        let old = self.waiting.get(&key).copied();
        let times = Times { added: old.map_or_else(Instant::now, |old| old.added), due: due(old) };
        if let Some(old) = old {
            self.order.remove(&(old.due, key.clone()));
        }
        if !self.running.contains(&key) {
            self.order.insert((times.due, key.clone()));
        }
        self.waiting.insert(key, times);
    }

    fn start(&mut self) -> Option<K> {
        let (_, key) = self.order.pop_first()?;
        self.waiting.remove(&key);
        self.running.insert(key.clone());
        Some(key)
    }

    fn finish(&mut self, key: K, done: bool) {
        self.running.remove(&key);
        if done {
            self.failing.remove(&key);
            if let Some(times) = self.waiting.get(&key) {
                self.order.insert((times.due, key));
            }
        } else {
            let retry = Instant::now()
                + self.failing.entry(key.clone()).or_insert_with(|| Backoff::up_to(LONGEST_RETRY)).next();
            self.schedule(key, |old| old.map_or(retry, |old| old.due));
        }
    }
}

impl<K: Clone + Hash + Ord> Queue<K> {
    pub fn new() -> Self {
        let schedule = Schedule {
            waiting: HashMap::new(),
            order: BTreeSet::new(),
            running: HashSet::new(),
            failing: HashMap::new(),
        };
        Self { state: RefCell::new(schedule), added: Notify::new() }
    }

    pub fn add(&self, key: K) {
        self.add_after(key, Duration::ZERO);
    }

    /// Due after `delay`, unless it is due sooner already.
    pub fn add_after(&self, key: K, delay: Duration) {
        let due = Instant::now() + delay;
        self.state.borrow_mut().schedule(key, |old| old.map_or(due, |old| old.due.min(due)));
        self.added.notify_one();
    }

    /// Due once `key` has not been added for `quiet`, or `longest` after it first was.
    pub fn debounce(&self, key: K, quiet: Duration, longest: Duration) {
        let settled = Instant::now() + quiet;
        self.state.borrow_mut().schedule(key, |old| old.map_or(settled, |old| settled.min(old.added + longest)));
        self.added.notify_one();
    }

    /// `work` says whether it succeeded. A key whose work did not is tried again, ever more slowly.
    pub async fn run(&self, width: usize, work: impl AsyncFn(&K) -> bool) -> Infallible {
        let mut running = FuturesUnordered::new();
        let work = async |key: K| (work(&key).await, key);
        loop {
            let next = self.state.borrow().order.first().map(|(due, _)| *due).filter(|_| running.len() < width);
            if next.is_some_and(|due| due <= Instant::now()) {
                running.extend(self.state.borrow_mut().start().map(&work));
                continue;
            }
            tokio::select! {
                Some((done, key)) = running.next() => self.state.borrow_mut().finish(key, done),
                () = self.added.notified() => {}
                () = sleep_until(next.unwrap_or_else(Instant::now)), if next.is_some() => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// The second of virtual time at which each piece of work began. The first `failures` fail.
    async fn starts(failures: usize, feed: impl AsyncFn(&Queue<u8>)) -> Vec<u64> {
        let (queue, origin, starts) = (Queue::new(), Instant::now(), RefCell::new(Vec::new()));
        let work = async |_: &u8| {
            starts.borrow_mut().push(origin.elapsed().as_secs());
            sleep(10 * SECOND).await;
            starts.borrow().len() > failures
        };
        tokio::select! {
            never = queue.run(4, work) => match never {},
            () = async { feed(&queue).await; sleep(100 * SECOND).await } => {}
        }
        starts.into_inner()
    }

    #[tokio::test(start_paused = true)]
    async fn a_key_added_while_it_runs_runs_once_more_afterwards() {
        let feed = async |queue: &Queue<u8>| {
            for _ in 0..3 {
                queue.add(1);
                sleep(SECOND).await;
            }
        };
        assert_eq!(starts(0, feed).await, [0, 10]);
    }

    #[tokio::test(start_paused = true)]
    async fn failed_work_is_tried_until_it_succeeds() {
        assert_eq!(starts(2, async |queue| queue.add(1)).await.len(), 3);
    }

    #[tokio::test(start_paused = true)]
    async fn a_burst_is_worked_on_when_it_ends_or_has_gone_on_too_long() {
        let burst = |length| {
            async move |queue: &Queue<u8>| {
                for _ in 0..length {
                    queue.debounce(1, 2 * SECOND, 20 * SECOND);
                    sleep(SECOND).await;
                }
            }
        };
        assert_eq!(starts(0, burst(5)).await, [6]);
        assert_eq!(starts(0, burst(25)).await, [20, 30]);
    }
}
