//! The names of the stages that are treated specially, and how a stage is built.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    plan::{Resource, Selector, Verb},
    plan_writer::{Entry, NotedStage},
    report::ObjectRef,
};

pub const DEAD_WEBHOOKS: &str = "dead-webhooks";
pub const CRDS: [&str; 2] = ["purge-crds", "crds"];
pub const NAMESPACES: &str = "namespaces";
pub const HOOKS: [&str; 2] = ["hook-jobs", "hooks"];
/// The stages that a preview leaves out, since it has better words for them.
pub const UNPREVIEWED: [&str; 7] =
    ["workloads", "templates", "webhooks", CRDS[0], CRDS[1], NAMESPACES, "purge-operators"];
/// The name of each stage of a purge begins with this.
pub const PURGE: &str = "purge";

/// Whether the stage of this name ends only when the operator has done its clean-up.
pub fn waits_for_the_operator(stage: &str) -> bool {
    ["chart-objects", PURGE, "purge-clean-up"].contains(&stage)
}

/// One selector for each kind and namespace.
pub fn by_name(objects: impl IntoIterator<Item = ObjectRef>) -> impl Iterator<Item = Selector> {
    let mut places = BTreeMap::<_, BTreeSet<_>>::new();
    for ObjectRef { resource, namespace, name } in objects {
        places.entry((resource, namespace)).or_default().insert(name);
    }
    let selector = |((resource, namespace), names): ((Resource, Option<String>), BTreeSet<_>)| {
        Selector::by_names(&resource, namespace.as_deref(), Vec::from_iter(names))
    };
    places.into_iter().map(selector)
}

pub fn stage(name: &str, verb: Verb, selectors: impl IntoIterator<Item = Selector>) -> NotedStage {
    NotedStage::new(name, verb, "", selectors.into_iter().map(|selector| Entry::sure("", selector)).collect())
}
