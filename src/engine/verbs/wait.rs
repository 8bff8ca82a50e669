//! `wait`: nothing is written, and the stage ends when none of the objects is left, or when all
//! are as its `until` says.

use std::time::Duration;

use futures::{FutureExt, future::LocalBoxFuture};
use jiff::Timestamp;

use super::{Definition, Handler, Input};
use crate::{
    cluster::{Backoff, Cluster, ErrorKind, Object, Query},
    engine::{Goal, Task, Verdict, converge},
    plan::{Right, Stage, WaitFor, known},
    report::{Exit, Failure, Outcome, Problem},
};

const RIGHTS: &[Right] = &[Right::selected("list watch")];

pub struct WaitVerb;

impl Handler for WaitVerb {
    fn definition(&self) -> Definition {
        Definition {
            optional_keys: &["until"],
            needs_all: false,
            takes_defaults: true,
            writes: false,
            rights: RIGHTS,
            ..Definition::PATCHING
        }
    }

    fn violations(&self, stage: &Stage) -> Vec<(String, String)> {
        let faults =
            stage.until.iter().flat_map(|until| stage.wait.iter().filter_map(|it| fault(until, it.resource.as_str())));
        faults.take(1).map(|fault| ("until".into(), fault.into())).collect()
    }

    fn task<'a>(&self, input: Input<'a>, mut query: Query) -> Task<'a> {
        if let Some(until) = &input.stage.until {
            query.fields = [query.fields, until.filter.paths()].concat();
            return Task::new(query, Reached(until));
        }
        // Later stages count on a `wait` as they do on a guard.
        let is_selector = query.scope.is_some() || query.kind.resource().is_whole_group();
        Task::new(if is_selector { query.proving_absence() } else { query }, Gone)
    }

    fn run<'a>(&self, input: Input<'a>, cluster: &'a Cluster, tasks: &'a [Task<'a>]) -> LocalBoxFuture<'a, Outcome> {
        async move {
            let mut backoff = Backoff::up_to(Duration::from_secs(1));
            let progress = cluster.reporter().progress();
            loop {
                converge(cluster, tasks).await?;
                let Some(until) = &input.stage.until else { return Ok(()) };
                let Some(missing) = first_unmet(cluster, tasks, until).await? else { return Ok(()) };
                progress.waiting_for(Some(missing.to_string()));
                if !backoff.pause(cluster).await {
                    let message = format!("there are no {missing} of which it is so that {until:#}");
                    return Err(Failure::new(Exit::NotDone, Problem::new(message)));
                }
            }
        }
        .boxed_local()
    }
}

/// What is wrong with waiting for `wait_for` on `resource`, if anything.
pub fn fault(wait_for: &WaitFor, resource: &str) -> Option<&'static str> {
    let has_rollouts = known::WITH_ROLLOUTS.contains(&resource);
    if wait_for.is_empty() {
        Some("needs `condition` or `where`, or `rolledOut: true`")
    } else {
        (wait_for.rolled_out && !has_rollouts).then_some("`rolledOut` is for Deployments, StatefulSets and DaemonSets")
    }
}

/// Converging also ends when there is no object, which is no success here.
async fn first_unmet<'a>(cluster: &Cluster, tasks: &'a [Task<'a>], until: &WaitFor) -> Outcome<Option<&'a Query>> {
    for task in tasks {
        let note = |all_hold: &mut Option<bool>, object: Object| {
            if task.takes(&object) && !object.is_deleting() {
                *all_hold = Some(all_hold.unwrap_or(true) && until.holds(&object.value));
            }
        };
        match cluster.retry(async || cluster.fold(&task.query, note).await).await {
            Ok(Some(true)) => {}
            Err(error) if error.kind != ErrorKind::OutOfTime => return Err(error.into()),
            _ => return Ok(Some(&task.query)),
        }
    }
    Ok(None)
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
