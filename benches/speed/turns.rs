//! Has bookend and the floor work at once, in turns that are too short for the machine's pace to change.
//!
//! On a shared host that pace can halve from one whole run to the next. What a contestant has in flight
//! when its turn ends is served in the other's turn, which is alike for both while no request takes
//! more than a small part of a turn.

use std::{
    pin::Pin,
    time::{Duration, Instant},
};

use rustix::process::Signal;

use crate::{lab::Lab, program::Measured};

const TURN: Duration = Duration::from_millis(250);

/// Work that gets on only during its turns.
struct Contestant<F: Future> {
    work: Pin<Box<F>>,
    outcome: Option<F::Output>,
    seconds: f64,
}

impl<F: Future> Contestant<F> {
    fn new(work: F) -> Self {
        Self { work: Box::pin(work), outcome: None, seconds: 0.0 }
    }

    async fn take_turn(&mut self) {
        if self.outcome.is_none() {
            let started = Instant::now();
            self.outcome = tokio::time::timeout(TURN, &mut self.work).await.ok();
            self.seconds += started.elapsed().as_secs_f64();
        }
    }
}

impl Lab {
    /// Runs a teardown of `plan` and `floor` to their ends, and gives each the seconds of its own turns.
    pub async fn in_turns(&self, plan: &str, floor: impl Future) -> (Measured, f64) {
        let (group, teardown) = self.start_teardown(plan);
        let (mut ours, mut floor) = (Contestant::new(teardown), Contestant::new(floor));
        loop {
            if ours.outcome.is_none() {
                group.signal(Signal::CONT);
                ours.take_turn().await;
            }
            if ours.outcome.is_none() {
                group.signal(Signal::STOP);
            }
            floor.take_turn().await;
            if floor.outcome.is_some()
                && let Some(run) = ours.outcome
            {
                return (Measured { seconds: ours.seconds, ..run }, floor.seconds);
            }
        }
    }
}
