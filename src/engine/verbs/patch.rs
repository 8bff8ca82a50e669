//! `patch`: the objects get the values of the stage's `with`.

use futures::{FutureExt, future::LocalBoxFuture};
use jiff::Timestamp;
use serde_json::Value;

use super::{Definition, Handler, Input};
use crate::{
    cluster::{Cluster, Object, Patch, Query, by_managers},
    engine::{ActionError, Change, Goal, Task, Verdict, WriteKind},
    kubernetes::managed_fields,
    plan::{On, Right, Stage, differs_in, known, names::HELM_RELEASE_ANNOTATION, reflects},
    report::{Action, Exit, Failure, Problem},
};

const RIGHTS: &[Right] =
    &[Right::selected("get list watch patch"), Right::new("list", On::Contents).only(known::CRDS).for_a_check()];

pub struct PatchVerb;

impl Handler for PatchVerb {
    fn definition(&self) -> Definition {
        Definition { required_keys: &["with"], takes_defaults: true, rights: RIGHTS, ..Definition::PATCHING }
    }

    fn violations(&self, stage: &Stage) -> Vec<(String, String)> {
        let goes_beyond_labels = |metadata: &&Value| {
            metadata.as_object().is_none_or(|fields| fields.keys().any(|key| key != "labels" && key != "annotations"))
        };
        let message =
            "a patch may set only labels and annotations here; finalizers are removed by name, with `release`";
        let broken = stage.with.get("metadata").filter(goes_beyond_labels);
        broken.map(|_| ("with.metadata".into(), message.into())).into_iter().collect()
    }

    fn task<'a>(&self, input: Input<'a>, query: Query) -> Task<'a> {
        Task::new(query, Patched(input.stage.with.clone().into()))
    }
}

struct Patched(Value);

impl Goal for Patched {
    fn assess(&self, object: &Object, _: Timestamp) -> Verdict {
        let mut patched = object.value.clone();
        json_patch::merge(&mut patched, &self.0);
        if patched == object.value {
            return if is_helms(object) { Verdict::met_once_unowned(object, Action::Patched) } else { Verdict::Met };
        }
        let change = Change::new(Action::Patched, WriteKind::Patch(Patch::Merge(self.0.clone())), "is not patched")
            .if_undone(format!("was changed back{}", by_managers(&managed_fields::writers(object, &[]))));
        // The difference may be no more than what the server adds or leaves out.
        if reflects(&object.value, &self.0) { Verdict::Confirm(change) } else { Verdict::Change(change) }
    }

    fn needs_body(&self) -> bool {
        true
    }

    /// The API server may take a patch and drop its values, so its answer is looked at.
    fn act<'a>(
        &'a self,
        cluster: &'a Cluster,
        object: &'a Object,
        change: &'a Change,
    ) -> LocalBoxFuture<'a, Result<(), ActionError>> {
        async move {
            let WriteKind::Patch(patch) = &change.write else { return Ok(()) };
            let patched = if is_helms(object) {
                cluster.update_unowned(object, "patch", patch.clone()).await
            } else {
                cluster.update(object, "patch", patch.clone()).await
            };
            let patched = patched.map_err(ActionError::Write)?;
            if !reflects(&patched.value, &self.0) {
                return Err(ActionError::Final(not_kept(object)));
            }
            if differs_in(&self.0, &object.value, &patched.value) {
                cluster.report(change.action, object.reference(), None);
            }
            Ok(())
        }
        .boxed_local()
    }
}

/// Helm's next upgrade or rollback has to be able to write the patched fields again.
fn is_helms(object: &Object) -> bool {
    object.annotation(HELM_RELEASE_ANNOTATION).is_some()
}

fn not_kept(object: &Object) -> Failure {
    let problem =
        Problem::about(object.reference(), "the API server took the patch, but the object does not have its values");
    let advice =
        "Check `with` for a field that the schema drops or defaults, that a webhook resets, or that is under `status`.";
    Failure::new(Exit::NotDone, problem.advise(advice))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_difference_that_the_server_may_have_made_is_only_confirmed() {
        let object = Object::example("pods", "spec: {size: 1, ports: [{port: 80, protocol: TCP}]}");
        for (with, expected) in [
            (json!({"size": 1, "gone": null}), "met"),
            (json!({"size": 2}), "patch"),
            (json!({"size": null}), "patch"),
            (json!({"ports": [{"port": 80}]}), "confirm"),
            (json!({"paused": false}), "confirm"),
        ] {
            assert_eq!(Patched(json!({"spec": with})).assess(&object, Timestamp::MIN).summary(), expected, "{with}");
        }
    }
}
