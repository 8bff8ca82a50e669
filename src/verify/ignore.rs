//! What a user has asked `verify --since` to leave out.

use wildmatch::WildMatch;

use crate::inventory::snapshot::SnapshotEntry;

/// Each pattern may hold `*` and `?`.
#[derive(Default)]
pub struct Ignore {
    /// `RESOURCE` or `RESOURCE/NAME`.
    objects: Vec<WildMatch>,
    namespaces: Vec<WildMatch>,
    keys: Vec<WildMatch>,
}

fn any(patterns: &[WildMatch], text: &str) -> bool {
    patterns.iter().any(|pattern| pattern.matches(text))
}

impl Ignore {
    pub fn new(objects: &[String], namespaces: &[String], keys: &[String]) -> Self {
        let compile = |patterns: &[String]| patterns.iter().map(|pattern| WildMatch::new(pattern)).collect();
        Self { objects: compile(objects), namespaces: compile(namespaces), keys: compile(keys) }
    }

    pub fn resource(&self, resource: &str) -> bool {
        any(&self.objects, resource)
    }

    pub fn object(&self, entry: &SnapshotEntry) -> bool {
        let is_namespace = *entry.resource() == crate::plan::known::NAMESPACES;
        let namespace = if is_namespace { Some(&*entry.name) } else { entry.namespace() };
        // Without the slash, `*.acme.io` would also match every object whose name ends that way.
        let mut by_name = self.objects.iter().filter(|pattern| pattern.pattern_chars().contains(&'/'));
        self.resource(entry.resource().as_str())
            || by_name.any(|pattern| pattern.matches(&format!("{}/{}", entry.resource(), entry.name)))
            || namespace.is_some_and(|namespace| any(&self.namespaces, namespace))
    }

    pub fn key(&self, key: &str) -> bool {
        any(&self.keys, key)
    }
}
