//! The command line of `test`.

use std::path::PathBuf;

use super::{
    confirm,
    junit::JunitFile,
    process::off_thread,
    signals::Signals,
    snapshots::{IgnoreArgs, TestDraft},
};
use crate::{
    cluster::{Cluster, Connection},
    helm::{
        arguments::{Arguments, Flag},
        chart::Chart,
        program::HelmProgram,
        upgrade::HelmUpgrade,
        values::{self, ValueFiles},
    },
    managed::crds::DroppedField,
    plan::Duration,
    report::{Event, Exit, Failure, Outcome, Problem, Report, Reporter},
    test::{self, Names, Samples, Steps},
    upgrade::{self, Upgrade, unless},
};

pub const HELP: &str = "\
Examples:
  bookend test ./acme --samples samples/ --draft
  bookend test ./acme --samples samples/ --yes --junit report.xml -- -f ci/values.yaml
  bookend test ./acme --samples samples/ --from oci://registry.example.com/charts/acme:1.4.0

With --draft, exit code 0 says that the plan was written and the cluster is clean. The next run tests the plan.";

#[derive(clap::Args)]
#[command(mut_arg("namespace", |arg| arg.help("The namespace to create for the release [default: a random name]")))]
pub struct TestArgs {
    /// A folder, an archive, REPOSITORY/NAME, a URL or an OCI reference
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    chart: String,
    /// A file or a folder of users' objects, to create once the release is ready. May be repeated
    #[arg(long, value_name = "PATH")]
    samples: Vec<PathBuf>,
    /// Install this earlier version first, and upgrade from it
    #[arg(long, value_name = "CHART", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    from: Option<String>,
    /// Accept that the upgrade takes this field from the objects of a CRD. May be repeated
    #[arg(long, value_name = "CRD:PATH", requires = "from")]
    drop_field: Vec<DroppedField>,
    /// Also write a JUnit report here
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    /// How long nothing may change for the operator to count as settled
    #[arg(long, value_name = "DURATION", default_value = "5s")]
    settle: Duration,
    /// How long each wait may take, Helm's too
    #[arg(long, value_name = "DURATION", default_value = "5m")]
    timeout: Duration,
    #[command(flatten, next_help_heading = "Accepted leftovers")]
    ignore: IgnoreArgs,
    #[command(flatten)]
    draft: TestDraft,
    #[command(flatten)]
    helm: HelmProgram,
    #[command(flatten)]
    connection: Connection,
}

/// What is read before the cluster is asked anything.
struct Inputs {
    arguments: Arguments,
    files: ValueFiles,
    options: test::Options,
}

impl TestArgs {
    pub async fn run(self, reporter: &Reporter, signals: &Signals) -> Outcome<Report> {
        let junit = JunitFile::create(self.junit.as_deref())?;
        let mut steps = Steps::new(reporter);
        if let Err(failure) = self.run_steps(&mut steps, reporter, signals).await {
            steps.fail_to_start(failure);
        }
        let (steps, report) = steps.conclude();
        Ok(junit.write(&format!("bookend test {}", self.chart_label()), &steps, report, reporter))
    }

    /// A URL may have a login or a signature in it.
    fn chart_label(&self) -> &str {
        let path = self.chart.split('?').next().unwrap_or_default().trim_end_matches('/');
        path.rsplit('/').next().unwrap_or_default()
    }

    async fn read(&self) -> Outcome<Inputs> {
        let is_drafting = self.draft.is_wanted(&self.chart)?;
        let mut arguments = self.helm.arguments()?;
        if !self.yes && !confirm::has_terminal(values::reads_stdin(&arguments)) {
            let problem = Problem::new("there is no terminal to ask on").advise("Add --yes.");
            return Err(Failure::new(Exit::BadInput, problem));
        }
        // The last of a flag counts, so a user's own --timeout does.
        let timeout = format!("{}ms", self.timeout.0.as_millis());
        arguments.0.insert(0, Flag { name: "timeout".into(), value: Some(timeout) });
        arguments.0.push(Flag { name: "install".into(), value: None });

        let (given, paths) = (arguments.clone(), self.samples.clone());
        let read = off_thread(move || Ok((ValueFiles::read(&given), Samples::read(&paths)))).await;
        let (files, samples) = read.map_err(|error| Failure::new(Exit::NotDone, Problem::new(error.to_string())))?;
        let options = test::Options {
            names: Names::fresh(self.connection.namespace.clone())?,
            samples: samples?,
            ignore: self.ignore.read().await?,
            quiet: self.settle.0,
            timeout: self.timeout.0,
            is_drafting,
        };
        self.helm.check().await?;
        Ok(Inputs { arguments, files: files?, options })
    }

    async fn connect(&self, names: &Names, reporter: &Reporter) -> Outcome<Cluster> {
        let mut connection = self.connection.as_helm_would();
        connection.namespace = Some(names.namespace.clone());
        let cluster = connection.open(reporter).await?;
        cluster.greet().await?;
        reporter.emit(Event::Started {
            command: reporter.command(),
            plan: names.release.clone(),
            namespace: names.namespace.clone(),
            context: cluster.context().to_owned(),
            dry_run: false,
        });
        Ok(cluster)
    }

    async fn fetch<'a>(&'a self, source: &str, cluster: &'a Cluster, inputs: &'a Inputs) -> Outcome<HelmUpgrade<'a>> {
        let Inputs { arguments, files, options } = inputs;
        let chart = Chart::fetch(&self.helm, source, arguments).await?;
        Ok(HelmUpgrade {
            cluster,
            helm: &self.helm,
            name: &options.names.release,
            arguments,
            chart,
            files: files.clone(),
        })
    }

    /// It fails only before the first step.
    async fn run_steps(&self, steps: &mut Steps, reporter: &Reporter, signals: &Signals) -> Outcome {
        let inputs = unless(signals.first(), self.read()).await?;
        let options = &inputs.options;
        let cluster = unless(signals.first(), self.connect(&options.names, reporter)).await?;
        let chart = unless(signals.first(), self.fetch(&self.chart, &cluster, &inputs)).await?;
        let earlier = match &self.from {
            Some(from) => Some(unless(signals.first(), self.fetch(from, &cluster, &inputs)).await?),
            None => None,
        };
        if !self.yes {
            let question = test::question(self.chart_label(), &options.names, cluster.context());
            unless(signals.first(), confirm::yes_or_no(&question)).await?;
            reporter.restart();
        }
        let dropped = self.drop_field.clone();
        let upgrade = Upgrade {
            helm: chart,
            options: upgrade::Options { dropped, unlock: false, is_dry_run: false, timeout: options.timeout },
            command: Vec::new(),
        };
        let draft = async |since| {
            self.draft
                .write(&cluster.within(options.timeout), &self.chart, &options.names.release, since, self.yes)
                .await
        };
        test::run(&upgrade, earlier.as_ref(), options, steps, draft, signals.first_or_hangup()).await;
        Ok(())
    }
}
