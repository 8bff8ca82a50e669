//! Resource names as RBAC spells them, and what is known of them without a cluster.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{names, names::nearest};

/// The resources that bookend itself has to know about.
pub mod known {
    pub const API_SERVICES: &str = "apiservices.apiregistration.k8s.io";
    pub const ARGO_APPLICATIONS: &str = "applications.argoproj.io";
    pub const CLAIMS: &str = "persistentvolumeclaims";
    pub const CLUSTER_ROLES: &str = "clusterroles.rbac.authorization.k8s.io";
    pub const CONFIG_MAPS: &str = "configmaps";
    pub const CRDS: &str = "customresourcedefinitions.apiextensions.k8s.io";
    pub const CRON_JOBS: &str = "cronjobs.batch";
    pub const DAEMON_SETS: &str = "daemonsets.apps";
    pub const DEPLOYMENTS: &str = "deployments.apps";
    pub const EVENTS: &str = "events";
    pub const FLUX_HELM_RELEASES: &str = "helmreleases.helm.toolkit.fluxcd.io";
    pub const JOBS: &str = "jobs.batch";
    pub const K3S_HELM_CHARTS: &str = "helmcharts.helm.cattle.io";
    pub const LEASES: &str = "leases.coordination.k8s.io";
    pub const NAMESPACES: &str = "namespaces";
    pub const NODES: &str = "nodes";
    pub const PODS: &str = "pods";
    pub const REPLICA_SETS: &str = "replicasets.apps";
    pub const SECRETS: &str = "secrets";
    pub const SERVICES: &str = "services";
    pub const STATEFUL_SETS: &str = "statefulsets.apps";
    pub const VOLUMES: &str = "persistentvolumes";
    /// What takes other objects along when it is deleted.
    pub const CONTAINERS: [&str; 2] = [CRDS, NAMESPACES];
    /// What cannot be deleted and created again without a loss.
    pub const DATA_HOLDERS: [&str; 9] = [
        CLAIMS,
        CONFIG_MAPS,
        CRDS,
        NAMESPACES,
        SECRETS,
        STATEFUL_SETS,
        VOLUMES,
        "volumesnapshots.snapshot.storage.k8s.io",
        "volumesnapshotcontents.snapshot.storage.k8s.io",
    ];
    /// What `stop` can scale to zero, and what can host the sidecar.
    pub const WORKLOADS: [&str; 4] = [DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS, REPLICA_SETS];
    /// The workloads that a chart installs. A ReplicaSet is nearly always a Deployment's.
    pub const WITH_ROLLOUTS: [&str; 3] = [DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS];
    pub const WEBHOOK_CONFIGURATIONS: [&str; 2] = [
        "validatingwebhookconfigurations.admissionregistration.k8s.io",
        "mutatingwebhookconfigurations.admissionregistration.k8s.io",
    ];
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Eq)]
#[serde(rename_all = "camelCase")]
pub enum Scope {
    Cluster,
    Namespaced,
}

/// `plural.group`, or a bare plural for the core group.
#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[serde(try_from = "String")]
pub struct Resource(String);

struct Builtin {
    resource: &'static str,
    kind: &'static str,
    scope: Scope,
}

fn builtins() -> impl Iterator<Item = Builtin> {
    include_str!("kinds.txt").lines().filter(|line| !line.starts_with('#')).filter_map(|line| {
        let mut words = line.split(' ');
        let resource = words.next()?;
        let kind = words.next()?;
        let scope = if words.next()? == "cluster" { Scope::Cluster } else { Scope::Namespaced };
        Some(Builtin { resource, kind, scope })
    })
}

/// The groups that Kubernetes serves itself, with repeats.
pub fn builtin_groups() -> impl Iterator<Item = &'static str> {
    let unlisted = [
        "authentication.k8s.io",
        "authorization.k8s.io",
        "internal.apiserver.k8s.io",
        "metrics.k8s.io",
        "storagemigration.k8s.io",
    ];
    builtins().map(|builtin| split(builtin.resource).1).chain(unlisted)
}

fn split(resource: &str) -> (&str, &str) {
    resource.split_once('.').unwrap_or((resource, ""))
}

fn pluralize(kind: &str) -> String {
    let word = kind.to_lowercase();
    match word.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'i', 'o', 'u']) => format!("{stem}ies"),
        _ if ["s", "x", "z", "ch", "sh"].iter().any(|end| word.ends_with(end)) => format!("{word}es"),
        _ => format!("{word}s"),
    }
}

impl Resource {
    /// A name that is known to be well formed: a constant, or one that the cluster gave.
    pub fn known(name: &str) -> Self {
        Self(name.to_owned())
    }

    pub fn new(plural: &str, group: &str) -> Self {
        Self(if group.is_empty() { plural.to_owned() } else { format!("{plural}.{group}") })
    }

