//! How far a pod has got.

use std::fmt;

use serde::Serialize;

use crate::report::truncate;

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

impl PodStatus {
    pub fn new(state: PodState, says: &str) -> Self {
        let says = truncate(says, QUOTE_BYTES).to_owned();
        Self { state, container: None, exit_code: None, says, termination_message: String::new() }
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
