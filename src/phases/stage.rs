//! Turns a stage into tasks, and runs, previews or checks them.

use std::time::{Duration, Instant};

use futures::future::join_all;

use super::Context;
use crate::{
    cluster::{Cluster, ErrorKind, Query},
    engine::{
        StageTasks, Task, converge, hold,
        verbs::{self, Handler, Input},
    },
    managed::{
        defaults::Owned,
        parents::{Parents, dependents, recreated},
    },
    plan::{Selector, Stage, Target},
    report::{self, Event, Failure, Outcome},
    safety::{guards, peers},
};

/// When a stage's outcome is looked at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckMode {
    /// It has not been seen in this run.
    First,
    Again,
    /// Again, after a stage that may have ended the conversion webhook or aggregated API server
    /// that it takes to look. If so, what was seen before has to do.
    AfterItsServers,
}

impl CheckMode {
    /// Whether the outcome that was seen before still counts when a new look fails with `error`.
    fn excuses(self, error: &ErrorKind) -> bool {
        self == Self::AfterItsServers
            && matches!(error, ErrorKind::ConversionDown | ErrorKind::Initializing | ErrorKind::GroupDown(_))
    }
}

/// The stage's own limit, if it has one. An optional stage has to leave time for the others.
fn time_limit(stage: &Stage, time_left: Duration) -> Option<Duration> {
    match stage.timeout {
        Some(timeout) => Some(timeout.0),
        None if stage.optional => Some(time_left / 2),
        None => None,
    }
}

pub struct StageRunner<'a> {
    pub tasks: StageTasks<'a>,
    /// What `{defaults: true}` stands for.
    pub defaults: Vec<Selector>,
    input: Input<'a>,
    parents: &'a Parents,
    release: Option<&'a str>,
}

impl<'a> StageRunner<'a> {
    pub fn new(cx: &'a Context, stage: &'a Stage, defaults: &'a [Owned]) -> Self {
        let plan = &*cx.plan;
        let parents = &*cx.parents;
        let input = Input { stage, plan, store: &cx.store, trigger: parents.trigger };
        let task = |query, selector: &Selector| {
            let mut task = parents.finalize_first(&stage.finalizers, verbs::handler(stage.verb()).task(input, query));
            task.with_contents |= selector.with_contents;
            task
        };
        let mut tasks = StageTasks { stage, together: Vec::new(), afterwards: Vec::new() };
        for selector in stage.selectors() {
            match selector.target() {
                Target::Objects => {
                    let queries = Query::covering(selector, &plan.namespace).into_iter();
                    tasks.together.extend(queries.map(|query| task(query, selector)));
                }
                Target::Defaults => {
                    tasks
                        .together
                        .extend(defaults.iter().map(|owned| owned.task(plan, |query| task(query, &owned.selector))));
                }
                Target::Dependents => {
                    tasks.together.extend(parents.tasks(false));
                    let sweeps = |rule| dependents::sweeps(plan, rule, stage.force.as_ref());
                    tasks.afterwards.extend(parents.rules.iter().flat_map(sweeps));
                }
            }
        }
        let defaults = defaults.iter().map(|owned| owned.selector.clone()).collect();
        Self { tasks, defaults, input, parents, release: cx.launch.release.as_deref() }
    }

