//! The one order in which every phase runs: the plan's fit, rights, guards, possible losses, the
//! steps, and a last look at every outcome.

use std::{cell::Cell, time::Duration};

use futures::future::join_all;
use tokio::time::Instant;

use super::{
    Phase,
    phase::{AfterFailure, Step},
    stage::{CheckMode, StageRunner},
};
use crate::{
    cluster::Cluster,
    engine::verbs,
    plan::{GUARDS, Guards, Plan, Selector, Stage, Verb},
    record::Record,
    report::{Exit, Failure, Outcome},
    rules::Needs,
    safety::{
        contents::Contents,
        crds,
        fields::{self, Checker, Use},
        guards,
        mistakes::Purpose,
        preflight, volumes,
    },
};

/// How long a phase that may fail spends on finding out what it leaves.
const LISTING_TIME: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RunMode {
    Apply,
    /// Report what would be done.
    DryRun,
    /// Report what is short of each stage's outcome.
    Verify,
}

pub struct Runner<'a> {
    /// It has no deadline, since the phase brings its own.
    cluster: &'a Cluster,
    plan: &'a Plan,
    fields: &'a Checker,
    mode: RunMode,
    contents: Contents,
    is_cleared: Cell<bool>,
    has_begun: Cell<bool>,
}

impl<'a> Runner<'a> {
    pub fn new(cluster: &'a Cluster, plan: &'a Plan, fields: &'a Checker, mode: RunMode) -> Self {
        let (contents, is_cleared, has_begun) = Default::default();
        Self { cluster, plan, fields, mode, contents, is_cleared, has_begun }
    }

    /// Whether the guards and the checks against losses have had their say, and none objects.
    pub fn is_cleared(&self) -> bool {
        self.is_cleared.get()
    }

    /// For a phase with no guards, which is cleared until a check against losses objects.
    pub fn clear(&self) {
        self.is_cleared.set(true);
    }

    /// Whether anything may have been changed.
    pub fn has_begun(&self) -> bool {
        self.has_begun.get()
    }

    /// `record` is as it was read when the phase was drawn up.
    pub async fn run(&self, mut phase: Phase<'_>, record: &Record) -> Outcome {
        let cluster = &self.cluster.until(phase.deadline);
        for name in phase.guards.names().chain([GUARDS]) {
            phase.skipped.announce(cluster.reporter(), name);
        }
        let guards = &phase.skipped.leave(phase.guards.clone());
        self.check_fit(cluster, &phase, guards, record).await?;
        if self.mode == RunMode::Verify {
            let checks = phase.stages().into_iter().map(|stage| stage.verify(cluster));
            return Failure::gather(join_all(checks).await).map_err(|failure| Failure { stage: None, ..failure });
        }
        self.check_rights_and_guards(cluster, &phase, guards).await?;
        // A guard's kind may have come to be served only while the guard waited for it.
        self.check_fields(cluster, fields::of_guards(guards.clone()).collect(), record, GUARDS).await?;
        // A stage that is to be skipped would lose nothing. It is looked at again when its turn comes.
        let mut expected = Vec::new();
        for stage in phase.stages() {
            let hasty = cluster.within(LISTING_TIME);
            expected.extend(matches!(stage.reason_to_skip(&hasty).await, Ok(None)).then_some(stage));
        }
        self.check_losses(cluster, &expected, |stage| !stage.optional).await?;
        for check in std::mem::take(&mut phase.checks) {
            check.await?;
        }
        self.has_begun.set(self.mode == RunMode::Apply);
        self.run_steps(cluster, phase, record).await.map_err(Failure::midway)
    }

    /// Holds the selectors against the kinds and the fields that the cluster has.
    async fn check_fit(&self, cluster: &Cluster, phase: &Phase<'_>, guards: &Guards<'_>, record: &Record) -> Outcome {
        let stages = phase.stages();
        if phase.after_failure != AfterFailure::CarryOn {
            let staged = stages.iter().flat_map(|stage| verbs::object_selectors(stage.stage()));
            preflight::selectors_or_warn(cluster, self.plan, guards.iter().chain(staged)).await?;
        }
        self.check_fields(cluster, fields::of_guards(guards.clone()).collect(), record, GUARDS).await?;
        for stage in stages {
            self.check_fields_of(cluster, stage, record).await?;
        }
        Ok(())
    }

    async fn check_fields_of(&self, cluster: &Cluster, stage: &StageRunner<'_>, record: &Record) -> Outcome {
        let parents = self.plan.sidecar.parents.iter().filter(|_| stage.meets_parents()).flat_map(fields::of_parent);
        self.check_fields(
            cluster,
            fields::of_stage(stage.stage()).chain(parents).collect(),
            record,
            &stage.stage().name,
        )
        .await
    }

    async fn check_fields(&self, cluster: &Cluster, mut uses: Vec<Use>, record: &Record, stage: &str) -> Outcome {
        if self.mode == RunMode::Verify {
            uses.iter_mut().for_each(|Use(_, purpose)| *purpose = Purpose::Read);
        }
        let checked = self.fields.require(cluster, &self.plan.namespace, &uses, &record.conditions).await;
        checked.map(drop).map_err(|failure| failure.in_stage(stage))
    }

