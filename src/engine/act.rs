//! Carries out one change on one object, among other writers.

use super::{ActionError, Change, Task, Verdict, WriteKind, mutated};
use crate::{
    cluster::{Cluster, DenialTimer, ErrorKind, Object},
    report::{Action, Failure, Problem},
};

/// An object that changes this often between a read and a write waits for the next pass.
const RACES: usize = 5;

/// What failed in a pass, and whether another pass could help.
pub struct PassError {
    pub failure: Failure,
    /// It is `None` for work that has had its retries.
    pub kind: Option<ErrorKind>,
}

impl PassError {
    pub fn new(error: ActionError, object: &Object, change: &Change) -> Self {
        match error {
            ActionError::Final(failure) => Self { failure, kind: None },
            ActionError::Request(error) => error.into(),
            ActionError::Write(error) => {
                let message = format!("could not {} it: {}", change.action.infinitive(), error.message);
                let problem = Problem { advice: error.kind.advice(), ..Problem::about(object.reference(), message) };
                let Self { failure, kind } = error.into();
                Self { failure: Failure::new(failure.exit, problem), kind }
            }
        }
    }

    fn advise(mut self, advice: String) -> Self {
        if let Some(problem) = self.failure.problems.first_mut() {
            problem.advice = Some(advice);
        }
        self
    }

    pub fn is_final(&self, cluster: &Cluster, denials: &mut DenialTimer) -> bool {
        self.kind.as_ref().is_none_or(|kind| denials.is_final(cluster, kind) || *kind == ErrorKind::NoNamespace)
    }
}

impl From<crate::cluster::Error> for PassError {
    fn from(error: crate::cluster::Error) -> Self {
        Self { kind: Some(error.kind.clone()), failure: error.into() }
    }
}

/// Changes `object`. If that loses a race, it reads the object again and decides afresh.
pub async fn perform(
    cluster: &Cluster,
    task: &Task<'_>,
    mut object: Object,
    mut change: Change,
) -> Result<(), PassError> {
    let mut races = 0;
    loop {
        if let WriteKind::Patch(patch) = &change.write
            && task.is_exact
        {
            change.write = WriteKind::Patch(patch.clone().exact(&object));
        }
        let error = match task.goal.act(cluster, &object, &change).await {
            Ok(()) => return Ok(()),
            Err(ActionError::Write(error)) => error,
            Err(error) => return Err(PassError::new(error, &object, &change)),
        };
        let fail = |error| Err(PassError::new(ActionError::Write(error), &object, &change));
        match error.kind {
            ErrorKind::NotFound | ErrorKind::NotServed => return Ok(()),
            // A failed JSON Patch `test` is a 422, like a real objection, and only a new read tells them
            // apart. A namespace that has just gone has usually taken the object along.
            ErrorKind::Conflict | ErrorKind::Invalid | ErrorKind::Immutable | ErrorKind::NoNamespace => {}
            _ => return fail(error),
        }
        let Some(fresh) = cluster.refresh(&object).await? else { return Ok(()) };
        if fresh.resource_version() == object.resource_version() {
            if error.kind.is_invalid()
                && matches!(change.action, Action::Released | Action::Forced)
                && let Some(advice) = Box::pin(mutated::advice(cluster, &fresh)).await
            {
                return fail(error).map_err(|error| error.advise(advice));
            }
            return fail(error);
        }
        races += 1;
        // A replacement of the same name is another object. The next pass meets it as such.
        if fresh.uid() != object.uid() || !task.selects(&fresh) {
            return Ok(());
        }
        match task.assess(cluster, &fresh) {
            Verdict::Change(_) if races == RACES => return fail(error.with_kind(ErrorKind::Conflict)),
            Verdict::Change(next) | Verdict::Confirm(next) => {
                object = fresh;
                change = next;
            }
            Verdict::Met | Verdict::Spare(_) | Verdict::Wait { .. } => return Ok(()),
        }
    }
}