    /// The resource that most likely serves `kind`. The chart guesses by the same rule.
    pub fn guess(group: &str, kind: &str) -> Self {
        builtins()
            .find(|builtin| builtin.kind == kind && split(builtin.resource).1 == group)
            .map_or_else(|| Self::new(&pluralize(kind), group), |builtin| Self::known(builtin.resource))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn plural(&self) -> &str {
        split(&self.0).0
    }

    pub fn group(&self) -> &str {
        split(&self.0).1
    }

    pub fn is_one_of(&self, names: &[&str]) -> bool {
        names.contains(&self.as_str())
    }

    /// Whether it is `*.GROUP`.
    pub fn is_whole_group(&self) -> bool {
        self.plural() == "*"
    }

    /// Whether it is `other`, or the whole of its group.
    pub fn covers(&self, other: &Self) -> bool {
        self == other || (self.is_whole_group() && self.group() == other.group())
    }

    /// Whether a CRD could define it. The group of one has a dot.
    pub fn is_custom(&self) -> bool {
        self.group().contains('.') && self.builtin_scope().is_none()
    }

    pub fn builtin_scope(&self) -> Option<Scope> {
        builtins().find(|builtin| builtin.resource == self.0).map(|builtin| builtin.scope)
    }
}

/// The built-in resource that `name` is a near miss of.
fn builtin_meant(name: &str) -> Option<&'static str> {
    let (plural, group) = split(name);
    let candidates = || builtins().filter(|builtin| group.is_empty() || split(builtin.resource).1 == group);
    let same_word = |builtin: &Builtin| {
        [builtin.kind, split(builtin.resource).0].iter().any(|word| word.eq_ignore_ascii_case(plural))
    };
    candidates().find(same_word).map(|builtin| builtin.resource).or_else(|| {
        let (near, distance) = nearest(plural, candidates().map(|builtin| split(builtin.resource).0))?;
        let builtin = candidates().find(|builtin| split(builtin.resource).0 == near)?;
        (distance <= 2).then_some(builtin.resource)
    })
}

fn is_version(word: &str) -> bool {
    let rest = word.strip_prefix('v').unwrap_or_default();
    rest.starts_with(|c: char| c.is_ascii_digit())
        && rest.replace("alpha", "").replace("beta", "").chars().all(|c| c.is_ascii_digit())
}

impl TryFrom<String> for Resource {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        if builtins().any(|builtin| builtin.resource == name) {
            return Ok(Self(name));
        }
        let (plural, group) = split(&name);
        let problem = |hint: String| Err(format!("`{name}` is not a resource as RBAC spells it: {hint}"));
        if plural == "*" {
            let is_custom = group.contains('.') && names::is_dns_name(group) && !builtin_groups().any(|it| it == group);
            if is_custom && !is_version(split(group).0) {
                Ok(Self(name))
            } else {
                problem("`*` takes one custom group, as in `*.acme.io`, and never a built-in one".into())
            }
        } else if let Some(meant) = builtin_meant(&name) {
            problem(format!("did you mean `{meant}`?"))
        } else if group.is_empty() {
            let plural = if plural.ends_with('s') { plural.to_lowercase() } else { pluralize(plural) };
            problem(format!("the core group has no such plural, so add its group, as in `{plural}.example.com`"))
        } else if plural.starts_with(char::is_uppercase) {
            problem(format!("did you mean `{}`?", Self::guess(&group.to_lowercase(), plural)))
        } else if !names::is_dns_name(&name) {
            problem("write `plural.group` in lower case, with no version".into())
        } else if is_version(split(group).0) {
            problem(format!("the version is discovered, so write `{}`", Self::new(plural, split(group).1)))
        } else if !group.contains('.') && !builtins().any(|builtin| split(builtin.resource).1 == group) {
            let meant = builtin_meant(plural).map(|meant| format!("; did you mean `{meant}`?"));
            problem(format!("there is no group `{group}`{}", meant.unwrap_or_default()))
        } else {
            Ok(Self(name))
        }
    }
}

impl PartialEq<&str> for Resource {
    fn eq(&self, other: &&str) -> bool {
        self.0 == *other
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_near_miss_says_what_was_meant() {
        for (written, meant) in [
            ("deployments", "`deployments.apps`"),
            ("Deployment", "`deployments.apps`"),
            ("deploymnets.apps", "`deployments.apps`"),
            ("deployments.app", "`deployments.apps`"),
            ("deployments.v1.apps", "`deployments.apps`"),
            ("configmap", "`configmaps`"),
            ("Widget", "`widgets.example.com`"),
            ("widget", "`widgets.example.com`"),
            ("Policy.acme.io", "`policies.acme.io`"),
            ("widgets.v1beta1.acme.io", "`widgets.acme.io`"),
            ("widgets.acme.io/v1", "with no version"),
            ("*", "custom group"),
            ("*.apps", "custom group"),
            ("*.storage.k8s.io", "custom group"),
            ("*.*.io", "custom group"),
        ] {
            let error = Resource::try_from(written.to_owned()).unwrap_err();
            assert!(error.contains(meant), "{written}: {error}");
        }
    }

    #[test]
    fn a_builtin_plural_in_another_group_is_its_own_resource() {
        for name in ["deployments.acme.io", "services.serving.knative.dev", "volumes.v2ray.io"] {
            assert_eq!(Resource::try_from(name.to_owned()).unwrap().builtin_scope(), None);
        }
    }

    #[test]
    fn plurals_are_guessed_from_kinds() {
        for (kind, plural) in [("Gateway", "gateways"), ("Policy", "policies"), ("Mesh", "meshes")] {
            assert_eq!(Resource::guess("acme.io", kind).plural(), plural);
        }
        assert_eq!(Resource::guess("", "Endpoints"), "endpoints");
    }
}
