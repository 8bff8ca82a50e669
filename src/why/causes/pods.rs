//! A pod whose kubelet has not said that it stopped.

use std::fmt;

use serde::Serialize;

use crate::{
    report::ObjectRef,
    why::cause::{Cause, Fix, Priority, Risk, Suggestion, kubectl},
};

#[derive(Serialize)]
pub struct Terminating {
    pub pod: ObjectRef,
    pub node: String,
    pub state: Stopping,
}

/// The states are ordered from the worst to the best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Stopping {
    NodeDown,
    Overdue,
    InGracePeriod,
}

impl fmt::Display for Terminating {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (pod, node) = (&self.pod.name, &self.node);
        match self.state {
            Stopping::NodeDown => write!(f, "node {node} is not ready, so nothing confirms that {pod} has stopped"),
            Stopping::Overdue => {
                write!(f, "the kubelet on {node} has not stopped {pod}, though its grace period is over")
            }
            Stopping::InGracePeriod => write!(f, "the kubelet on {node} is stopping {pod}, and is not late"),
        }
    }
}

impl Cause for Terminating {
    fn identity(&self) -> Vec<String> {
        // Pods that are stopping on time are no node's fault.
        if self.state == Stopping::InGracePeriod { Vec::new() } else { vec![self.node.clone()] }
    }

    fn suggestion(&self) -> Option<Suggestion> {
        let node = &self.node;
        let (priority, action) = match self.state {
            Stopping::NodeDown => (
                Priority::Holder,
                format!(
                    "Bring the node {node} back. Only if it is sure to stay off, delete the Node, and its pods go too."
                ),
            ),
            Stopping::Overdue => {
                (Priority::Holder, format!("Read the pod's events, and the log of the kubelet on {node}."))
            }
            Stopping::InGracePeriod => (Priority::Transient, "Wait for the pod's grace period to end.".into()),
        };
        let risk = match self.state {
            Stopping::NodeDown => {
                Risk::Of("A node that is only cut off still runs the pod, beside any replacement for it.")
            }
            _ => Risk::NothingNew,
        };
        Some(Suggestion { priority, action, risk, kubectl: kubectl("describe", &self.pod) })
    }

    fn fixes(&self) -> Vec<Fix> {
        if self.state == Stopping::InGracePeriod { Vec::new() } else { vec![Fix::Manual(self.to_string())] }
    }
}
