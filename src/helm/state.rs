//! What Helm records of an operation's progress: the status of a release, and the last run of each hook.

use jiff::Timestamp;
use serde::{Deserialize, Deserializer};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Info {
    /// Such as `deployed`, `pending-upgrade` or `uninstalling`.
    pub status: String,
    pub description: String,
    #[serde(deserialize_with = "time")]
    pub first_deployed: Option<Timestamp>,
    #[serde(deserialize_with = "time")]
    pub last_deployed: Option<Timestamp>,
    /// When the last uninstall began.
    #[serde(deserialize_with = "time")]
    pub deleted: Option<Timestamp>,
}

impl Info {
    /// Whether no operation is unfinished, and the last one did not fail.
    pub fn is_settled(&self) -> bool {
        matches!(self.status.as_str(), "deployed" | "superseded")
    }

    pub fn is_uninstalling(&self) -> bool {
        self.status == "uninstalling"
    }

    /// Whether only its history is left.
    pub fn is_uninstalled(&self) -> bool {
        self.status == "uninstalled"
    }

    pub fn is_pending(&self) -> bool {
        self.status.starts_with("pending")
    }

    pub fn has_failed(&self) -> bool {
        self.status == "failed"
    }

    /// When the last operation began.
    pub fn began(&self) -> Option<Timestamp> {
        if self.is_uninstalling() { self.deleted } else { self.last_deployed }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct HookState {
    pub name: String,
    pub kind: String,
    /// Such as `pre-delete`.
    pub events: Option<Vec<String>>,
    pub last_run: LastRun,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct LastRun {
    #[serde(deserialize_with = "time")]
    pub started_at: Option<Timestamp>,
    /// Helm does not always record a failure, so `Running` can also mean that it failed.
    pub phase: String,
}

/// Helm 3 writes a time that is not set as an empty string.
fn time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Timestamp>, D::Error> {
    Ok(Option::<String>::deserialize(deserializer)?.and_then(|text| text.parse().ok()))
}
