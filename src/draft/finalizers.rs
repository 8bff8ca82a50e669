//! Tells the operator's finalizers from other controllers', and finds patterns for those not seen yet.

use std::collections::{BTreeMap, BTreeSet};

use super::{evidence::Evidence, rights::CHANGE};
use crate::{
    attribution::{
        domains::{domain, is_in_project, is_kubernetes_finalizer, is_reserved, is_under, project},
        identity::{Identity, brand, has_brand, is_program},
        managers::is_distinctive,
    },
    plan::pattern,
};

/// Finalizers by name, with the field managers that set them.
type Seen<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

#[derive(Default)]
pub struct Finalizers<'a> {
    pub ours: Seen<'a>,
    /// The others that are on the operator's own kinds.
    pub others: Seen<'a>,
    /// The names and patterns to remove from the operator's own kinds.
    pub for_own_kinds: Vec<String>,
    /// The names and patterns to remove from kinds that other controllers use too.
    pub for_other_kinds: Vec<String>,
}

/// `is_old` says that the finalizer was in use before the install.
fn is_ours(identity: &Identity, name: &str, managers: &BTreeSet<&str>, is_old: bool) -> bool {
    // A custom object may have a finalizer that is not a valid name, and a plan cannot hold that.
    if name.contains('*') || pattern::fault(name).is_some() {
        return false;
    }
    let programs = || managers.iter().filter(|manager| is_program(manager));
    if identity.is_others_domain(name) || programs().any(|manager| !identity.may_set(name, manager)) {
        return false;
    }
    // Users put an operator's finalizer in their manifests, and an earlier install may have left it.
    if identity.has_group_of(name) {
        return true;
    }
    let is_signed = programs().any(|manager| is_distinctive(manager) && identity.managers.contains(*manager));
    !is_old && programs().next().is_some() && (identity.has_domain_of(name) || (is_signed && !is_reserved(name)))
}

/// The domains under which every finalizer on the operator's own kinds can be taken for its own.
fn domains<'a>(identity: &'a Identity, chart: &str, ours: &Seen<'a>, others: &Seen) -> BTreeSet<&'a str> {
    let is_free = |outer: &&str| {
        !others.keys().any(|name| is_under(domain(name), outer))
            && !identity.other_groups.iter().any(|group| is_under(group, outer))
            && !is_reserved(outer)
            && pattern::fault(&format!("{outer}/*")).is_none()
    };
    // A vendor's domain may have many products under it, so it counts only if the chart is named after it.
    let is_charts = |domain: &&str| brand(chart).is_some_and(|brand| has_brand(domain, brand));
    let seen = ours.keys().filter(|name| name.contains('/')).map(|name| domain(name)).filter(is_charts);
    let groups = identity.groups.iter().map(String::as_str);
    let all: BTreeSet<_> =
        groups.clone().map(project).filter(is_charts).chain(groups).chain(seen).filter(is_free).collect();
    all.iter().copied().filter(|inner| !all.iter().any(|outer| outer != inner && is_under(inner, outer))).collect()
}

/// The patterns, and then the names that none of them matches.
fn covering<'a>(patterns: Vec<String>, names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let is_covered = |name: &&str| pattern::any_matches(&patterns, name);
    let rest: Vec<_> = names.filter(|name| !is_covered(name)).map(str::to_owned).collect();
    [patterns, rest].concat()
}

impl<'a> Finalizers<'a> {
    pub fn of(evidence: &'a Evidence) -> Self {
        let Evidence { release, operator, census, identity, before, .. } = evidence;
        let (mut seen, mut on_own_kinds) = (Seen::new(), BTreeSet::new());
        for (resource, tally) in &census.tallies {
            let is_own_kind = evidence.is_own_kind(resource);
            if is_own_kind || !operator.rights.reach(CHANGE, resource).is_empty() {
                for (name, managers) in tally.finalizers.iter().filter(|(name, _)| !is_kubernetes_finalizer(name)) {
                    seen.entry(name).or_default().extend(managers.iter().map(String::as_str));
                    on_own_kinds.extend(is_own_kind.then_some(name.as_str()));
                }
            }
        }
        let old = before.iter().flat_map(|before| before.entries()).flat_map(|entry| entry.traits.finalizers.keys());
        let old: BTreeSet<_> = old.map(String::as_str).collect();
        let (ours, mut others): (Seen, Seen) =
            seen.into_iter().partition(|(name, managers)| is_ours(identity, name, managers, old.contains(name)));

        let wide = domains(identity, &release.chart_name, &ours, &others);
        let forms =
            |domain: &&str| [format!("{domain}/*"), format!("*.{domain}/*"), domain.to_string(), format!("*.{domain}")];
        let for_own_kinds = covering(wide.iter().flat_map(forms).collect(), ours.keys().copied());
        // A Service or a Secret may also have the finalizer of a sibling product that this cluster lacks.
        let groups = identity.groups.iter().filter(|group| wide.iter().any(|domain| is_under(group, domain)));
        let groups = groups.filter(|group| brand(&release.chart_name).is_some_and(|brand| has_brand(group, brand)));
        let for_other_kinds = covering(groups.map(|group| format!("{group}/*")).collect(), ours.keys().copied());
        others
            .retain(|name, _| on_own_kinds.contains(name) || identity.groups.iter().any(|it| is_in_project(name, it)));
        Self { ours, others, for_own_kinds, for_other_kinds }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_finalizer_is_taken_on_evidence_and_never_against_it() {
        let identity = Identity::example(&["manager", "acme-agent"], &["gateway.networking.k8s.io", "backup.acme.io"]);
        for (name, manager, is_old, expected) in [
            ("net.acme.io/cleanup", "manager", false, true),
            ("net.acme.io/cleanup", "kubectl", true, true),
            ("net.acme.com/cleanup", "manager", false, true),
            ("collector.acme.io", "manager", false, true),
            ("no-domain", "acme-agent", false, true),
            ("no-domain", "manager", false, false),
            ("velero.io/hold", "manager", false, false),
            ("net.acme.com/cleanup", "manager", true, false),
            ("net.acme.com/cleanup", "kubectl", false, false),
            ("net.acme.io/snapshots", "stranger", false, false),
            ("backup.acme.io/hold", "manager", false, false),
            ("gateway-exists-finalizer.gateway.networking.k8s.io", "acme-agent", false, false),
        ] {
            assert_eq!(is_ours(&identity, name, &[manager].into(), is_old), expected, "{name} by {manager}");
        }
    }

    #[test]
    fn a_pattern_is_as_wide_as_the_evidence_allows() {
        let widest = |chart, other_groups: &[&str], others: &[&'static str]| {
            let (identity, others) = (Identity::example(&[], other_groups), others.iter().map(|it| (*it, [].into())));
            let ours = [("acme.com/a", [].into()), ("unrelated.io/a", [].into())].into();
            Vec::from_iter(domains(&identity, chart, &ours, &others.collect())).join(" ")
        };
        assert_eq!(widest("acme-operator", &[], &[]), "acme.com acme.io");
        assert_eq!(widest("rocket", &[], &[]), "net.acme.io");
        assert_eq!(widest("acme-operator", &["backup.acme.io"], &[]), "acme.com net.acme.io");
        assert_eq!(widest("acme-operator", &[], &["net.acme.io/theirs", "x.acme.com"]), "");
    }
}
