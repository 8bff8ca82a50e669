//! The words that belong to the cluster that a draft is made on, and so have no place in its plan.

use std::collections::BTreeSet;

use crate::{
    attribution::{
        identity::{has_word, is_generic},
        operator::survey::Survey,
    },
    plan::{known, pattern},
};

/// Every cluster has these, so a plan may name them.
pub const WELL_KNOWN: [&str; 3] = ["kube-system", "kube-public", "default"];
const LONGEST_NAME: usize = 253;

/// By default there are none, as for a plan that runs only where it was made.
#[derive(Default)]
pub struct Locals {
    pub nodes: BTreeSet<String>,
    words: BTreeSet<String>,
}

fn is_letter(c: char) -> bool {
    c.is_ascii_alphanumeric()
}

/// Each part of `text` that has no letter on either side, and is short enough to be a name.
fn whole_words(text: &str) -> impl Iterator<Item = &str> {
    let starts = std::iter::once(0).chain(text.match_indices(|c| !is_letter(c)).map(|(at, gap)| at + gap.len()));
    starts.filter_map(|start| text.get(start..)).flat_map(|rest| {
        let ends = rest.match_indices(|c| !is_letter(c)).map(|(at, _)| at).chain([rest.len()]);
        ends.take_while(|end| *end <= LONGEST_NAME).filter_map(|end| rest.get(..end))
    })
}

fn replace_word(text: &str, word: &str) -> String {
    let (mut glob, mut copied) = (String::new(), 0);
    for (start, _) in text.match_indices(word) {
        let (before, after) =
            (text.get(..start).unwrap_or_default(), text.get(start + word.len()..).unwrap_or_default());
        if !before.ends_with(is_letter) && !after.starts_with(is_letter) {
            glob.extend([before.get(copied..).unwrap_or_default(), "*"]);
            copied = start + word.len();
        }
    }
    glob + text.get(copied..).unwrap_or_default()
}

impl Locals {
    fn new(nodes: BTreeSet<String>, others: impl IntoIterator<Item = String>) -> Self {
        let words = nodes.iter().cloned().chain(others).filter(|word| !word.is_empty()).collect();
        Self { nodes, words }
    }

    /// The nodes, the samples with their namespaces, and what tells one pod of the operator from the next.
    pub fn of(survey: &Survey, nodes: BTreeSet<String>) -> Self {
        let Survey { release, operator, identity, census, .. } = survey;
        let samples = census.usages.values().flat_map(|usage| &usage.samples);
        let samples = samples.flat_map(|sample| sample.namespace.iter().chain([&sample.name])).cloned();
        let pods = census.snapshot.iter().flat_map(|now| now.of_resource(known::PODS));
        let suffixes = pods.filter(|pod| operator.runs_in(pod.namespace())).filter_map(|pod| {
            let workloads = operator.components.iter().map(|it| format!("{}-", it.object().name));
            let suffixes = workloads.filter_map(|prefix| pod.name.strip_prefix(&prefix));
            suffixes.min_by_key(|suffix| suffix.len()).filter(|suffix| suffix.len() >= 5).map(str::to_owned)
        });
        // A sample may be called like the release or the chart, and these are no cluster's own.
        let own = [&release.name, &release.namespace, &release.chart_name].into_iter().chain(&identity.groups);
        let own: Vec<_> = own.chain(operator.components.iter().map(|it| &it.object().name)).collect();
        let is_local = |word: &String| {
            !WELL_KNOWN.contains(&word.as_str())
                && !operator.runs_in(Some(word))
                && (is_generic(word) || !own.iter().any(|name| has_word(name, word)))
        };
        Self::new(nodes, samples.chain(suffixes).filter(is_local))
    }

    fn replace(&self, text: &str, picks: impl Fn(&str) -> bool) -> Option<String> {
        // A cluster may have thousands of samples, and a name has few parts.
        let mut words = Vec::from_iter(whole_words(text).filter(|word| self.words.contains(*word) && picks(word)));
        words.sort_by_key(|word| (std::cmp::Reverse(word.len()), *word));
        let glob = words.into_iter().fold(text.to_owned(), |text, word| replace_word(&text, word));
        (glob != text).then_some(glob)
    }

    /// `name` with a `*` for each local word, if it has one. A word such as `node` may as well be a constant.
    pub fn glob(&self, name: &str) -> Option<String> {
        self.replace(name, |word| !is_generic(word))
    }

    /// The same, for where a glob does no harm if the name is a constant after all.
    pub fn loose_glob(&self, name: &str) -> Option<String> {
        let is_last =
            |word: &str| name.strip_suffix(word).is_some_and(|it| it.is_empty() || it.matches('-').count() >= 2);
        self.replace(name, |word| !is_generic(word) || is_last(word))
    }

    /// The same for a finalizer or a label's key, whose domain stays but for its first labels.
    pub fn pattern(&self, key: &str) -> Option<String> {
        let Some((domain, name)) = key.split_once('/') else { return self.glob(key) };
        let is_affixed = |word: &str| !is_generic(word) || name != word;
        let (glob, name_glob) = (self.glob(domain).filter(|it| it.starts_with("*.")), self.replace(name, is_affixed));
        (glob.is_some() || name_glob.is_some())
            .then(|| format!("{}/{}", glob.as_deref().unwrap_or(domain), name_glob.as_deref().unwrap_or(name)))
    }

    /// That pattern if a plan may have it, and otherwise the key.
    pub fn general(&self, key: &str) -> String {
        self.pattern(key).filter(|it| pattern::fault(it).is_none()).unwrap_or_else(|| key.to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_local_words_become_wildcards_and_a_common_one_only_where_that_is_harmless() {
        let locals = Locals::new(["node".into(), "worker-1".into()].into(), ["db".into(), "db-password".into()]);
        for (name, glob, loose) in [
            ("acme-worker-1-state", Some("acme-*-state"), Some("acme-*-state")),
            ("db-password", Some("*"), Some("*")),
            ("db9c8771.acme.io", None, None),
            ("acme-dbdb", None, None),
            ("acme-node", None, None),
            ("acme-state-node", None, Some("acme-state-*")),
        ] {
            assert_eq!((locals.glob(name).as_deref(), locals.loose_glob(name).as_deref()), (glob, loose), "{name}");
        }
        for (key, pattern) in [
            ("acme.io/copy-of-db", Some("acme.io/copy-of-*")),
            ("db.acme.io/hold", Some("*.acme.io/hold")),
            ("db.finalizers.acme.io", Some("*.finalizers.acme.io")),
            ("acme.io/on-node", Some("acme.io/on-*")),
            ("acme.io/node", None),
            ("acme.db.io/hold", None),
        ] {
            assert_eq!(locals.pattern(key).as_deref(), pattern, "{key}");
        }
    }
}
