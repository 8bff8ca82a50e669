//! Turns a stage into tasks, and runs or surveys them.

use std::time::{Duration, Instant};

use super::{
    Context, Goal, Occasion, Task, Verdict,
    converge::{converge, hold},
    defaults::Owned,
    dependents,
    parents::Rule,
    workload,
};
use crate::{
    cluster::{ErrorKind, Object, Query, Result},
    plan::{Stage, Target, Verb},
    report::{self, Action, Event, Exit, Failure, Outcome},
};

/// When a stage's outcome is looked at.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Survey {
    /// It has not been seen in this run.
    First,
    Again,
    /// Again, after a stage that may have ended the conversion webhook or aggregated API server
    /// that it takes to look. Then what was seen before has to do.
    AfterItsServers,
}

/// A stage, ready to run.
pub struct Work<'a> {
    pub stage: &'a Stage,
    /// These run together.
    tasks: Vec<Task<'a>>,
    /// These follow one by one: the dependents whose parents are gone, in reverse order.
    sweeps: Vec<Task<'a>>,
}

impl<'a> Work<'a> {
    pub fn new(cx: &'a Context, stage: &'a Stage, defaults: &'a [Owned]) -> Self {
        let goal = |with_contents| match stage.verb() {
            Verb::Delete => Goal::Delete { force: stage.force.as_ref(), with_contents },
            Verb::Release => Goal::Release(&stage.finalizers),
            Verb::Stop => Goal::Stop,
            Verb::Disarm => Goal::Disarm,
            Verb::Patch => Goal::Patch(&stage.with),
            Verb::Wait => Goal::Gone,
        };
        let mut work = Self { stage, tasks: Vec::new(), sweeps: Vec::new() };
        for selector in stage.selectors() {
            match selector.target() {
                Target::Objects => {
                    let queries = Query::covering(selector, &cx.plan.namespace).into_iter();
                    // Later stages count on a `wait` as they do on a guard.
                    let queries =
                        queries.map(|query| if stage.verb() == Verb::Wait { query.proving_absence() } else { query });
                    work.tasks.extend(queries.map(|query| Task::new(query, goal(selector.with_contents))));
                }
                Target::Defaults => {
                    work.tasks
                        .extend(defaults.iter().map(|owned| owned.task(&cx.plan, goal(owned.selector.with_contents))));
                }
                Target::Dependents => {
                    work.tasks.extend(parent_tasks(cx, Goal::Parents));
                    work.sweeps
                        .extend(cx.rules().iter().flat_map(|rule| dependents::sweeps(cx, rule, stage.force.as_ref())));
                }
            }
        }
        work
    }

