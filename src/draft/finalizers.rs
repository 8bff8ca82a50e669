//! Tells the operator's finalizers from other controllers'. All of it is pure.

use std::collections::{BTreeMap, BTreeSet};

use super::{evidence::Evidence, kinds::is_in_domain, registrations::Owner, rights::CHANGE};
use crate::{
    inspect::managers::{is_distinctive, is_user_tool},
    plan::Resource,
};

#[derive(Default)]
pub struct Finalizers<'a> {
    pub ours: BTreeSet<&'a str>,
    /// The rest of those on the operator's kinds, with the field managers that set them.
    pub others: BTreeMap<&'a str, BTreeSet<&'a str>>,
    /// The field managers that the operator is seen to write as.
    pub managers: BTreeSet<&'a str>,
}

impl<'a> Finalizers<'a> {
    pub fn of(evidence: &'a Evidence) -> Self {
        let Evidence { operator, crds, registrations, census, .. } = evidence;
        let is_own_kind = |resource: &Resource| crds.iter().any(|crd| crd.resource == *resource);
        let is_in_reach = |resource| is_own_kind(resource) || !operator.rights.reach(CHANGE, resource).is_empty();
        let in_reach = || census.finalizers.iter().filter(|((resource, _), _)| is_in_reach(resource));

        let by_domain = in_reach().filter(|((_, name), _)| is_in_domain(name, crds));
        let made = registrations.iter().filter(|it| it.owner == Owner::Operator);
        // A configuration's other authors may be a certificate injector.
        let made = made.filter(|it| it.authors.len() == 1).flat_map(|it| &it.authors);
        let managers = by_domain.flat_map(|(_, usage)| &usage.managers).chain(made);
        let managers = managers.chain(operator.workloads.iter().map(|workload| &workload.object.name));
        let managers = managers.map(String::as_str).filter(|manager| !is_user_tool(manager)).collect();

        let mut found = Self { managers, ..Self::default() };
        for ((resource, name), usage) in in_reach() {
            let is_set_by_it = usage.managers.iter().any(|it| is_distinctive(it) && found.managers.contains(&**it));
            if (is_in_domain(name, crds) || is_set_by_it) && !is_kubernetes_own(name) {
                found.ours.insert(name);
            } else if is_own_kind(resource) && !is_kubernetes_own(name) {
                found.others.entry(name).or_default().extend(usage.managers.iter().map(String::as_str));
            }
        }
        found.others.retain(|name, _| !found.ours.contains(name));
        found
    }
}

/// An operator that creates a claim is the manager of the finalizer that admission puts on it.
fn is_kubernetes_own(name: &str) -> bool {
    let domain = name.split('/').next().unwrap_or(name);
    ["foregroundDeletion", "orphan", "kubernetes", "kubernetes.io", "batch.kubernetes.io", "service.kubernetes.io"]
        .contains(&domain)
        || domain.ends_with("apiextensions.k8s.io")
}
