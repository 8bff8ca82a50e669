//! What a test has in the cluster, to compare before and after.

use std::collections::BTreeSet;

use super::{Sandbox, api, eventually_eq, items, name};

impl Sandbox {
    /// Every object of a built-in kind or of the test's group, in any namespace or none, whose
    /// metadata mentions the test's id, as `plural.group/namespace/name`. The id is in the test's
    /// namespaces and group, and so in what Helm and bookend write on cluster-scoped objects.
    /// Left out are Events, which expire, and APIServices, which come and go with CRDs.
    pub fn inventory(&self) -> BTreeSet<String> {
        let mut resources: Vec<_> = super::common::builtins().map(|row| row[0].to_owned()).collect();
        resources.retain(|resource| {
            !["events", "apiservices", "componentstatuses"].iter().any(|it| resource.starts_with(it))
        });
        for crd in self.own("customresourcedefinitions.apiextensions.k8s.io") {
            resources.push(crd.rsplit('/').next().unwrap().to_owned());
        }
        resources.iter().flat_map(|resource| self.own(resource)).collect()
    }

    fn own(&self, resource: &str) -> Vec<String> {
        let list = api::read(&api::path(resource, ""), api::METADATA_ONLY).unwrap_or_default();
        let own = items(&list["items"]).iter().filter(|object| object["metadata"].to_string().contains(&self.id));
        let namespace = |object: &serde_json::Value| object["metadata"]["namespace"].as_str().unwrap_or("").to_owned();
        own.map(|object| format!("{resource}/{}/{}", namespace(object), name(object))).collect()
    }

    /// Waits, since Helm does not, until the inventory is `before` plus exactly the objects whose
    /// entry contains one of `staying`, and each of those is there.
    #[track_caller]
    pub fn assert_inventory(&self, before: &BTreeSet<String>, staying: &[&str]) {
        eventually_eq("a clean cluster", Vec::<String>::new(), || {
            let now = self.inventory();
            let left = now.difference(before).filter(|entry| !staying.iter().any(|part| entry.contains(part)));
            let lost = before.difference(&now).map(String::as_str);
            let missing = staying.iter().copied().filter(|part| !now.iter().any(|entry| entry.contains(part)));
            let differences = left.map(|entry| format!("left: {entry}"));
            differences.chain(lost.chain(missing).map(|entry| format!("lost: {entry}"))).collect::<Vec<_>>()
        });
    }
}
