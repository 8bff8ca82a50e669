//! The messages that the chart gives too.

use crate::plan::Verb;

pub const NO_INSTALLATIONS: &str = "needs the plan's `installations`, to find the others";
pub const NO_RESOURCE: &str = "needs the key `resource`";
pub const UNPLACED_DEFAULTS: &str = "the plan has defaults, so a stage has to place them: `delete: [{defaults: true}]`";

/// The verbs that pass `wanted`, for a sentence.
pub fn verbs(wanted: impl Fn(Verb) -> bool, conjunction: &str) -> String {
    let names: Vec<_> = Verb::ALL.into_iter().filter(|verb| wanted(*verb)).map(|verb| verb.to_string()).collect();
    match names.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} {conjunction} {last}", others.join(", ")),
        _ => names.concat(),
    }
}

pub fn one_verb() -> String {
    format!("a stage has exactly one of {}", verbs(|_| true, "and"))
}

pub fn needs_key(verb: Verb, key: &str) -> String {
    format!("a {verb} stage needs `{key}`")
}

pub fn takes_all(objects: &str) -> String {
    format!("this takes all {objects}: add `names`, `labels` or `where`, or confirm with `all: true`")
}
