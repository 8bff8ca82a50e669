//! `why --release`: what holds a Helm release that is uninstalling, pending or failed, or that Helm cannot act on.

mod events;
mod hook;
mod no_pod;

use super::{
    causes::{
        pod_status::PodState,
        release::{NotReady, ReleaseStatus},
        uninstall::UnservedKind,
    },
    diagnoser::{Diagnoser, a_few_at_a_time},
    failures,
    probes::{pods, uninstall},
    tree::{Node, Reason},
    walk,
};
use crate::{
    cluster::{Kind, Object},
    helm::{
        release::{Release, Shipped, Source},
        ways::{Obstacle, Situation, Way},
    },
    inventory::reader::BestEffortReader,
    kubernetes::workload::{self, Workload},
    report::{Outcome, truncate, words},
};

const DESCRIPTION_BYTES: usize = 400;

pub async fn explain(reader: &BestEffortReader, name: &str) -> Outcome<(Node, Vec<Way>)> {
    let (release, unfinished) = tokio::join!(Release::find(&reader.cluster, name), uninstall::unfinished(reader, name));
    let Some(release) = release? else {
        let unfinished =
            unfinished.ok_or_else(|| failures::point_to_scan(Release::not_found(&reader.cluster, name)))?;
        let ways = vec![unfinished.way("")];
        return Ok((Node::leaf(Reason::UnfinishedUninstall(unfinished)), ways));
    };
    let Release { info, namespace, storage_namespace, revision, .. } = &release;

    let unserved = uninstall::unserved_kinds(reader, &release).await;
    let (mut children, reported) = match hook::holding(info, &release.hooks) {
        Some((hook, phase)) => {
            let (node, reported) = hook::explain(reader, &release, hook, phase).await;
            (vec![node], reported)
        }
        None if info.is_settled() => (Vec::new(), Vec::new()),
        None => (awaited_objects(reader, &release).await, Vec::new()),
    };
    let situation = Situation {
        release: name,
        namespace,
        storage_namespace,
        status: &info.status,
        revision: *revision,
        last_good: release.last_good,
        obstacle: obstacle(&release, &unserved, &children),
    };
    let mut ways = situation.ways(reported);
    children.extend(unserved.into_iter().map(Reason::UnservedKind).map(Node::leaf));
    if let Some(unfinished) = unfinished {
        ways.retain(|way| !way.is_bookend_uninstall());
        ways.insert(0, unfinished.way(&info.status));
        children.push(Node::leaf(Reason::UnfinishedUninstall(unfinished)));
    }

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
    Ok((Node { reason, children }, ways))
}

/// `causes` are those directly under the release.
fn obstacle(release: &Release, unserved: &[UnservedKind], causes: &[Node]) -> Obstacle {
    if unserved.iter().any(|kind| !kind.in_hook) {
        return Obstacle::UnservedManifest;
    }
    if !unserved.is_empty() {
        return Obstacle::UnservedHook;
    }
    let [Node { reason: Reason::Hook(hook), children }] = causes else { return Obstacle::None };
    let is_teardown = release.teardown_hooks.iter().any(|it| it.kind == hook.kind && it.name == hook.name);
    let lacks_image =
        |node: &Node| matches!(&node.reason, Reason::HookPod(pod) if pod.status.state == PodState::ImagePull);
    if is_teardown && children.iter().any(lacks_image) { Obstacle::TeardownImage } else { Obstacle::Hook }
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
