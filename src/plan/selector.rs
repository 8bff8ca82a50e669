//! The one way in which a plan picks objects.

use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Filter, Labels, Resource, Scope, WrittenBy, de::non_empty, known, names};

/// Picks objects of one resource. All the fields given must match.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Selector {
    /// `plural.group`, as RBAC spells it. A bare plural is in the core group. `*.GROUP` is every kind of a custom group.
    pub resource: Resource,
    /// The default is the plan's namespace. `["*"]` is all of them.
    #[serde(deserialize_with = "non_empty")]
    #[schemars(length(min = 1))]
    pub namespaces: Vec<String>,
    /// `cluster` marks a cluster-scoped custom kind. Built-in kinds are known.
    pub scope: Option<Scope>,
    /// Exact names.
    #[serde(deserialize_with = "non_empty")]
    #[schemars(length(min = 1))]
    pub names: Vec<String>,
    /// A map of labels, or a label selector string.
    #[serde(deserialize_with = "non_empty")]
    pub labels: Labels,
    /// A map from field path to a value, a list (any of), null (absent), `{like: GLOB}` or `{not: ...}`.
    #[serde(rename = "where", deserialize_with = "non_empty")]
    pub filter: Filter,
    /// Only objects that these field managers, and no user or installer, have written. `{not: [...]}` is all others.
    pub written_by: WrittenBy,
    /// Confirms that every object of the resource is meant.
    pub all: bool,
    /// Stands alone: the defaults on this plan's record, from any revision.
    pub defaults: bool,
    /// Stands alone: the dependents of every parent.
    pub dependents: bool,
    /// Lets `delete` remove a CRD or namespace that holds objects which the plan does not select.
    pub with_contents: bool,
    /// What to skip in order to skip only this guard.
    pub name: Option<String>,
    /// What a guard says when it refuses.
    pub message: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Objects,
    Defaults,
    Dependents,
}

impl Selector {
    /// One object of a resource that is known to be well-formed, or any of them.
    pub fn named(resource: &str, name: Option<String>) -> Self {
        Self { resource: Resource::known(resource), names: name.into_iter().collect(), ..Self::default() }
    }

    pub fn target(&self) -> Target {
        match (self.defaults, self.dependents) {
            (true, _) => Target::Defaults,
            (_, true) => Target::Dependents,
            _ => Target::Objects,
        }
    }

    pub fn scope(&self) -> Scope {
        self.scope.or_else(|| self.resource.builtin_scope()).unwrap_or(Scope::Namespaced)
    }

    /// The scope that a kind must have. It is `None` for a whole group in every namespace, which
    /// takes in its cluster-scoped kinds too.
    pub fn required_scope(&self) -> Option<Scope> {
        if self.resource.is_whole_group() && self.namespaces == ["*"] { self.scope } else { Some(self.scope()) }
    }

    pub fn is_narrowed(&self) -> bool {
        !(self.names.is_empty() && self.labels.is_empty() && self.filter.is_empty())
    }

    /// The namespaces to look in. `None` is the whole cluster.
    pub fn namespaces<'a>(&'a self, default: &'a str) -> Vec<Option<&'a str>> {
        if self.scope() == Scope::Cluster || self.namespaces == ["*"] {
            vec![None]
        } else if self.namespaces.is_empty() {
            vec![Some(default)]
        } else {
            distinct(&self.namespaces)
        }
    }

