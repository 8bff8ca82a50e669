//! `bookend draft`: a first plan for a Helm release that has none.
//!
//! `Survey::gather` reads the cluster once. `compose` then decides the plan from that, and reads nothing.

pub mod adopt;
mod compose;
mod doubts;
mod finalizers;
mod guards;
mod keys;
mod leftovers;
mod locals;
mod names;
mod own_objects;
mod proof;
mod rights;
mod settings;
mod sharing;
mod stages;
mod text;
mod unexplained;
mod webhooks;
mod words;

use std::collections::BTreeSet;

pub use self::compose::Parts;
use self::{locals::Locals, names::Namer, words::preface};
use crate::{
    attribution::operator::{survey::Survey, ties::Ties, workloads::Component},
    cluster::{Cluster, Kind, Query},
    helm::{
        records,
        release::{Release, Source},
    },
    inventory::{reader::BestEffortReader, snapshot::Snapshot},
    plan::known,
    report::{Event, Exit, Failure, Outcome, Problem, words::few},
};

pub struct Options {
    pub release: String,
    /// A snapshot from before the install.
    pub since: Option<Snapshot>,
    /// The chart to add the plan to. Without one, the plan is printed.
    pub write: Option<(adopt::Chart, adopt::Sources)>,
}

fn namer(survey: &Survey) -> Namer<'_> {
    let workload = survey.operator.main().map(Component::object);
    Namer::new(&survey.release, workload, survey.identity.groups.iter().map(String::as_str))
}

/// This is the last read, so it also fails if time ran out in an earlier one.
async fn find_peers(reader: &BestEffortReader, survey: &Survey, namer: &Namer<'_>) -> Outcome<BTreeSet<String>> {
    let peers = sharing::find_peers(reader, survey, namer).await;
    if reader.cluster.is_out_of_time() {
        let problem = Problem::new("time ran out, and a plan from half a look would mislead");
        return Err(Failure::new(Exit::NotDone, problem.advise("Raise --timeout.")));
    }
    Ok(peers)
}

/// The stages for this very release, with its names as they are.
pub async fn parts(reader: &BestEffortReader, survey: &Survey) -> Outcome<Parts> {
    let namer = namer(survey).literal();
    let peers = &find_peers(reader, survey, &namer).await?;
    Ok(compose::literal_parts(&Ties { survey, peers }, &namer))
}

/// `agrees` puts a question to the maintainer.
pub async fn run(cluster: &Cluster, options: Options, agrees: impl AsyncFn(&str) -> bool) -> Outcome {
    let release = Release::read(cluster, &options.release).await?;
    if let Some(problem) = misfit(&release, &options) {
        return Err(Failure::new(Exit::BadInput, problem));
    }
    let reader = BestEffortReader::new(cluster);
    let mut survey = Survey::gather(&reader, release, options.since, false).await;
    // Whoever may not list nodes has not given an operator that right either.
    let nodes = cluster.collect(&Query::all(Kind::known(known::NODES), None)).await.unwrap_or_default();
    let locals = Locals::of(&survey, nodes.iter().map(|node| node.name().to_owned()).collect());
    let peers = &find_peers(&reader, &survey, &namer(&survey)).await?;

    let (unseen, reporter) = (reader.unseen(), cluster.reporter());
    for unseen in &unseen {
        reporter.emit(Event::Unseen(unseen.clone()));
    }
    require_evidence(&reader, &survey, options.write.is_some())?;
    let mut keeping = adopt::Keeping::default();
    if let Some((chart, _)) = &options.write {
        keeping = offer_to_keep(chart, &survey, agrees).await?;
        survey.kinds.keep(&keeping.crds);
    }
    let draft = compose::draft(&Ties { survey: &survey, peers }, &namer(&survey).avoiding(locals), &unseen)?;
    let Some((chart, sources)) = &options.write else {
        reporter.emit(Event::Plan { text: draft.values() });
        return Ok(());
    };
    reporter.warn_of_each(&draft.warnings);
    chart.adopt(&draft, keeping, sources, reporter)?;
    if let Some(hooks) = preface::delete_hooks(&survey.release).filter(|_| !draft.is_idle) {
        reporter.note(hooks);
    }
    Ok(())
}

/// The edits that keep Helm from deleting the chart's CRDs, if the maintainer wants them.
async fn offer_to_keep(
    chart: &adopt::Chart,
    survey: &Survey,
    agrees: impl AsyncFn(&str) -> bool,
) -> Outcome<adopt::Keeping> {
    let doomed = survey.kinds.crds.iter().filter(|crd| crd.may_be_deleted).map(|crd| crd.resource.to_string());
    let reads_files = survey.release.templates.values().any(|template| {
        template.text.contains(".Files") && template.rendered.iter().any(|it| it.kind == "CustomResourceDefinition")
    });
    let keeping = chart.keeping(&doomed.collect(), reads_files)?;
    let question = format!(
        "Helm would delete the CRDs {} with users' objects. Mark them `helm.sh/resource-policy: keep`?",
        few(&keeping.crds)
    );
    Ok(if !keeping.has_edits() || agrees(&question).await { keeping } else { adopt::Keeping::default() })
}

/// Fails where a plan from what could be read would be unsafe.
fn require_evidence(reader: &BestEffortReader, survey: &Survey, writes: bool) -> Outcome {
    let shipped = survey.release.of_kind("apiextensions.k8s.io", "CustomResourceDefinition");
    let mut doomed = shipped.filter(|(_, source)| *source == Source::Template).map(|(crd, _)| &crd.name);
    if let Some(name) = doomed.find(|name| survey.kinds.crds.iter().all(|crd| crd.resource.as_str() != *name)) {
        let problem = Problem::new(format!("the CRD {name} cannot be read, and a draft has to guard its objects"));
        return Err(Failure::new(if reader.was_forbidden() { Exit::NoAccess } else { Exit::NotDone }, problem));
    }
    if writes && reader.was_forbidden() {
        let problem = Problem::new("some of the evidence is forbidden, so the chart is left as it is");
        let advice = "Use an account that may read it, or leave out --write to see what can be drafted.";
        return Err(Failure::new(Exit::NoAccess, problem.advise(advice)));
    }
    Ok(())
}

/// Says why the chart or the snapshot does not fit the release, if it does not.
fn misfit(release: &Release, options: &Options) -> Option<Problem> {
    let Release { name, storage_namespace, chart_name, chart: installed, revision, .. } = release;
    if let Some((chart, _)) = options.write.as_ref().filter(|(chart, _)| chart.name != *chart_name) {
        return Some(Problem::new(format!(
            "revision {revision} of the release {name} is of the chart {installed}, and --write names {}",
            chart.name
        )));
    }
    let id = Some(format!("{storage_namespace}/{name}"));
    let mut entries = options.since.iter().flat_map(Snapshot::entries);
    if entries.any(|entry| entry.name.starts_with(records::PREFIX) && entry.traits.release == id) {
        let problem = Problem::new(format!("the release {name} was already installed when the snapshot was taken"));
        return Some(problem.advise("Give --since a snapshot from before the install."));
    }
    None
}
