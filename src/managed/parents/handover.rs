//! Passes an `object` dependent on to another parent that has it too, so that it goes with the last.
//!
//! A dependent's link names one parent. The others are found by rendering the plan for each.

use serde_json::json;

use super::{
    ParentRule, Parents,
    link::{self, Link},
};
use crate::{
    cluster::{Cluster, Object, Patch, Result},
    plan::{Manifest, Selector, template},
    report::Action,
};

/// Whether no two of `parents` can give `manifest` the same name and namespace.
fn is_exclusive(manifest: &Manifest, parents: &Selector) -> bool {
    let name = manifest.name();
    let namespace = manifest.namespace().unwrap_or_default();
    let has_only = |text: &str, field| text.contains(field) && !template::is_templated(&text.replace(field, ""));
    let is_one_namespace = parents.namespaces.len() <= 1 && parents.namespaces != ["*"];
    name.contains(template::UID)
        || (has_only(name, template::NAME) && (is_one_namespace || has_only(namespace, template::NAMESPACE)))
}

/// Whether two entries can give the same name. It spares a list of all parents for each one that goes.
fn may_meet(one: &str, other: &str) -> bool {
    if one.contains(template::UID) || other.contains(template::UID) {
        return one == other;
    }
    let [one, other] = [one, other].map(|name| name.split_once("${").map_or(name, |(fixed, _)| fixed));
    one.starts_with(other) || other.starts_with(one)
}

/// The entries, of any rule, that could stand for an object of `manifest` under another parent.
fn rivals<'a>(parents: &'a Parents, manifest: &'a Manifest) -> impl Iterator<Item = (&'a ParentRule, &'a Manifest)> {
    let entries = parents.rules.iter().flat_map(|rule| {
        let current = rule.parent.dependents.iter().filter(|entry| !entry.retired);
        current.filter_map(move |entry| Some((rule, entry.object.as_ref()?)))
    });
    entries.filter(move |(rule, other)| {
        let is_same_kind = (other.group(), other.kind()) == (manifest.group(), manifest.kind());
        let is_same_entry = std::ptr::eq(*other, manifest);
        is_same_kind
            && may_meet(manifest.name(), other.name())
            && !(is_same_entry && is_exclusive(manifest, &rule.parent.select))
    })
}

/// Whether a parent that stays could have an object of `manifest` too.
pub fn is_possible(parents: &Parents, manifest: &Manifest) -> bool {
    !parents.all_are_leaving.get() && rivals(parents, manifest).next().is_some()
}

/// Links `dependent`, an object of `manifest` under `rule`, to a parent that stays and has it too, if there is one.
pub async fn offer(
    cluster: &Cluster,
    parents: &Parents,
    rule: &ParentRule,
    manifest: &Manifest,
    dependent: &Object,
) -> Result<()> {
    let Some(link) = Link::of(rule, dependent).filter(|_| !dependent.is_deleting()) else { return Ok(()) };
    let plan = &*parents.plan;
    for (their_rule, theirs) in rivals(parents, manifest) {
        // A parent that was made again under the same name gets nothing of the old one's.
        let is_heir = |parent: &Object| {
            (their_rule.id != rule.id || parent.key() != link.parent())
                && parents.stays(their_rule, parent)
                && link::stands_for(plan, theirs, parent, dependent)
        };
        for mut query in their_rule.queries_for_staying(plan) {
            if query.namespace.is_none() && theirs.namespace() == Some(template::NAMESPACE) {
                query.namespace = dependent.namespace().map(str::to_owned);
            }
            let mut listing = cluster.list(&query).await?;
            while let Some(parent) = listing.next().await? {
                if is_heir(&parent) {
                    return pass(cluster, dependent, their_rule, &parent).await;
                }
            }
        }
    }
    Ok(())
}

async fn pass(cluster: &Cluster, dependent: &Object, rule: &ParentRule, heir: &Object) -> Result<()> {
    let link = Link::new(rule, heir, &dependent.reference());
    cluster.patch(dependent, "pass on", Patch::Exact(json!({"metadata": link.metadata()}))).await?;
    for index in &rule.indexes {
        index.forget().await;
    }
    cluster.report(Action::Updated, dependent.reference(), Some(format!("stays for {}", heir.reference())));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_entries_meet_unless_their_names_start_differently_or_have_a_uid() {
        for (one, other, expected) in [
            ("shared", "${parent.spec.secret}", true),
            ("a-${parent.metadata.name}", "a-b-${parent.metadata.name}", true),
            ("a-${parent.metadata.name}", "b-${parent.metadata.name}", false),
            ("a-${parent.metadata.uid}", "a-b-${parent.metadata.uid}", false),
            ("a-${parent.metadata.uid}", "a-${parent.metadata.uid}", true),
        ] {
            assert_eq!([may_meet(one, other), may_meet(other, one)], [expected; 2], "{one} and {other}");
        }
    }

    #[test]
    fn an_object_is_exclusive_only_where_two_parents_cannot_meet_in_it() {
        let (name, namespace) = (template::NAME, template::NAMESPACE);
        for (name, namespace, parents_in, expected) in [
            (template::UID, "ops", "*", true),
            (name, namespace, "*", true),
            (name, "ops", "team", true),
            (name, "ops", "*", false),
            ("binding", namespace, "*", false),
            (&format!("{namespace}-{name}"), "ops", "*", false),
            ("${parent.spec.secret}", "ops", "team", false),
        ] {
            let manifest =
                json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "namespace": namespace}});
            let parents = Selector { namespaces: vec![parents_in.into()], ..Selector::default() };
            let is_exclusive = is_exclusive(&Manifest::try_from(manifest).unwrap(), &parents);
            assert_eq!(is_exclusive, expected, "{name} in {namespace}, for parents in {parents_in}");
        }
    }
}