    /// Each namespace with each name: the smallest requests that cover this selector, and so
    /// the narrowest RBAC. `None` is any.
    pub fn reach<'a>(&'a self, default: &'a str) -> Vec<(Option<&'a str>, Option<&'a str>)> {
        let names = if self.names.is_empty() { vec![None] } else { distinct(&self.names) };
        let namespaces = self.namespaces(default).into_iter();
        namespaces.flat_map(|namespace| names.iter().map(move |name| (namespace, *name))).collect()
    }

    /// Whether this picks `object`, which the caller knows to be of the right resource.
    pub fn matches(&self, object: &Value, default: &str) -> bool {
        let metadata = &object["metadata"];
        let namespace = metadata["namespace"].as_str();
        self.namespaces(default).iter().any(|wanted| wanted.is_none() || *wanted == namespace)
            && (self.names.is_empty() || self.names.iter().any(|name| metadata["name"] == **name))
            && self.labels.matches(&metadata["labels"])
            && self.filter.matches(object)
            && self.written_by.matches(object)
    }

    /// The first name, namespace or label value that is malformed, with its key and what it
    /// should have been.
    pub fn malformed(&self, excused: impl Fn(&str) -> bool) -> Option<(&'static str, &String, &'static str)> {
        let everywhere = self.namespaces == ["*"];
        let bad = |text: &str, valid: fn(&str) -> bool| !valid(text) && !excused(text);
        let name = self.names.iter().find(|name| bad(name, names::is_object_name));
        let namespace = self.namespaces.iter().find(|name| !everywhere && bad(name, names::is_dns_label));
        let label = self.labels.values().find(|value| bad(value, names::is_label_value));
        name.map(|name| ("names", name, "an exact name"))
            .or(namespace.map(|name| ("namespaces", name, "a namespace (\"*\" stands alone)")))
            .or(label.map(|value| ("labels", value, "a label value")))
    }
}

fn distinct(names: &[String]) -> Vec<Option<&str>> {
    let mut names: Vec<_> = names.iter().map(|name| Some(name.as_str())).collect();
    names.sort_unstable();
    names.dedup();
    names
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.target() {
            Target::Defaults => return f.write_str("the defaults"),
            Target::Dependents => return f.write_str("the dependents of every parent"),
            Target::Objects => {
                write!(f, "{}{}", if self.all && !self.is_narrowed() { "all " } else { "" }, self.resource)?
            }
        }
        if !self.names.is_empty() {
            write!(f, " named {}", self.names.join(", "))?;
        }
        if self.namespaces == ["*"] {
            f.write_str(" in every namespace")?;
        } else if !self.namespaces.is_empty() {
            write!(f, " in {}", self.namespaces.join(", "))?;
        }
        if !self.labels.is_empty() {
            write!(f, " labelled {}", self.labels)?;
        }
        if !self.written_by.is_empty() {
            write!(f, " {}", self.written_by)?;
        }
        match (self.filter.is_empty(), self.resource == known::SECRETS) {
            (true, _) => Ok(()),
            (false, true) => write!(f, " where {:#}", self.filter),
            (false, false) => write!(f, " where {}", self.filter),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_selector_matches_only_when_all_its_fields_do_and_its_reach_covers_each_match_once() {
        let mut rng = fastrand::Rng::with_seed(5);
        for _ in 0..2000 {
            let mut pick = || ["a", "b"][rng.usize(..2)];
            let (name, namespace, label, field) = (pick(), pick(), pick(), pick());
            let object =
                json!({"metadata": {"name": name, "namespace": namespace, "labels": {"k": label}}, "f": field});
            let (mut written, mut expected) = (json!({"resource": "configmaps"}), true);
            for (key, value, holds) in [
                ("names", json!(["a", "a", "c"]), name == "a"),
                ("labels", json!({"k": "a"}), label == "a"),
                ("where", json!({"f": "a"}), field == "a"),
            ] {
                if rng.bool() {
                    written[key] = value;
                    expected &= holds;
                }
            }
            match rng.u8(..3) {
                0 => expected &= namespace == "b",
                1 => written["namespaces"] = json!(["*"]),
                _ => (written["namespaces"], expected) = (json!(["a", "c"]), expected && namespace == "a"),
            }
            let selector: Selector = serde_json::from_value(written.clone()).unwrap();
            assert_eq!(selector.matches(&object, "b"), expected, "{written} on {object}");
            let covering = selector.reach("b").into_iter();
            let covering =
                covering.filter(|(ns, n)| ns.is_none_or(|ns| ns == namespace) && n.is_none_or(|n| n == name));
            assert!(!expected || covering.count() == 1, "{written} on {object}");
        }
    }
}
