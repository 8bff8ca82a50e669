//! Arguments in, an exit code out.

mod args;
mod check;
mod confirm;
mod explore;
mod junit;
mod process;
mod signals;
mod snapshots;
mod source;
mod test;
mod uninstall;
mod upgrade;

use crate::cluster::plugin_host;
use std::{
    io::{self, Write},
    path::PathBuf,
    time::Duration,
};

use clap::{CommandFactory, FromArgMatches};
use futures::FutureExt;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, prelude::*};

use self::{
    args::{Cli, Command},
    process::off_thread,
    signals::Signals,
    source::Subject,
};
use crate::{
    cluster::Backoff,
    engine::verbs::Trigger,
    managed::{
        certificates,
        crds::{CrdRelease, Crds, DroppedField},
    },
    phases::{self, Context, install, prepare, teardown},
    plan,
    report::{Exit, Failure, Outcome, Problem, Report, Reporter},
    rules,
    sidecar::{self, metrics},
    verify,
};

/// The chart's Jobs take any of the usual codes for a verdict. After this one they start another pod.
const INTERRUPTED_IN_A_JOB: u8 = 143;
/// Files are parsed on other threads, which need as much stack as the main one for the deepest YAML.
const STACK_BYTES: usize = 8 << 20;

pub fn main() -> u8 {
    let command = match plugin_host() {
        Some("helm") => Cli::command().bin_name("helm bookend"),
        Some(_) => Cli::command().bin_name("kubectl bookend"),
        None => Cli::command(),
    };
    let Cli { command, output } = Cli::from_arg_matches(&command.get_matches()).unwrap_or_else(|error| error.exit());
    start_logging(output.verbose);
    let reporter = Reporter::new(command.name(), output.format, output.verbose > 0);
    let report = match tokio::runtime::Builder::new_current_thread().thread_stack_size(STACK_BYTES).enable_all().build()
    {
        Ok(runtime) => {
            let report = runtime.block_on(supervise(command, &reporter));
            // A name look-up that hangs must not hold up the exit.
            runtime.shutdown_background();
            report
        }
        Err(error) => Err(cannot_start(&error)),
    };
    match report.unwrap_or_else(|failure| Some(reporter.conclude(Err(failure)))) {
        Some(report) => reporter.finish(report, output.termination_log.as_deref()),
        None => Exit::Done as u8,
    }
}

/// Only bookend's own logs, since a library's may quote a request or an answer.
fn start_logging(verbose: u8) {
    let level =
        [LevelFilter::WARN, LevelFilter::DEBUG].get(usize::from(verbose)).copied().unwrap_or(LevelFilter::TRACE);
    let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false);
    tracing_subscriber::registry().with(lines).with(Targets::new().with_target("bookend", level)).init();
}

fn cannot_start(error: &io::Error) -> Failure {
    Failure::new(Exit::NotDone, Problem::new(format!("cannot start: {error}")))
}

/// `None` is from a command whose output is a document, with no summary after it.
async fn supervise(command: Command, reporter: &Reporter) -> Outcome<Option<Report>> {
    let signals = Signals::default();
    let is_in_job = command.is_in_job();
    let listen = signals.listen().map_err(|error| cannot_start(&error))?;
    let outcome = tokio::select! {
        never = listen => match never {},
        () = signals.second() => Err(Failure::new(Exit::NotDone, Problem::new("aborted by a second signal"))),
        report = Box::pin(dispatch(command, reporter, &signals)) => report,
    };
    let mut report = outcome.unwrap_or_else(|failure| Some(reporter.conclude(Err(failure))));
    if let Some(report) =
        report.as_mut().filter(|it| is_in_job && signals.has_come() && it.summary.exit_code == Exit::NotDone as u8)
    {
        report.summary.exit_code = INTERRUPTED_IN_A_JOB;
    }
    Ok(report)
}

/// For work that has nothing to finish up.
async fn until_signal<T>(signals: &Signals, work: impl Future<Output = Outcome<T>>) -> Outcome<T> {
    tokio::select! {
        outcome = work => outcome,
        () = signals.first() => Err(phases::interrupted()),
    }
}

