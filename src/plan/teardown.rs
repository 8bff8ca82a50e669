//! The `teardown` section.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Duration, Selector, non_empty, nullable};

/// What to skip in order to skip `refuseIf` and `refuseUnless`.
pub const GUARDS: &str = "guards";

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Teardown {
    /// How long the whole teardown may take. The default is 4m, inside Helm's five minutes.
    pub timeout: Duration,
    pub on_failure: OnFailure,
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
        Self { timeout, on_failure: OnFailure::Fail, refuse_if: vec![], refuse_unless: vec![], stages: vec![] }
    }
}

impl Teardown {
    pub fn guards(&self) -> impl Iterator<Item = &Selector> {
        self.refuse_if.iter().chain(&self.refuse_unless)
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

/// A name and one verb.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Stage {
    pub name: String,
    /// Delete these, and wait until they and a workload's pods are gone.
    #[serde(default, deserialize_with = "non_empty")]
    #[schemars(length(min = 1))]
    pub delete: Vec<Selector>,
    /// Remove the stage's `finalizers` from these.
    #[serde(default, deserialize_with = "non_empty")]
    #[schemars(length(min = 1))]
    pub release: Vec<Selector>,
    /// Scale these workloads to zero, and wait until their pods are gone.
    #[serde(default, deserialize_with = "non_empty")]
    #[schemars(length(min = 1))]
    pub stop: Vec<Selector>,
    /// Set `failurePolicy: Ignore` on every webhook of these configurations.
    #[serde(default, deserialize_with = "non_empty")]
    #[schemars(length(min = 1))]
    pub disarm: Vec<Selector>,
    /// Apply the stage's `with` to these.
    #[serde(default, deserialize_with = "non_empty")]
    #[schemars(length(min = 1))]
    pub patch: Vec<Selector>,
    /// Wait until none of these is left.
    #[serde(default, deserialize_with = "non_empty")]
    #[schemars(length(min = 1))]
    pub wait: Vec<Selector>,
    /// For `delete`.
    pub force: Option<Force>,
    /// For `release`: the finalizers to remove.
    #[serde(default, deserialize_with = "non_empty")]
    #[schemars(length(min = 1))]
    pub finalizers: Vec<String>,
    /// For `patch`: a JSON merge patch.
    #[serde(default, deserialize_with = "non_empty")]
    pub with: Map<String, Value>,
    /// Whether bookend added the stage because the plan does not place it.
    #[serde(skip)]
    pub implied: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Verb {
    Delete,
    Release,
    Stop,
    Disarm,
    Patch,
    Wait,
}

impl fmt::Display for Verb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Stage {
    pub(super) fn implied(name: &str, selector: Selector) -> Self {
        Self { name: name.to_owned(), delete: vec![selector], implied: true, ..Self::default() }
    }

    /// The verbs that are given. A valid stage has one.
    pub(super) fn verbs(&self) -> impl Iterator<Item = (Verb, &[Selector])> {
        let all = [
            (Verb::Delete, &self.delete),
            (Verb::Release, &self.release),
            (Verb::Stop, &self.stop),
            (Verb::Disarm, &self.disarm),
            (Verb::Patch, &self.patch),
            (Verb::Wait, &self.wait),
        ];
        all.into_iter().filter(|(_, selectors)| !selectors.is_empty()).map(|(verb, selectors)| (verb, &selectors[..]))
    }

    pub fn verb(&self) -> Verb {
        self.verbs().next().map_or(Verb::Wait, |(verb, _)| verb)
    }

    pub fn selectors(&self) -> &[Selector] {
        self.verbs().next().map_or(&[], |(_, selectors)| selectors)
    }

    pub fn deletes_defaults(&self) -> bool {
        self.delete.iter().any(|selector| selector.defaults)
    }

    pub fn deletes_dependents(&self) -> bool {
        self.delete.iter().any(|selector| selector.dependents)
    }

    pub fn may_run_at_shutdown(&self) -> bool {
        matches!(self.verb(), Verb::Release | Verb::Disarm)
    }
}

/// Removes finalizers from objects that are slow to go.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Force {
    /// How long after an object's deletion began.
    pub after: Duration,
    /// The only finalizers that are removed.
    #[serde(deserialize_with = "non_empty")]
    #[schemars(length(min = 1))]
    pub finalizers: Vec<String>,
}
