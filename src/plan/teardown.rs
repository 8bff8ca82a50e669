//! The `teardown` section.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Duration, Guards, Selector, Stage, de::nullable};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Teardown {
    /// How long the whole teardown may take. The default is 4m, inside Helm's five minutes.
    pub timeout: Duration,
    pub on_failure: OnFailure,
    /// Marks a plan that is run once, by hand. It leaves no record and no Event. It has no effect in a chart.
    pub rescue: Option<Rescue>,
    /// Refuse to start when one of these matches something.
    #[serde(deserialize_with = "nullable")]
    #[schemars(with = "Option<Vec<Selector>>")]
    pub refuse_if: Vec<Selector>,
    /// Refuse to start when one of these matches nothing.
    #[serde(deserialize_with = "nullable")]
    #[schemars(with = "Option<Vec<Selector>>")]
    pub refuse_unless: Vec<Selector>,
    /// Run in order. Each ends when its outcome is seen.
    #[serde(deserialize_with = "nullable")]
    #[schemars(with = "Option<Vec<Stage>>")]
    pub stages: Vec<Stage>,
}

impl Default for Teardown {
    fn default() -> Self {
        let timeout = Duration::seconds(240);
        Self {
            timeout,
            on_failure: OnFailure::Fail,
            rescue: None,
            refuse_if: vec![],
            refuse_unless: vec![],
            stages: vec![],
        }
    }
}

impl Teardown {
    pub fn guards(&self) -> Guards<'_> {
        Guards::new(&self.refuse_if, &self.refuse_unless)
    }
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Eq)]
#[serde(rename_all = "camelCase")]
pub enum OnFailure {
    /// Exit with an error, which stops the uninstall.
    Fail,
    /// Report what is left and exit 0. A guard still refuses.
    Continue,
}

/// What becomes of the webhooks that a rescue has disarmed, once its stages are done.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Eq)]
#[serde(rename_all = "camelCase")]
pub enum Rescue {
    /// Arm them again.
    Rearm,
    /// Print the commands that arm them.
    LeaveDisarmed,
}

impl Rescue {
    /// On a CRD whose conversion a rescue has turned off: the `spec.conversion` to put back, as JSON.
    pub const CONVERSION_ANNOTATION: &str = "bookend.dev/conversion";
}
