//! Finds out how far a pod has got in starting, or in stopping.

use futures::future::join_all;
use jiff::Timestamp;
use kube::core::{Selector, SelectorExt};
use serde_json::Value;

use crate::{
    cluster::{Key, Kind, Object, Query},
    inventory::reader::BestEffortReader,
    kubernetes::{
        conditions, metadata,
        pod::{self, ContainerStatus, Phase, Status},
    },
    plan::{Labels, known},
    report::words,
    why::{
        causes::{
            pod_status::{PodState, PodStatus},
            pods::{Stopping, Terminating},
        },
        group::{DeletionState, ObjectGroup},
    },
};

/// What a kubelet may take beyond the grace period, to kill the containers and unmount.
const SLACK_SECONDS: u64 = 30;

/// Collects what `keep` returns for each pod that `selector` matches. Returns `None` where they could not be listed.
pub async fn selected<T>(
    reader: &BestEffortReader,
    namespace: Option<&str>,
    selector: &Selector,
    keep: impl Fn(Object) -> Option<T>,
) -> Option<Vec<T>> {
    // A query cannot express every selector, so it only spares the API server work.
    let labels = Labels::try_from(Value::from(selector.to_string())).unwrap_or_default();
    let query = Query { labels, ..Query::all(Kind::known(known::PODS), namespace).whole() };
    let note = |kept: &mut Vec<T>, pod: Object| {
        if selector.matches(&metadata::label_map(&pod)) {
            kept.extend(keep(pod));
        }
    };
    reader.seen(reader.cluster.fold(&query, note).await)
}

/// The statuses of a workload's pods. Returns `None` where they could not be listed.
pub async fn statuses(
    reader: &BestEffortReader,
    namespace: Option<&str>,
    selector: &Selector,
) -> Option<Vec<PodStatus>> {
    // A pod that was stopped or evicted has failed too, but says nothing of the one that replaces it.
    let current = |pod: Object| {
        let status = status(&pod);
        let is_retired = pod.is_deleting() || Phase::of(&pod) == Phase::Failed;
        (status.state == PodState::Running || !is_retired).then_some(status)
    };
    selected(reader, namespace, selector, current).await
}

pub fn status(pod: &Object) -> PodStatus {
    let Status { phase, message, init_container_statuses: init, container_statuses: main } = Status::of(pod);
    if phase == Phase::Succeeded {
        return PodStatus::new(PodState::Succeeded, "");
    }
    // A sidecar may be killed because another container failed, so the main containers are asked first.
    if let Some(trouble) = main.iter().chain(&init).find_map(trouble_of) {
        return trouble;
    }
    if phase == Phase::Failed {
        return PodStatus::new(PodState::Failed, message);
    }
    if let Some(running) = init.iter().chain(&main).rfind(|container| container.state.running.is_some()) {
        return PodStatus { container: running.name.map(str::to_owned), ..PodStatus::new(PodState::Running, "") };
    }
    match conditions::find(pod, "PodScheduled") {
        Some(condition) if condition.is_false() => PodStatus::new(PodState::Unschedulable, condition.message),
        _ => PodStatus::new(PodState::Starting, ""),
    }
}

fn trouble_of(container: &ContainerStatus) -> Option<PodStatus> {
    let waiting = container.state.waiting.unwrap_or_default();
    let is_backing_off = waiting.reason == "CrashLoopBackOff";
    let ended = if is_backing_off { container.last_state.terminated } else { container.state.terminated };
    let says = waiting.message.unwrap_or(waiting.reason);
    let status = match (ended, waiting.reason) {
        (Some(ended), _) if ended.reason == "StartError" => PodStatus::new(PodState::CannotStart, ended.message),
        (Some(ended), _) if ended.exit_code != 0 || is_backing_off => {
            // These two reasons add nothing to the exit code.
            let reason = if matches!(ended.reason, "Error" | "Completed") { "" } else { ended.reason };
            PodStatus {
                exit_code: Some(ended.exit_code),
                termination_message: ended.message.to_owned(),
                ..PodStatus::new(PodState::Failed, reason)
            }
        }
        (_, "" | "ContainerCreating" | "PodInitializing") => return None,
        (_, reason) if reason.contains("Image") => PodStatus::new(PodState::ImagePull, says),
        _ => PodStatus::new(PodState::CannotStart, says),
    };
    Some(PodStatus { container: container.name.map(str::to_owned), ..status })
}

