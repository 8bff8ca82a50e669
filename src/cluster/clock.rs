//! The API server's clock, learnt from its `Date` headers.
//!
//! `force` measures from a deletionTimestamp. Against a laptop's clock that runs fast, it would
//! take finalizers off early.

use std::{cell::Cell, time::Instant};

use jiff::{SignedDuration, Timestamp, fmt::rfc2822::DateTimeParser};

#[derive(Default)]
pub struct Clock(Cell<Option<(Timestamp, Instant)>>);

impl Clock {
    pub fn observe(&self, date: &str) {
        let Ok(date) = DateTimeParser::new().parse_timestamp(date) else { return };
        // A header is cut to the second, so each is a lower bound and the latest bound is the best.
        // One that lags by more comes from a clock that was set back.
        let is_news = |known: Timestamp| date > known || known.duration_since(date) > SignedDuration::from_secs(2);
        if self.estimate().is_none_or(is_news) {
            self.0.set(Some((date, Instant::now())));
        }
    }

    fn estimate(&self) -> Option<Timestamp> {
        self.0.get().and_then(|(date, seen)| date.checked_add(seen.elapsed()).ok())
    }

    pub fn now(&self) -> Timestamp {
        self.estimate().unwrap_or_else(Timestamp::now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_servers_date_counts_and_not_this_machines() {
        let clock = Clock::default();
        clock.observe("Tue, 15 Nov 1994 08:12:31 GMT");
        clock.observe("nonsense");
        assert!(clock.now().to_string().starts_with("1994-11-15T08:"));
    }
}
