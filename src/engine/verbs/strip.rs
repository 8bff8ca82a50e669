//! `strip`: the objects stay, without the labels, annotations and taints that match the stage's `keys`.

use jiff::Timestamp;
use json_patch::jsonptr::PointerBuf;
use serde_json::{Value, json};

use super::{Definition, Handler, Input};
use crate::{
    cluster::{Object, Patch, Query},
    engine::{Change, Goal, Task, Verdict, WriteKind},
    kubernetes::managed_fields,
    plan::{known, pattern},
    report::Action,
};

pub struct StripVerb;

impl Handler for StripVerb {
    fn definition(&self) -> Definition {
        Definition { required_keys: &["keys"], optional_keys: &["setBy"], takes_defaults: true, ..Definition::PATCHING }
    }

    fn task<'a>(&self, input: Input<'a>, query: Query) -> Task<'a> {
        let has_taints = query.kind.resource() == known::NODES;
        let goal = Stripped { keys: &input.stage.keys, set_by: &input.stage.set_by };
        let mut task = Task::new(if has_taints { query.whole() } else { query }, goal);
        // A user may take a key over between the read and the write.
        task.is_exact |= !input.stage.set_by.is_empty();
        task
    }
}

struct Stripped<'a> {
    keys: &'a [String],
    set_by: &'a [String],
}

impl Stripped<'_> {
    /// `map` is `labels` or `annotations`. An agent on a node may write those through its status.
    fn takes(&self, object: &Object, map: &str, key: &str) -> bool {
        let field = format!("f:{key}");
        let map = format!("f:{map}");
        let mut writes =
            managed_fields::writes(object).filter(|write| write.has(&["f:metadata", &map, &field])).peekable();
        let is_listed = |write: managed_fields::Write<'_>| self.set_by.iter().any(|manager| manager == write.manager());
        pattern::any_matches(self.keys, key)
            && (self.set_by.is_empty() || (writes.peek().is_some() && writes.all(is_listed)))
    }

    /// Nothing records who set a taint.
    fn takes_taint(&self, key: &str) -> bool {
        self.set_by.is_empty() && pattern::any_matches(self.keys, key)
    }
}

impl Goal for Stripped<'_> {
    fn assess(&self, object: &Object, _: Timestamp) -> Verdict {
        let mut operations = Vec::new();
        let mut found = Vec::new();
        for (map, noun) in [("labels", "label"), ("annotations", "annotation")] {
            let keys = object.metadata()[map].as_object().into_iter().flat_map(|map| map.keys());
            for key in keys.filter(|key| self.takes(object, map, key)) {
                operations
                    .push(json!({"op": "remove", "path": PointerBuf::from_tokens(["metadata", map, key]).as_str()}));
                found.push(format!("{noun} {key}"));
            }
        }
        // From the back, and each tested by position, so that a taint which has moved there is not taken.
        for (position, key) in taints(object).filter(|(_, key)| self.takes_taint(key)).rev() {
            let path = format!("/spec/taints/{position}");
            operations.push(json!({"op": "test", "path": format!("{path}/key"), "value": key}));
            operations.push(json!({"op": "remove", "path": path}));
            found.push(format!("taint {key}"));
        }
        let Some(first) = found.first() else { return Verdict::Met };
        let change =
            Change::new(Action::Stripped, WriteKind::Patch(Patch::Json(operations)), format!("still has the {first}"));
        Verdict::Change(change.if_undone(format!("was given the {first} again")).with_detail(found.join(", ")))
    }
}

fn taints(object: &Object) -> impl DoubleEndedIterator<Item = (usize, &str)> {
    let taints = object.value["spec"]["taints"].as_array().filter(|_| object.api.resource == known::NODES);
    let taints: &[Value] = taints.map_or(&[], Vec::as_slice);
    taints.iter().enumerate().filter_map(|(position, taint)| Some((position, taint["key"].as_str()?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_takes_the_matching_keys_and_taints_only_from_a_node() {
        let keys = ["acme.io/*".to_owned()];
        let ours = "{metadata: {labels: {acme.io/a: x, notacme.io/a: x}, annotations: {acme.io/b: x}},
                     spec: {taints: [{key: acme.io/c}, {key: theirs}]}}";
        for (resource, yaml, expected) in [
            (known::NODES, ours, "strip label acme.io/a, annotation acme.io/b, taint acme.io/c"),
            ("machines.acme.io", ours, "strip label acme.io/a, annotation acme.io/b"),
            (known::NODES, "metadata: {labels: {theirs: acme.io/a}}", "met"),
        ] {
            let goal = Stripped { keys: &keys, set_by: &[] };
            assert_eq!(goal.assess(&Object::example(resource, yaml), Timestamp::MIN).summary(), expected);
        }
    }

    #[test]
    fn with_set_by_it_takes_only_what_those_managers_alone_have_set_and_no_taint() {
        let node = "{metadata: {labels: {a.io/ours: x, a.io/shared: x, a.io/theirs: x, a.io/nobodys: x}, managedFields: [
              {manager: op, subresource: status, fieldsV1: {'f:metadata': {'f:labels': {'f:a.io/ours': {}, 'f:a.io/shared': {}}}}},
              {manager: ann, fieldsV1: {'f:metadata': {'f:labels': {'f:a.io/shared': {}, 'f:a.io/theirs': {}}}}}]},
            spec: {taints: [{key: a.io/ours}]}}";
        let goal = Stripped { keys: &["a.io/*".into()], set_by: &["op".into()] };
        let verdict = goal.assess(&Object::example(known::NODES, node), Timestamp::MIN);
        assert_eq!(verdict.summary(), "strip label a.io/ours");
    }
}
