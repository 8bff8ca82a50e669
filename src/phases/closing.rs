//! The report that outlives the pod.

use std::time::Duration;

use crate::{
    cluster::{Cluster, Notice, Object},
    record::{LastReport, Store},
    report::{Exit, Failure, Problem, Report},
};

/// The chart leaves this much between the plan's timeout and the Job's deadline.
const CLOSING_TIME: Duration = Duration::from_secs(5);

pub fn interrupted() -> Failure {
    Failure::new(Exit::NotDone, Problem::new("interrupted by a signal; it is safe to run again"))
}

/// Whether a run has anything to report. One that had nothing to do still corrects a failure on the record.
fn is_news(done: bool, has_changed: bool, last: Option<&LastReport>) -> bool {
    !done || has_changed || last.is_some_and(|last| !last.done)
}

/// Leaves `report` in the record and as an Event, unless the run had nothing to do. `subject`
/// begins the Event's reason. The Event is on `about`, or else on the plan's ConfigMap or the record.
pub async fn preserve(cluster: &Cluster, store: &Store, subject: &str, about: Option<Object>, report: &Report) {
    let cluster = &cluster.within(CLOSING_TIME).with_retry_budget(Duration::from_secs(1));
    let store = &store.on(cluster);
    let (notice, reason) = match report.summary.outcome {
        Exit::BadInput => return,
        Exit::Done => (Notice::Normal, "Done"),
        Exit::Refused => (Notice::Warning, "Refused"),
        Exit::NotDone | Exit::NoAccess => (Notice::Warning, "Failed"),
    };
    let done = report.summary.outcome == Exit::Done;
    let record = store.read().await.ok().flatten();
    let has_changed = !report.summary.changed.is_empty() || store.was_written();
    if !is_news(done, has_changed, record.as_ref().and_then(|record| record.report.as_ref())) {
        return;
    }
    let last = LastReport { at: cluster.now(), done, text: report.text() };
    let keep = async {
        if record.is_some() {
            // The log has the report already, so a failure here costs little.
            let _ = store.try_update(|record| record.report = Some(last.clone())).await;
        }
    };
    let announce = async {
        let subject_of_event = match about {
            Some(object) => Ok(Some(object)),
            None => match store.plan_config_map().await {
                Ok(None) => store.config_map().await,
                found => found,
            },
        };
        if let Ok(Some(object)) = subject_of_event {
            cluster.announce(&object, notice, &format!("{subject}{reason}"), &last.text).await;
        }
    };
    tokio::join!(keep, announce);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_with_nothing_to_do_is_reported_only_after_a_failure() {
        for (done, has_changed, last_was_done, expected) in [
            (true, false, None, false),
            (true, false, Some(true), false),
            (true, false, Some(false), true),
            (true, true, Some(true), true),
            (false, false, None, true),
        ] {
            let last = last_was_done.map(|done| LastReport { at: jiff::Timestamp::MIN, done, text: String::new() });
            assert_eq!(is_news(done, has_changed, last.as_ref()), expected, "{done} {has_changed} {last_was_done:?}");
        }
    }
}
