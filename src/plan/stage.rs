//! A stage, and the keys that its verbs take.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    Duration, Guards, Selector, WaitFor,
    de::{non_empty, nullable},
};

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
    /// Remove the labels, annotations and node taints that match the stage's `keys`.
    #[serde(default, deserialize_with = "non_empty")]
    #[schemars(length(min = 1))]
    pub strip: Vec<Selector>,
    /// Rewrite every object of these custom kinds at the storage version, and trim `storedVersions`.
    #[serde(default, deserialize_with = "non_empty")]
    #[schemars(length(min = 1))]
    pub migrate: Vec<Selector>,
    /// Wait until none of these is left, or until they are as `until` says.
    #[serde(default, deserialize_with = "non_empty")]
    #[schemars(length(min = 1))]
    pub wait: Vec<Selector>,
    /// For `delete`.
    pub force: Option<Force>,
    /// For `delete`: leave what the objects own.
    #[serde(default)]
    pub orphan: bool,
    /// For `wait`: the state that the objects have to reach. There has to be at least one.
    pub until: Option<WaitFor>,
    /// For `strip`: exact keys, or patterns such as `acme.io/*`.
    #[serde(default, deserialize_with = "non_empty")]
    #[schemars(length(min = 1))]
    pub keys: Vec<String>,
    /// For `strip`: take a label or an annotation only if these field managers, and no other, set it.
    #[serde(default, deserialize_with = "non_empty")]
    #[schemars(length(min = 1))]
    pub set_by: Vec<String>,
    /// For `release`: the finalizers to remove, as exact names or patterns.
    #[serde(default, deserialize_with = "non_empty")]
    #[schemars(length(min = 1))]
    pub finalizers: Vec<String>,
    /// For `patch`: a JSON merge patch.
    #[serde(default, deserialize_with = "non_empty")]
    pub with: Map<String, Value>,
    /// Skip the stage when one of these matches something.
    #[serde(default, deserialize_with = "nullable")]
    #[schemars(with = "Option<Vec<Selector>>")]
    pub skip_if: Vec<Selector>,
    /// Skip the stage when one of these matches nothing.
    #[serde(default, deserialize_with = "nullable")]
    #[schemars(with = "Option<Vec<Selector>>")]
    pub skip_unless: Vec<Selector>,
    /// Skip the stage while the plan's `installations` find a workload that is not this release's.
    #[serde(default)]
    pub last_installation: LastInstallation,
    /// The plan's `installations`, if the stage goes by them.
    #[serde(skip)]
    pub installations: Vec<Selector>,
    /// How long the stage may take, within the phase's timeout.
    pub timeout: Option<Duration>,
    /// If the stage fails, warn of what it leaves and go on.
    #[serde(default)]
    pub optional: bool,
    /// Whether bookend added the stage because the plan does not place it.
    #[serde(skip)]
    pub implied: bool,
}

/// Which other installations a stage leaves its objects to. The later, the more of them.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(try_from = "Value")]
pub enum LastInstallation {
    #[default]
    No,
    /// Those in the plan's namespace, or in one that the stage names.
    InNamespace,
    InCluster,
}

impl TryFrom<Value> for LastInstallation {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::Bool(false) => Ok(Self::No),
            Value::Bool(true) => Ok(Self::InCluster),
            _ if value == "inNamespace" => Ok(Self::InNamespace),
            _ => Err("is true, false or inNamespace"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Verb {
    Delete,
    Release,
    Stop,
    Disarm,
    Patch,
    Strip,
    Migrate,
    Wait,
}

impl Verb {
    pub const ALL: [Self; 8] =
        [Self::Delete, Self::Release, Self::Stop, Self::Disarm, Self::Patch, Self::Strip, Self::Migrate, Self::Wait];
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
            (Verb::Strip, &self.strip),
            (Verb::Migrate, &self.migrate),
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

    /// What may skip the stage. It is read as guards are.
    pub fn conditions(&self) -> Guards<'_> {
        let mut conditions = Guards::new(&self.skip_if, &self.skip_unless);
        conditions.refuse_if.extend(&self.installations);
        conditions
    }

    /// Whether a run that is past it has seen its outcome.
    pub fn is_unconditional(&self) -> bool {
        !self.optional && self.conditions().iter().next().is_none()
    }

    pub fn selectors_and_conditions(&self) -> impl Iterator<Item = &Selector> {
        self.selectors().iter().chain(self.conditions().iter())
    }

    /// Whether it has one of the keys that go with a verb.
    pub fn has(&self, key: &str) -> bool {
        match key {
            "force" => self.force.is_some(),
            "finalizers" => !self.finalizers.is_empty(),
            "with" => !self.with.is_empty(),
            "orphan" => self.orphan,
            "until" => self.until.is_some(),
            "keys" => !self.keys.is_empty(),
            "setBy" => !self.set_by.is_empty(),
            _ => false,
        }
    }

    /// Whether the next install puts back what it changes.
    pub fn is_undone(&self) -> bool {
        matches!(self.verb(), Verb::Stop | Verb::Disarm)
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
    /// The only finalizers that are removed, as exact names or patterns.
    #[serde(deserialize_with = "non_empty")]
    #[schemars(length(min = 1))]
    pub finalizers: Vec<String>,
}
