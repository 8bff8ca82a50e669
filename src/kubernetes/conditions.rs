//! `status.conditions`, as Kubernetes' own kinds and most custom ones have them.

use jiff::Timestamp;
use serde::Deserialize;

use crate::cluster::Object;

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Condition<'a> {
    #[serde(rename = "type")]
    pub name: &'a str,
    status: &'a str,
    #[serde(default)]
    pub reason: &'a str,
    #[serde(default)]
    pub message: &'a str,
    #[serde(default, rename = "lastTransitionTime")]
    since: Option<&'a str>,
}

impl Condition<'_> {
    pub fn is_true(&self) -> bool {
        self.status == "True"
    }

    /// When its status last changed.
    pub fn since(&self) -> Option<Timestamp> {
        self.since?.parse().ok()
    }

    /// A condition may also be `Unknown`.
    pub fn is_false(&self) -> bool {
        self.status == "False"
    }
}

/// A custom kind may have anything in that list. What is no condition is passed over.
pub fn all(object: &Object) -> impl Iterator<Item = Condition<'_>> {
    let entries = object.value["status"]["conditions"].as_array().into_iter().flatten();
    entries.filter_map(|entry| Condition::deserialize(entry).ok())
}

pub fn is_true(object: &Object, name: &str) -> bool {
    all(object).any(|condition| condition.name == name && condition.is_true())
}

pub fn find<'a>(object: &'a Object, name: &str) -> Option<Condition<'a>> {
    all(object).find(|condition| condition.name == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_that_is_no_condition_does_not_hide_the_others() {
        let yaml = "status: {conditions: [7, {type: A, status: Unknown}, {type: B, status: 'False', reason: R}]}";
        let object = Object::example("any", yaml);
        let found: Vec<_> = all(&object).map(|it| (it.name, it.is_true(), it.is_false(), it.reason)).collect();
        assert_eq!(found, [("A", false, false, ""), ("B", false, true, "R")]);
    }
}