    async fn check_rights_and_guards(&self, cluster: &Cluster, phase: &Phase<'_>, guards: &Guards<'_>) -> Outcome {
        let mut permitted = Ok(());
        if let Some((mut needs, due)) = phase.rights.clone() {
            let mut optional = Needs::new(self.plan);
            needs.guards(guards);
            for stage in phase.stages() {
                if stage.stage().optional { &mut optional } else { &mut needs }.stage(stage.stage(), &stage.defaults);
            }
            let due = if self.mode == RunMode::DryRun { Instant::now() } else { due };
            let (required, wished) = tokio::join!(
                preflight::permissions(cluster, &needs, due),
                preflight::permissions(cluster, &optional, due)
            );
            wished.err().iter().for_each(|missing| _ = cluster.reporter().warn_of(missing));
            permitted = required;
        }
        // Even without the rights for the stages, the guards get their say: `onFailure: continue`
        // would otherwise let the uninstall go on past them.
        let guarded = guards::check(cluster, &self.plan.namespace, guards, &phase.settled_guards).await;
        self.is_cleared.set(guarded.is_ok());
        match (permitted, guarded) {
            (_, Err(refusal)) if refusal.exit == Exit::Refused => Err(refusal),
            (Err(missing), Ok(())) if self.mode == RunMode::DryRun => {
                missing.problems.iter().for_each(|problem| _ = cluster.reporter().warn(problem.to_string()));
                Ok(())
            }
            (permitted, guarded) => permitted.and(guarded),
        }
    }

    /// The guards against losing data, which no plan has to ask for and `--skip guards` leaves on.
    async fn check_losses(
        &self,
        cluster: &Cluster,
        stages: &[&StageRunner<'_>],
        may_refuse: fn(&Stage) -> bool,
    ) -> Outcome {
        let tasks: Vec<_> = stages.iter().map(|stage| &stage.tasks).collect();
        let outcome = Failure::gather([
            self.contents.check(cluster, self.plan, &tasks, may_refuse).await,
            volumes::check(cluster, &tasks, may_refuse).await,
            crds::check(cluster, self.plan, &tasks, may_refuse).await,
        ]);
        self.is_cleared.set(outcome.is_ok());
        outcome
    }

    async fn run_steps(&self, cluster: &Cluster, phase: Phase<'_>, record: &Record) -> Outcome {
        let Phase { steps, skipped, after_failure, .. } = phase;
        if self.mode == RunMode::Apply && record.is_locked() {
            cluster.await_fence().await?;
        }
        let (mut steps, mut done, mut failures) = (steps.into_iter(), Vec::new(), Vec::new());
        let mut has_waited = record.is_locked();
        while (failures.is_empty() || after_failure == AfterFailure::CarryOn)
            && let Some(step) = steps.next()
        {
            let outcome = match step {
                Step::Builtin(builtin) => builtin.await,
                Step::Stage(stage) if skipped.announce(cluster.reporter(), &stage.stage().name) => Ok(()),
                Step::Stage(stage) => {
                    let outcome = self.run_stage(&stage.allot(cluster), &stage, has_waited, record).await;
                    has_waited = true;
                    stage.excuse(cluster, outcome).map(|has_run| done.extend(has_run.then_some(*stage)))
                }
            };
            failures.extend(outcome.err());
        }
        if failures.is_empty() && after_failure != AfterFailure::CarryOn {
            return recheck(cluster, &done).await;
        }
        if after_failure == AfterFailure::ListRemaining && self.mode == RunMode::Apply {
            let cluster = &self.cluster.within(LISTING_TIME);
            let check = async |step| match step {
                Step::Stage(stage) if !skipped.contains(&stage.stage().name) => stage.verify(cluster).await,
                _ => Ok(()),
            };
            failures.extend(join_all(steps.map(check)).await.into_iter().filter_map(Result::err));
        }
        Failure::gather(failures.into_iter().map(Err))
    }

    /// Says whether the stage has run.
    async fn run_stage(
        &self,
        cluster: &Cluster,
        stage: &StageRunner<'_>,
        has_waited: bool,
        record: &Record,
    ) -> Outcome<bool> {
        // Meanwhile a kind may have come to be served, and users have had time to put new objects
        // into what is about to be deleted.
        let is_stale = self.mode == RunMode::Apply && (has_waited || !stage.stage().is_unconditional());
        if is_stale {
            self.check_fields_of(cluster, stage, record).await?;
        }
        if stage.skips_itself(cluster).await? {
            return Ok(false);
        }
        if is_stale {
            self.check_losses(cluster, &[stage], |_| true).await?;
        }
        match self.mode {
            RunMode::DryRun => stage.preview(cluster).await.map(|()| false),
            _ => stage.run(cluster).await.map(|()| true),
        }
    }
}

/// Looks at every outcome once more, since something may have undone an early one meanwhile.
async fn recheck(cluster: &Cluster, done: &[StageRunner<'_>]) -> Outcome {
    let checks = done.iter().enumerate().filter_map(|(position, runner)| {
        let (stage, later) = (runner.stage(), done.get(position + 1..).unwrap_or_default());
        let patches_the_same = |later: &StageRunner<'_>| {
            let overlap = |ours: &Selector| {
                let mut theirs = later.stage().patch.iter().chain(&later.stage().strip).map(|it| &it.resource);
                theirs.any(|theirs| theirs.covers(&ours.resource) || ours.resource.covers(theirs))
            };
            stage.patch.iter().chain(&stage.strip).any(overlap)
        };
        // A closing `release` has just listed all its objects to see its outcome.
        let is_fresh = later.is_empty() && stage.verb() == Verb::Release;
        let ends_servers = later.iter().any(|later| verbs::definition(later.stage().verb()).ends_servers);
        let mode = if ends_servers { CheckMode::AfterItsServers } else { CheckMode::Again };
        let check = async move { runner.excuse(cluster, runner.check(cluster, mode).await) };
        (!is_fresh && !later.iter().any(patches_the_same)).then_some(check)
    });
    Failure::gather(join_all(checks).await)
}
