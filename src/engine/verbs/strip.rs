//! `strip`: the objects stay, without the labels, annotations and taints that match the stage's `keys`.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Definition, Handler, Input};
use crate::{
    cluster::{Object, Patch, Query, pointer_segment},
    engine::{Change, Goal, Task, Verdict, Write},
    plan::{known, pattern},
    report::Action,
};

pub struct StripVerb;

impl Handler for StripVerb {
    fn definition(&self) -> Definition {
        Definition { required_keys: &["keys"], takes_defaults: true, ..Definition::PATCHING }
    }

    fn task<'a>(&self, input: Input<'a>, query: Query) -> Task<'a> {
        let has_taints = query.kind.resource() == known::NODES;
        Task::new(if has_taints { query.whole() } else { query }, Stripped(&input.stage.keys))
    }
}

struct Stripped<'a>(&'a [String]);

impl Goal for Stripped<'_> {
    fn assess(&self, object: &Object, _: Timestamp) -> Verdict {
        let is_ours = |key: &str| pattern::any_matches(self.0, key);
        let (mut operations, mut found) = (Vec::new(), Vec::new());
        for (map, noun) in [("labels", "label"), ("annotations", "annotation")] {
            for (key, _) in object.metadata()[map].as_object().into_iter().flatten().filter(|(key, _)| is_ours(key)) {
                operations.push(json!({"op": "remove", "path": format!("/metadata/{map}/{}", pointer_segment(key))}));
                found.push(format!("{noun} {key}"));
            }
        }
        // From the back, and each tested by position, so that a taint which has moved there is not taken.
        for (position, key) in taints(object).filter(|(_, key)| is_ours(key)).rev() {
            let path = format!("/spec/taints/{position}");
            operations.push(json!({"op": "test", "path": format!("{path}/key"), "value": key}));
            operations.push(json!({"op": "remove", "path": path}));
            found.push(format!("taint {key}"));
        }
        let Some(first) = found.first() else { return Verdict::Met };
        let change =
            Change::new(Action::Stripped, Write::Patch(Patch::Json(operations)), format!("still has the {first}"));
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
            assert_eq!(Stripped(&keys).assess(&Object::example(resource, yaml), Timestamp::MIN).summary(), expected);
        }
    }
}
