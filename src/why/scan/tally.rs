//! Counts a set of stuck objects, and puts it into words.

use std::{cmp::Reverse, collections::BTreeMap, fmt};

use serde::Serialize;

use super::graph::{Held, Waiters};
use crate::{
    plan::{Resource, known},
    report::{ObjectRef, words},
    why::group::ObjectGroup,
};

const SAMPLE_SIZE: usize = 10;

#[derive(Default, Serialize)]
pub struct Tally {
    namespaces: Vec<String>,
    crds: Vec<String>,
    /// How many other objects there are.
    objects: usize,
    resources: BTreeMap<Resource, usize>,
    sample: Vec<ObjectRef>,
}

impl Tally {
    pub fn of(held: &Held, groups: &[ObjectGroup], waiters: &Waiters) -> Self {
        let mut tally = Self::default();
        for group in held.groups.iter().filter_map(|position| groups.get(*position)) {
            tally.add(&group.api.resource, group.count, group.references());
        }
        let mut waiters: Vec<_> = held.waiters.iter().filter_map(|uid| Some(&waiters.get(uid)?.object)).collect();
        waiters.sort();
        for object in waiters {
            match object.resource.as_str() {
                known::NAMESPACES => tally.namespaces.push(object.name.clone()),
                known::CRDS => tally.crds.push(object.name.clone()),
                _ => tally.add(&object.resource, 1, [object.clone()]),
            }
        }
        tally
    }

    fn add(&mut self, resource: &Resource, count: usize, sample: impl IntoIterator<Item = ObjectRef>) {
        self.objects += count;
        *self.resources.entry(resource.clone()).or_default() += count;
        let room = SAMPLE_SIZE.saturating_sub(self.sample.len());
        self.sample.extend(sample.into_iter().take(room));
    }

    pub fn total(&self) -> usize {
        self.namespaces.len() + self.crds.len() + self.objects
    }

    /// Gives the counts alone, as in `3 namespaces and 412 objects`.
    pub fn counts(&self) -> String {
        self.describe(|count, _| count)
    }

    fn describe(&self, phrase: impl Fn(String, String) -> String) -> String {
        let parts = [
            (self.namespaces.len(), "namespace", words::few(&self.namespaces)),
            (self.crds.len(), "CRD", words::few(&self.crds)),
            (self.objects, "object", self.examples()),
        ];
        let parts = parts.into_iter().filter(|(count, ..)| *count > 0);
        let parts: Vec<_> =
            parts.map(|(count, noun, examples)| phrase(words::counted(count, noun), examples)).collect();
        match parts.split_last() {
            Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
            _ => parts.concat(),
        }
    }

    /// Names one or two objects, and gives more than that by kind.
    fn examples(&self) -> String {
        if self.objects <= 2 {
            return words::few(&self.sample);
        }
        if self.resources.len() == 1 {
            return words::few(self.resources.keys());
        }
        let mut resources: Vec<_> = self.resources.iter().collect();
        resources.sort_by_key(|(_, count)| Reverse(**count));
        words::few(resources.into_iter().map(|(resource, count)| format!("{count} {resource}")))
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe(|count, examples| format!("{count} ({examples})")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_there_is_named_and_the_commonest_kind_comes_first() {
        let mut tally = Tally { namespaces: vec!["a".into(), "b".into()], ..Tally::default() };
        assert_eq!(tally.to_string(), "2 namespaces (a, b)");
        tally.crds.push("widgets.acme.io".into());
        tally.add(&Resource::known("configmaps"), 12, []);
        tally.add(&Resource::known("secrets"), 400, []);
        assert_eq!(tally.counts(), "2 namespaces, 1 CRD and 412 objects");
        assert!(tally.to_string().ends_with("412 objects (400 secrets, 12 configmaps)"));
    }
}