async fn with_heartbeat<T>(reporter: &Reporter, work: impl Future<Output = T>) -> T {
    tokio::select! {
        never = reporter.heartbeat() => match never {},
        result = work => result,
    }
}

async fn connect(subject: &Subject, reporter: &Reporter, signals: &Signals) -> Outcome<Context> {
    let connect = async {
        let cx = subject.context(reporter).await?;
        cx.cluster.greet().await.map(|()| cx)
    };
    until_signal(signals, connect).await
}

/// A closed pipe, as with `| head`, is no failure.
fn print(document: &[u8]) {
    let _ = io::stdout().write_all(document);
}

async fn dispatch(command: Command, reporter: &Reporter, signals: &Signals) -> Outcome<Option<Report>> {
    Ok(Some(match command {
        Command::Uninstall(args) => until_signal(signals, with_heartbeat(reporter, args.run(reporter))).await?,
        Command::Upgrade(args) => with_heartbeat(reporter, args.run(reporter, signals)).await?,
        Command::Test(args) => with_heartbeat(reporter, Box::pin(args.run(reporter, signals))).await?,
        Command::Prepare(args) => run_prepare(args, reporter, signals).await?,
        Command::Install(args::InstallArgs { hook, subject }) => {
            let cx = hook.context(connect(&subject, reporter, signals).await?);
            let options = hook.options(cx.plan.install.timeout);
            with_heartbeat(reporter, install::run(&cx, &options, signals.first())).await
        }
        Command::Teardown(args) => run_teardown(args, reporter, signals).await?,
        Command::Sidecar(args) => run_sidecar(args, reporter, signals).await,
        Command::Check(args::CheckArgs { permissions, crds, subject }) => {
            let plan = until_signal(signals, subject.plan(reporter)).await?;
            let crds = until_signal(signals, read_crds(crds, None, Vec::new())).await?;
            crds.warn_of_the_rest(reporter);
            if permissions {
                check::permissions(&plan, &crds, reporter);
            }
            check::conditions(&plan, reporter)?;
            certificates::rendered::check(&plan)?;
            check::describe(&plan, reporter);
            reporter.conclude(Ok(()))
        }
        Command::Snapshot(args) => return until_signal(signals, args.run(reporter)).await,
        Command::Verify(args) => run_verify(args, reporter, signals).await?,
        Command::Why(args) => return until_signal(signals, args.run(reporter)).await,
        Command::Draft(args) => return until_signal(signals, args.run(reporter)).await,
        Command::Schema => {
            print(format!("{:#}\n", plan::schema().as_value()).as_bytes());
            return Ok(None);
        }
        Command::ChartData => {
            print(format!("{:#}\n", rules::chart_data()).as_bytes());
            return Ok(None);
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "bookend", &mut script);
            print(&script);
            return Ok(None);
        }
    }))
}

async fn run_verify(args: args::VerifyArgs, reporter: &Reporter, signals: &Signals) -> Outcome<Report> {
    let junit = junit::JunitFile::create(args.junit.as_deref())?;
    let report = compare(args, reporter, signals).await.unwrap_or_else(|failure| reporter.conclude(Err(failure)));
    let steps = [report.as_step()];
    Ok(junit.write("bookend verify", &steps, report, reporter))
}

async fn compare(args: args::VerifyArgs, reporter: &Reporter, signals: &Signals) -> Outcome<Report> {
    let args::VerifyArgs { timeout, since, subject, .. } = args;
    let against_plan = async || {
        let cx = connect(&subject, reporter, signals).await?.within(timeout.0);
        until_signal(signals, async { Ok(with_heartbeat(reporter, verify::run(&cx)).await) }).await
    };
    if !since.is_given() {
        return against_plan().await;
    }
    // With a snapshot, --release only names the release that was uninstalled. Its plan went with it.
    let of_plan = if subject.source.plan.is_some() { Some(against_plan().await?) } else { None };
    let release = subject.source.release.as_deref();
    let report = until_signal(signals, since.run(release, timeout, &subject.connection, reporter)).await?;
    Ok(of_plan.into_iter().fold(report, Report::after))
}

