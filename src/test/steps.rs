//! Names each step with its time and its verdict, and draws up the run's report from them.

use std::time::Instant;

use super::words;
use crate::report::{Event, Exit, Failure, NextStep, Outcome, Report, Reporter, Step, StepVerdict, seconds};

pub const CHECK: &str = "check";

pub struct Steps {
    reporter: Reporter,
    ended: Vec<Step>,
    failure: Failure,
    /// Whether the plan has been written, after which the chart under test is no longer the one on disk.
    pub has_drafted: bool,
    pub next: Vec<NextStep>,
}

impl Steps {
    pub fn new(reporter: &Reporter) -> Self {
        let failure = Failure::none(Exit::Done);
        Self { reporter: reporter.clone(), ended: Vec::new(), failure, has_drafted: false, next: Vec::new() }
    }

    /// Returns the value of `work`, if it passed.
    pub async fn run<T>(&mut self, step: &'static str, work: impl Future<Output = Outcome<T>>) -> Option<T> {
        self.judge(step, work, || StepVerdict::Failed).await
    }

    /// The same, for a step that tests the chart. Once a plan is drafted it may fail, unless the run is `is_broken`.
    pub async fn test(
        &mut self,
        step: &'static str,
        work: impl Future<Output = Outcome>,
        is_broken: impl Fn() -> bool,
    ) -> bool {
        let has_drafted = self.has_drafted;
        let verdict = || if has_drafted && !is_broken() { StepVerdict::Tolerated } else { StepVerdict::Failed };
        self.judge(step, work, verdict).await.is_some()
    }

    async fn judge<T>(
        &mut self,
        step: &'static str,
        work: impl Future<Output = Outcome<T>>,
        if_it_fails: impl Fn() -> StepVerdict,
    ) -> Option<T> {
        self.reporter.emit(Event::StepStarted { step });
        let started = Instant::now();
        match Box::pin(work).await {
            Ok(value) => {
                self.end(step, StepVerdict::Passed, seconds(started), Failure::none(Exit::Done));
                Some(value)
            }
            Err(failure) => {
                let failure = if step == CHECK { failure } else { failure.midway() };
                self.end(step, if_it_fails(), seconds(started), failure);
                None
            }
        }
    }

    /// Marks those of `all` as skipped that have not been run.
    pub fn skip_the_rest(&mut self, all: &[&'static str]) {
        for step in all {
            if self.ended.iter().all(|ended| ended.step != *step) {
                self.end(step, StepVerdict::Skipped, 0.0, Failure::none(Exit::Done));
            }
        }
    }

    /// For bad input, or a cluster that cannot be reached. A report for CI has to show that too.
    pub fn fail_to_start(&mut self, failure: Failure) {
        let Failure { problems, unlisted, .. } = failure.clone();
        self.ended.push(Step { step: CHECK, verdict: StepVerdict::Failed, seconds: 0.0, problems, unlisted });
        self.failure.merge(failure);
    }

    fn end(&mut self, step: &'static str, verdict: StepVerdict, seconds: f64, failure: Failure) {
        let ended = Step { step, verdict, seconds, problems: failure.problems.clone(), unlisted: failure.unlisted };
        self.reporter.emit(Event::Step(ended.clone()));
        self.ended.push(ended);
        if verdict == StepVerdict::Failed {
            self.failure.merge(failure.in_stage(step));
        }
    }

    pub fn conclude(self) -> (Vec<Step>, Report) {
        let has_passed = self.failure.count() == 0;
        let mut report = self.reporter.conclude(self.failure.into_outcome());
        report.summary.next = self.next;
        if self.has_drafted {
            report.remark = Some(words::DRAFTED.into());
        } else if has_passed {
            report.remark = Some(words::PASSED.into());
        }
        (self.ended, report)
    }
}