    pub fn tasks(&self) -> impl Iterator<Item = &Task<'a>> {
        self.tasks.iter().chain(&self.sweeps)
    }

    /// An implied stage with nothing to select is not worth a word.
    pub fn is_void(&self) -> bool {
        self.stage.implied && self.tasks.is_empty()
    }

    fn report_start(&self, cx: &Context) {
        let selects = self.stage.selectors().iter().map(ToString::to_string).collect();
        cx.reporter().emit(Event::StageStarted { stage: self.stage.name.clone(), verb: self.stage.verb(), selects });
    }

    /// Returns once the stage's outcome has been seen.
    pub async fn run(&self, cx: &Context) -> Outcome {
        let (started, changes) = (Instant::now(), cx.reporter().changes());
        self.report_start(cx);
        if self.stage.deletes_dependents() {
            cx.leaving.add_all();
        }
        let outcome = match self.stage.verb() {
            Verb::Stop => self.stop(cx).await,
            Verb::Delete | Verb::Wait if !self.stage.deletes_dependents() => self.remove(cx).await,
            _ => self.converge(cx).await,
        };
        outcome.map_err(|failure| failure.in_stage(&self.stage.name))?;
        let (changed, seconds) = (cx.reporter().changes() - changes, report::seconds(started));
        cx.reporter().emit(Event::StageDone { stage: self.stage.name.clone(), changed, seconds });
        Ok(())
    }

    async fn converge(&self, cx: &Context) -> Outcome {
        // A parent that this stage also deletes is finalized by `Goal::Parents`, live or not.
        converge(cx, &self.tasks).await?;
        for sweep in &self.sweeps {
            converge(cx, std::slice::from_ref(sweep)).await?;
        }
        Ok(())
    }

    /// A deletion can reach a parent directly, or through its namespace, its CRD or its owner. So
    /// while this stage waits, every parent that is being deleted is finalized beside it.
    async fn remove(&self, cx: &Context) -> Outcome {
        let parents = parent_tasks(cx, Goal::DeletedParents);
        let mut stuck_parents = None;
        let beside = async {
            let failure = hold(cx, &parents).await;
            cx.reporter().warn_of(&failure);
            stuck_parents = Some(failure);
            std::future::pending().await
        };
        let outcome = tokio::select! {
            biased;
            never = beside => never,
            outcome = cx.cluster.settling(self.converge(cx)) => outcome,
        };
        outcome.or_else(|failure| Failure::gather(stuck_parents.into_iter().chain([failure]).map(Err)))
    }

    async fn stop(&self, cx: &Context) -> Outcome {
        if !converge(cx, &self.tasks).await?.contains(&true) {
            cx.reporter().warn("no workload matches, so nothing was stopped");
        }
        let pods = cx.retry(async || self.pod_tasks(cx).await).await?;
        // Were a workload scaled up again meanwhile, its pods would never go.
        tokio::select! {
            biased;
            gone = cx.cluster.settling(converge(cx, &pods)) => gone.map(drop),
            failure = hold(cx, &self.tasks) => Err(failure),
        }
    }

    async fn pod_tasks(&self, cx: &Context) -> Result<Vec<Task<'static>>> {
        let mut pods = Vec::new();
        for task in self.tasks.iter().filter(|task| matches!(task.goal, Goal::Stop)) {
            pods.extend(cx.cluster.collect(&task.query).await?.iter().map(workload::pods));
        }
        Ok(pods)
    }

    /// Fails with whatever is short of the stage's outcome now.
    pub async fn survey(&self, cx: &Context, when: Survey) -> Outcome {
        // So that a group that is down is soon told from an outage.
        let hasty = cx.cluster.with_retry_budget(Duration::from_secs(2));
        let pods = cx.retry(async || self.pod_tasks(cx).await).await?;
        let survey = async |task: &Task<'_>| {
            let note = |left: &mut Option<Failure>, object: Object| {
                if let Some(problem) = task.problem(cx, &object, when != Survey::First) {
                    left.get_or_insert(Failure::none(Exit::NotDone)).push(problem);
                }
            };
            if when == Survey::First {
                cx.retry(async || task.find_spared(cx).await).await?;
            }
            let look = async || match hasty.fold(&task.query, note).await {
                Err(error)
                    if when == Survey::AfterItsServers
                        && matches!(error.kind, ErrorKind::ConversionDown | ErrorKind::GroupDown(_)) =>
                {
                    cx.reporter().warn(format!(
                        "the stage {} was seen done, and cannot be checked again: {error}",
                        self.stage.name
                    ));
                    Ok(None)
                }
                outcome => outcome,
            };
            cx.retry(look).await?.map_or(Ok(()), Err)
        };
        let outcomes = futures::future::join_all(self.tasks().chain(&pods).map(survey)).await;
        Failure::gather(outcomes).map_err(|failure| failure.in_stage(&self.stage.name))
    }

    /// Reports what [`Self::run`] would do to the cluster as it is now.
    pub async fn preview(&self, cx: &Context) -> Outcome {
        self.report_start(cx);
        let before = cx.reporter().changes();
        let force = self
            .stage
            .force
            .as_ref()
            .map(|force| format!("after {}, by force of {}", force.after, force.finalizers.join(", ")));
        for task in self.tasks() {
            task.find_spared(cx).await?;
            let mut listing = cx.cluster.list(&task.query).await?;
            while let Some(object) = listing.next().await? {
                match task.assess(cx, &object) {
                    Verdict::Act(act) => {
                        if let Goal::Parents(rule) = task.goal {
                            dependents::preview_selected(cx, rule, &object).await?;
                        }
                        let forced = || force.clone().filter(|_| !object.finalizers().is_empty());
                        cx.reporter().would(act.action(), object.reference(), act.detail().or_else(forced));
                    }
                    Verdict::Wait { .. } => cx.reporter().would(Action::Awaited, object.reference(), force.clone()),
                    Verdict::Met | Verdict::Spare(_) | Verdict::Confirm(_) => {}
                }
            }
        }
        if cx.reporter().changes() == before {
            cx.reporter().note("nothing to do");
        }
        Ok(())
    }
}

fn parent_tasks<'a>(cx: &'a Context, goal: fn(&'a Rule) -> Goal<'a>) -> Vec<Task<'a>> {
    let tasks = |rule: &'a Rule| rule.queries(&cx.plan).into_iter().map(move |query| Task::new(query, goal(rule)));
    cx.rules().iter().flat_map(tasks).collect()
}

/// At a final shutdown: finishes the parents that are being deleted, and lets go of the rest.
pub async fn leave_parents(cx: &Context) -> Outcome {
    let cx = &cx.on_occasion(Occasion::FinalShutdown);
    converge(cx, &parent_tasks(cx, Goal::Parents)).await.map(drop)
}
