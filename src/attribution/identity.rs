//! How to recognise the operator's work: by its name, its API groups and its field managers.

use std::collections::BTreeSet;

use super::{
    domains::{domain, is_in_project, is_under, project},
    managers::{in_kebab_case, is_distinctive, is_one_of, is_program},
};

/// Words that many charts and releases have in their names, and that therefore point to none of them.
const GENERIC: [&str; 34] = [
    "admission",
    "agent",
    "api",
    "app",
    "chart",
    "cloud",
    "cluster",
    "config",
    "controller",
    "crds",
    "csi",
    "default",
    "driver",
    "gateway",
    "helm",
    "ingress",
    "k8s",
    "kube",
    "kubernetes",
    "leader",
    "main",
    "manager",
    "metrics",
    "network",
    "node",
    "operator",
    "plugin",
    "provider",
    "role",
    "server",
    "service",
    "stack",
    "system",
    "webhook",
];

pub fn is_generic(name: &str) -> bool {
    name.split('-').all(|word| GENERIC.contains(&word))
}

fn occurs(text: &str, word: &str, may_continue: bool) -> bool {
    let is_letter = |c: char| c.is_ascii_alphanumeric();
    text.match_indices(word).filter_map(|(at, _)| text.split_at_checked(at)).any(|(before, rest)| {
        !before.ends_with(is_letter)
            && (may_continue || !rest.strip_prefix(word).unwrap_or(rest).starts_with(is_letter))
    })
}

/// Whether `word` is in `text`, and not as a part of a longer word.
pub fn has_word(text: &str, word: &str) -> bool {
    !word.is_empty() && occurs(text, word, false)
}

/// The word of a chart's name that tells it from other charts: `sriov` for `sriov-network-operator`.
pub fn brand(chart: &str) -> Option<&str> {
    chart.split(['-', '_', '.']).find(|word| word.len() >= 3 && !is_generic(word))
}

/// Whether `text` has a word that begins with `brand`, as `sriovnetwork` does. A short brand has to stand alone.
pub fn has_brand(text: &str, brand: &str) -> bool {
    occurs(text, brand, brand.len() >= 4)
}

#[derive(Default)]
pub struct Identity {
    /// The brand of the chart, and those of its API groups.
    pub brands: BTreeSet<String>,
    /// The API groups that the operator defines. It may ship or use others, which are not its own.
    pub groups: BTreeSet<String>,
    /// The API groups of every other CRD in the cluster.
    pub other_groups: BTreeSet<String>,
    /// The field managers that the operator was seen to write as. It may be empty.
    pub managers: BTreeSet<String>,
    /// The names of its workloads, commands and images, any of which may be its field manager.
    pub programs: BTreeSet<String>,
}

impl Identity {
    pub fn new(chart: &str, groups: BTreeSet<String>, other_groups: BTreeSet<String>) -> Self {
        let projects = groups.iter().filter_map(|group| project(group).split('.').next());
        let brands = projects.filter(|word| word.len() >= 3 && !is_generic(word)).chain(brand(chart));
        Self { brands: brands.map(str::to_owned).collect(), groups, other_groups, ..Self::default() }
    }

    pub fn is_named_in(&self, text: &str) -> bool {
        let spellings = [text.to_lowercase(), in_kebab_case(text)];
        self.brands.iter().any(|brand| spellings.iter().any(|text| has_brand(text, brand)))
    }

    /// Whether `name` is under one of the operator's API groups, or is the parent of one.
    pub fn has_group_of(&self, name: &str) -> bool {
        let is_related = |group: &String| is_under(domain(name), group) || is_under(group, domain(name));
        self.groups.iter().any(|group| is_related(group) && is_in_project(name, group)) && !self.is_others_domain(name)
    }

    /// Whether `name` is under a domain of the operator's project, or one that is named after it.
    pub fn has_domain_of(&self, name: &str) -> bool {
        let is_related = self.groups.iter().any(|group| is_in_project(name, group)) || self.is_named_in(domain(name));
        is_related && !self.is_others_domain(name)
    }

    /// Whether another API group has a better claim to `name` than any of the operator's.
    pub fn is_others_domain(&self, name: &str) -> bool {
        let closest = |groups: &BTreeSet<String>| {
            let claim = |group: &String| {
                if is_under(domain(name), group) { group.len() } else { usize::from(is_in_project(name, group)) }
            };
            groups.iter().map(claim).max().unwrap_or(0)
        };
        closest(&self.other_groups) > closest(&self.groups)
    }

    /// Whether `manager` may have set the finalizer or key `name` for the operator.
    ///
    /// An operator's agents and controllers may have field managers of their own, which are named after it.
    pub fn may_set(&self, name: &str, manager: &str) -> bool {
        self.may_write_as(manager) || (is_program(manager) && self.has_group_of(name) && self.is_named_in(manager))
    }

    /// Whether `manager` may be the operator. That is never proof, but its opposite rules the operator out.
    pub fn may_write_as(&self, manager: &str) -> bool {
        let is_plausible = self.managers.is_empty() && (!is_distinctive(manager) || self.is_named_in(manager));
        is_program(manager) && (self.managers.contains(manager) || is_one_of(manager, &self.programs) || is_plausible)
    }
}

#[cfg(test)]
impl Identity {
    /// The operator of the chart `acme-operator`, with the group `net.acme.io`.
    pub fn example(managers: &[&str], other_groups: &[&str]) -> Self {
        let set = |texts: &[&str]| texts.iter().map(|text| (*text).to_owned()).collect();
        Self { managers: set(managers), ..Self::new("acme-operator", set(&["net.acme.io"]), set(other_groups)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_brand_is_the_first_word_that_other_charts_do_not_have() {
        let charts = ["sriov-network-operator", "kube-prometheus-stack", "csi-driver-nfs", "cluster-api-operator"];
        assert_eq!(charts.map(brand), [Some("sriov"), Some("prometheus"), Some("nfs"), None]);
        assert!(has_brand("x.sriovnetwork.io", "sriov") && !has_brand("nosriov", "sriov") && !has_brand("nfsd", "nfs"));
    }

    #[test]
    fn a_sibling_projects_domain_is_not_the_operators() {
        let identity = Identity::example(&[], &["backup.acme.io", "acme.other.io"]);
        for name in ["net.acme.io/a", "acme.io/a", "collector.acme.io", "net.acme.com/a"] {
            assert!(identity.has_domain_of(name), "{name}");
        }
        for name in ["backup.acme.io/a", "acme.other.io/a", "other.com/acme", "notacme.io/a"] {
            assert!(!identity.has_domain_of(name), "{name}");
        }
    }

    #[test]
    fn a_field_manager_is_named_after_the_operator_in_any_case() {
        let identity = Identity::new("nfs-operator", BTreeSet::new(), BTreeSet::new());
        assert!(identity.may_write_as("NfsOperator") && identity.may_write_as("NFS_Agent"));
        assert!(!identity.may_write_as("NfsdOperator"));
    }

    #[test]
    fn once_the_operators_manager_is_known_every_other_is_ruled_out() {
        let managers = ["manager", "acme-backup", "acme", "stranger", "kubectl"];
        let plausible = |identity: Identity| managers.map(|manager| identity.may_write_as(manager));
        assert_eq!(plausible(Identity::example(&[], &[])), [true, true, true, false, false]);
        assert_eq!(plausible(Identity::example(&["acme"], &[])), [false, false, true, false, false]);
    }
}
