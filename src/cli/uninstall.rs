//! The command line of `uninstall`.

use std::path::PathBuf;

use super::{confirm, snapshots, source};
use crate::{
    cluster::Connection,
    helm::program::HelmProgram,
    plan::Duration,
    report::{Event, Exit, Failure, Outcome, Problem, Report, Reporter},
    uninstall::Uninstall,
};

pub const HELP: &str = "\
Examples:
  bookend uninstall keda -n keda
  bookend uninstall keda -n keda --purge --dry-run
  bookend uninstall keda -n keda --yes -- --timeout 10m";

#[derive(clap::Args)]
pub struct UninstallArgs {
    /// The Helm release
    #[arg(value_parser = source::label_value)]
    release: String,
    /// Also delete users' objects of the release's kinds, and then its CRDs
    #[arg(long)]
    purge: bool,
    /// Vouch that no Helm is still working on a release that is pending
    #[arg(long)]
    unlock: bool,
    /// A snapshot from before the install, if there is one
    #[arg(long, value_name = "FILE")]
    since: Option<PathBuf>,
    /// Only show what would be done
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    /// How long the work before Helm's may take, and that after it
    #[arg(long, value_name = "DURATION", default_value = "5m")]
    timeout: Duration,
    #[command(flatten)]
    helm: HelmProgram,
    #[command(flatten)]
    connection: Connection,
}

impl UninstallArgs {
    pub async fn run(self, reporter: &Reporter) -> Outcome<Report> {
        if !self.yes && !self.dry_run && !confirm::has_terminal(false) {
            let problem =
                Problem::new("there is no terminal to ask on").advise("Add --yes, or --dry-run to only look.");
            return Err(Failure::new(Exit::BadInput, problem));
        }
        let connection = self.connection.as_helm_would();
        let (cluster, mut snapshots) = snapshots::open(self.since.as_slice(), &connection, reporter).await?;
        reporter.emit(Event::Started {
            command: reporter.command(),
            plan: self.release.clone(),
            namespace: cluster.default_namespace().to_owned(),
            context: cluster.context().to_owned(),
            dry_run: self.dry_run,
        });
        let Self { purge, unlock, .. } = self;
        let uninstall = Uninstall {
            cluster: &cluster,
            helm: &self.helm,
            name: &self.release,
            purge,
            unlock,
            timeout: self.timeout.0,
        };
        let mut work = uninstall.look(snapshots.pop()).await?;
        let own_plan = match work.release().filter(|release| !release.teardown_hooks.is_empty()) {
            Some(release) => source::of_release(&cluster, &release.name, &release.namespace).await?,
            None => None,
        };
        let shown = uninstall.show(&work, own_plan.as_ref()).await;
        if !self.dry_run {
            reporter.restart();
        }
        if self.dry_run || shown.is_err() {
            let mut report = reporter.conclude(shown);
            report.summary.dry_run = self.dry_run;
            report.summary.next = uninstall.leftovers(&work).await;
            return Ok(report);
        }
        if !self.yes {
            confirm::yes_or_no(&uninstall.question()).await?;
            reporter.restart();
        }
        let outcome = uninstall.run(&mut work, own_plan.as_ref()).await.map_err(Failure::midway);
        let next = match &outcome {
            Ok(()) => uninstall.leftovers(&work).await,
            Err(failure) => uninstall.ways_forward(&work, failure).await,
        };
        let mut report = reporter.conclude(outcome);
        report.summary.next = next;
        Ok(report)
    }
}
