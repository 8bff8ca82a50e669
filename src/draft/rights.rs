//! The cluster-wide rights that a plan causes, as the comment that ends a draft.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    plan::{Mode, Plan},
    rules::Needs,
};

/// One line for each set of verbs, with the resources that get it.
fn rules(plan: &Plan, mode: Mode) -> Vec<String> {
    let mut verbs = BTreeMap::<_, BTreeSet<_>>::new();
    for permission in Needs::of(plan, mode).permissions.iter().filter(|it| it.namespace.is_none()) {
        verbs.entry((permission.resource_path(), permission.name.is_some())).or_default().insert(permission.verb);
    }
    let mut resources = BTreeMap::<_, Vec<_>>::new();
    for ((resource, is_named), granted) in &verbs {
        let on_any = verbs.get(&(resource.clone(), false));
        if !(*is_named && on_any.is_some_and(|on_any| granted.is_subset(on_any))) {
            resources.entry((*is_named, Vec::from_iter(granted.iter().copied()))).or_default().push(resource.as_str());
        }
    }
    let line = |((is_named, verbs), resources): ((bool, Vec<&str>), Vec<&str>)| {
        format!("{}{}: {}", verbs.join(", "), if is_named { ", by name" } else { "" }, resources.join(", "))
    };
    resources.into_iter().map(line).collect()
}

/// Each heading with its rules.
pub fn cluster_wide(plan: &Plan) -> Vec<(&'static str, Vec<String>)> {
    let mut sections = vec![
        ("Cluster-wide rights of the teardown, which it has only during an uninstall:", rules(plan, Mode::Teardown)),
        ("Cluster-wide rights of the install hook, to undo a teardown that has failed:", rules(plan, Mode::Install)),
    ];
    sections.retain(|(_, rules)| !rules.is_empty());
    if sections.is_empty() {
        sections.push(("This plan causes no cluster-wide rights.", Vec::new()));
    }
    sections
}
