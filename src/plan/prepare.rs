//! The `prepare` section.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Duration, Guards, Selector, Stage, de::nullable};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Prepare {
    /// How long all of it may take. The default is 4m, inside Helm's five minutes.
    pub timeout: Duration,
    /// Refuse the install or upgrade when one of these matches something.
    #[serde(deserialize_with = "nullable")]
    #[schemars(with = "Option<Vec<Selector>>")]
    pub refuse_if: Vec<Selector>,
    /// Refuse the install or upgrade when one of these matches nothing.
    #[serde(deserialize_with = "nullable")]
    #[schemars(with = "Option<Vec<Selector>>")]
    pub refuse_unless: Vec<Selector>,
    /// Run in order, before the CRDs are applied.
    #[serde(deserialize_with = "nullable")]
    #[schemars(with = "Option<Vec<Stage>>")]
    pub stages: Vec<Stage>,
}

impl Default for Prepare {
    fn default() -> Self {
        Self { timeout: Duration::seconds(240), refuse_if: vec![], refuse_unless: vec![], stages: vec![] }
    }
}

impl Prepare {
    pub fn guards(&self) -> Guards<'_> {
        Guards::new(&self.refuse_if, &self.refuse_unless)
    }
}
