//! The arguments of `why`, which needs a cluster and no plan.

use clap::Args;

use super::source::label_value;
use crate::{
    cluster::{Cluster, Connection},
    plan::Duration,
    report::{Exit, Failure, Outcome, Problem, Report, Reporter},
    why,
};

pub const WHY_HELP: &str = "\
Examples:
  bookend why -A
  bookend why -n shop
  bookend why --release acme -n acme-system
  bookend why ns/shop
  bookend why crd widgets.example.com
  bookend why widget/blue -n shop --print-plan > plan.yaml

Exit codes:
  0  explained, even if some things could not be seen
  1  no such object, no cause in what could be seen, or nothing for --print-plan to clear
  2  no such type or release, or bad usage
  4  cluster unreachable, or the object itself is forbidden";

#[derive(Args)]
pub struct WhyArgs {
    /// The object, as kubectl takes it: ns/shop, deploy/web, widgets.example.com/blue
    #[arg(value_name = "TYPE[/NAME]")]
    object: Option<String>,
    /// Its name, where only a type was given
    name: Option<String>,
    /// Find everything that is stuck in the cluster. With -n alone, do that for one namespace
    #[arg(short = 'A', long, conflicts_with_all = ["object", "namespace", "release"])]
    all_namespaces: bool,
    /// Explain a Helm release that is uninstalling, pending or failed
    #[arg(long, value_name = "NAME", value_parser = label_value, conflicts_with = "object")]
    release: Option<String>,
    /// Print only a plan that would clear it, with its risks as comments
    #[arg(long)]
    print_plan: bool,
    /// How long to look before going by what has been seen
    #[arg(long, value_name = "DURATION", default_value = "1m")]
    timeout: Duration,
    #[command(flatten)]
    connection: Connection,
}

async fn connect(connection: &Connection, timeout: Duration, reporter: &Reporter) -> Outcome<Cluster> {
    let cluster = connection.open(reporter).await?;
    cluster.greet().await.map(|()| cluster.within(timeout.0))
}

/// For a person, the answer is the last word. A program is always given a summary.
fn conclude(reporter: &Reporter) -> Option<Report> {
    reporter.is_json().then(|| reporter.conclude(Ok(())))
}

impl WhyArgs {
    pub async fn run(self, reporter: &Reporter) -> Outcome<Option<Report>> {
        if self.print_plan {
            reporter.reserve_stdout();
        }
        let options = why::Options { question: self.question()?, print_plan: self.print_plan };
        let next = why::run(&connect(&self.connection, self.timeout, reporter).await?, &options).await?;
        if next.is_empty() {
            return Ok(conclude(reporter));
        }
        let mut report = reporter.conclude(Ok(()));
        report.summary.next = next;
        Ok(Some(report))
    }

    fn question(&self) -> Outcome<why::Question> {
        Ok(match (&self.object, &self.release) {
            (Some(object), _) => why::Question::Object(why::Target::new(object, self.name.as_deref())?),
            (None, Some(release)) => why::Question::Release(release.clone()),
            (None, None) if self.all_namespaces => why::Question::Cluster,
            (None, None) if self.connection.namespace.is_some() => why::Question::Namespace,
            (None, None) => {
                let problem = Problem::new("say what to explain: -A, -n NAMESPACE, --release NAME or TYPE/NAME");
                return Err(Failure::new(Exit::BadInput, problem));
            }
        })
    }
}
