//! The stages that take the operator's labels, annotations and taints off nodes and namespaces.

use std::collections::BTreeSet;

use super::{
    census::Tally,
    evidence::Evidence,
    names::Namer,
    rights::CHANGE,
    sharing::{Sharing, peers},
};
use crate::{
    attribution::{
        domains::{domain, is_bookkeeping_key, is_under},
        identity::{Identity, brand, has_brand, is_program},
        managers::{is_distinctive, is_user_tool},
    },
    inventory::snapshot::NODES,
    plan::{Resource, Scope, Verb, known, pattern},
    plan_writer::{Entry, Pick, Stage, list},
};

/// With this many keys under a domain of its own, the operator is taken to make their names up.
const MANY: usize = 5;

#[derive(Debug, Default, PartialEq)]
struct Keys {
    proven: Vec<String>,
    /// The field managers that set those.
    set_by: BTreeSet<String>,
    /// The proven keys that are those of taints, for which no field manager is recorded.
    taints: Vec<String>,
    /// The operator's field manager set these, but nothing in them points to it.
    possible: Vec<String>,
}

fn judge(identity: &Identity, chart: &str, tally: &Tally) -> Keys {
    let mut keys = Keys::default();
    for (key, managers) in &tally.new_keys {
        let mut programs = managers.iter().filter(|manager| is_program(manager)).peekable();
        let is_its_work = programs.peek().is_some() && programs.all(|it| identity.may_set(key, it));
        let is_users = tally.old_keys.contains(key) || managers.iter().any(|manager| is_user_tool(manager));
        if !is_its_work || is_users || is_bookkeeping_key(key) || pattern::fault(key).is_some() {
            continue;
        }
        if identity.has_domain_of(key) || (identity.is_named_in(key) && !identity.is_others_domain(key)) {
            keys.proven.push(key.clone());
            keys.set_by.extend(managers.iter().filter(|manager| is_program(manager)).cloned());
        } else if managers.iter().any(|manager| is_distinctive(manager) && identity.managers.contains(manager)) {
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
            && tally.new_keys.keys().chain(&tally.old_keys).filter(is_in_it).count() == proven
    };
    let widen = |key: &String| {
        let wide = format!("{}/*", domain(key));
        let may_widen = key.contains('/') && identity.has_domain_of(key) && pattern::fault(&wide).is_none();
        if may_widen && (is_signed || is_dedicated(domain(key))) { wide } else { key.clone() }
    };
    let taints = keys.proven.iter().filter(|key| tally.new_taints.contains(*key)).cloned().collect();
    keys.proven = Vec::from_iter(keys.proven.iter().map(widen).collect::<BTreeSet<_>>());
    Keys { taints, ..keys }
}

pub fn stages(evidence: &Evidence, namer: &Namer) -> Vec<Stage> {
    let mut stages = Vec::new();
    for resource in [NODES, known::NAMESPACES].map(Resource::known) {
        let rights = &evidence.operator.rights;
        let Some(tally) = evidence.tally(&resource).filter(|_| rights.allows(CHANGE, &resource, None)) else {
            continue;
        };
        let Keys { proven, set_by, taints, possible } = judge(&evidence.identity, &evidence.release.chart_name, tally);
        let pick = Pick { all: true, ..Pick::all(&resource, Scope::Cluster, Vec::new()) };
        let stage = |name: String, note: &str, entry, keys: &[String]| {
            let stage = Stage::new(&name, Verb::Strip, note, vec![entry]).set(format!("keys: {}", list(keys)));
            stage.skip_if(peers(evidence, namer, Sharing::Cluster))
        };
        if !proven.is_empty() {
            let note =
                "Such keys are new since the snapshot, and are named after the operator. Those that users set stay.";
            let entry = Entry { sure: rights.is_known(), ..Entry::sure("", pick.clone()) };
            stages.push(stage(resource.to_string(), note, entry, &proven).set(format!("setBy: {}", list(&set_by))));
        }
        if !taints.is_empty() {
            let entry = Entry { sure: rights.is_known(), ..Entry::sure("", pick.clone()) };
            stages.push(stage(
                "taints".into(),
                "These taints are new since the snapshot, and are named after the operator.",
                entry,
                &taints,
            ));
        }
        if !possible.is_empty() {
            let note = "UNSURE: the operator's field manager set these keys, but they are not named after it.";
            stages.push(stage(format!("more-{resource}"), note, Entry::unsure("", pick), &possible));
        }
    }
    stages
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tally(new: &[(&str, &str)], old: &[&str]) -> Tally {
        Tally {
            new_keys: new.iter().map(|(key, manager)| (key.to_string(), [manager.to_string()].into())).collect(),
            old_keys: old.iter().map(ToString::to_string).collect(),
            ..Tally::default()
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
        let Keys { proven, set_by, possible, .. } = judge(
            &Identity::example(&["acme"], &[]),
            "acme-operator",
            &tally(&new, &["net.acme.io/on-another-node-before"]),
        );
        assert_eq!(proven, ["net.acme.io/*"]);
        assert_eq!(Vec::from_iter(set_by), ["acme", "acme-daemon"]);
        assert_eq!(possible, ["topology.kubernetes.io/zone"]);
    }

    #[test]
    fn under_a_common_managers_name_only_many_keys_of_a_domain_that_users_have_no_part_in_become_a_pattern() {
        let is_pattern = |domain: &str, old: &[&str]| {
            let names = ["a", "b", "c", "d", "e"].map(|name| format!("{domain}/{name}"));
            let tally = tally(&names.each_ref().map(|name| (name.as_str(), "manager")), old);
            let proven = judge(&Identity::example(&["manager"], &[]), "acme-operator", &tally).proven;
            assert!(proven == names || proven == [format!("{domain}/*")], "{proven:?}");
            proven.len() == 1
        };
        assert!(is_pattern("features.acme.io", &[]));
        assert!(!is_pattern("features.acme.io", &["features.acme.io/users"]));
        assert!(!is_pattern("acme.io", &[]) && !is_pattern("net.acme.io", &[]));
    }

    #[test]
    fn only_a_key_that_was_seen_as_a_taint_is_taken_as_one() {
        let keys = tally(&[("acme.io/label", "acme"), ("acme.io/taint", "acme")], &[]);
        let tally = Tally { new_taints: ["acme.io/taint".to_owned()].into(), ..keys };
        assert_eq!(judge(&Identity::example(&["acme"], &[]), "acme", &tally).taints, ["acme.io/taint"]);
    }
}
