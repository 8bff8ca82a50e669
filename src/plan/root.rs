//! The plan: its types, how it is read, and what follows from it without a cluster.

mod defaults;
mod document;
mod duration;
mod filter;
mod labels;
mod manifest;
pub mod names;
mod parse;
mod path;
#[path = "../rules/needs.rs"]
pub mod permissions;
mod resource;
mod schema;
mod selector;
mod sidecar;
mod teardown;
pub mod template;
#[path = "../rules/validate.rs"]
mod validate;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

pub use self::{
    defaults::{DefaultObject, Install, Update, WaitFor},
    document::MAX_BYTES,
    duration::Duration,
    filter::{Condition, Filter, same},
    labels::Labels,
    manifest::{Manifest, contains, differs_in, reflects},
    parse::{Origin, PlanError, parse},
    path::{FieldPath, Segment},
    resource::{Resource, Scope, known},
    schema::schema,
    selector::{Selector, Target},
    sidecar::{Dependent, Parent, Reference, Sidecar, When},
    teardown::{Force, GUARDS, OnFailure, Stage, Teardown, Verb},
};

/// What bookend creates at install, removes at uninstall, and looks after in between.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Plan {
    /// The version of this format. The only one is 1.
    #[schemars(range(min = 1, max = 1))]
    pub version: Option<u64>,
    /// Tells this plan from others in its namespace. The chart fills it in.
    pub name: String,
    /// Where the record is kept, and the default for objects and selectors. The chart fills it in.
    pub namespace: String,
    /// Settings of `bookend install`.
    #[serde(deserialize_with = "nullable")]
    #[schemars(with = "Option<Install>")]
    pub install: Install,
    /// Objects that `bookend install` creates, in order.
    #[serde(deserialize_with = "nullable")]
    #[schemars(with = "Option<Vec<DefaultObject>>")]
    pub defaults: Vec<DefaultObject>,
    /// What `bookend teardown` does.
    #[serde(deserialize_with = "nullable")]
    #[schemars(with = "Option<Teardown>")]
    pub teardown: Teardown,
    /// What `bookend sidecar` does.
    #[serde(deserialize_with = "nullable")]
    #[schemars(with = "Option<Sidecar>")]
    pub sidecar: Sidecar,
    /// The plan as it was read.
    #[serde(skip)]
    pub source: serde_json::Value,
}

impl Plan {
    /// Equal for two plans that say the same, however they were written down.
    pub fn digest(&self) -> String {
        names::digest(&self.source.to_string())
    }

    /// The stages as written, then those that are implied.
    ///
    /// The defaults get a stage even where the plan has none, since the record may hold those of
    /// an earlier revision.
    pub fn stages(&self) -> Vec<Stage> {
        let mut stages = self.teardown.stages.clone();
        if !stages.iter().any(Stage::deletes_defaults) {
            stages.push(Stage::implied("defaults", Selector { defaults: true, ..Selector::default() }));
        }
        if !self.sidecar.parents.is_empty() && !stages.iter().any(Stage::deletes_dependents) {
            stages.push(Stage::implied("dependents", Selector { dependents: true, ..Selector::default() }));
        }
        stages
    }

    /// The stages that the sidecar runs on SIGTERM, in the teardown's order.
    pub fn shutdown_stages(&self) -> impl Iterator<Item = &Stage> {
        let named = self.sidecar.on_shutdown.stages.as_ref();
        self.teardown
            .stages
            .iter()
            .filter(move |stage| stage.may_run_at_shutdown() && named.is_none_or(|names| names.contains(&stage.name)))
    }

    /// The defaults that the sidecar creates again.
    pub fn restored_defaults(&self) -> impl Iterator<Item = &DefaultObject> {
        self.defaults.iter().filter(|default| default.restore && !default.retired)
    }

    /// Whether the sidecar has work that only one replica may do at a time.
    pub fn needs_lease(&self) -> bool {
        !self.sidecar.parents.is_empty()
            || !self.sidecar.references.is_empty()
            || self.restored_defaults().next().is_some()
    }

    /// Every selector of a guard or a stage that names a resource.
    pub fn teardown_selectors(&self) -> impl Iterator<Item = &Selector> {
        let staged = self.teardown.stages.iter().flat_map(Stage::selectors);
        self.teardown.guards().chain(staged).filter(|selector| selector.target() == Target::Objects)
    }

    /// Every selector of the sidecar.
    pub fn sidecar_selectors(&self) -> impl Iterator<Item = &Selector> {
        let references = self.sidecar.references.iter();
        let references = references.flat_map(|rule| std::iter::once(&rule.select).chain(&rule.touch));
        self.sidecar.parents.iter().flat_map(Parent::selectors).chain(references)
    }
}

/// Reads `null` as an omitted section, which is what a template with a false condition leaves.
fn nullable<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(input: D) -> Result<T, D::Error> {
    Option::deserialize(input).map(Option::unwrap_or_default)
}

/// Refuses `null` and an empty value, so that a template which renders nothing selects nothing.
fn non_empty<'de, D, T>(input: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default + PartialEq,
{
    Option::deserialize(input)?.filter(|value| *value != T::default()).ok_or_else(|| {
        serde::de::Error::custom("is empty, which never means \"everything\": fill it in or leave the key out")
    })
}

/// The candidate that `word` is most likely a misspelling of.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<(&'a str, usize)> {
    let word = word.to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| (candidate, strsim::damerau_levenshtein(&word, &candidate.to_lowercase())))
        .min_by_key(|(_, distance)| *distance)
}
