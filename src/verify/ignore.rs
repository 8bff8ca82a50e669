//! What a user has asked `verify --since` to leave out.

use std::collections::HashSet;

use wildmatch::WildMatch;

use crate::inventory::snapshot::{SnapshotEntry, Uid};

/// Each pattern may hold `*` and `?`.
#[derive(Clone, Default)]
pub struct Ignore {
    /// `RESOURCE` or `RESOURCE/NAME`.
    objects: Vec<WildMatch>,
    namespaces: Vec<WildMatch>,
    keys: Vec<WildMatch>,
    /// Single objects, which `test` knows to be none of the chart's fault.
    uids: HashSet<Uid>,
}

fn any(patterns: &[WildMatch], text: &str) -> bool {
    patterns.iter().any(|pattern| pattern.matches(text))
}

impl Ignore {
    pub fn new(objects: &[String], namespaces: &[String], keys: &[String]) -> Self {
        let compile = |patterns: &[String]| patterns.iter().map(|pattern| WildMatch::new(pattern)).collect();
        Self { objects: compile(objects), namespaces: compile(namespaces), keys: compile(keys), uids: HashSet::new() }
    }

    /// Adds the patterns of an `--ignore-file`. An error quotes nothing, since it may be some other file.
    pub fn add_file(&mut self, text: &str) -> Result<(), String> {
        for (index, line) in text.lines().enumerate() {
            let words: Vec<_> = line.split_whitespace().take_while(|word| !word.starts_with('#')).collect();
            let (list, patterns) = match words[..] {
                [] => continue,
                ["namespace:", patterns] => (&mut self.namespaces, patterns),
                ["key:", patterns] => (&mut self.keys, patterns),
                [patterns] if !patterns.ends_with(':') && !patterns.starts_with('-') => (&mut self.objects, patterns),
                _ => {
                    let forms = "`RESOURCE[/NAME]`, `namespace: PATTERN` or `key: PATTERN`";
                    return Err(format!("line {} is not {forms}", index + 1));
                }
            };
            list.extend(patterns.trim_matches(['"', '\'']).split(',').map(WildMatch::new));
        }
        Ok(())
    }

    pub fn add_objects(&mut self, uids: impl IntoIterator<Item = Uid>) {
        self.uids.extend(uids);
    }

    pub fn resource(&self, resource: &str) -> bool {
        any(&self.objects, resource)
    }

    pub fn object(&self, entry: &SnapshotEntry) -> bool {
        let is_namespace = *entry.resource() == crate::plan::known::NAMESPACES;
        let namespace = if is_namespace { Some(&*entry.name) } else { entry.namespace() };
        // Without the slash, `*.acme.io` would also match every object whose name ends that way.
        let mut by_name = self.objects.iter().filter(|pattern| pattern.pattern_chars().contains(&'/'));
        self.uids.contains(&entry.uid)
            || self.resource(entry.resource().as_str())
            || by_name.any(|pattern| pattern.matches(&format!("{}/{}", entry.resource(), entry.name)))
            || namespace.is_some_and(|namespace| any(&self.namespaces, namespace))
    }

    pub fn key(&self, key: &str) -> bool {
        any(&self.keys, key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inventory::snapshot::Snapshot;

    #[test]
    fn a_file_has_each_kind_of_pattern_among_comments() {
        let mut ignore = Ignore::default();
        let file = "# Accepted\r\n\r\n secrets/tls-* # renewed\r\n'*.acme.io'\r\nnamespace: ci-*\r\nkey: cloud.io/*";
        ignore.add_file(file).unwrap();
        let all = Snapshot::sketch("secrets/n/tls-a\nsecrets/n/other\nwidgets.acme.io/n/w\npods/ci-1/a");
        let heeded: Vec<_> = all.entries().iter().filter(|it| !ignore.object(it)).map(|it| &*it.name).collect();
        assert_eq!(heeded, ["other"]);
        assert!(ignore.key("cloud.io/zone") && !ignore.key("acme.io/zone"));
    }

    #[test]
    fn a_line_that_is_no_pattern_is_named_and_not_quoted() {
        for line in ["password: hunter2", "- secrets/hunter2", "key:", "secrets hunter2", "--ignore=hunter2"] {
            let error = Ignore::default().add_file(&format!("secrets\n{line}")).unwrap_err();
            assert!(error.starts_with("line 2 ") && !error.contains("hunter2"), "{error}");
        }
    }
}