async fn read_crds(paths: Vec<PathBuf>, release: Option<CrdRelease>, dropped: Vec<DroppedField>) -> Outcome<Crds> {
    let crds = off_thread(move || Ok(Crds::read(&paths, release, dropped))).await;
    crds.map_err(|error| cannot_start(&error))?
}

async fn run_prepare(args: args::PrepareArgs, reporter: &Reporter, signals: &Signals) -> Outcome<Report> {
    let args::PrepareArgs { crds, crds_version, drop_field, rollback, hook, subject } = args;
    let paths = source::flag("--crds", crds.iter().map(|path| path.display()));
    let flags =
        [paths, source::flag("--crds-version", &crds_version), source::flag("--drop-field", &drop_field)].concat();
    let crds = until_signal(signals, read_crds(crds, crds_version, drop_field)).await?;
    let cx = hook.context(connect(&subject, reporter, signals).await?);
    let mut options = hook.options(cx.plan.prepare.timeout);
    options.flags.extend(flags);
    Ok(with_heartbeat(reporter, prepare::run(&cx, &options, &crds, rollback, signals.first())).await)
}

async fn run_teardown(args: args::TeardownArgs, reporter: &Reporter, signals: &Signals) -> Outcome<Report> {
    let args::TeardownArgs { yes, as_shutdown, after_prepare, keeps_access, install_jobs, hook, mut subject } = args;
    subject.source.is_for_teardown = true;
    let mut cx = hook.context(connect(&subject, reporter, signals).await?);
    if hook.job.is_some() {
        cx = until_signal(signals, teardown::with_installed_plan(cx, hook.rbac_wait.0).map(Ok)).await?;
    }
    let cx = if as_shutdown { cx.triggered_by(Trigger::FinalShutdown) } else { cx };
    let mut options =
        phases::Options { install_jobs, after_prepare, keeps_access, ..hook.options(cx.plan.teardown.timeout) };
    if as_shutdown {
        options.flags.push("--as-shutdown".into());
    }
    let run = async |cx: &Context| with_heartbeat(reporter, teardown::run(cx, &options, signals.first())).await;
    if !yes && !cx.is_dry_run() && confirm::has_terminal(subject.source.is_stdin()) {
        let preview = run(&cx.dry_run()).await;
        if preview.summary.outcome != Exit::Done {
            return Ok(preview);
        }
        // The real run starts from the top, since a guard may object by the time of the answer.
        let answer = until_signal(signals, confirm::ask(&cx, &preview)).await;
        reporter.restart();
        answer?;
    }
    Ok(run(&cx).await)
}

async fn run_sidecar(args: args::SidecarArgs, reporter: &Reporter, signals: &Signals) -> Report {
    let args::SidecarArgs { pod, identity, keep_access, metrics_addr, subject } = args;
    let made_up = || format!("{}-{}", std::process::id(), jiff::Timestamp::now().as_microsecond());
    let options =
        sidecar::SidecarOptions { identity: identity.or(pod.clone()).unwrap_or_else(made_up), pod, keep_access };
    let health = metrics::Health::default();
    let run = async {
        // A plan's file or ConfigMap may yet be mended, and exiting would take the operator down.
        let mut backoff = Backoff::up_to(Duration::from_secs(10));
        let cx = loop {
            let failure = match until_signal(signals, subject.context(reporter)).await {
                Ok(cx) => break cx,
                Err(failure) => failure,
            };
            reporter.warn_of_each(&failure.problems);
            if tokio::time::timeout(backoff.next(), signals.first()).await.is_ok() {
                return reporter.conclude(Err(failure));
            }
        };
        health.configured.set(true);
        sidecar::run(&cx, &options, &health, signals.first()).await
    };
    tokio::select! {
        never = metrics::serve(metrics_addr, &health, reporter) => match never {},
        report = run => report,
    }
}