/// Returns the node of a pod that should have stopped by `now`. The name is empty for metadata alone.
pub fn overdue_on(object: &Object, now: Timestamp) -> Option<String> {
    if object.api.resource != known::PODS || !pod::awaits_kubelet(object) {
        return None;
    }
    let is_overdue = words::seconds_between(object.deletion_timestamp()?, now) > SLACK_SECONDS;
    is_overdue.then(|| pod::node(object).unwrap_or_default().to_owned())
}

/// Looks at the pods of the group's sample, and returns the one that is in the worst state.
pub async fn terminating(reader: &BestEffortReader, group: &ObjectGroup) -> Option<Terminating> {
    if group.api.resource != known::PODS || group.state != DeletionState::Deleting {
        return None;
    }
    let judged = join_all(group.sample.iter().map(|key| judge(reader, key))).await;
    judged.into_iter().flatten().min_by_key(|pod| pod.state)
}

async fn judge(reader: &BestEffortReader, key: &Key) -> Option<Terminating> {
    let pod = reader.get(known::PODS, key.namespace.as_deref(), &key.name).await.filter(pod::awaits_kubelet)?;
    let node = pod::node(&pod)?;
    let is_node_down = match reader.seen(reader.cluster.get(&Kind::known(known::NODES), None, node).await) {
        Some(Some(node)) => !conditions::is_true(&node, "Ready"),
        Some(None) => true,
        None => false,
    };
    let state = if is_node_down {
        Stopping::NodeDown
    } else if overdue_on(&pod, reader.cluster.now()).is_some() {
        Stopping::Overdue
    } else {
        Stopping::InGracePeriod
    };
    Some(Terminating { pod: pod.reference(), node: node.to_owned(), state })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn status_of(pod: &Value) -> PodStatus {
        status(&Object::example(known::PODS, &pod.to_string()))
    }

    #[test]
    fn each_status_of_a_container_gives_the_state_of_its_pod() {
        let waiting = |reason: &str| json!({"state": {"waiting": {"reason": reason}}});
        let ended = |code: i64, reason: &str| json!({"state": {"terminated": {"exitCode": code, "reason": reason}}});
        let mut backing_off = waiting("CrashLoopBackOff");
        backing_off["lastState"] = json!({"terminated": {"exitCode": 0}});
        for (container, expected) in [
            (json!({"state": {"running": {}}}), PodState::Running),
            (waiting("ContainerCreating"), PodState::Starting),
            (waiting("ImagePullBackOff"), PodState::ImagePull),
            (waiting("ErrImageNeverPull"), PodState::ImagePull),
            (waiting("CreateContainerConfigError"), PodState::CannotStart),
            (ended(128, "StartError"), PodState::CannotStart),
            (ended(137, "OOMKilled"), PodState::Failed),
            (backing_off, PodState::Failed),
        ] {
            for list in ["containerStatuses", "initContainerStatuses"] {
                assert_eq!(status_of(&json!({"status": {list: [container]}})).state, expected, "{container}");
            }
        }
    }

    #[test]
    fn a_failed_container_is_not_hidden_by_a_proxy_that_runs_beside_it() {
        let proxy = json!({"name": "proxy", "state": {"running": {}}});
        let main = json!({"name": "main", "state": {"terminated": {"exitCode": 2, "reason": "Error"}}});
        let status = status_of(&json!({"status": {"phase": "Running", "containerStatuses": [proxy, main]}}));
        assert_eq!(status.to_string(), "failed with exit code 2 in the container main");
    }

    #[test]
    fn an_evicted_pod_has_failed_with_no_container_to_blame() {
        let status = status_of(&json!({"status": {"phase": "Failed", "message": "low on memory"}}));
        assert_eq!(status.to_string(), "failed: low on memory");
    }
}
