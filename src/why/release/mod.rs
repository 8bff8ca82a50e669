//! `why --release`: what holds a Helm release that is uninstalling, pending or failed.

mod events;
mod hook;
mod no_pod;

use futures::future::join_all;
use serde_json::Value;

use super::{
    causes::release::{NotReady, ReleaseStatus},
    diagnoser::Diagnoser,
    pod, selector,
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
    plan::known,
    report::{Exit, Failure, Outcome, truncate, words},
};

const DESCRIPTION_BYTES: usize = 400;

pub async fn explain(reader: &BestEffortReader, name: &str) -> Outcome<(Node, Vec<Way>)> {
    let release = Release::read(&reader.cluster, name).await.map_err(point_to_scan)?;
    let (info, revision) = (&release.info, release.revision);
    let (status, namespace) = (info.status.as_str(), release.namespace.as_str());
    let is_settled = matches!(status, "deployed" | "superseded");

    let holder = hook::holding(info, &release.hooks);
    let situation = Situation {
        release: name,
        namespace: &release.storage_namespace,
        status,
        revision,
        last_good: release.last_good,
        is_held_by_hook: holder.is_some(),
    };
    let (children, reported) = match holder {
        Some((hook, phase)) => {
            let (node, reported) = hook::explain(reader, &release, hook, phase).await;
            (vec![node], reported)
        }
        None if is_settled => Default::default(),
        None => (awaited_objects(reader, &release).await, Vec::new()),
    };
    let began = if status == "uninstalling" { info.deleted } else { info.last_deployed };
    let description = info.description.split_whitespace().collect::<Vec<_>>().join(" ");
    let reason = Reason::Release(ReleaseStatus {
        release: name.to_owned(),
        namespace: namespace.to_owned(),
        revision,
        status: status.to_owned(),
        seconds: began.filter(|_| !is_settled).map(|began| words::seconds_between(began, reader.cluster.now())),
        says: (status == "failed").then(|| truncate(&description, DESCRIPTION_BYTES).to_owned()),
    });
    Ok((Node { reason, children }, situation.ways(reported)))
}

/// Helm forgets a release without waiting for its objects to go, so these can be stuck after it.
fn point_to_scan(mut failure: Failure) -> Failure {
    let advice = failure.problems.iter_mut().filter_map(|problem| problem.advice.as_mut());
    if failure.exit == Exit::BadInput {
        advice.for_each(|advice| advice.push_str(" `bookend why -A` finds what an uninstall has left stuck."));
    }
    failure
}

/// Explains the objects of the release that are stuck being deleted, and the workloads that are not ready.
async fn awaited_objects(reader: &BestEffortReader, release: &Release) -> Vec<Node> {
    let read = async |(shipped, source): (&Shipped, &Source)| {
        let Shipped { group, kind, name, namespace } = shipped;
        // The manifest's version is not kept, and a kind is found at whichever version is served.
        let api_version = if group.is_empty() { "v1".to_owned() } else { format!("{group}/v1") };
        let kind = Kind::Manifest { api_version, kind: kind.clone() };
        let object = reader.seen(reader.cluster.get(&kind, Some(namespace), name).await)??;
        let is_awaited = *source == Source::Template && release.info.status != "uninstalling" && !is_ready(&object);
        (object.is_deleting() || is_awaited).then_some(object)
    };
    let objects = join_all(release.objects.iter().map(read)).await.into_iter().flatten();
    let (deleting, not_ready): (Vec<_>, Vec<_>) = objects.partition(Object::is_deleting);

    let mut nodes = Vec::new();
    if !deleting.is_empty() {
        let is_at_home = deleting.iter().all(|object| object.namespace() == Some(&release.namespace));
        let diagnoser = Diagnoser::new(reader, is_at_home.then_some(&release.namespace)).await;
        nodes = walk::explain_objects(&diagnoser, &deleting).await;
    }
    for workload in not_ready {
        let pods =
            pod::statuses(reader, workload.namespace(), &selector::labels(&workload.value["spec"]["selector"])).await;
        let pod = pods.into_iter().flatten().max_by_key(|pod| pod.state);
        nodes.push(Node::leaf(Reason::NotReady(NotReady { workload: workload.reference(), pod })));
    }
    nodes
}

/// Anything other than a workload counts as ready.
fn is_ready(object: &Object) -> bool {
    let (spec, status) = (&object.value["spec"], &object.value["status"]);
    let count = |value: &Value| value.as_u64().unwrap_or(0);
    match object.api.resource.as_str() {
        known::DAEMON_SETS => count(&status["numberUnavailable"]) == 0,
        known::DEPLOYMENTS | known::STATEFUL_SETS => {
            count(&status["readyReplicas"]) >= count(&spec["replicas"]) && count(&status["unavailableReplicas"]) == 0
        }
        _ => true,
    }
}
