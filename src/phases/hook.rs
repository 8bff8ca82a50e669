//! What the phases that run as hooks have in common: a timeout, the lock, signals and the report.

use std::time::Duration;

use tokio::time::Instant;

use super::{Context, Runner, closing};
use crate::{
    cluster::Object,
    plan,
    record::Lock,
    report::{Exit, Outcome, Report},
    rules::{Needs, rights},
    safety::fields::Checker,
};

#[derive(Default)]
pub struct Options {
    pub timeout: Duration,
    pub rbac_wait: Duration,
    pub skip: Vec<String>,
    /// The flags, other than `--skip`, that a command has to repeat to do the same.
    pub flags: Vec<String>,
    /// The ServiceAccounts of the chart's hooks, where it makes their RBAC.
    pub accounts: Vec<String>,
    /// The Job that this runs in.
    pub job: Option<String>,
    pub install_jobs: Vec<String>,
    /// A ServiceAccount that the chart creates only after its `prepare` hook.
    pub after_prepare: Option<String>,
    /// Whether the chart has `sidecar.keepAccess`.
    pub keeps_access: bool,
    /// Whether the chart has a sidecar, which renews the certificates.
    pub has_sidecar: bool,
}

impl Options {
    /// The arguments that run `command` again, skipping `skip`.
    pub fn again<'a>(&'a self, command: &'a str, skip: &'a str) -> Vec<&'a str> {
        let mut arguments = vec![command];
        arguments.extend(self.flags.iter().map(String::as_str));
        if !skip.is_empty() {
            arguments.extend(["--skip", skip]);
        }
        arguments
    }
}

/// With the closing report, this fits into what the chart leaves between the timeout and the Job's deadline.
pub const TIDYING_TIME: Duration = Duration::from_secs(8);

pub struct HookRun<'a> {
    /// With the timeout as its deadline.
    pub cx: Context,
    pub options: &'a Options,
    pub fields: &'a Checker,

    pub lock: Lock,
    /// Until when missing rights may yet arrive.
    pub rights_due: Instant,
    without_deadline: &'a Context,
}

impl<'a> HookRun<'a> {
    pub fn new(cx: &'a Context, options: &'a Options, fields: &'a Checker) -> Self {
        Self {
            cx: cx.within(options.timeout),
            options,
            fields,

            lock: Lock::new(&cx.cluster, &cx.store),
            rights_due: Instant::now() + options.rbac_wait,
            without_deadline: cx,
        }
    }

    pub fn runner(&self) -> Runner<'a> {
        Runner::new(&self.without_deadline.cluster, &self.without_deadline.plan, self.fields)
    }

    /// The rights to read the record, the plan and its own Job, which show what other rights are needed.
    pub fn first_needs(&self) -> Needs<'_> {
        let mut needs = Needs::new(&self.cx.plan);
        needs.own(rights::STATE);
        if let Some(job) = &self.options.job {
            needs.job(job);
        }
        needs
    }

    /// Runs `work` under the lock. The second value says whether it came to its own end, and was
    /// not ended by `signal` or by another run.
    pub async fn run(&self, work: impl Future<Output = Outcome>, signal: impl Future<Output = ()>) -> (Report, bool) {
        let Options { timeout, job, .. } = self.options;
        self.cx.report_start();
        let outcome = tokio::select! {
            outcome = self.lock.guard(job.as_deref(), work) => Some(outcome),
            () = signal => None,
        };
        self.lock.release().await;
        let has_ended = outcome.is_some() && !self.lock.is_lost();
        let mut report = self.cx.reporter().conclude(outcome.unwrap_or_else(|| Err(closing::interrupted())));
        report.summary.dry_run = self.cx.is_dry_run();
        if report.summary.outcome != Exit::Done && report.summary.seconds >= timeout.as_secs_f64() {
            report.remark = Some(format!("the timeout of {} has run out", plan::Duration(*timeout)));
        }
        (report, has_ended)
    }

    /// For what has to be done even once the timeout has run out.
    pub fn overtime(&self) -> Context {
        self.without_deadline.within(self.cx.cluster.time_left() + TIDYING_TIME)
    }

    /// Leaves `report` in the cluster. A run that was overtaken writes nothing more, and what it
    /// would advise no longer holds.
    pub async fn close(&self, subject: &str, about: Option<Object>, mut report: Report) -> Report {
        let Context { cluster, store, .. } = self.without_deadline;
        if self.lock.is_lost() {
            report.summary.next.clear();
        } else {
            closing::preserve(cluster, store, subject, about, &report).await;
        }
        report
    }
}
