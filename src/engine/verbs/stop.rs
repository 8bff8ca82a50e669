//! What it means for a workload to be stopped, and which pods are its own.

use serde_json::{Value, json};

use super::{Goal, Task, record::Was};
use crate::{
    cluster::{Kind, Object, Patch, Query},
    plan::{Labels, known},
};

/// A DaemonSet has no replicas. It is stopped by asking for a label that no node has.
const STOPPED: &str = "bookend.dev/stopped";

/// What `stop` would replace, or `None` if it is stopped already.
pub fn running(workload: &Object) -> Option<Was> {
    let spec = &workload.value["spec"];
    if workload.api.resource == known::DAEMON_SETS {
        return spec["template"]["spec"]["nodeSelector"][STOPPED].is_null().then_some(Was::Scheduled);
    }
    spec["replicas"].as_i64().filter(|replicas| *replicas > 0).map(Was::Replicas)
}

fn node_selector(value: Value) -> Patch {
    Patch::Exact(json!({"spec": {"template": {"spec": {"nodeSelector": {STOPPED: value}}}}}))
}

pub fn stop(was: &Was) -> Patch {
    if *was == Was::Scheduled { node_selector("true".into()) } else { Patch::Scale(0) }
}

pub fn schedule_again() -> Patch {
    node_selector(Value::Null)
}

/// Until its controller has seen the change, it may still create pods.
pub fn is_observed(workload: &Object) -> bool {
    workload.value["status"]["observedGeneration"].as_i64() >= workload.metadata()["generation"].as_i64()
}

/// Waits for the pods of `workload`, and not for others that its selector happens to match.
pub fn pods(workload: &Object) -> Task<'static> {
    let labels = workload.value["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
    let labels = Labels::equal_to(labels.filter_map(|(key, value)| Some((key.as_str(), value.as_str()?))));
    let query = Query { labels, ..Query::all(Kind::known(known::PODS), workload.namespace()).whole() };
    let (uid, name) = (workload.uid().to_owned(), workload.name().to_owned());
    let is_deployment = workload.api.resource == known::DEPLOYMENTS;
    // A Deployment names its ReplicaSets after itself, which spares the right to read them.
    let is_owner = move |owner: &Value| {
        let stem = owner["name"].as_str().and_then(|name| name.rsplit_once('-')).map(|(stem, _)| stem);
        owner["uid"] == *uid || (is_deployment && owner["kind"] == "ReplicaSet" && stem == Some(&name))
    };
    Task::new(query, Goal::Gone).only(move |pod| {
        // No controller deletes a pod that was evicted, and it runs nothing.
        let ended = ["Succeeded", "Failed"].iter().any(|phase| pod.value["status"]["phase"] == *phase);
        pod.owners().any(&is_owner) && (pod.is_deleting() || !ended)
    })
}
