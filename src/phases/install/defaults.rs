//! Sees one default into place, however long its kind and its webhooks take to come.

use std::time::Duration;

use crate::{
    cluster::{Backoff, Cluster, DenialTimer, Error, ErrorKind, Kind, Object, Query},
    engine::{
        Task, converge,
        verbs::wait::{Gone, Reached},
    },
    managed::defaults::{self, Intent, Presence},
    plan::{DefaultObject, Plan, Selector},
    record::Store,
    report::{Event, Exit, Failure, Outcome, Problem},
};

/// The default's selector, with the cluster's word on its resource and scope where it has one.
pub async fn served_selector(cluster: &Cluster, default: &DefaultObject) -> Selector {
    match cluster.api(&Kind::of(&default.object)).await {
        Ok(Some(api)) => default.object.selector(Some(&api.resource), Some(api.scope)),
        _ => default.selector(),
    }
}

/// Completes "waiting for ...", after a create that may yet succeed.
fn awaited(error: &Error) -> String {
    match &error.kind {
        ErrorKind::WebhookDown(webhook) => format!("the webhook {webhook} to answer"),
        _ => format!("this to pass: {error}"),
    }
}

/// The usual advice on a dead webhook is a `disarm` stage, which is no cure at an install.
fn failure_to_create(error: Error) -> Failure {
    match error.kind {
        ErrorKind::WebhookDown(_) => {
            Failure::new(Exit::NotDone, Problem::new(error.to_string()).advise("See that the operator is running."))
        }
        _ => error.into(),
    }
}

/// Returns once `default` is there and as `waitFor` wants it. A dry run only says what it would do.
pub async fn establish(cluster: &Cluster, store: &Store, plan: &Plan, default: &DefaultObject) -> Outcome {
    if cluster.is_dry_run() {
        return Ok(defaults::preview(cluster, store, plan, default).await?);
    }
    let kind = Kind::of(&default.object);
    let name = default.object.name();
    let mut backoff = Backoff::up_to(Duration::from_millis(500));
    let progress = cluster.reporter().progress();
    let mut obstacle =
        Failure::new(Exit::NotDone, Problem::new(format!("time ran out before {kind} {name} was created")));
    let mut announced = None;
    let mut denials = DenialTimer::default();
    let await_object = async |object: &Object, wait_for| {
        progress.waiting_for(None);
        let query = Query::one(kind.clone(), object.namespace(), name);
        let task = match wait_for {
            Some(wait_for) => Task::new(query, Reached(wait_for)),
            None => Task::new(query, Gone),
        };
        converge(cluster, &[task.only(|other| other.uid() == object.uid())]).await
    };
    loop {
        // Neither discovery nor a webhook can be watched, so those two are polled.
        let waiting_for = match defaults::ensure(cluster, store, plan, default, Intent::Install).await {
            Ok(Presence::Present(object)) => {
                match default.wait_for.as_ref().filter(|wait_for| !wait_for.holds(&object.value)) {
                    // The wait also ends if the object is deleted, so the next round has the last word.
                    Some(wait_for) => await_object(&object, Some(wait_for)).await.map(|_| None)?,
                    None => return Ok(()),
                }
            }
            Ok(Presence::Terminating(old)) => await_object(&old, None).await.map(|_| None)?,
            Ok(Presence::NotServed) => {
                let problem = Problem::new(format!(
                    "{kind} is not served, or its CRD is being deleted, so {name} cannot be created"
                ));
                obstacle = Failure::new(
                    Exit::NotDone,
                    problem.advise("Check its apiVersion and kind, and that its CRD is installed."),
                );
                Some(format!("{kind} to be served"))
            }
            Err(error) if denials.is_final(cluster, &error.kind) => {
                if let Err(error) = defaults::abandon(cluster, store, plan, default).await {
                    cluster.reporter().warn(error.to_string());
                }
                return Err(error.into());
            }
            Err(error) if error.kind == ErrorKind::OutOfTime => return Err(obstacle),
            Err(error) => {
                let what = awaited(&error);
                obstacle = failure_to_create(error);
                Some(what)
            }
        };
        if let Some(what) = waiting_for {
            if announced.as_ref() != Some(&what) {
                cluster.reporter().emit(Event::Progress { done: 0, total: 0, waiting_for: Some(what.clone()) });
                progress.waiting_for(Some(what.clone()));
            }
            announced = Some(what);
            if !backoff.pause(cluster).await {
                return Err(obstacle);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dead_webhook_points_at_the_operator_and_other_errors_keep_their_advice() {
        for (kind, waiting_for, exit, advice) in [
            (
                ErrorKind::WebhookDown("w".into()),
                "the webhook w to answer",
                Exit::NotDone,
                Some("See that the operator is running.".into()),
            ),
            (
                ErrorKind::NoNamespace,
                "this to pass: could not create it: no",
                Exit::NotDone,
                ErrorKind::NoNamespace.advice(),
            ),
            (ErrorKind::Unreachable, "this to pass: could not create it: no", Exit::NoAccess, None),
        ] {
            let error = Error::new(kind, "create it", "no");
            assert_eq!(awaited(&error), waiting_for);
            let failure = failure_to_create(error);
            assert_eq!((failure.exit, &failure.problems[0].advice), (exit, &advice), "{waiting_for}");
        }
    }
}
