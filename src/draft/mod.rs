//! `bookend draft`: a first plan for a Helm release that has none.

mod census;
mod evidence;
mod finalizers;
mod kinds;
mod leftovers;
mod operator;
mod registrations;
mod rights;
mod write;

use self::{census::Census, evidence::Evidence, operator::Operator};
use crate::{
    cluster::Cluster,
    inspect::{reader::BestEffortReader, release::Release},
    report::{Event, Exit, Failure, Outcome, Problem},
};

pub async fn run(cluster: &Cluster, name: &str) -> Outcome {
    let release = Release::read(cluster, name).await?;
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
    let text = write::values(&Evidence { release, operator, crds, registrations, census }, &unseen)?;
    unseen.into_iter().for_each(|unseen| cluster.reporter().emit(Event::Unseen(unseen)));
    cluster.reporter().emit(Event::Plan { text });
    Ok(())
}
