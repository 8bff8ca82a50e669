//! `bookend draft`: a first plan for a Helm release that has none.

pub mod adopt;
mod census;
mod evidence;
mod finalizers;
mod kinds;
mod leftovers;
mod operator;
mod registrations;
mod rights;
mod text;
mod write;

use self::{census::Census, evidence::Evidence, operator::Operator};
use crate::{
    cluster::Cluster,
    inspect::{plan_writer::checked, reader::BestEffortReader, release::Release},
    report::{Event, Exit, Failure, Outcome, Problem},
};

pub struct Options {
    pub release: String,
    /// The chart to add the plan to. Without one, the plan is printed.
    pub write: Option<(adopt::Chart, adopt::Sources)>,
}

pub async fn run(cluster: &Cluster, options: &Options) -> Outcome {
    let release = Release::read(cluster, &options.release).await?;
    if let Some((chart, _)) = options.write.as_ref().filter(|(chart, _)| chart.name != release.chart_name) {
        let (name, installed) = (&release.name, &release.chart_name);
        let message = format!("the release {name} is of the chart {installed}, and --write names {}", chart.name);
        return Err(Failure::new(Exit::BadInput, Problem::new(message)));
    }
    let reader = BestEffortReader::new(cluster);
    let operator = Operator::find(&reader, &release).await;
    let (crds, registrations) =
        tokio::join!(kinds::find(&reader, &release, &operator), registrations::find(&reader, &release, &operator));
    let census = Census::take(&reader, &release, &operator, &crds).await;
    if cluster.is_out_of_time() {
        let problem = Problem::new("time ran out, and a draft from half a look would mislead");
        return Err(Failure::new(Exit::NotDone, problem.advise("Raise --timeout.")));
    }
    let unseen = reader.unseen();
    let draft = write::draft(&Evidence { release, operator, crds, registrations, census }, &unseen);
    let (text, reporter) = (checked(draft.values())?, cluster.reporter());
    unseen.into_iter().for_each(|unseen| reporter.emit(Event::Unseen(unseen)));
    let Some((chart, sources)) = &options.write else {
        reporter.emit(Event::Plan { text });
        return Ok(());
    };
    draft.warning.iter().for_each(|warning| _ = reporter.warn(warning));
    chart.adopt(&draft.section(), sources, reporter)
}
