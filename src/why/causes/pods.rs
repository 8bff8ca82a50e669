//! A pod whose kubelet has not said that it stopped.

use std::fmt;

use jiff::Timestamp;
use serde::Serialize;

use crate::{
    cluster::{Kind, Object},
    inventory::reader::{BestEffortReader, items, text},
    plan::known,
    report::{ObjectRef, words},
    why::{
        cause::{Cause, Fix, NO_NEW_RISK, Priority, Suggestion, kubectl},
        group::{DeletionState, ObjectGroup},
    },
};

/// What a kubelet may take beyond the grace period, to kill the containers and unmount.
const SLACK_SECONDS: u64 = 30;

#[derive(Serialize)]
pub struct Terminating {
    pod: ObjectRef,
    node: String,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
enum State {
    NodeDown,
    Overdue,
    InGracePeriod,
}

/// Returns the node of a pod that should have stopped by `now`. The name is empty for metadata alone.
pub fn overdue_on(object: &Object, now: Timestamp) -> Option<String> {
    let due = object.deletion_timestamp().filter(|_| awaits_kubelet(object))?;
    (words::seconds_between(due, now) > SLACK_SECONDS).then(|| text(&object.value["spec"]["nodeName"]).to_owned())
}

/// The kubelet says that it is done with a pod by setting the grace period to zero.
fn awaits_kubelet(object: &Object) -> bool {
    object.api.resource == known::PODS
        && object.metadata()["deletionGracePeriodSeconds"].as_u64().is_some_and(|it| it > 0)
}

/// Looks at the pods of the group's sample, and returns the one that is in the worst state.
pub async fn of(reader: &BestEffortReader, group: &ObjectGroup) -> Option<Terminating> {
    if group.api.resource != known::PODS || group.state != DeletionState::Deleting {
        return None;
    }
    let judge = group.sample.iter().map(async |key| {
        let pod = reader.get(known::PODS, key.namespace.as_deref(), &key.name).await.filter(awaits_kubelet)?;
        let node = pod.value["spec"]["nodeName"].as_str()?;
        let found = reader.seen(reader.cluster.get(&Kind::known("nodes"), None, node).await);
        let is_ready = |node: &Object| {
            items(&node.value["status"]["conditions"]).iter().any(|it| it["type"] == "Ready" && it["status"] == "True")
        };
        let state = match found {
            Some(node) if !node.as_ref().is_some_and(is_ready) => State::NodeDown,
            _ if overdue_on(&pod, reader.cluster.now()).is_some() => State::Overdue,
            _ => State::InGracePeriod,
        };
        Some(Terminating { pod: pod.reference(), node: node.to_owned(), state })
    });
    futures::future::join_all(judge).await.into_iter().flatten().min_by_key(|pod| pod.state)
}

impl fmt::Display for Terminating {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (pod, node) = (&self.pod.name, &self.node);
        match self.state {
            State::NodeDown => write!(f, "node {node} is not ready, so nothing confirms that {pod} has stopped"),
            State::Overdue => write!(f, "the kubelet on {node} has not stopped {pod}, though its grace period is over"),
            State::InGracePeriod => write!(f, "the kubelet on {node} is stopping {pod}, and is not late"),
        }
    }
}

impl Cause for Terminating {
    fn identity(&self) -> String {
        // Pods that are stopping on time are no node's fault.
        if self.state == State::InGracePeriod { String::new() } else { self.node.clone() }
    }

    fn suggestion(&self) -> Option<Suggestion> {
        let node = &self.node;
        let (priority, action) = match self.state {
            State::NodeDown => (
                Priority::Holder,
                format!(
                    "Bring the node {node} back. Only if it is sure to stay off, delete the Node, and its pods go too."
                ),
            ),
            State::Overdue => {
                (Priority::Holder, format!("Read the pod's events, and the log of the kubelet on {node}."))
            }
            State::InGracePeriod => (Priority::Transient, "Wait for the pod's grace period to end.".into()),
        };
        let risk = match self.state {
            State::NodeDown => "A node that is only cut off still runs the pod, beside any replacement for it.",
            _ => NO_NEW_RISK,
        };
        Some(Suggestion { priority, action, risk, kubectl: kubectl("describe", &self.pod) })
    }

    fn fixes(&self) -> Vec<Fix> {
        (self.state != State::InGracePeriod).then(|| Fix::Manual(self.to_string())).into_iter().collect()
    }
}
