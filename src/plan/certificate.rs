//! The `certificates` section.

use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    Resource, Selector,
    de::{non_empty, nullable},
    known,
};

/// A serving certificate that bookend issues and renews.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Certificate {
    /// The Secret to keep it in, in the plan's namespace.
    pub secret: String,
    /// The Service, in the plan's namespace, whose DNS names it covers.
    pub service: String,
    /// What gets the CA. Only entries that call `service` are written.
    #[serde(default, deserialize_with = "nullable")]
    #[schemars(with = "Option<Vec<NamedObjects>>")]
    #[schemars(extend("allOf" = [{"items": {"properties": {"resource": {"enum": Self::INJECTABLE}}}}]))]
    pub inject: Vec<NamedObjects>,
    /// Workloads to roll after a renewal, for a server that does not reload its files.
    #[serde(default, deserialize_with = "nullable")]
    #[schemars(with = "Option<Vec<NamedObjects>>")]
    #[schemars(extend("allOf" = [{"items": {"properties": {"resource": {"enum": known::WITH_ROLLOUTS}}}}]))]
    pub restart: Vec<NamedObjects>,
    /// The names of the Secret's keys.
    #[serde(default)]
    pub keys: SecretKeys,
    /// How long it lasts. The default is 365 with a sidecar, and 3650 without.
    #[schemars(range(min = 1, max = Self::MOST_DAYS))]
    pub valid_days: Option<u32>,
    /// Take over a Secret that another tool made. Otherwise it is never changed or deleted.
    #[serde(default)]
    pub adopt: bool,
}

/// Objects of one resource by their exact names, so that RBAC can be limited to them.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NamedObjects {
    /// `plural.group`, as RBAC spells it.
    pub resource: Resource,
    /// Exact names.
    #[serde(deserialize_with = "non_empty")]
    #[schemars(length(min = 1))]
    pub names: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SecretKeys {
    /// The default is `ca.crt`.
    pub ca: String,
    /// The default is `tls.crt`.
    pub cert: String,
    /// The default is `tls.key`.
    pub key: String,
}

impl Default for SecretKeys {
    fn default() -> Self {
        Self { ca: "ca.crt".into(), cert: "tls.crt".into(), key: "tls.key".into() }
    }
}

impl fmt::Display for SecretKeys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{{ca: {}, cert: {}, key: {}}}", self.ca, self.cert, self.key)
    }
}

impl SecretKeys {
    pub const STAGED_PREFIX: &str = "next.";

    /// Where a renewal keeps the new certificate and its key until their CA is trusted.
    pub fn staged(&self) -> Self {
        let staged = |key: &str| format!("{}{key}", Self::STAGED_PREFIX);
        Self { ca: self.ca.clone(), cert: staged(&self.cert), key: staged(&self.key) }
    }
}

impl Certificate {
    pub const MOST_DAYS: u32 = 36_500;
    pub const INJECTABLE: [&str; 4] =
        [known::WEBHOOK_CONFIGURATIONS[0], known::WEBHOOK_CONFIGURATIONS[1], known::CRDS, known::API_SERVICES];

    pub fn secret_selector(&self) -> Selector {
        Selector::named(known::SECRETS, Some(self.secret.clone()))
    }

    pub fn injects(&self, resource: &Resource, name: &str) -> bool {
        self.inject.iter().flat_map(NamedObjects::each).any(|target| target == (resource, name))
    }
}

impl NamedObjects {
    pub fn each(&self) -> impl Iterator<Item = (&Resource, &str)> {
        self.names.iter().map(|name| (&self.resource, name.as_str()))
    }

    pub fn selector(&self) -> Selector {
        Selector { resource: self.resource.clone(), names: self.names.clone(), ..Selector::default() }
    }
}
