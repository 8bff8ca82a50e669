//! Bounds the requests in flight: halved by a 429, and regained one at a time.

use std::cell::Cell;

use tokio::sync::{Semaphore, SemaphorePermit};

pub struct Throttle {
    ceiling: usize,
    limit: Cell<usize>,
    /// Permits that are in use and above the limit, to be withdrawn as they come back.
    owed: Cell<usize>,
    successes: Cell<usize>,
    /// Counts the cuts, so that the 429s of one burst cut only once.
    era: Cell<u64>,
    permits: Semaphore,
}

pub struct RequestSlot<'a> {
    throttle: &'a Throttle,
    era: u64,
    permit: Option<SemaphorePermit<'a>>,
}

impl Throttle {
    pub fn new(ceiling: usize) -> Self {
        Self {
            ceiling,
            limit: ceiling.into(),
            owed: Cell::default(),
            successes: Cell::default(),
            era: Cell::default(),
            permits: Semaphore::new(ceiling),
        }
    }

    pub fn ceiling(&self) -> usize {
        self.ceiling
    }

    pub async fn slot(&self) -> RequestSlot<'_> {
        let permit = self.permits.acquire().await.ok();
        RequestSlot { throttle: self, era: self.era.get(), permit }
    }
}

impl RequestSlot<'_> {
    pub fn was_refused(&self) {
        let Throttle { limit, owed, successes, era, permits, .. } = self.throttle;
        if self.era == era.get() {
            let cut = limit.get() / 2;
            limit.set(limit.get() - cut);
            owed.set(owed.get() + cut - permits.forget_permits(cut));
            successes.set(0);
            era.set(self.era + 1);
            tracing::debug!(limit = limit.get(), "sending fewer requests at a time");
        }
    }

    pub fn was_served(&self) {
        let Throttle { ceiling, limit, successes, permits, .. } = self.throttle;
        successes.set(successes.get() + 1);
        if limit.get() < *ceiling && successes.get() >= 4 * limit.get() {
            successes.set(0);
            limit.set(limit.get() + 1);
            permits.add_permits(1);
        }
    }
}

impl Drop for RequestSlot<'_> {
    fn drop(&mut self) {
        if let Some(owed) = self.throttle.owed.get().checked_sub(1) {
            self.throttle.owed.set(owed);
            if let Some(permit) = self.permit.take() {
                permit.forget();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn fill(throttle: &Throttle) -> Vec<RequestSlot<'_>> {
        std::iter::from_fn(|| throttle.slot().now_or_never()).collect()
    }

    #[test]
    fn a_burst_of_refusals_halves_the_limit_once_and_successes_bring_it_back() {
        let throttle = Throttle::new(16);
        for expected in [16, 8, 4, 2, 1, 1] {
            let slots = fill(&throttle);
            assert_eq!(slots.len(), expected);
            slots.iter().for_each(RequestSlot::was_refused);
        }
        for _ in 0..100 {
            fill(&throttle).iter().for_each(RequestSlot::was_served);
        }
        assert_eq!(fill(&throttle).len(), 16);
    }
}
