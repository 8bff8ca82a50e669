//! The command line of `upgrade`.

use super::{confirm, process::off_thread, signals::Signals, source};
use crate::{
    cluster::{Cluster, Connection},
    helm::{
        arguments::Arguments,
        chart::Chart,
        program::HelmProgram,
        upgrade::HelmUpgrade,
        values::{self, ValueFiles},
    },
    managed::crds::DroppedField,
    plan::Duration,
    report::{Event, Exit, Failure, Outcome, Problem, Report, Reporter},
    upgrade::{Options, Upgrade, unless},
};

pub const HELP: &str = "\
Examples:
  bookend upgrade keda kedacore/keda -n keda -- -f values.yaml
  bookend upgrade keda kedacore/keda -n keda --dry-run -o json -- --version 2.17.0 --reuse-values
  bookend upgrade acme ./chart -n acme-system --yes -- --install --wait";

#[derive(clap::Args)]
pub struct UpgradeArgs {
    /// The Helm release
    #[arg(value_parser = source::label_value)]
    release: String,
    /// A folder, an archive, REPOSITORY/NAME, a URL or an OCI reference
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    chart: String,
    /// Accept that the objects of a CRD lose this field. May be repeated
    #[arg(long, value_name = "CRD:PATH")]
    drop_field: Vec<DroppedField>,
    /// Vouch that no Helm is still working on a release that is pending
    #[arg(long)]
    unlock: bool,
    /// Only check, and show what would be done
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    /// How long the check may take, and the work before Helm's and after it
    #[arg(long, value_name = "DURATION", default_value = "5m")]
    timeout: Duration,
    #[command(flatten)]
    helm: HelmProgram,
    #[command(flatten)]
    connection: Connection,
}

impl UpgradeArgs {
    async fn connect(&self, reporter: &Reporter) -> Outcome<Cluster> {
        self.helm.check().await?;
        let cluster = self.connection.as_helm_would().open(reporter).await?;
        cluster.greet().await?;
        reporter.emit(Event::Started {
            command: reporter.command(),
            plan: self.release.clone(),
            namespace: cluster.default_namespace().to_owned(),
            context: cluster.context().to_owned(),
            dry_run: self.dry_run,
        });
        Ok(cluster)
    }

    async fn open<'a>(&'a self, cluster: &'a Cluster, arguments: &'a Arguments) -> Outcome<Upgrade<'a>> {
        let given = arguments.clone();
        let files = off_thread(move || Ok(ValueFiles::read(&given))).await;
        let files = files.map_err(|error| Failure::new(Exit::NotDone, Problem::new(error.to_string())))??;
        let chart = Chart::fetch(&self.helm, &self.chart, arguments).await?;
        let mut command =
            ["upgrade", &self.release, &self.chart, "-n", cluster.default_namespace()].map(str::to_owned).to_vec();
        command.extend(source::flag("--drop-field", &self.drop_field));
        command.extend(source::flag("--helm", self.helm.chosen()));
        let switches = [("--unlock", self.unlock), ("--dry-run", self.dry_run), ("--yes", self.yes)];
        command.extend(switches.into_iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| flag.to_owned()));
        Ok(Upgrade {
            helm: HelmUpgrade { cluster, helm: &self.helm, name: &self.release, arguments, chart, files },
            options: Options {
                dropped: self.drop_field.clone(),
                unlock: self.unlock,
                is_dry_run: self.dry_run,
                timeout: self.timeout.0,
            },
            command,
        })
    }

    pub async fn run(self, reporter: &Reporter, signals: &Signals) -> Outcome<Report> {
        let arguments = self.helm.arguments()?;
        if !self.yes && !self.dry_run && !confirm::has_terminal(values::reads_stdin(&arguments)) {
            let problem =
                Problem::new("there is no terminal to ask on").advise("Add --yes, or --dry-run to only check.");
            return Err(Failure::new(Exit::BadInput, problem));
        }
        let cluster = unless(signals.first(), self.connect(reporter)).await?;
        let upgrade = unless(signals.first(), self.open(&cluster, &arguments)).await?;
        let mut checked = unless(signals.first(), upgrade.check()).await?;
        let shown = unless(signals.first(), upgrade.show(&mut checked)).await;
        if !self.dry_run {
            reporter.restart();
        }
        if self.dry_run || shown.is_err() {
            let next = if shown.is_ok() { upgrade.real_run(&checked) } else { upgrade.remedies(&checked) };
            let mut report = reporter.conclude(shown);
            report.summary.dry_run = self.dry_run;
            report.summary.next = next;
            return Ok(report);
        }
        if !self.yes {
            unless(signals.first(), confirm::yes_or_no(&upgrade.question(&checked))).await?;
            reporter.restart();
            checked = unless(signals.first(), upgrade.check_again(checked)).await?;
        }
        let (outcome, next) = upgrade.run(&checked, signals.first()).await;
        let mut report = reporter.conclude(outcome.map_err(Failure::midway));
        report.summary.next = next;
        Ok(report)
    }
}
