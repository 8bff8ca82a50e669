//! The `sidecar` section.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    Duration, FieldPath, Force, Manifest, Resource, Scope, Selector,
    de::{non_empty, nullable},
    template,
};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Sidecar {
    #[serde(deserialize_with = "nullable")]
    #[schemars(with = "Option<OnShutdown>")]
    pub on_shutdown: OnShutdown,
    /// Objects whose dependents are kept in place, and deleted before them.
    #[serde(deserialize_with = "nullable")]
    #[schemars(with = "Option<Vec<Parent>>")]
    pub parents: Vec<Parent>,
    /// Objects to wake when a ConfigMap that they name changes.
    #[serde(deserialize_with = "nullable")]
    #[schemars(with = "Option<Vec<Reference>>")]
    pub references: Vec<Reference>,
}

/// What the sidecar does on SIGTERM.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct OnShutdown {
    pub when: When,
    /// Names of `release` and `disarm` stages. The default is all of those.
    pub stages: Option<Vec<String>>,
    /// The default is 25s. What is left of the pod's grace period is a limit too.
    pub timeout: Duration,
}

impl Default for OnShutdown {
    fn default() -> Self {
        Self { when: When::Auto, stages: None, timeout: Duration::seconds(25) }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Eq)]
#[serde(rename_all = "camelCase")]
pub enum When {
    /// Only when the operator is going away for good.
    Auto,
    /// On a restart too.
    Always,
    /// Not at all.
    Never,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Parent {
    pub select: Selector,
    /// Holds a parent until its dependents are gone.
    pub finalizer: String,
    /// Created in this order, and deleted in reverse.
    #[serde(default, deserialize_with = "nullable")]
    #[schemars(with = "Option<Vec<Dependent>>")]
    pub dependents: Vec<Dependent>,
    /// Take over the finalizer where something else put it on, as the operator may once have.
    #[serde(default)]
    pub adopt: bool,
    /// Only clean up: delete the dependents and take the finalizer off.
    #[serde(default)]
    pub retired: bool,
    /// How long a parent that is back from a backup waits for its dependents. The default is no limit
    /// for those that may hold data, and 1m for the others.
    pub restore_wait: Option<Duration>,
}

impl Parent {
    pub fn selectors(&self) -> impl Iterator<Item = &Selector> {
        std::iter::once(&self.select).chain(self.dependents.iter().filter_map(|entry| entry.select.as_ref()))
    }
}

/// Has either `object` or `select`. Values may hold `${parent.PATH}`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Dependent {
    /// An object that the sidecar creates and repairs.
    pub object: Option<Manifest>,
    /// Objects that someone else creates.
    pub select: Option<Selector>,
    /// Take over an object that is already there.
    pub adopt: bool,
    pub force: Option<Force>,
    /// No longer create it, and delete it where it exists.
    pub retired: bool,
    /// Confirms that this CRD or namespace is deleted with all that it holds.
    pub with_contents: bool,
    /// For the chart's RBAC, where the plural cannot be guessed from `kind`.
    pub resource: Option<Resource>,
    /// For the chart's RBAC: `cluster` marks a cluster-scoped custom kind.
    pub scope: Option<Scope>,
}

impl Dependent {
    /// Where this entry's objects can be, whichever of `parents` they belong to.
    pub fn extent(&self, parents: &Selector) -> Selector {
        let written = match &self.object {
            Some(object) => object.selector(self.resource.as_ref(), self.scope),
            None => self.select.clone().unwrap_or_default(),
        };
        let Selector { resource, scope, mut names, mut namespaces, .. } = written;
        if names.iter().any(|name| template::is_templated(name)) {
            names.clear();
        }
        if namespaces == [template::NAMESPACE] {
            namespaces.clone_from(&parents.namespaces);
        } else if namespaces.iter().any(|namespace| template::is_templated(namespace)) {
            namespaces = vec!["*".into()];
        }
        Selector { resource, scope, names, namespaces, ..Selector::default() }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Reference {
    pub select: Selector,
    /// The field that names a ConfigMap in the object's namespace.
    pub config_map: FieldPath,
    /// The objects to wake instead of those that hold the reference.
    #[serde(default, deserialize_with = "non_empty")]
    #[schemars(length(min = 1))]
    pub touch: Vec<Selector>,
}

impl Reference {
    /// The ConfigMaps that this rule may have to read.
    pub fn config_maps(&self) -> Selector {
        let resource = Resource::known(super::known::CONFIG_MAPS);
        Selector { resource, namespaces: self.select.namespaces.clone(), ..Selector::default() }
    }
}
