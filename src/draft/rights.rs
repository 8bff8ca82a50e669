//! What a ServiceAccount may write. An operator cannot have made, or put a finalizer on, anything else.

use std::collections::BTreeSet;

use futures::future::join_all;
use serde_json::Value;

use crate::{
    cluster::{Key, Kind, Object},
    inventory::reader::{BestEffortReader, admits, items, text},
    plan::{Resource, known},
};

pub const CHANGE: &[&str] = &["update", "patch"];
/// Server-side apply needs `create` too.
pub const CREATE: &[&str] = &["create"];
pub const BINDINGS: [&str; 2] =
    ["clusterrolebindings.rbac.authorization.k8s.io", "rolebindings.rbac.authorization.k8s.io"];

#[derive(Clone)]
struct Grant {
    account: Key,
    /// `None` is the whole cluster.
    namespace: Option<String>,
    rule: Value,
}

/// This holds `None` where RBAC could not be read, and anything may then be allowed.
#[derive(Clone, Default)]
pub struct Rights(Option<Vec<Grant>>);

impl Rights {
    pub async fn of(reader: &BestEffortReader, accounts: &BTreeSet<Key>) -> Self {
        let bound = |binding: Object| {
            let subjects = items(&binding.value["subjects"]).iter().filter(|it| it["kind"] == "ServiceAccount");
            let key = |it: &Value| Key::new(it["namespace"].as_str().or(binding.namespace()), text(&it["name"]));
            let ours = subjects.map(key).filter(|account| accounts.contains(account));
            ours.map(|account| (account, binding.clone())).collect::<Vec<_>>()
        };
        let bindings: Option<Vec<_>> =
            join_all(BINDINGS.map(|resource| reader.gather(resource, None, bound))).await.into_iter().collect();
        let Some(bindings) = bindings else { return Self(None) };
        let grants = bindings.iter().flatten().map(async |(account, binding)| {
            let (role, namespace) = (&binding.value["roleRef"], binding.namespace());
            let kind = Kind::Resource(Resource::guess("rbac.authorization.k8s.io", text(&role["kind"])));
            let role = reader.seen(reader.cluster.get(&kind, namespace, text(&role["name"])).await)?;
            let grant = |rule: &Value| Grant {
                account: account.clone(),
                namespace: namespace.map(str::to_owned),
                rule: rule.clone(),
            };
            Some(role.iter().flat_map(|role| items(&role.value["rules"])).map(grant).collect::<Vec<_>>())
        });
        Self(join_all(grants).await.into_iter().collect::<Option<Vec<_>>>().map(|grants| grants.concat()))
    }

    pub fn is_known(&self) -> bool {
        self.0.is_some()
    }

    pub fn len(&self) -> usize {
        self.0.as_ref().map_or(0, Vec::len)
    }

    /// Whether a rule lets it change every kind of `group`, present and future.
    pub fn has_whole_group(&self, group: &str) -> bool {
        let everything = Resource::new("*", group);
        self.granting(CHANGE, &everything).any(|grant| !admits(&grant.rule["apiGroups"], "*"))
    }

    pub fn only(&self, account: &Key) -> Self {
        Self(self.0.as_ref().map(|grants| grants.iter().filter(|grant| grant.account == *account).cloned().collect()))
    }

    fn granting<'a>(&'a self, verbs: &'a [&str], resource: &'a Resource) -> impl Iterator<Item = &'a Grant> {
        self.0.iter().flatten().filter(move |Grant { rule, .. }| {
            verbs.iter().any(|verb| admits(&rule["verbs"], verb))
                && admits(&rule["apiGroups"], resource.group())
                && admits(&rule["resources"], resource.plural())
        })
    }

    /// The namespaces in which one of `verbs` is allowed. `None` stands alone, for all of them.
    pub fn reach(&self, verbs: &[&str], resource: &Resource) -> Vec<Option<String>> {
        let places: BTreeSet<_> = self.granting(verbs, resource).map(|grant| grant.namespace.clone()).collect();
        if !self.is_known() || places.contains(&None) { vec![None] } else { places.into_iter().collect() }
    }

    pub fn allows(&self, verbs: &[&str], resource: &Resource, namespace: Option<&str>) -> bool {
        !self.is_known()
            || self.granting(verbs, resource).any(|it| it.namespace.is_none() || it.namespace.as_deref() == namespace)
    }

    /// Whether a rule gives the object's very name.
    pub fn names(&self, object: &Object) -> bool {
        let mut grants = self.granting(&["update", "patch", "delete"], &object.api.resource);
        grants.any(|grant| items(&grant.rule["resourceNames"]).iter().any(|name| name == object.name()))
    }

    /// Whether a rule, with no wildcard, lets it write the status or the finalizers, as a kind's controller does.
    pub fn reconciles(&self, resource: &Resource) -> bool {
        let parts = ["status", "finalizers"].map(|part| format!("{}/{part}", resource.plural()));
        self.0.iter().flatten().any(|Grant { rule, .. }| {
            CHANGE.iter().any(|verb| admits(&rule["verbs"], verb))
                && items(&rule["apiGroups"]).iter().any(|group| group == resource.group())
                && items(&rule["resources"]).iter().any(|name| name == "*" || parts.iter().any(|part| name == part))
        })
    }

    /// Whether a rule names the kind, and lets it watch and change any object of it, as setting a finalizer takes.
    pub fn may_finalize(&self, resource: &Resource) -> bool {
        let names_it = |Grant { rule, .. }: &Grant| {
            items(&rule["resources"]).iter().any(|name| name == resource.plural())
                && items(&rule["resourceNames"]).is_empty()
        };
        let is_watched = !self.reach(&["watch", "list"], resource).is_empty();
        *resource != known::LEASES && is_watched && self.granting(CHANGE, resource).any(names_it)
    }

    /// Whether it may write more than what any program does to log and to elect a leader.
    pub fn writes(&self) -> bool {
        let is_routine = |name: &Value| name == "events" || name == "leases" || text(name).ends_with("reviews");
        let writes = |Grant { rule, .. }: &Grant| {
            [CHANGE, CREATE].concat().iter().any(|verb| admits(&rule["verbs"], verb))
                && !items(&rule["resources"]).iter().all(is_routine)
        };
        self.0.as_ref().is_none_or(|grants| grants.iter().any(writes))
    }
}

#[cfg(test)]
impl Rights {
    /// The rights of a ClusterRole with these rules, which are YAML.
    pub fn example(rules: &str) -> Self {
        let grant = |rule| Grant { account: Key::new(None, ""), namespace: None, rule };
        Self(Some(serde_saphyr::from_str::<Vec<Value>>(rules).unwrap().into_iter().map(grant).collect()))
    }
}
