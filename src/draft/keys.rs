//! The stages that take the operator's labels, annotations and taints off nodes and namespaces.

use std::collections::BTreeSet;

use super::{names::Namer, words};
use crate::{
    attribution::{
        domains::{domain, is_under},
        identity::{Identity, brand, has_brand},
        keys::{KeyEvidence::*, KeyOrigins},
        managers::{is_distinctive, is_program},
        operator::{census::Usage, survey::Survey},
    },
    inventory::snapshot::KeyField,
    kubernetes::rbac::CHANGE,
    plan::{LastInstallation, Resource, Scope, Selector, Stage, Verb, known, pattern},
    plan_writer::{Entry, NotedStage},
};

/// With this many keys under a domain of its own, the operator is taken to make their names up.
const MANY: usize = 5;

#[derive(Debug, Default, PartialEq)]
struct JudgedKeys {
    proven: Vec<String>,
    /// The field managers that set those.
    set_by: BTreeSet<String>,
    /// The proven keys that are those of taints, for which no field manager is recorded.
    taints: Vec<String>,
    /// The operator's field manager set these, but nothing in them points to it.
    possible: Vec<String>,
}

fn judge(identity: &Identity, origins: &KeyOrigins, chart: &str, usage: &Usage) -> JudgedKeys {
    let mut keys = JudgedKeys::default();
    for (key, managers) in &usage.new_keys {
        let facts = origins.facts(KeyField::Label, key, managers);
        let is_anothers = facts.has_any(&[Kubernetes, SetByUser, SetByStranger]) || usage.old_keys.contains(key);
        if is_anothers || !facts.has(SetByPossibleOperator) || pattern::fault(key).is_some() {
            continue;
        }
        if facts.has_any(&[InOwnProject, NamedAfterOperator]) && !facts.has(OthersDomain) {
            keys.proven.push(key.clone());
            keys.set_by.extend(managers.iter().filter(|manager| is_program(manager)).cloned());
        } else if facts.has(SetByOperator) {
            keys.possible.push(key.clone());
        }
    }
    // A user's own controller may write as `manager` too, and label nodes under the domain of the operator's API.
    let is_signed = keys.set_by.iter().all(|manager| is_distinctive(manager));
    let is_dedicated = |wide: &str| {
        let is_in_it = |key: &&String| domain(key) == wide;
        let proven = keys.proven.iter().filter(is_in_it).count();
        brand(chart).is_some_and(|brand| has_brand(wide, brand))
            && !identity.groups.iter().any(|it| is_under(it, wide))
            && proven >= MANY
            && usage.new_keys.keys().chain(&usage.old_keys).filter(is_in_it).count() == proven
    };
    let widen = |key: &String| {
        let wide = format!("{}/*", domain(key));
        let may_widen = key.contains('/') && identity.has_domain_of(key) && pattern::fault(&wide).is_none();
        if may_widen && (is_signed || is_dedicated(domain(key))) { wide } else { key.clone() }
    };
    let taints = keys.proven.iter().filter(|key| usage.new_taints.contains(*key)).cloned().collect();
    keys.proven = Vec::from_iter(keys.proven.iter().map(widen).collect::<BTreeSet<_>>());
    JudgedKeys { taints, ..keys }
}

pub fn stages(survey: &Survey, origins: &KeyOrigins, namer: &Namer) -> Vec<NotedStage> {
    let Survey { operator, identity, release, .. } = survey;
    let mut stages = Vec::new();
    for resource in [known::NODES, known::NAMESPACES].map(Resource::known) {
        let usage = survey.usage(&resource).filter(|_| operator.rights.allows(CHANGE, &resource, None));
        let Some(usage) = usage else { continue };
        let JudgedKeys { proven, set_by, taints, possible } = judge(identity, origins, &release.chart_name, usage);
        let selector = Selector { all: true, ..Selector::everywhere(&resource, Scope::Cluster) };
        let mut add = |name: &str, note: &str, sure: bool, keys: Vec<String>, set_by: Vec<String>| {
            let keys = Vec::from_iter(keys.iter().map(|key| namer.locals.general(key)).collect::<BTreeSet<_>>());
            if !keys.is_empty() {
                let entry = Entry { sure, ..Entry::sure("", selector.clone()) };
                let stage = NotedStage::new(name, Verb::Strip, note, vec![entry]).set(Stage {
                    keys,
                    set_by,
                    ..Stage::default()
                });
                stages.push(stage.shared(LastInstallation::InCluster));
            }
        };
        let sure = operator.rights.is_known();
        add(resource.as_str(), words::KEYS, sure, proven, set_by.into_iter().collect());
        add("taints", words::TAINTS, sure, taints, Vec::new());
        add(&format!("more-{resource}"), words::POSSIBLE_KEYS, false, possible, Vec::new());
    }
    stages
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::attribution::users::Users;

    fn judge(identity: &Identity, chart: &str, usage: &Usage) -> JudgedKeys {
        super::judge(identity, &KeyOrigins::new(identity, &Users::default(), None), chart, usage)
    }

    fn usage(new: &[(&str, &str)], old: &[&str]) -> Usage {
        Usage {
            new_keys: new.iter().map(|(key, manager)| (key.to_string(), [manager.to_string()].into())).collect(),
            old_keys: old.iter().map(ToString::to_string).collect(),
            ..Usage::default()
        }
    }

    #[test]
    fn a_key_needs_the_operators_manager_and_its_name() {
        let new = [
            ("net.acme.io/state", "acme"),
            ("net.acme.io/agent", "acme-daemon"),
            ("net.acme.io/opt-in", "kubectl-label"),
            ("net.acme.io/strangers", "manager"),
            ("net.acme.io/on-another-node-before", "acme"),
            ("topology.kubernetes.io/zone", "acme"),
            ("other.io/a", "other"),
        ];
        let JudgedKeys { proven, set_by, possible, .. } = judge(
            &Identity::example(&["acme"], &[]),
            "acme-operator",
            &usage(&new, &["net.acme.io/on-another-node-before"]),
        );
        assert_eq!(proven, ["net.acme.io/*"]);
        assert_eq!(Vec::from_iter(set_by), ["acme", "acme-daemon"]);
        assert_eq!(possible, ["topology.kubernetes.io/zone"]);
    }

    #[test]
    fn under_a_common_managers_name_only_many_keys_of_a_domain_that_users_have_no_part_in_become_a_pattern() {
        let is_pattern = |domain: &str, old: &[&str]| {
            let names = ["a", "b", "c", "d", "e"].map(|name| format!("{domain}/{name}"));
            let usage = usage(&names.each_ref().map(|name| (name.as_str(), "manager")), old);
            let proven = judge(&Identity::example(&["manager"], &[]), "acme-operator", &usage).proven;
            assert!(proven == names || proven == [format!("{domain}/*")], "{proven:?}");
            proven.len() == 1
        };
        assert!(is_pattern("features.acme.io", &[]));
        assert!(!is_pattern("features.acme.io", &["features.acme.io/users"]));
        assert!(!is_pattern("acme.io", &[]) && !is_pattern("net.acme.io", &[]));
    }

    #[test]
    fn only_a_key_that_was_seen_as_a_taint_is_taken_as_one() {
        let keys = usage(&[("acme.io/label", "acme"), ("acme.io/taint", "acme")], &[]);
        let usage = Usage { new_taints: ["acme.io/taint".to_owned()].into(), ..keys };
        assert_eq!(judge(&Identity::example(&["acme"], &[]), "acme", &usage).taints, ["acme.io/taint"]);
    }
}
