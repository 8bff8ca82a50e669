//! Tells the operator's finalizers from other controllers', and finds patterns for those not seen yet.

use std::{
    collections::{BTreeMap, BTreeSet},
    slice,
};

use super::locals::Locals;
use crate::{
    attribution::{
        domains::{ancestors, domain, is_in_project, is_reserved, project},
        identity::{Identity, brand, has_brand, has_word, is_generic},
        keys::{KeyEvidence::*, KeyOrigins},
        operator::survey::Survey,
    },
    inventory::snapshot::KeyField,
    kubernetes::finalizers::is_removed_by_kubernetes,
    plan::pattern,
};

/// Finalizers by name, with the field managers that set them.
type Seen<'a> = BTreeMap<&'a str, BTreeSet<&'a String>>;

#[derive(Default)]
pub struct Finalizers<'a> {
    pub ours: Seen<'a>,
    /// The others that are on the operator's own kinds.
    pub others: Seen<'a>,
    /// The names and patterns to remove from the operator's own kinds.
    pub for_own_kinds: Vec<String>,
    /// The names and patterns to remove from kinds that other controllers use too.
    pub for_other_kinds: Vec<String>,
    /// Those of the framework that the operator is built with. Other operators have them too, on other kinds.
    pub of_its_framework: Vec<String>,
    /// Those of `ours` that are named after something of this cluster, in a way that no pattern can cover.
    pub local: Vec<&'a str>,
}

/// A draft's threshold: something has to show that the finalizer is the operator's, and nothing that it is not.
fn is_ours(origins: &KeyOrigins, name: &str, managers: &BTreeSet<&String>) -> bool {
    // A custom object may have a finalizer that is not a valid name, and a plan cannot hold that.
    if name.contains('*') || pattern::fault(name).is_some() {
        return false;
    }
    let facts = origins.facts(KeyField::Finalizer, name, managers.iter().copied());
    if facts.has_any(&[OthersDomain, SetByStranger]) {
        return false;
    }
    // Users put an operator's finalizer in their manifests, and an earlier install may have left it.
    if facts.has_any(&[UnderOwnGroup, AboveOwnGroup]) {
        return true;
    }
    let points_to_it =
        facts.has_any(&[InOwnProject, DomainNamedAfterOperator]) || (facts.has(SetByOperator) && !is_reserved(name));
    points_to_it && facts.has(SetByPossibleOperator) && !facts.has(InUseBefore)
}

fn is_within(domains: &BTreeSet<&str>, inner: &str) -> bool {
    ancestors(inner).any(|outer| domains.contains(outer))
}

/// The domains under which every finalizer on the operator's own kinds can be taken for its own.
fn domains<'a>(identity: &'a Identity, chart: &str, ours: &Seen<'a>, others: &Seen) -> BTreeSet<&'a str> {
    let theirs = others.keys().map(|name| domain(name)).chain(identity.other_groups.iter().map(String::as_str));
    let shared: BTreeSet<_> = theirs.flat_map(ancestors).collect();
    let is_free = |outer: &&str| {
        !shared.contains(outer) && !is_reserved(outer) && pattern::fault(&format!("{outer}/*")).is_none()
    };
    // A vendor's domain may have many products under it, so it counts only if the chart is named after it.
    let is_charts = |domain: &&str| brand(chart).is_some_and(|brand| has_brand(domain, brand));
    let seen = ours.keys().filter(|name| name.contains('/')).map(|name| domain(name)).filter(is_charts);
    let groups = identity.groups.iter().map(String::as_str);
    let all: BTreeSet<_> =
        groups.clone().map(project).filter(is_charts).chain(groups).chain(seen).filter(is_free).collect();
    all.iter().copied().filter(|inner| !ancestors(inner).skip(1).any(|outer| all.contains(outer))).collect()
}

