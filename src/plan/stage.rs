//! A stage, and the keys that its verbs take.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Duration, Selector, de::non_empty};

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

impl Verb {
    pub const ALL: [Self; 6] = [Self::Delete, Self::Release, Self::Stop, Self::Disarm, Self::Patch, Self::Wait];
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
    pub fn verbs(&self) -> impl Iterator<Item = (Verb, &[Selector])> {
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

    /// Whether it has one of the keys that go with a verb.
    pub fn has(&self, key: &str) -> bool {
        match key {
            "force" => self.force.is_some(),
            "finalizers" => !self.finalizers.is_empty(),
            "with" => !self.with.is_empty(),
            _ => false,
        }
    }

    pub fn deletes_defaults(&self) -> bool {
        self.delete.iter().any(|selector| selector.defaults)
    }

    pub fn deletes_dependents(&self) -> bool {
        self.delete.iter().any(|selector| selector.dependents)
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
