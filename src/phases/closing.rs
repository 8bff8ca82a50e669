//! The end of a run: the commands to run next, and the report that outlives the pod.

use std::time::Duration;

use super::{Context, Launch, record::LastReport};
use crate::{
    cluster::{Notice, Object},
    plan,
    report::{Exit, Failure, NextStep, Outcome, Problem, Report, shell},
};

/// The chart leaves this much between the plan's timeout and the Job's deadline.
const CLOSING_TIME: Duration = Duration::from_secs(5);

/// Runs `work` unless `signal` comes first. `None` says that it did.
pub async fn unless_interrupted(
    work: impl Future<Output = Outcome>,
    signal: impl Future<Output = ()>,
) -> Option<Outcome> {
    tokio::select! {
        outcome = work => Some(outcome),
        () = signal => None,
    }
}

pub fn interrupted() -> Failure {
    Failure::new(Exit::NotDone, Problem::new("interrupted by a signal; it is safe to run again"))
}

/// The report of a hook that had `timeout`. An outcome of `None` is an interrupted run.
pub fn conclude(cx: &Context, outcome: Option<Outcome>, timeout: Duration, dry_run: bool) -> Report {
    let mut report = cx.reporter().conclude(outcome.unwrap_or_else(|| Err(interrupted())));
    report.summary.dry_run = dry_run;
    if report.summary.outcome != Exit::Done && report.summary.seconds >= timeout.as_secs_f64() {
        report.remark = Some(format!("the timeout of {} has run out", plan::Duration(timeout)));
    }
    report
}

impl Context {
    /// `program` with `arguments`, aimed at this cluster and the plan's namespace.
    pub fn step(&self, to: impl Into<String>, program: &str, arguments: &[&str]) -> NextStep {
        let context_flag = if program == "helm" { "--kube-context" } else { "--context" };
        let flags = self.launch.connection.flags(context_flag);
        let namespace = if arguments.contains(&"-n") { &[][..] } else { &["-n", &self.plan.namespace] };
        let launcher = if program == "bookend" && self.launch.as_plugin { &["kubectl"][..] } else { &[] };
        let words = [launcher, &[program], arguments, namespace].concat();
        NextStep { to: to.into(), command: shell(words.into_iter().chain(flags.iter().map(String::as_str))) }
    }

    /// A bookend command on this same plan.
    pub fn step_with_plan(&self, to: impl Into<String>, arguments: &[&str]) -> NextStep {
        let Launch { plan_flags, .. } = &*self.launch;
        let flags = plan_flags.iter().map(String::as_str);
        self.step(to, "bookend", &arguments.iter().copied().chain(flags).collect::<Vec<_>>())
    }

    /// Looks into the first object of a failed run.
    pub fn step_to_explain(&self, report: &Report) -> Option<NextStep> {
        let arguments = report.first_problem()?.object.as_ref()?.arguments();
        let arguments: Vec<_> = std::iter::once("why").chain(arguments.iter().map(String::as_str)).collect();
        Some(self.step("see what holds it", "bookend", &arguments))
    }
}

/// Leaves `report` in the record and as an Event, unless the run had nothing to do. `subject`
/// begins the Event's reason. The Event is on `about`, or else on the plan's ConfigMap or the record.
pub async fn preserve(cx: &Context, subject: &str, about: Option<Object>, report: &Report) {
    let cx = &cx.within(CLOSING_TIME);
    let cx = &cx.on(cx.cluster.with_retry_budget(Duration::from_secs(1)));
    let (notice, reason) = match report.summary.outcome {
        Exit::BadInput => return,
        Exit::Done => (Notice::Normal, "Done"),
        Exit::Refused => (Notice::Warning, "Refused"),
        Exit::NotDone | Exit::NoAccess => (Notice::Warning, "Failed"),
    };
    let done = report.summary.outcome == Exit::Done;
    let record = cx.record().read().await.ok().flatten();
    let corrects_a_failure = record.as_ref().and_then(|record| record.report.as_ref()).is_some_and(|last| !last.done);
    if done && report.summary.changed.is_empty() && !cx.record().was_written() && !corrects_a_failure {
        return;
    }
    let last = LastReport { at: cx.cluster.now(), done, text: report.text() };
    let store = async {
        if record.is_some() {
            // The log has the report already, so a failure here costs little.
            let _ = cx.record().try_update(|record| record.report = Some(last.clone())).await;
        }
    };
    let announce = async {
        let subject_of_event = match about {
            Some(object) => Ok(Some(object)),
            None => match cx.plan_config_map().await {
                Ok(None) => cx.record().config_map().await,
                found => found,
            },
        };
        if let Ok(Some(object)) = subject_of_event {
            cx.cluster.announce(&object, notice, &format!("{subject}{reason}"), &last.text).await;
        }
    };
    tokio::join!(store, announce);
}
