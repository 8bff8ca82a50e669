//! Reads from a pod's status how far it has got.

use std::fmt;

use serde::Serialize;
use serde_json::Value;

use crate::{
    cluster::{Kind, Object, Query},
    inventory::reader::{BestEffortReader, items, text},
    plan::{Labels, known},
    report::truncate,
};

const QUOTE_BYTES: usize = 300;

/// The states are ordered from the most to the least alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum PodState {
    Running,
    Failed,
    ImagePull,
    CannotStart,
    Unschedulable,
    Starting,
    Succeeded,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodStatus {
    pub state: PodState,
    /// The container that runs, or that is in trouble.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i64>,
    /// The reason that Kubernetes gives.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub says: String,
    /// What a container that failed left as its termination message.
    #[serde(skip)]
    pub termination_message: String,
}

/// Lists the pods of a workload. Returns `None` where they could not be listed.
pub async fn statuses(reader: &BestEffortReader, namespace: Option<&str>, labels: &Labels) -> Option<Vec<PodStatus>> {
    let query = Query { labels: labels.clone(), ..Query::all(Kind::known(known::PODS), namespace).whole() };
    // A pod that was stopped or evicted has failed too, but says nothing of the one that replaces it.
    let note = |all: &mut Vec<_>, pod: Object| {
        let status = PodStatus::of(&pod.value);
        let is_retired = pod.is_deleting() || pod.value["status"]["phase"] == "Failed";
        all.extend((status.state == PodState::Running || !is_retired).then_some(status));
    };
    reader.seen(reader.cluster.fold(&query, note).await)
}

impl PodStatus {
    pub fn new(state: PodState, says: &str) -> Self {
        let says = truncate(says, QUOTE_BYTES).to_owned();
        Self { state, container: None, exit_code: None, says, termination_message: String::new() }
    }

    pub fn of(pod: &Value) -> Self {
        let status = &pod["status"];
        let containers = || items(&status["initContainerStatuses"]).iter().chain(items(&status["containerStatuses"]));
        if status["phase"] == "Succeeded" {
            return Self::new(PodState::Succeeded, "");
        }
        // A sidecar may be killed because another container failed, so the main containers are asked first.
        let mut main_first = items(&status["containerStatuses"]).iter().chain(items(&status["initContainerStatuses"]));
        if let Some(trouble) = main_first.find_map(Self::trouble_of) {
            return trouble;
        }
        if status["phase"] == "Failed" {
            return Self::new(PodState::Failed, text(&status["message"]));
        }
        if let Some(running) = containers().rfind(|it| it["state"]["running"].is_object()) {
            return Self::new(PodState::Running, "").in_container(running);
        }
        match items(&status["conditions"]).iter().find(|it| it["type"] == "PodScheduled" && it["status"] == "False") {
            Some(condition) => Self::new(PodState::Unschedulable, text(&condition["message"])),
            None => Self::new(PodState::Starting, ""),
        }
    }

    fn trouble_of(container: &Value) -> Option<Self> {
        let (state, waiting) = (&container["state"], &container["state"]["waiting"]);
        let is_backing_off = waiting["reason"] == "CrashLoopBackOff";
        let ended = if is_backing_off { &container["lastState"]["terminated"] } else { &state["terminated"] };
        let says = waiting["message"].as_str().unwrap_or(text(&waiting["reason"]));
        let status = match (ended["exitCode"].as_i64(), text(&waiting["reason"])) {
            (Some(_), _) if ended["reason"] == "StartError" => {
                Self::new(PodState::CannotStart, text(&ended["message"]))
            }
            (Some(code), _) if code != 0 || is_backing_off => {
                let reason = Some(text(&ended["reason"])).filter(|reason| !["Error", "Completed"].contains(reason));
                let termination_message = text(&ended["message"]).to_owned();
                Self {
                    exit_code: Some(code),
                    termination_message,
                    ..Self::new(PodState::Failed, reason.unwrap_or_default())
                }
            }
            (_, "" | "ContainerCreating" | "PodInitializing") => return None,
            (_, reason) if reason.contains("Image") => Self::new(PodState::ImagePull, says),
            _ => Self::new(PodState::CannotStart, says),
        };
        Some(status.in_container(container))
    }

    fn in_container(self, container: &Value) -> Self {
        Self { container: container["name"].as_str().map(str::to_owned), ..self }
    }
}

/// Completes "the pod ...".
impl fmt::Display for PodStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.state {
            PodState::Running => "is running",
            PodState::Failed => "failed",
            PodState::ImagePull => "cannot pull its image",
            PodState::CannotStart => "cannot start",
            PodState::Unschedulable => "cannot be scheduled",
            PodState::Starting => "has not started yet",
            PodState::Succeeded => "has succeeded",
        })?;
        if let (Some(container), Some(code)) = (&self.container, self.exit_code) {
            write!(f, " with exit code {code} in the container {container}")?;
        }
        if self.says.is_empty() { Ok(()) } else { write!(f, ": {}", self.says) }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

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
                assert_eq!(PodStatus::of(&json!({"status": {list: [container]}})).state, expected, "{container}");
            }
        }
    }

    #[test]
    fn a_failed_container_is_not_hidden_by_a_proxy_that_runs_beside_it() {
        let proxy = json!({"name": "proxy", "state": {"running": {}}});
        let main = json!({"name": "main", "state": {"terminated": {"exitCode": 2, "reason": "Error"}}});
        let status = PodStatus::of(&json!({"status": {"phase": "Running", "containerStatuses": [proxy, main]}}));
        assert_eq!(status.to_string(), "failed with exit code 2 in the container main");
    }

    #[test]
    fn an_evicted_pod_has_failed_with_no_container_to_blame() {
        let status = PodStatus::of(&json!({"status": {"phase": "Failed", "message": "low on memory"}}));
        assert_eq!(status.to_string(), "failed: low on memory");
    }
}
