//! Which finalizers a plan may remove, and the patch that removes them.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Change, WriteKind};
use crate::{
    cluster::{Object, Patch, by_managers},
    kubernetes::managed_fields,
    plan::{Plan, Resource, names, pattern},
    report::Action,
};

/// With a rule's id after it, this annotation says that the rule put on the finalizer in its
/// value. A finalizer's name alone would not tell two releases of one chart apart. An empty value
/// marks a parent whose finalizer is someone else's.
pub const CLAIM_PREFIX: &str = "bookend.dev/parent-";

/// Stays the same across revisions of the plan, for as long as the finalizer does.
pub fn rule_id(plan: &Plan, resource: &Resource, finalizer: &str) -> String {
    names::digest(&format!("{}/{}/{resource}/{finalizer}", plan.namespace, plan.name)).chars().take(16).collect()
}

/// The ids of the rules that have put `finalizer` on `object`.
fn claims<'a>(object: &'a Object, finalizer: &'a str) -> impl Iterator<Item = &'a str> {
    let annotations = object.metadata()["annotations"].as_object().into_iter().flatten();
    annotations.filter(move |(_, value)| *value == finalizer).filter_map(|(key, _)| key.strip_prefix(CLAIM_PREFIX))
}

/// Whether a rule other than `id` has put `finalizer` on `object`.
pub fn has_other_claim(object: &Object, id: &str, finalizer: &str) -> bool {
    claims(object, finalizer).any(|other| other != id)
}

/// Whether `plan` has to leave `finalizer` on `object` for another plan's sake.
///
/// A plan that puts no such finalizer on anything may take it off what is being deleted. That is
/// how a person clears up after a sidecar that is gone for good.
fn is_needed_by_another_plan(plan: &Plan, object: &Object, finalizer: &str) -> bool {
    let is_rescue = object.is_deleting() && !plan.sidecar.parents.iter().any(|parent| parent.finalizer == finalizer);
    !is_rescue && claims(object, finalizer).any(|id| id != rule_id(plan, &object.api.resource, finalizer))
}

/// Whether `finalizer` is one that `plan` takes off `object` only after its dependents.
pub fn awaits_dependents(plan: &Plan, object: &Object, finalizer: &str) -> bool {
    let resource = &object.api.resource;
    plan.sidecar.parents.iter().any(|parent| parent.finalizer == finalizer && parent.select.resource == *resource)
        && object.annotation(&format!("{CLAIM_PREFIX}{}", rule_id(plan, resource, finalizer))).is_some()
}

/// The finalizers of `object` that match `names`: first the ones to remove, then those that another plan needs.
pub fn carried(plan: &Plan, object: &Object, names: &[String]) -> (Vec<String>, Vec<String>) {
    let carried: BTreeSet<_> = object.finalizers().into_iter().filter(|it| pattern::any_matches(names, it)).collect();
    carried.into_iter().map(str::to_owned).partition(|name| !is_needed_by_another_plan(plan, object, name))
}

/// The change that takes `names` off `object`.
pub fn change(action: Action, object: &Object, names: &[String]) -> Change {
    let patch = Patch::Json(removal(&object.finalizers(), names));
    let list = names.join(", ");
    Change::new(action, WriteKind::Patch(patch), format!("still has the finalizer {list}")).with_detail(list)
}

/// For [`Change::undone`].
pub fn added_again(object: &Object, finalizer: &str) -> String {
    format!(
        "was given the finalizer {finalizer} again{}",
        by_managers(&managed_fields::writers_of_finalizer(object, finalizer))
    )
}

/// Removes every occurrence of `names` from `present`.
///
/// Each removal is tested by position, so that it fails rather than take a finalizer that has
/// moved there. One that someone appends meanwhile does not get in the way.
fn removal(present: &[&str], names: &[String]) -> Vec<Value> {
    let named = present.iter().enumerate().filter(|(_, finalizer)| names.iter().any(|name| name == *finalizer));
    // From the back, so that the positions still to come stay as they are.
    let operations = named.rev().flat_map(|(position, finalizer)| {
        let path = format!("/metadata/finalizers/{position}");
        [json!({"op": "test", "path": path, "value": finalizer}), json!({"op": "remove", "path": path})]
    });
    operations.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_happened_meanwhile_the_patch_fails_or_takes_only_the_named() {
        let mut rng = fastrand::Rng::with_seed(6);
        let names = ["ours".to_owned(), "also".to_owned()];
        let others = |list: &[&'static str]| list.iter().copied().filter(|f| f.len() == 1).collect::<Vec<_>>();
        for _ in 0..5000 {
            let mut list =
                || (0..rng.usize(..5)).map(|_| ["ours", "also", "x", "y"][rng.usize(..4)]).collect::<Vec<_>>();
            let (read, raced) = (list(), list());
            let patch: json_patch::Patch = serde_json::from_value(removal(&read, &names).into()).unwrap();
            let apply = |live: &[&str]| {
                let mut object = json!({"metadata": {"finalizers": live}});
                json_patch::patch(&mut object, &patch).ok().map(|()| object["metadata"]["finalizers"].take())
            };
            assert_eq!(apply(&read), Some(json!(others(&read))));
            if let Some(Value::Array(mut left)) = apply(&raced) {
                left.retain(|finalizer| finalizer == "x" || finalizer == "y");
                assert_eq!(left, others(&raced), "{read:?} raced by {raced:?}");
            }
        }
    }
}