    pub fn stage(&self) -> &'a Stage {
        self.tasks.stage
    }

    fn handler(&self) -> &'static dyn Handler {
        verbs::handler(self.stage().verb())
    }

    /// Whether it is an implied stage that selects nothing, and so is neither run nor reported.
    pub fn is_void(&self) -> bool {
        self.stage().implied && self.tasks.together.is_empty()
    }

    /// Whether it can come to finalize a parent.
    pub fn meets_parents(&self) -> bool {
        !self.parents.rules.is_empty()
            && (self.removes() || self.stage().deletes_dependents() || !self.stage().finalizers.is_empty())
    }

    fn removes(&self) -> bool {
        self.tasks.together.iter().any(|task| task.goal.removes())
    }

    pub async fn reason_to_skip(&self, cluster: &Cluster) -> Outcome<Option<String>> {
        let Input { stage, plan, store, .. } = self.input;
        let reason = async {
            match guards::reason_to_skip(cluster, &plan.namespace, stage).await? {
                None => Ok(peers::reason_to_skip(cluster, store, plan, self.release, stage).await?),
                reason => Ok(reason),
            }
        };
        reason.await.map_err(|failure: Failure| failure.in_stage(&stage.name))
    }

    /// Says so if one of its conditions skips it now, and returns whether one does.
    pub async fn skips_itself(&self, cluster: &Cluster) -> Outcome<bool> {
        let Some(reason) = self.reason_to_skip(cluster).await? else { return Ok(false) };
        cluster.reporter().emit(Event::StageSkipped { stage: self.stage().name.clone(), reason: Some(reason) });
        Ok(true)
    }

    /// A handle with the stage's own deadline.
    pub fn allot(&self, cluster: &Cluster) -> Cluster {
        time_limit(self.stage(), cluster.time_left()).map_or_else(|| cluster.clone(), |limit| cluster.within(limit))
    }

    /// Turns the failure of an optional stage into warnings.
    pub fn excuse<T: Default>(&self, cluster: &Cluster, outcome: Outcome<T>) -> Outcome<T> {
        let failure = match outcome {
            Err(failure) if self.stage().optional => failure,
            outcome => return outcome,
        };
        let prefix = format!("the optional stage {} is not done", self.stage().name);
        cluster.reporter().warn_of_each(failure.problems.iter().map(|problem| format!("{prefix}: {problem}")));
        if failure.unlisted > 0 {
            cluster.reporter().warn(format!("{prefix}: it leaves {} more", failure.unlisted));
        }
        Ok(T::default())
    }

    /// Fails with whatever the stage would have to do now.
    pub async fn verify(&self, cluster: &Cluster) -> Outcome {
        let check = async {
            if self.skips_itself(cluster).await? { Ok(()) } else { self.check(cluster, CheckMode::First).await }
        };
        self.excuse(cluster, check.await)
    }

    fn report_start(&self, cluster: &Cluster) {
        let stage = self.stage();
        let selects = stage.selectors().iter().map(ToString::to_string).collect();
        cluster.reporter().emit(Event::StageStarted { stage: stage.name.clone(), verb: stage.verb(), selects });
    }

    /// Returns once the stage's outcome has been seen.
    pub async fn run(&self, cluster: &Cluster) -> Outcome {
        let started = Instant::now();
        let changes = cluster.reporter().changes();
        let name = &self.stage().name;
        self.report_start(cluster);
        let released_parents = self.parents.released_parents();
        let mut outcome = if self.stage().deletes_dependents() {
            self.parents.let_all_go();
            self.converge(cluster).await
        } else if self.removes() {
            self.converge_beside_parents(cluster).await
        } else {
            self.converge(cluster).await
        };
        if outcome.is_ok() && self.parents.released_parents() > released_parents && !cluster.is_hurried() {
            outcome = recreated::settle(cluster, self.parents).await;
        }
        outcome.map_err(|failure| failure.in_stage(name))?;
        let changed = cluster.reporter().changes() - changes;
        let seconds = report::seconds(started);
        cluster.reporter().emit(Event::StageDone { stage: name.clone(), changed, seconds });
        Ok(())
    }

    async fn converge(&self, cluster: &Cluster) -> Outcome {
        self.handler().run(self.input, cluster, &self.tasks.together).await?;
        for task in &self.tasks.afterwards {
            converge(cluster, std::slice::from_ref(task)).await?;
        }
        Ok(())
    }

    /// A deletion can reach a parent directly, or through its namespace, its CRD or its owner. So
    /// while this stage waits, every parent that is being deleted is finalized beside it.
    async fn converge_beside_parents(&self, cluster: &Cluster) -> Outcome {
        let parents = self.parents.tasks(true);
        let mut stuck_parents = None;
        let beside = async {
            let failure = hold(cluster, &parents).await;
            cluster.reporter().warn_of(&failure);
            stuck_parents = Some(failure);
            std::future::pending().await
        };
        let outcome = tokio::select! {
            biased;
            never = beside => never,
            outcome = cluster.settling(self.converge(cluster)) => outcome,
        };
        outcome.or_else(|failure| Failure::gather(stuck_parents.into_iter().chain([failure]).map(Err)))
    }

    /// Fails with whatever is short of the stage's outcome now.
    pub async fn check(&self, cluster: &Cluster, mode: CheckMode) -> Outcome {
        // A state that was waited for need not last.
        if self.stage().until.is_some() {
            return Ok(());
        }
        // With little time for retries, a group that is down is soon told from an outage.
        let hasty = cluster.with_retry_budget(Duration::from_secs(2));
        let name = &self.stage().name;
        let more = cluster
            .retry(async || self.handler().consequences(self.input, cluster, &self.tasks.together).await)
            .await?;
        let check = async |task: &Task<'_>| {
            if mode == CheckMode::First {
                cluster.retry(async || task.examine(cluster).await).await?;
            }
            let look = async || match task.remaining(&hasty, mode != CheckMode::First).await {
                Err(error) if mode.excuses(&error.kind) => {
                    cluster
                        .reporter()
                        .warn(format!("the stage {name} was seen done, and cannot be checked again: {error}"));
                    Ok(None)
                }
                outcome => outcome,
            };
            cluster.retry(look).await?.map_or(Ok(()), Err)
        };
        let (own, more) = tokio::join!(join_all(self.tasks.iter().map(check)), join_all(more.iter().map(check)));
        Failure::gather(own.into_iter().chain(more)).map_err(|failure| failure.in_stage(name))
    }

    /// Reports what [`Self::run`] would do to the cluster as it is now.
    pub async fn preview(&self, cluster: &Cluster) -> Outcome {
        self.report_start(cluster);
        let before = cluster.reporter().changes();
        for task in self.tasks.iter() {
            task.preview(cluster).await.map_err(|error| Failure::from(error).in_stage(&self.stage().name))?;
        }
        if cluster.reporter().changes() == before {
            let until =
                self.stage().until.as_ref().map(|until| format!("would see that there is one, and that {until:#}"));
            cluster.reporter().note(until.unwrap_or(report::words::NOTHING_TO_DO.into()));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_optional_stage_with_no_timeout_gets_half_of_what_is_left() {
        for (keys, expected) in [("", None), ("optional: true", Some(30)), ("optional: true, timeout: 50s", Some(50))] {
            let stage: Stage = serde_saphyr::from_str(&format!("{{name: s, {keys}}}")).unwrap();
            assert_eq!(time_limit(&stage, Duration::from_secs(60)), expected.map(Duration::from_secs), "{keys}");
        }
    }

    #[test]
    fn only_a_server_that_a_later_stage_may_have_ended_excuses_a_look() {
        for (mode, error, expected) in [
            (CheckMode::AfterItsServers, ErrorKind::ConversionDown, true),
            (CheckMode::AfterItsServers, ErrorKind::GroupDown("v1.acme.io".into()), true),
            (CheckMode::AfterItsServers, ErrorKind::Forbidden, false),
            (CheckMode::AfterItsServers, ErrorKind::Unreachable, false),
            (CheckMode::Again, ErrorKind::ConversionDown, false),
            (CheckMode::First, ErrorKind::ConversionDown, false),
        ] {
            assert_eq!(mode.excuses(&error), expected, "{mode:?} {error:?}");
        }
    }
}
