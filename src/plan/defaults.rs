//! The `defaults` and `install` sections.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Duration, Manifest, Resource, Scope, Selector, Stage, WaitFor, de::nullable};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Install {
    /// How long the whole install may take. The default is 4m, inside Helm's five minutes.
    pub timeout: Duration,
    /// Run in order, after the defaults are in place.
    #[serde(deserialize_with = "nullable")]
    #[schemars(with = "Option<Vec<Stage>>")]
    pub stages: Vec<Stage>,
}

impl Default for Install {
    fn default() -> Self {
        Self { timeout: Duration::seconds(240), stages: Vec::new() }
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
    /// The same, but where an immutable field differs, delete it and create it again.
    Replace,
}
