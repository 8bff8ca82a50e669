//! What an operator may write. It cannot have made, or put a finalizer on, anything else.

use std::{collections::BTreeSet, rc::Rc};

use crate::{
    cluster::{Key, Object},
    kubernetes::rbac::{CHANGE, CREATE, Grant, Rbac, Rule},
    plan::{Resource, known},
};

/// Each rule with the namespace in which it holds. This is `None` where RBAC could not be read,
/// and anything may then be allowed.
#[derive(Clone, Default)]
pub struct Rights(Option<Vec<(Option<String>, Rc<Rule>)>>);

impl Rights {
    pub fn of<'a>(rbac: Option<&Rbac>, accounts: impl IntoIterator<Item = &'a Key>) -> Self {
        let owned = |grant: Grant| (grant.namespace.map(str::to_owned), grant.rule.clone());
        Self(rbac.map(|rbac| accounts.into_iter().flat_map(|account| rbac.grants(account)).map(owned).collect()))
    }

    pub fn is_known(&self) -> bool {
        self.0.is_some()
    }

    fn grants(&self) -> impl Iterator<Item = Grant<'_>> {
        self.0.iter().flatten().map(|(namespace, rule)| Grant { namespace: namespace.as_deref(), rule })
    }

    pub fn rule_count(&self) -> usize {
        self.grants().count()
    }

    fn granting<'a>(&'a self, verbs: &'a [&str], resource: &'a Resource) -> impl Iterator<Item = Grant<'a>> {
        self.grants().filter(move |grant| grant.rule.allows(verbs, resource))
    }

    /// Whether a rule lets it change every kind of `group`, present and future.
    pub fn has_whole_group(&self, group: &str) -> bool {
        let everything = Resource::new("*", group);
        self.granting(CHANGE, &everything).any(|grant| grant.rule.names_group(group))
    }

    /// The namespaces in which one of `verbs` is allowed. `None` stands alone, for all of them.
    pub fn reach(&self, verbs: &[&str], resource: &Resource) -> Vec<Option<String>> {
        let places: BTreeSet<_> = self.granting(verbs, resource).map(|it| it.namespace.map(str::to_owned)).collect();
        if !self.is_known() || places.contains(&None) { vec![None] } else { places.into_iter().collect() }
    }

    pub fn may_change_some(&self, resource: &Resource) -> bool {
        !self.reach(CHANGE, resource).is_empty()
    }

    pub fn allows(&self, verbs: &[&str], resource: &Resource, namespace: Option<&str>) -> bool {
        !self.is_known() || self.granting(verbs, resource).any(|it| it.namespace.is_none() || it.namespace == namespace)
    }

    /// Whether a rule gives the object's very name.
    pub fn names(&self, object: &Object) -> bool {
        let mut grants = self.granting(&["update", "patch", "delete"], &object.api.resource);
        grants.any(|grant| grant.rule.resource_names.iter().any(|name| name == object.name()))
    }

    /// Whether a rule, with no wildcard, lets it write the status or the finalizers, as a kind's controller does.
    pub fn reconciles(&self, resource: &Resource) -> bool {
        let parts = ["status", "finalizers"].map(|part| format!("{}/{part}", resource.plural()));
        self.grants().any(|Grant { rule, .. }| {
            rule.has_verb(CHANGE)
                && rule.names_group(resource.group())
                && rule.resources.iter().any(|name| name == "*" || parts.contains(name))
        })
    }

    /// Whether a rule that names the group lets it watch every object of the kind, as a program that needs it does.
    pub fn follows(&self, resource: &Resource) -> bool {
        let is_explicit = |rule: &Rule| rule.names_group(resource.group()) && rule.resource_names.is_empty();
        self.granting(&["watch"], resource).any(|grant| is_explicit(grant.rule))
    }

    /// Whether a rule names the kind, and lets it watch and change any object of it, as setting a finalizer takes.
    pub fn may_finalize(&self, resource: &Resource) -> bool {
        let names_it = |Grant { rule, .. }: Grant| {
            rule.resources.iter().any(|name| name == resource.plural()) && rule.resource_names.is_empty()
        };
        let is_watched = !self.reach(&["watch", "list"], resource).is_empty();
        *resource != known::LEASES && is_watched && self.granting(CHANGE, resource).any(names_it)
    }

    /// Whether it may write more than what any program does to log and to elect a leader.
    pub fn writes(&self) -> bool {
        let is_routine = |name: &String| name == "events" || name == "leases" || name.ends_with("reviews");
        let writes = |Grant { rule, .. }: Grant| {
            (rule.has_verb(CHANGE) || rule.has_verb(CREATE)) && !rule.resources.iter().all(is_routine)
        };
        !self.is_known() || self.grants().any(writes)
    }
}

#[cfg(test)]
impl Rights {
    /// The rights of a ClusterRole with these rules, which are YAML.
    pub fn example(rules: &str) -> Self {
        let account = Key::new(None, "");
        Self::of(Some(&Rbac::example([(&account, rules)])), [&account])
    }
}
