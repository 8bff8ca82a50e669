//! Carries out one act on one object.

use serde_json::{Value, json};

use super::{Context, Occasion, Task, Verdict, finalizers, goal::Act, parents, record::Replaced, replaced, workload};
use crate::{
    cluster::{Error, ErrorKind, Object, Patch},
    plan::{differs_in, reflects},
    report::{Exit, Failure, Problem},
};

/// An object that changes this often between a read and a write waits for the next pass.
const RACES: usize = 5;

/// Why an act failed.
pub struct Setback {
    pub failure: Failure,
    /// `None` where it came from the work on a parent's dependents, which has had its retries.
    pub kind: Option<ErrorKind>,
}

impl Setback {
    pub fn is_lasting(&self) -> bool {
        self.kind.as_ref().is_none_or(|kind| kind.is_lasting() || *kind == ErrorKind::NoNamespace)
    }

    fn about(object: &Object, verb: &str, error: Error) -> Self {
        let message = format!("could not {verb} it: {}", error.message);
        let problem = Problem { advice: error.kind.advice(), ..Problem::about(object.reference(), message) };
        let setback = Self::from(error);
        Self { failure: Failure::new(setback.failure.exit, problem), ..setback }
    }
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self { kind: Some(error.kind.clone()), failure: error.into() }
    }
}

impl From<Failure> for Setback {
    fn from(failure: Failure) -> Self {
        Self { failure, kind: None }
    }
}

/// Acts on `object`. If that loses a race, it reads the object again and decides afresh.
pub async fn perform<'a>(
    cx: &'a Context,
    task: &Task<'a>,
    mut object: Object,
    mut act: Act<'a>,
) -> Result<(), Setback> {
    let mut races = 0;
    loop {
        let verb = act.action().infinitive();
        let error = match attempt(cx, task, &object, &act).await? {
            Ok(()) => return Ok(()),
            Err(error) if matches!(error.kind, ErrorKind::NotFound | ErrorKind::NotServed) => return Ok(()),
            // A failed JSON Patch `test` is a 422, like a real objection. Only a new read tells them apart.
            // And a namespace that has just gone has usually taken the object along.
            Err(error) if matches!(error.kind, ErrorKind::Conflict | ErrorKind::Invalid | ErrorKind::NoNamespace) => {
                error
            }
            Err(error) => return Err(Setback::about(&object, verb, error)),
        };
        let Some(fresh) = cx.cluster.refresh(&object).await? else { return Ok(()) };
        if fresh.resource_version() == object.resource_version() {
            return Err(Setback::about(&object, verb, error));
        }
        races += 1;
        // A replacement of the same name is another object. The next pass meets it as such.
        match task.assess(cx, &fresh) {
            _ if fresh.uid() != object.uid() || !task.query.matches(&fresh) => return Ok(()),
            Verdict::Act(_) if races == RACES => {
                return Err(Setback::about(&object, verb, Error { kind: ErrorKind::Conflict, ..error }));
            }
            Verdict::Act(next) | Verdict::Confirm(next) => (object, act) = (fresh, next),
            Verdict::Met | Verdict::Spare(_) | Verdict::Wait { .. } => return Ok(()),
        }
    }
}

/// The inner error is the API server's answer to the write. The outer one is final.
async fn attempt(cx: &Context, task: &Task<'_>, object: &Object, act: &Act<'_>) -> Result<Result<(), Error>, Setback> {
    let (cluster, verb) = (&cx.cluster, act.action().infinitive());
    // Where the object was picked for something that can change, it must not have changed.
    let exactly = task.query.is_conditional() || cx.occasion == Occasion::Restart;
    let unchanged = || json!({"op": "test", "path": "/metadata/resourceVersion", "value": object.resource_version()});
    let written = match act {
        Act::Delete if task.spares(cx, object).await? => return Ok(Ok(())),
        Act::Delete => cluster.delete(object).await,
        Act::Force(names) | Act::Release(names) => {
            let operations =
                exactly.then(unchanged).into_iter().chain(finalizers::removal(&object.finalizers(), names));
            cluster.patch(object, verb, Patch::Json(operations.collect())).await
        }
        Act::Stop(was) | Act::Disarm(was) => {
            cx.record()
                .save(Replaced { object: object.reference().into(), uid: object.uid().into(), was: was.clone() })
                .await?;
            let patch = if matches!(act, Act::Stop(_)) {
                workload::stop(was)
            } else {
                Patch::Json(exactly.then(unchanged).into_iter().chain(replaced::disarm(object)).collect())
            };
            cluster.patch(object, verb, patch).await
        }
        Act::Patch(with) => {
            let with = Value::Object((*with).clone());
            let patch = if exactly { Patch::Exact(with.clone()) } else { Patch::Merge(with.clone()) };
            match cluster.update(object, verb, patch).await {
                Ok(patched) if !reflects(&patched.value, &with) => return Err(not_kept(object).into()),
                Ok(patched) if !differs_in(&with, &object.value, &patched.value) => return Ok(Ok(())),
                other => other.map(drop),
            }
        }
        // Boxed, because a parent's dependents are deleted by the very engine that called this.
        Act::Finalize(rule) => {
            return Box::pin(parents::finalize(cx, rule, object)).await.map(Ok).map_err(Setback::from);
        }
        Act::Disown(rule) => return Ok(parents::disown(cx, rule, object).await),
    };
    Ok(written.inspect(|()| cx.reporter().did(act.action(), object.reference(), act.detail())))
}

fn not_kept(object: &Object) -> Failure {
    let problem =
        Problem::about(object.reference(), "the API server took the patch, but the object does not have its values");
    let advice =
        "Check `with` for a field that the schema drops or defaults, that a webhook resets, or that is under `status`.";
    Failure::new(Exit::NotDone, problem.advise(advice))
}
