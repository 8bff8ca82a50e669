//! Holds back writes while a run is not sure that it has its plan's lock.

use std::time::{Duration, SystemTime};

use tokio::{
    sync::{Notify, watch},
    time::Instant,
};

/// A moment by two clocks. The monotonic one stands still while a laptop sleeps, and the wall
/// clock can be set back, so a term has ended as soon as either says so.
#[derive(Clone, Copy)]
pub struct Term(Instant, SystemTime);

impl Term {
    pub fn from_now(length: Duration) -> Self {
        Self(Instant::now() + length, SystemTime::now() + length)
    }

    fn has_ended(self) -> bool {
        Instant::now() >= self.0 || SystemTime::now() >= self.1
    }
}

#[derive(Clone, Copy, Default)]
pub enum Writes {
    #[default]
    Allowed,
    AllowedFor(Term),
    Waiting,
    Refused,
}

#[derive(Default)]
pub struct Fence {
    writes: watch::Sender<Writes>,
    wanted: Notify,
}

impl Fence {
    pub fn set(&self, writes: Writes) {
        self.writes.send_replace(writes);
    }

    /// Returns once a write is waiting.
    pub async fn wanted(&self) {
        self.wanted.notified().await;
    }

    /// Whether a write may be sent now. `None` says that it has to wait.
    pub(super) fn verdict(&self) -> Option<bool> {
        match *self.writes.borrow() {
            Writes::Allowed => Some(true),
            Writes::AllowedFor(term) => (!term.has_ended()).then_some(true),
            Writes::Waiting => None,
            Writes::Refused => Some(false),
        }
    }

    /// Waits until there is a verdict.
    pub(super) async fn pass(&self) -> bool {
        let mut changes = self.writes.subscribe();
        loop {
            if let Some(allowed) = self.verdict() {
                return allowed;
            }
            self.wanted.notify_one();
            let _ = changes.changed().await;
        }
    }
}
