//! Roles and their bindings, and what they let a ServiceAccount do.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use serde::Deserialize;

use super::metadata::view;
use crate::{
    cluster::{Key, Object},
    plan::{Resource, known},
};

pub const ROLES: [&str; 2] = [known::CLUSTER_ROLES, "roles.rbac.authorization.k8s.io"];
pub const BINDINGS: [&str; 2] =
    ["clusterrolebindings.rbac.authorization.k8s.io", "rolebindings.rbac.authorization.k8s.io"];
/// Either verb is enough to set or remove a finalizer.
pub const CHANGE: &[&str] = &["update", "patch"];
/// Server-side apply needs `create` too.
pub const CREATE: &[&str] = &["create"];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rule {
    pub verbs: Vec<String>,
    pub api_groups: Vec<String>,
    pub resources: Vec<String>,
    pub resource_names: Vec<String>,
}

/// Whether a list in an RBAC or a webhook rule has `word`, or the wildcard.
pub fn admits(list: &[String], word: &str) -> bool {
    list.iter().any(|item| item == word || item == "*")
}

impl Rule {
    pub fn has_verb(&self, verbs: &[&str]) -> bool {
        verbs.iter().any(|verb| admits(&self.verbs, verb))
    }

    /// Whether it allows one of `verbs` on some objects of `resource`. `resource_names` may limit which.
    pub fn allows(&self, verbs: &[&str], resource: &Resource) -> bool {
        self.has_verb(verbs) && admits(&self.api_groups, resource.group()) && admits(&self.resources, resource.plural())
    }

    /// Whether it gives the group by its name, and not by the wildcard.
    pub fn names_group(&self, group: &str) -> bool {
        self.api_groups.iter().any(|named| named == group)
    }
}

pub struct Role {
    key: Key,
    rules: Vec<Rc<Rule>>,
}

impl Role {
    pub fn of(role: &Object) -> Self {
        Self { key: role.key(), rules: view(role, "/rules") }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Account(Key),
    User(String),
    Group(String),
}

impl Subject {
    /// Every subject that the API server takes a request of `account` to be from.
    fn all_of(account: &Key) -> [Self; 4] {
        let namespace = account.namespace.as_deref().unwrap_or_default();
        [
            Self::Account(account.clone()),
            Self::Group(format!("system:serviceaccounts:{namespace}")),
            Self::Group("system:serviceaccounts".into()),
            Self::Group("system:authenticated".into()),
        ]
    }
}

pub struct Binding {
    /// `None` is the whole cluster.
    namespace: Option<String>,
    /// A ClusterRole has no namespace.
    pub role: Key,
    pub subjects: Vec<Subject>,
}

impl Binding {
    /// An object of another kind reads as a binding with no subjects.
    pub fn of(binding: &Object) -> Self {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Reference<'a> {
            kind: &'a str,
            name: &'a str,
            namespace: Option<&'a str>,
        }
        let namespace = binding.namespace();
        let subject = |Reference { kind, name, namespace: home }| {
            let account = name.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':'));
            match (kind, account) {
                ("ServiceAccount", _) => Subject::Account(Key::new(home.or(namespace), name)),
                ("User", Some((home, name))) => Subject::Account(Key::new(Some(home), name)),
                ("Group", _) => Subject::Group(name.to_owned()),
                _ => Subject::User(name.to_owned()),
            }
        };
        let role: Reference = view(binding, "/roleRef");
        Self {
            namespace: namespace.map(str::to_owned),
            role: Key::new(namespace.filter(|_| role.kind == "Role"), role.name),
            subjects: view::<Vec<Reference>>(binding, "/subjects").into_iter().map(subject).collect(),
        }
    }
}

/// A rule, and where it holds.
#[derive(Clone, Copy)]
pub struct Grant<'a> {
    /// `None` is the whole cluster.
    pub namespace: Option<&'a str>,
    pub rule: &'a Rc<Rule>,
}

/// Every role and binding of a cluster.
#[derive(Default)]
pub struct Rbac {
    roles: BTreeMap<Key, Vec<Rc<Rule>>>,
    /// The roles of each subject, with the namespace in which it has them.
    bound: BTreeMap<Subject, BTreeSet<(Option<String>, Key)>>,
}

impl Rbac {
    pub fn new(roles: impl IntoIterator<Item = Role>, bindings: impl IntoIterator<Item = Binding>) -> Self {
        let mut bound = BTreeMap::<_, BTreeSet<_>>::new();
        for Binding { namespace, role, subjects } in bindings {
            for subject in subjects {
                bound.entry(subject).or_default().insert((namespace.clone(), role.clone()));
            }
        }
        Self { roles: roles.into_iter().map(|role| (role.key, role.rules)).collect(), bound }
    }

    pub fn without(mut self, cluster_roles: &[&str]) -> Self {
        self.roles.retain(|role, _| role.namespace.is_some() || !cluster_roles.contains(&role.name.as_str()));
        self
    }

    /// The subjects that are bound to `role`, anywhere.
    pub fn holders_of<'a>(&'a self, role: &'a Key) -> impl Iterator<Item = &'a Subject> {
        self.bound.iter().filter(move |(_, roles)| roles.iter().any(|(_, it)| it == role)).map(|(subject, _)| subject)
    }

    /// What `account` may do, by its own name and through its groups.
    pub fn grants(&self, account: &Key) -> impl Iterator<Item = Grant<'_>> + use<'_> {
        let bound = Subject::all_of(account).into_iter().filter_map(|subject| self.bound.get(&subject)).flatten();
        bound.flat_map(|(namespace, role)| {
            self.roles.get(role).into_iter().flatten().map(|rule| Grant { namespace: namespace.as_deref(), rule })
        })
    }
}

#[cfg(test)]
impl Rbac {
    /// Binds each account, in the whole cluster, to rules that are given as YAML.
    pub fn example<'a>(accounts: impl IntoIterator<Item = (&'a Key, &'a str)>) -> Self {
        let pair = |(account, rules): (&Key, &str)| {
            let role = Role { key: account.clone(), rules: serde_saphyr::from_str(rules).unwrap() };
            (
                role,
                Binding { namespace: None, role: account.clone(), subjects: vec![Subject::Account(account.clone())] },
            )
        };
        let (roles, bindings): (Vec<_>, Vec<_>) = accounts.into_iter().map(pair).unzip();
        Self::new(roles, bindings)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_account_has_the_roles_of_its_user_name_and_its_groups() {
        for (subject, is_granted) in [
            ("{kind: ServiceAccount, name: op}", true),
            ("{kind: ServiceAccount, name: op, namespace: other}", false),
            ("{kind: User, name: 'system:serviceaccount:ops:op'}", true),
            ("{kind: Group, name: 'system:serviceaccounts:ops'}", true),
            ("{kind: Group, name: 'system:serviceaccounts:other'}", false),
            ("{kind: Group, name: 'system:serviceaccounts'}", true),
            ("{kind: User, name: 'system:serviceaccounts'}", false),
        ] {
            let role = Role::of(&Object::example("any", "{metadata: {name: r}, rules: [{verbs: [get]}]}"));
            let yaml = format!(
                "{{metadata: {{namespace: ops}}, roleRef: {{kind: ClusterRole, name: r}}, subjects: [{subject}]}}"
            );
            let rbac = Rbac::new([role], [Binding::of(&Object::example("any", &yaml))]);
            let places: Vec<_> = rbac.grants(&Key::new(Some("ops"), "op")).map(|grant| grant.namespace).collect();
            assert_eq!(places, Vec::from_iter(is_granted.then_some(Some("ops"))), "{subject}");
        }
    }
}
