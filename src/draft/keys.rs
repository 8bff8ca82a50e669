//! The stages that take the operator's labels, annotations and taints off nodes and namespaces.

use std::collections::BTreeSet;

use super::{
    census::Tally,
    evidence::Evidence,
    identity::{Identity, brand, has_brand, is_program},
    names::Namer,
    rights::CHANGE,
    sharing::{Sharing, peers},
};
use crate::{
    inspect::{
        domains::{domain, is_bookkeeping_key, is_under},
        managers::{is_distinctive, is_user_tool},
        plan_writer::{Entry, Pick, Stage, list},
        words,
    },
    plan::{Resource, Scope, Verb, known, pattern},
    snapshot::NODES,
};

/// With this many keys under one domain, the operator is taken to make their names up.
///
/// Below it the keys are named one by one, since users label nodes under an operator's domain to configure it.
const MANY: usize = 5;

#[derive(Debug, Default, PartialEq)]
struct Keys {
    proven: Vec<String>,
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
        } else if managers.iter().any(|manager| is_distinctive(manager) && identity.managers.contains(manager)) {
            keys.possible.push(key.clone());
        }
    }
    let domains: BTreeSet<_> = keys.proven.iter().map(|key| domain(key).to_owned()).collect();
    // The keys that users set are under the domain of the operator's API or of its vendor, so those get no pattern.
    let is_dedicated = |domain: &String| {
        brand(chart).is_some_and(|brand| has_brand(domain, brand))
            && !identity.groups.iter().any(|it| is_under(it, domain))
    };
    let may_be_pattern = |domain: &String| pattern::fault(&format!("{domain}/*")).is_none();
    for wide in domains.into_iter().filter(is_dedicated).filter(may_be_pattern) {
        let is_in_it = |key: &&String| domain(key) == wide && key.contains('/');
        let proven = keys.proven.iter().filter(is_in_it).count();
        if proven >= MANY && tally.new_keys.keys().chain(&tally.old_keys).filter(is_in_it).count() == proven {
            keys.proven.retain(|key| !is_in_it(&key));
            keys.proven.push(format!("{wide}/*"));
        }
    }
    keys
}

pub fn stages(evidence: &Evidence, namer: &Namer) -> Vec<Stage> {
    let mut stages = Vec::new();
    for resource in [NODES, known::NAMESPACES].map(Resource::known) {
        let rights = &evidence.operator.rights;
        let Some(tally) = evidence.tally(&resource).filter(|_| rights.allows(CHANGE, &resource, None)) else {
            continue;
        };
        let Keys { proven, possible } = judge(&evidence.identity, &evidence.release.chart_name, tally);
        let pick = Pick { all: true, ..Pick::all(&resource, Scope::Cluster, Vec::new()) };
        let stage = |name: String, note: &str, entry, keys: &[String]| {
            let stage = Stage::new(&name, Verb::Strip, note, vec![entry]).set(format!("keys: {}", list(keys)));
            stage.skip_if(peers(evidence, namer, Sharing::Cluster))
        };
        if !proven.is_empty() {
            let managers: BTreeSet<_> = proven.iter().filter_map(|key| tally.new_keys.get(key)).flatten().collect();
            let by = if managers.is_empty() { "the operator".into() } else { words::few(managers) };
            let note =
                format!("These keys are new since the snapshot, were set by {by}, and are named after the operator.");
            let entry = Entry { sure: rights.is_known(), ..Entry::sure("", pick.clone()) };
            stages.push(stage(resource.to_string(), &note, entry, &proven));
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

    fn keys(new: &[(&str, &str)], old: &[&str]) -> Keys {
        let tally = Tally {
            new_keys: new.iter().map(|(key, manager)| (key.to_string(), [manager.to_string()].into())).collect(),
            old_keys: old.iter().map(ToString::to_string).collect(),
            ..Tally::default()
        };
        judge(&Identity::example(&["acme"], &[]), "acme-operator", &tally)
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
        let Keys { proven, possible } = keys(&new, &["net.acme.io/on-another-node-before"]);
        assert_eq!(proven, ["net.acme.io/agent", "net.acme.io/state"]);
        assert_eq!(possible, ["topology.kubernetes.io/zone"]);
    }

    #[test]
    fn many_keys_become_a_pattern_only_under_a_domain_that_users_have_no_part_in() {
        let is_pattern = |domain: &str, old: &[&str]| {
            let names = ["a", "b", "c", "d", "e"].map(|name| format!("{domain}/{name}"));
            let proven = keys(&names.each_ref().map(|name| (name.as_str(), "acme")), old).proven;
            assert!(proven == names || proven == [format!("{domain}/*")], "{proven:?}");
            proven.len() == 1
        };
        assert!(is_pattern("features.acme.io", &[]));
        assert!(!is_pattern("features.acme.io", &["features.acme.io/users"]));
        assert!(!is_pattern("acme.io", &[]) && !is_pattern("net.acme.io", &[]));
    }
}
