//! `why --release`: what holds a Helm release that is uninstalling, pending or failed.

mod events;
mod hook;
mod no_pod;

use super::{
    causes::release::{NotReady, ReleaseStatus},
    diagnoser::{Diagnoser, a_few_at_a_time},
    failures,
    probes::pods,
    tree::{Node, Reason},
    walk,
};
use crate::{
    cluster::{Kind, Object},
    helm::{
        release::{Release, Shipped, Source},
        ways::{Situation, Way},
    },
    inventory::reader::BestEffortReader,
    kubernetes::workload::{self, Workload},
    report::{Outcome, truncate, words},
};

const DESCRIPTION_BYTES: usize = 400;

pub async fn explain(reader: &BestEffortReader, name: &str) -> Outcome<(Node, Vec<Way>)> {
    let release = Release::read(&reader.cluster, name).await.map_err(failures::point_to_scan)?;
    let Release { info, namespace, storage_namespace, revision, .. } = &release;

    let holder = hook::holding(info, &release.hooks);
    let situation = Situation {
        release: name,
        namespace,
        storage_namespace,
        status: &info.status,
        revision: *revision,
        last_good: release.last_good,
        is_held_by_hook: holder.is_some(),
    };
    let (children, reported) = match holder {
        Some((hook, phase)) => {
            let (node, reported) = hook::explain(reader, &release, hook, phase).await;
            (vec![node], reported)
        }
        None if info.is_settled() => (Vec::new(), Vec::new()),
        None => (awaited_objects(reader, &release).await, Vec::new()),
    };
    let began = if info.is_settled() { None } else { info.began() };
    let description = info.description.split_whitespace().collect::<Vec<_>>().join(" ");
    let reason = Reason::Release(ReleaseStatus {
        release: name.to_owned(),
        namespace: namespace.clone(),
        storage_namespace: (storage_namespace != namespace).then(|| storage_namespace.clone()),
        revision: *revision,
        status: info.status.clone(),
        seconds: began.map(|began| words::seconds_between(began, reader.cluster.now())),
        says: info.has_failed().then(|| truncate(&description, DESCRIPTION_BYTES).to_owned()),
    });
    Ok((Node { reason, children }, situation.ways(reported)))
}

/// Explains the objects of the release that are stuck being deleted, and the workloads that are not ready.
async fn awaited_objects(reader: &BestEffortReader, release: &Release) -> Vec<Node> {
    let read = async |(shipped, source): (&Shipped, &Source)| {
        let Shipped { group, kind, name, namespace } = shipped;
        // The manifest's version is not kept, and a kind is found at whichever version is served.
        let api_version = if group.is_empty() { "v1".to_owned() } else { format!("{group}/v1") };
        let kind = Kind::Manifest { api_version, kind: kind.clone() };
        let object = reader.seen(reader.cluster.get(&kind, Some(namespace), name).await)??;
        let is_awaited = *source == Source::Template && !release.info.is_uninstalling() && !workload::is_ready(&object);
        (object.is_deleting() || is_awaited).then_some(object)
    };
    let objects = a_few_at_a_time(release.objects.iter().map(read)).await.into_iter().flatten();
    let (deleting, not_ready): (Vec<_>, Vec<_>) = objects.partition(Object::is_deleting);

    let mut nodes = Vec::new();
    if !deleting.is_empty() {
        let is_at_home = deleting.iter().all(|object| object.namespace() == Some(&release.namespace));
        let diagnoser = Diagnoser::new(reader, is_at_home.then_some(&release.namespace)).await;
        nodes = walk::explain_objects(&diagnoser, &deleting).await;
    }
    for workload in not_ready {
        let pods = pods::statuses(reader, workload.namespace(), &Workload::of(&workload).selector).await;
        let pod = pods.into_iter().flatten().max_by_key(|pod| pod.state);
        nodes.push(Node::leaf(Reason::NotReady(NotReady { workload: workload.reference(), pod })));
    }
    nodes
}