impl<'a> Finalizers<'a> {
    pub fn of(survey: &'a Survey, origins: &KeyOrigins, locals: &Locals) -> Self {
        let Survey { release, operator, census, identity, .. } = survey;
        let mut seen = Seen::new();
        let mut on_own_kinds = BTreeSet::new();
        for (resource, usage) in &census.usages {
            let is_own_kind = survey.is_own_kind(resource);
            if !is_own_kind && !operator.rights.may_change_some(resource) {
                continue;
            }
            for (name, managers) in usage.finalizers.iter().filter(|(name, _)| !is_removed_by_kubernetes(name)) {
                seen.entry(name).or_default().extend(managers);
                if is_own_kind {
                    on_own_kinds.insert(name.as_str());
                }
            }
        }
        let (ours, mut others): (Seen, Seen) =
            seen.into_iter().partition(|(name, managers)| is_ours(origins, name, managers));
        // An uninstall asks who else may write the kind, which a plan for other clusters cannot.
        let is_frameworks = |name: &&str, managers: &mut BTreeSet<&String>| {
            !survey.is_busy
                && on_own_kinds.contains(name)
                && pattern::fault(name).is_none()
                && !managers.is_empty()
                && managers.iter().all(|it| identity.may_write_as(it) && !is_generic(it) && has_word(name, it))
        };
        let of_its_framework: Vec<_> = others.extract_if(.., is_frameworks).map(|(name, _)| name.to_owned()).collect();
        let is_sound = |pattern: &String| {
            pattern::fault(pattern).is_none()
                && !others.keys().any(|it| pattern::any_matches(slice::from_ref(pattern), it))
        };
        let general = |name: &str| locals.pattern(name).filter(is_sound);
        let names_outside = |is_covered: &dyn Fn(&str) -> bool| {
            let names = ours.keys().filter(|name| !is_covered(name));
            names.map(|name| general(name).unwrap_or_else(|| (*name).to_owned())).collect::<BTreeSet<_>>()
        };
        let local =
            ours.keys().copied().filter(|name| locals.glob(name).is_some() && general(name).is_none()).collect();

        let wide = domains(identity, &release.chart_name, &ours, &others);
        let forms =
            |domain: &&str| [format!("{domain}/*"), format!("*.{domain}/*"), domain.to_string(), format!("*.{domain}")];
        let exact = names_outside(&|name| is_within(&wide, domain(name)));
        let for_own_kinds = wide.iter().flat_map(forms).chain(exact).chain(of_its_framework.clone()).collect();

        // A Service or a Secret may also have the finalizer of a sibling product that this cluster lacks.
        let is_charts = |group: &str| brand(&release.chart_name).is_some_and(|brand| has_brand(group, brand));
        let groups = identity.groups.iter().filter(|group| is_within(&wide, group) && is_charts(group));
        let mut for_other_kinds: Vec<_> = groups.map(|group| format!("{group}/*")).collect();
        for_other_kinds.extend(names_outside(&|name| pattern::any_matches(&for_other_kinds, name)));

        others
            .retain(|name, _| on_own_kinds.contains(name) || identity.groups.iter().any(|it| is_in_project(name, it)));
        Self { ours, others, for_own_kinds, for_other_kinds, of_its_framework, local }
    }

    pub fn has(&self, name: &str) -> bool {
        self.ours.contains_key(name) || self.of_its_framework.iter().any(|it| it == name)
    }

    pub fn is_empty(&self) -> bool {
        self.ours.is_empty() && self.of_its_framework.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{attribution::users::Users, inventory::snapshot::Snapshot};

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
            let before = is_old.then(|| Snapshot::sketch(&format!("secrets/n/a {{finalizers: {{{name}: []}}}}")));
            let users = Users::default();
            let origins = KeyOrigins::new(&identity, &users, before.as_ref());
            assert_eq!(is_ours(&origins, name, &[&manager.to_owned()].into()), expected, "{name} by {manager}");
        }
    }

    #[test]
    fn a_pattern_is_as_wide_as_the_evidence_allows() {
        let widest = |chart, other_groups: &[&str], others: &[&'static str]| {
            let identity = Identity::example(&[], other_groups);
            let others = others.iter().map(|it| (*it, [].into()));
            let ours = [("acme.com/a", [].into()), ("unrelated.io/a", [].into())].into();
            Vec::from_iter(domains(&identity, chart, &ours, &others.collect())).join(" ")
        };
        assert_eq!(widest("acme-operator", &[], &[]), "acme.com acme.io");
        assert_eq!(widest("rocket", &[], &[]), "net.acme.io");
        assert_eq!(widest("acme-operator", &["backup.acme.io"], &[]), "acme.com net.acme.io");
        assert_eq!(widest("acme-operator", &[], &["net.acme.io/theirs", "x.acme.com"]), "");
    }
}
