//! `wait`: nothing is written, and the stage ends when none of the objects is left.

use jiff::Timestamp;

use super::{Definition, Handler, Input};
use crate::{
    cluster::{Object, Query},
    engine::{Goal, Task, Verdict},
    plan::{Right, WaitFor},
};

const RIGHTS: &[Right] = &[Right::selected("list watch")];

pub struct WaitVerb;

impl Handler for WaitVerb {
    fn definition(&self) -> Definition {
        Definition { needs_all: false, takes_defaults: true, writes: false, rights: RIGHTS, ..Definition::PATCHING }
    }

    fn task<'a>(&self, _: Input<'a>, query: Query) -> Task<'a> {
        // Later stages count on a `wait` as they do on a guard.
        let is_selector = query.scope.is_some();
        Task::new(if is_selector { query.proving_absence() } else { query }, Gone)
    }
}

pub struct Gone;

impl Goal for Gone {
    fn assess(&self, _: &Object, _: Timestamp) -> Verdict {
        Verdict::Wait { due: None }
    }

    fn removes(&self) -> bool {
        true
    }
}

pub struct Reached<'a>(pub &'a WaitFor);

impl Goal for Reached<'_> {
    fn assess(&self, object: &Object, _: Timestamp) -> Verdict {
        if self.0.holds(&object.value) { Verdict::Met } else { Verdict::Wait { due: None } }
    }

    fn needs_body(&self) -> bool {
        true
    }

    fn obstacle(&self, object: &Object) -> Option<String> {
        let said = self.0.entry(&object.value).and_then(|entry| entry["message"].as_str().or(entry["reason"].as_str()));
        let said = said.map(|said| format!(" (it says: {said})")).unwrap_or_default();
        Some(format!("it is not yet so that {}{said}", self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_condition_counts_only_for_the_current_generation() {
        let wait_for = serde_saphyr::from_str("condition: Ready").unwrap();
        for (entry, expected) in [
            ("status: 'True'", "met"),
            ("status: 'True', observedGeneration: 2", "met"),
            ("status: 'True', observedGeneration: 1", "wait"),
            ("status: 'False'", "wait"),
        ] {
            let yaml = format!("{{metadata: {{generation: 2}}, status: {{conditions: [{{type: Ready, {entry}}}]}}}}");
            let object = Object::example("pods", &yaml);
            assert_eq!(Reached(&wait_for).assess(&object, Timestamp::MIN).summary(), expected, "{entry}");
            assert_eq!(Gone.assess(&object, Timestamp::MIN).summary(), "wait");
        }
    }
}
