//! `release`: the objects stay, without the stage's finalizers.

use jiff::Timestamp;

use super::{Definition, Handler, Input, Trigger};
use crate::{
    cluster::{Object, Query},
    engine::{Goal, Task, Verdict, finalizers},
    plan::Plan,
    report::Action,
};

pub struct ReleaseVerb;

impl Handler for ReleaseVerb {
    fn definition(&self) -> Definition {
        Definition {
            required_keys: &["finalizers"],
            needs_all: false,
            takes_defaults: true,
            runs_at_shutdown: true,
            ..Definition::PATCHING
        }
    }

    fn task<'a>(&self, input: Input<'a>, query: Query) -> Task<'a> {
        let is_restart = input.trigger == Trigger::Restart;
        let mut task = Task::new(query, Released { plan: input.plan, names: &input.stage.finalizers, is_restart });
        // The object's deletion may begin between the read and the write.
        task.is_exact |= is_restart;
        task
    }
}

struct Released<'a> {
    plan: &'a Plan,
    names: &'a [String],
    /// The operator will be back, so a deletion that has begun is left for it to finish.
    is_restart: bool,
}

impl Goal for Released<'_> {
    fn assess(&self, object: &Object, _: Timestamp) -> Verdict {
        if self.is_restart && object.is_deleting() {
            return Verdict::Met;
        }
        let (names, shared) = finalizers::carried(self.plan, object, self.names);
        match names.first() {
            Some(first) => Verdict::Change(
                finalizers::change(Action::Released, object, &names).if_undone(finalizers::added_again(object, first)),
            ),
            None if shared.is_empty() => Verdict::Met,
            None => Verdict::Spare(format!(
                "keeps {}: another plan has a claim on it, in an annotation bookend.dev/parent-ID",
                shared.join(", ")
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_takes_the_named_finalizers_that_no_other_plan_needs() {
        let (plan, names) = (Plan::default(), ["a.io/one".to_owned(), "a.io/two".to_owned()]);
        let (deleting, claimed) = ("deletionTimestamp: x", "annotations: {bookend.dev/parent-0: a.io/one}");
        for (finalizers, more, is_restart, expected) in [
            ("b.io/theirs", "name: a", false, "met"),
            ("a.io/two, b.io/theirs, a.io/one", "name: a", false, "release a.io/one, a.io/two"),
            ("a.io/one", deleting, false, "release a.io/one"),
            ("a.io/one", deleting, true, "met"),
            ("a.io/one, a.io/two", claimed, false, "release a.io/two"),
            ("a.io/one", claimed, false, "spare"),
        ] {
            let object = Object::example("pods", &format!("metadata: {{finalizers: [{finalizers}], {more}}}"));
            let verdict = Released { plan: &plan, names: &names, is_restart }.assess(&object, Timestamp::MIN);
            assert_eq!(verdict.summary(), expected, "{finalizers} with {more}");
        }
    }
}
