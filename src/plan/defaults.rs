//! The `defaults` and `install` sections.

use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Duration, Filter, Manifest, Resource, Scope, Selector, de::non_empty};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Install {
    /// How long the whole install may take. The default is 4m, inside Helm's five minutes.
    pub timeout: Duration,
}

impl Default for Install {
    fn default() -> Self {
        Self { timeout: Duration::seconds(240) }
    }
}

/// An object that `bookend install` creates.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct DefaultObject {
    pub object: Manifest,
    #[serde(default)]
    pub update: Update,
    /// Take over an object that is already there.
    #[serde(default)]
    pub adopt: bool,
    /// What to wait for before going on to the next default.
    pub wait_for: Option<WaitFor>,
    /// Warn whoever deletes it. The chart renders the admission policy that does so.
    #[serde(default)]
    #[expect(dead_code, reason = "only the chart reads it")]
    pub warn_on_delete: bool,
    /// Have the sidecar create it again when it is deleted.
    #[serde(default)]
    pub restore: bool,
    /// Leave it at teardown.
    #[serde(default)]
    pub keep: bool,
    /// No longer create it, but still remove it at teardown.
    #[serde(default)]
    pub retired: bool,
    /// Lets teardown remove this CRD or namespace with objects that the plan does not select.
    #[serde(default)]
    pub with_contents: bool,
    /// For the chart's RBAC, where the plural cannot be guessed from `kind`.
    pub resource: Option<Resource>,
    /// For the chart's RBAC: `cluster` marks a cluster-scoped custom kind.
    pub scope: Option<Scope>,
}

impl DefaultObject {
    pub fn selector(&self) -> Selector {
        Selector { with_contents: self.with_contents, ..self.object.selector(self.resource.as_ref(), self.scope) }
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Eq)]
#[serde(rename_all = "camelCase")]
pub enum Update {
    /// Create it once, and keep users' edits.
    #[default]
    Never,
    /// Keep the fields given as written, and leave the others.
    Apply,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct WaitFor {
    /// The type of an entry in `status.conditions` that has to be True.
    #[serde(deserialize_with = "non_empty")]
    #[schemars(length(min = 1))]
    pub condition: String,
    /// Conditions on fields, as in a selector.
    #[serde(rename = "where", deserialize_with = "non_empty")]
    pub filter: Filter,
}

impl WaitFor {
    /// The entry of `status.conditions` that is waited for.
    pub fn entry<'a>(&self, object: &'a Value) -> Option<&'a Value> {
        let conditions = object["status"]["conditions"].as_array()?;
        conditions.iter().find(|entry| entry["type"].as_str().is_some_and(|t| t.eq_ignore_ascii_case(&self.condition)))
    }

    pub fn holds(&self, object: &Value) -> bool {
        // A condition that speaks of an earlier generation says nothing of the update just made.
        let current = |entry: &Value| {
            let observed = entry["observedGeneration"].as_i64().or(object["status"]["observedGeneration"].as_i64());
            observed.is_none_or(|observed| Some(observed) >= object["metadata"]["generation"].as_i64())
        };
        let is_true = |entry: &Value| entry["status"] == "True" && current(entry);
        (self.condition.is_empty() || self.entry(object).is_some_and(is_true)) && self.filter.matches(object)
    }
}

impl fmt::Display for WaitFor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.condition.is_empty() {
            write!(f, "its condition {} is True{}", self.condition, if self.filter.is_empty() { "" } else { " and " })?;
        }
        self.filter.fmt(f)
    }
}
