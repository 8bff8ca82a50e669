//! What the phases that run as hooks have in common: a timeout, the lock, signals and the report.

use std::time::Duration;

use tokio::time::Instant;

use super::{Context, RunMode, Runner, closing};
use crate::{
    plan,
    record::Lock,
    report::{Exit, Outcome, Report},
    safety::fields::Checker,
};

#[derive(Clone)]
pub struct Options {
    pub dry_run: bool,
    pub timeout: Duration,
    pub rbac_wait: Duration,
    pub skip: Vec<String>,
    /// The Job that this runs in.
    pub job: Option<String>,
    pub install_jobs: Vec<String>,
}

pub struct Hook<'a> {
    /// With the timeout as its deadline.
    pub cx: Context,
    pub options: &'a Options,
    pub fields: &'a Checker,
    pub runner: Runner<'a>,
    pub lock: Lock,
    /// Until when missing rights may yet arrive.
    pub rights_due: Instant,
    without_deadline: &'a Context,
}

impl<'a> Hook<'a> {
    pub fn new(cx: &'a Context, options: &'a Options, fields: &'a Checker) -> Self {
        let mode = if options.dry_run { RunMode::DryRun } else { RunMode::Apply };
        Self {
            cx: cx.within(options.timeout),
            options,
            fields,
            runner: Runner::new(&cx.cluster, &cx.plan, fields, mode),
            lock: Lock::new(&cx.cluster, &cx.store),
            rights_due: Instant::now() + options.rbac_wait,
            without_deadline: cx,
        }
    }

    /// Runs `work` under the lock. The second value says whether it came to its own end, and was
    /// not ended by `signal` or by another run.
    pub async fn run(&self, work: impl Future<Output = Outcome>, signal: impl Future<Output = ()>) -> (Report, bool) {
        let Options { dry_run, timeout, job, .. } = self.options;
        self.cx.report_start(*dry_run);
        let outcome = tokio::select! {
            outcome = self.lock.guard(job.as_deref(), work) => Some(outcome),
            () = signal => None,
        };
        self.lock.release().await;
        let has_ended = outcome.is_some() && !self.lock.is_lost();
        let mut report = self.cx.reporter().conclude(outcome.unwrap_or_else(|| Err(closing::interrupted())));
        report.summary.dry_run = *dry_run;
        if report.summary.outcome != Exit::Done && report.summary.seconds >= timeout.as_secs_f64() {
            report.remark = Some(format!("the timeout of {} has run out", plan::Duration(*timeout)));
        }
        (report, has_ended)
    }

    /// Leaves `report` in the cluster. A run that was overtaken writes nothing more, and what it
    /// would advise no longer holds.
    pub async fn close(&self, subject: &str, mut report: Report) -> Report {
        let Context { cluster, store, .. } = self.without_deadline;
        if self.lock.is_lost() {
            report.summary.next.clear();
        } else if !self.options.dry_run {
            closing::preserve(cluster, store, subject, None, &report).await;
        }
        report
    }
}
