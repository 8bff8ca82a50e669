//! Which ServiceAccounts may update what. A controller cannot remove a finalizer without that right.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use futures::future::join_all;
use serde_json::Value;

use crate::{
    cluster::{Key, Object},
    inventory::reader::{BestEffortReader, admits, items, text},
    plan::Resource,
};

const ROLES: [&str; 2] = ["clusterroles.rbac.authorization.k8s.io", "roles.rbac.authorization.k8s.io"];
const BINDINGS: [&str; 2] = ["clusterrolebindings.rbac.authorization.k8s.io", "rolebindings.rbac.authorization.k8s.io"];

/// A rule that allows `update` or `patch`.
pub struct Rule {
    pub groups: Vec<String>,
    pub resources: Vec<String>,
}

pub struct Grant {
    /// `None` is the whole cluster.
    pub namespace: Option<String>,
    pub rules: Rc<[Rule]>,
}

/// The grants of each user and group, by the name that the API server knows it by.
#[derive(Default)]
pub struct Rbac(BTreeMap<String, Vec<Grant>>);

impl Rule {
    fn of(rule: &Value) -> Option<Self> {
        let strings = |list: &Value| items(list).iter().map(|item| text(item).to_owned()).collect();
        let writes = admits(&rule["verbs"], "update") || admits(&rule["verbs"], "patch");
        writes.then(|| Self { groups: strings(&rule["apiGroups"]), resources: strings(&rule["resources"]) })
    }

    pub fn allows(&self, resource: &Resource) -> bool {
        let has = |list: &[String], word: &str| list.iter().any(|item| item == word || item == "*");
        has(&self.groups, resource.group()) && has(&self.resources, resource.plural())
    }

    /// Whether it allows the resource by naming its group, as the role of a kind's own controller does.
    pub fn singles_out(&self, resource: &Resource) -> bool {
        self.allows(resource) && self.groups.iter().any(|group| group == resource.group())
    }
}

impl Rbac {
    /// Returns `None` unless every role and binding could be read.
    pub async fn read(reader: &BestEffortReader) -> Option<Self> {
        let rules = |role: Object| {
            let rules: Rc<[_]> = items(&role.value["rules"]).iter().filter_map(Rule::of).collect();
            (!rules.is_empty()).then(|| (role.key(), rules))
        };
        let (roles, bindings) = tokio::join!(
            join_all(ROLES.map(|resource| reader.gather(resource, None, rules))),
            join_all(BINDINGS.map(|resource| reader.gather(resource, None, |binding| bound_by(&binding)))),
        );
        let roles: BTreeMap<_, _> = roles.into_iter().collect::<Option<Vec<_>>>()?.into_iter().flatten().collect();
        let mut rbac = Self::default();
        for (subject, role, namespace) in bindings.into_iter().collect::<Option<Vec<_>>>()?.into_iter().flatten() {
            if let Some(rules) = roles.get(&role) {
                rbac.grant(subject, Grant { namespace, rules: rules.clone() });
            }
        }
        Some(rbac)
    }

    pub fn grant(&mut self, subject: String, grant: Grant) {
        self.0.entry(subject).or_default().push(grant);
    }

    /// Returns the rules that hold for `account` in the whole cluster or in one of `namespaces`.
    pub fn rules(&self, account: &Key, namespaces: &BTreeSet<String>) -> Vec<&Rule> {
        let home = account.namespace.as_deref().unwrap_or_default();
        let groups =
            [format!("system:serviceaccounts:{home}"), "system:serviceaccounts".into(), "system:authenticated".into()];
        let subjects = groups.into_iter().chain([user_name(home, &account.name)]);
        let grants = subjects.filter_map(|subject| self.0.get(&subject)).flatten();
        let in_reach = grants.filter(|grant| grant.namespace.as_ref().is_none_or(|it| namespaces.contains(it)));
        in_reach.flat_map(|grant| &*grant.rules).collect()
    }
}

pub fn user_name(namespace: &str, account: &str) -> String {
    format!("system:serviceaccount:{namespace}:{account}")
}

/// Returns each subject of a binding, with the role that it gets and the namespace in which it does.
fn bound_by(binding: &Object) -> Vec<(String, Key, Option<String>)> {
    let (role, namespace) = (&binding.value["roleRef"], binding.namespace());
    let role = Key::new(namespace.filter(|_| role["kind"] == "Role"), text(&role["name"]));
    let name = |subject: &Value| match text(&subject["kind"]) {
        "ServiceAccount" => {
            user_name(subject["namespace"].as_str().or(namespace).unwrap_or_default(), text(&subject["name"]))
        }
        _ => text(&subject["name"]).to_owned(),
    };
    items(&binding.value["subjects"]).iter().map(|it| (name(it), role.clone(), namespace.map(str::to_owned))).collect()
}
