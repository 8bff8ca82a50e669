//! The rules as data, which `scripts/generate` writes into the chart.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{rights, validate::words};
use crate::{
    engine::verbs,
    plan::{Verb, builtin_groups},
};

pub fn chart_data() -> Value {
    let rights: Value = rights::TABLE.iter().map(|(name, rights)| (*name, json!(rights))).collect();
    let verbs: Value = Verb::ALL.iter().map(|verb| (verb.to_string(), json!(verbs::definition(*verb)))).collect();
    let groups: BTreeSet<_> = builtin_groups().collect();
    json!({"noInstallations": words::NO_INSTALLATIONS, "rights": rights, "verbs": verbs, "rules": rules(), "builtInGroups": groups})
}

fn has(key: impl ToString) -> Value {
    json!({"required": [key.to_string()]})
}

fn is_true(key: &str) -> Value {
    json!({"required": [key], "properties": {key: {"const": true}}})
}

fn any_of(alternatives: impl IntoIterator<Item = Value>, message: impl Into<String>) -> Value {
    json!({"anyOf": Vec::from_iter(alternatives), "errorMessage": message.into()})
}

/// The commonest rules of `validate`, as a JSON Schema with a message for each.
fn rules() -> Value {
    let one_verb = json!({"oneOf": Verb::ALL.map(has), "errorMessage": words::one_verb()});
    let by_verb: Value = Verb::ALL.into_iter().map(|verb| (verb.to_string(), verb_rules(verb))).collect();
    let stage = json!({"allOf": [one_verb, {"dependencies": by_verb}]});
    let stages = |stages: Value| json!({"properties": {"stages": stages}});
    let placing = json!({"required": ["delete"], "properties": {"delete": {"contains": is_true("defaults")}}});
    let placed = [
        json!({"properties": {"defaults": {"items": is_true("keep")}}}),
        json!({"properties": {"teardown": stages(json!({"anyOf": [{"maxItems": 0}, {"contains": placing}]}))}}),
    ];
    json!({"definitions": {"stage": stage}, "allOf": [
        {"properties": Value::from_iter(["prepare", "install", "teardown"].map(|phase| (phase, stages(json!({"items": {"$ref": "#/definitions/stage"}})))))},
        {"anyOf": placed, "errorMessage": words::UNPLACED_DEFAULTS, "errorPath": ".teardown.stages"},
    ]})
}

/// The rules for a stage that has this verb.
fn verb_rules(verb: Verb) -> Value {
    let definition = verbs::definition(verb);
    // The chart stops at the first alternative that fits, so the commonest come first.
    let shorthands = ["defaults", "dependents"].map(is_true);
    let mut selector = vec![any_of([has("resource")].into_iter().chain(shorthands.clone()), words::NO_RESOURCE)];
    if definition.needs_all {
        let narrowed = [has("names"), has("labels"), has("where"), is_true("all")];
        selector.push(any_of(narrowed.into_iter().chain(shorthands), words::takes_all("objects of its resource")));
    }
    let mut rules = Vec::new();
    for key in definition.required_keys {
        rules.push(json!({"required": [key], "errorMessage": words::needs_key(verb, key)}));
    }
    rules.push(json!({"properties": {verb.to_string(): {"items": {"allOf": selector}}}}));
    json!({"allOf": rules})
}
