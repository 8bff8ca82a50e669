//! The one order in which every phase runs: the plan's fit, rights, guards, possible losses, the
//! steps, and a last look at every outcome.

use std::time::Duration;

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

pub struct Runner<'a> {
    /// It has no deadline, since the phase brings its own.
    cluster: &'a Cluster,
    plan: &'a Plan,
    fields: &'a Checker,
    contents: Contents,
    /// Whether the guards and the checks against losses have had their say, and none objects.
    is_cleared: bool,
    /// Whether it has come to the steps, so that something may have been changed.
    has_begun: bool,
}

impl<'a> Runner<'a> {
    pub fn new(cluster: &'a Cluster, plan: &'a Plan, fields: &'a Checker) -> Self {
        Self { cluster, plan, fields, contents: Contents::default(), is_cleared: false, has_begun: false }
    }

    pub fn is_cleared(&self) -> bool {
        self.is_cleared
    }

    /// For a phase with no guards, which is cleared until a check against losses objects.
    pub fn clear(&mut self) {
        self.is_cleared = true;
    }

    pub fn has_begun(&self) -> bool {
        self.has_begun
    }

    /// Fails with whatever is short of the outcome of each stage, and changes nothing.
    pub async fn verify(&self, phase: &Phase<'_>, record: &Record) -> Outcome {
        let cluster = &self.cluster.dry_run().until(phase.deadline);
        self.check_kinds(cluster, phase, &Guards::default()).await?;
        for stage in phase.stages() {
            let reads = self.uses_of(stage).into_iter().map(|Use(selector, _)| Use(selector, Purpose::Read));
            self.check_fields(cluster, reads.collect(), record, &stage.stage().name).await?;
        }
        let checks = phase.stages().into_iter().map(|stage| stage.verify(cluster));
        Failure::gather(join_all(checks).await).map_err(|failure| Failure { stage: None, ..failure })
    }

    /// `record` is as it was read when the phase was drawn up. In a dry run, each stage only says what it would do.
    pub async fn run(&mut self, mut phase: Phase<'_>, record: &Record) -> Outcome {
        let cluster = &self.cluster.until(phase.deadline);
        for name in phase.guards.names().chain([GUARDS]) {
            phase.skipped.announce(cluster.reporter(), name);
        }
        let guards = &phase.skipped.leave(phase.guards.clone());
        self.check_fit(cluster, &phase, guards, record).await?;
        self.check_rights_and_guards(cluster, &phase, guards).await?;
        // A guard's kind may have come to be served only while the guard waited for it.
        self.check_fields(cluster, fields::of_guards(guards.clone()).collect(), record, GUARDS).await?;
        // A stage that is to be skipped would lose nothing. It is looked at again when its turn comes.
        let mut expected = Vec::new();
        for stage in phase.stages() {
            let hasty = cluster.within(LISTING_TIME);
            if let Ok(None) = stage.reason_to_skip(&hasty).await {
                expected.push(stage);
            }
        }
        self.check_losses(cluster, &expected, |stage| !stage.optional).await?;
        for check in std::mem::take(&mut phase.checks) {
            check.await?;
        }
        self.has_begun = true;
        self.run_steps(cluster, phase, record).await.map_err(Failure::midway)
    }

    /// Holds the selectors against the kinds and the fields that the cluster has.
    async fn check_fit(&self, cluster: &Cluster, phase: &Phase<'_>, guards: &Guards<'_>, record: &Record) -> Outcome {
        if phase.after_failure != AfterFailure::CarryOn {
            self.check_kinds(cluster, phase, guards).await?;
        }
        self.check_fields(cluster, fields::of_guards(guards.clone()).collect(), record, GUARDS).await?;
        for stage in phase.stages() {
            self.check_fields(cluster, self.uses_of(stage), record, &stage.stage().name).await?;
        }
        Ok(())
    }

    async fn check_kinds(&self, cluster: &Cluster, phase: &Phase<'_>, guards: &Guards<'_>) -> Outcome {
        let staged = phase.stages().into_iter().flat_map(|stage| verbs::object_selectors(stage.stage()));
        preflight::selectors_or_warn(cluster, self.plan, guards.iter().chain(staged)).await
    }

    /// The selectors that `stage` goes by: its own, and those of the parents that it may finalize.
    fn uses_of(&self, stage: &StageRunner<'_>) -> Vec<Use> {
        let mut uses: Vec<_> = fields::of_stage(stage.stage()).collect();
        if stage.meets_parents() {
            uses.extend(self.plan.sidecar.parents.iter().flat_map(fields::of_parent));
        }
        uses
    }

    async fn check_fields(&self, cluster: &Cluster, uses: Vec<Use>, record: &Record, stage: &str) -> Outcome {
        let checked = self.fields.require(cluster, &self.plan.namespace, &uses, &record.conditions).await;
        checked.map(drop).map_err(|failure| failure.in_stage(stage))
    }

    async fn check_rights(&self, cluster: &Cluster, phase: &Phase<'_>, guards: &Guards<'_>) -> Outcome {
        let Some((mut required, due)) = phase.rights.clone() else { return Ok(()) };
        let mut optional = Needs::new(self.plan);
        required.guards(guards);
        for stage in phase.stages() {
            let needs = if stage.stage().optional { &mut optional } else { &mut required };
            needs.stage(stage.stage(), &stage.defaults);
        }
        let due = if cluster.is_dry_run() { Instant::now() } else { due };
        let (required, optional) = tokio::join!(
            preflight::permissions(cluster, &required, due),
            preflight::permissions(cluster, &optional, due)
        );
        if let Err(missing) = optional {
            cluster.reporter().warn_of(&missing);
        }
        required
    }

    async fn check_rights_and_guards(&mut self, cluster: &Cluster, phase: &Phase<'_>, guards: &Guards<'_>) -> Outcome {
        let permitted = self.check_rights(cluster, phase, guards).await;
        // Even without the rights for the stages, the guards get their say: `onFailure: continue`
        // would otherwise let the uninstall go on past them.
        let guarded = guards::check(cluster, &self.plan.namespace, guards, &phase.settled_guards).await;
        self.is_cleared = guarded.is_ok();
        match (permitted, guarded) {
            // Someone who may only read can still see what a run would do.
            (Err(missing), Ok(())) if cluster.is_dry_run() => {
                cluster.reporter().warn_of_each(&missing.problems);
                Ok(())
            }
            (permitted, guarded) => first_objection(permitted, guarded),
        }
    }

    /// The guards against losing data, which no plan has to ask for and `--skip guards` leaves on.
    async fn check_losses(
        &mut self,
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
        self.is_cleared = outcome.is_ok();
        outcome
    }

    async fn run_steps(&mut self, cluster: &Cluster, phase: Phase<'_>, record: &Record) -> Outcome {
        let Phase { steps, skipped, after_failure, .. } = phase;
        if record.is_locked() {
            cluster.await_fence().await?;
        }
        let mut steps = steps.into_iter();
        let mut done = Vec::new();
        let mut failures = Vec::new();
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
                    let has_run = stage.excuse(cluster, outcome);
                    if let Ok(true) = has_run {
                        done.push(*stage);
                    }
                    has_run.map(drop)
                }
            };
            if let Err(failure) = outcome {
                failures.push(failure);
            }
        }
        if failures.is_empty() && after_failure != AfterFailure::CarryOn {
            return recheck(cluster, &done).await;
        }
        if after_failure == AfterFailure::ListRemaining && !cluster.is_dry_run() {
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
        &mut self,
        cluster: &Cluster,
        stage: &StageRunner<'_>,
        has_waited: bool,
        record: &Record,
    ) -> Outcome<bool> {
        // Meanwhile a kind may have come to be served, and users have had time to put new objects
        // into what is about to be deleted.
        let is_stale = !cluster.is_dry_run() && (has_waited || !stage.stage().is_unconditional());
        if is_stale {
            self.check_fields(cluster, self.uses_of(stage), record, &stage.stage().name).await?;
        }
        if stage.skips_itself(cluster).await? {
            return Ok(false);
        }
        if is_stale {
            self.check_losses(cluster, &[stage], |_| true).await?;
        }
        if cluster.is_dry_run() {
            stage.preview(cluster).await?;
            return Ok(false);
        }
        stage.run(cluster).await?;
        Ok(true)
    }
}

/// A guard's refusal comes before a missing right, and that before a guard that could not be checked.
fn first_objection(permitted: Outcome, guarded: Outcome) -> Outcome {
    match guarded {
        Err(refusal) if refusal.exit == Exit::Refused => Err(refusal),
        guarded => permitted.and(guarded),
    }
}

/// Looks at every outcome once more, since something may have undone an early one meanwhile.
async fn recheck(cluster: &Cluster, done: &[StageRunner<'_>]) -> Outcome {
    let stages: Vec<_> = done.iter().map(StageRunner::stage).collect();
    let checks = done.iter().enumerate().filter_map(|(position, runner)| {
        let mode = recheck_mode(runner.stage(), stages.get(position + 1..).unwrap_or_default())?;
        Some(async move { runner.excuse(cluster, runner.check(cluster, mode).await) })
    });
    Failure::gather(join_all(checks).await)
}

/// How to look at the outcome of `stage` again once the `later` ones have run. `None` is not at all.
fn recheck_mode(stage: &Stage, later: &[&Stage]) -> Option<CheckMode> {
    // A closing `release` has just listed all its objects to see its outcome.
    if later.is_empty() && stage.verb() == Verb::Release {
        return None;
    }
    // The plan itself may have changed the values back.
    if later.iter().any(|later| edit_the_same_kind(stage, later)) {
        return None;
    }
    let ends_servers = later.iter().any(|later| verbs::definition(later.verb()).ends_servers);
    Some(if ends_servers { CheckMode::AfterItsServers } else { CheckMode::Again })
}

fn edit_the_same_kind(one: &Stage, other: &Stage) -> bool {
    let overlap = |a: &Selector, b: &Selector| a.resource.covers(&b.resource) || b.resource.covers(&a.resource);
    one.patch.iter().chain(&one.strip).any(|a| other.patch.iter().chain(&other.strip).any(|b| overlap(a, b)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::Problem;

    #[test]
    fn a_refusal_is_reported_even_where_a_right_is_missing() {
        let outcome = |exit: Option<Exit>| exit.map_or(Ok(()), |exit| Err(Failure::new(exit, Problem::new(""))));
        for (permitted, guarded, expected) in [
            (None, None, None),
            (Some(Exit::NoAccess), Some(Exit::Refused), Some(Exit::Refused)),
            (Some(Exit::NoAccess), Some(Exit::NotDone), Some(Exit::NoAccess)),
            (Some(Exit::NoAccess), None, Some(Exit::NoAccess)),
            (None, Some(Exit::NotDone), Some(Exit::NotDone)),
        ] {
            let found = first_objection(outcome(permitted), outcome(guarded)).err().map(|failure| failure.exit);
            assert_eq!(found, expected, "{permitted:?} and {guarded:?}");
        }
    }

    #[test]
    fn an_outcome_is_checked_again_unless_it_is_fresh_or_the_plan_may_have_changed_it() {
        let stage = |(verb, resource): (&str, &str)| -> Stage {
            serde_saphyr::from_str(&format!("{{name: s, {verb}: [{{resource: '{resource}'}}]}}")).unwrap()
        };
        let widgets = "widgets.acme.io";
        for (first, later, expected) in [
            (("release", widgets), None, None),
            (("delete", widgets), None, Some(CheckMode::Again)),
            (("release", widgets), Some(("wait", "pods")), Some(CheckMode::Again)),
            (("release", widgets), Some(("stop", "deployments.apps")), Some(CheckMode::AfterItsServers)),
            (("patch", widgets), Some(("delete", "pods")), Some(CheckMode::AfterItsServers)),
            (("patch", widgets), Some(("patch", "pods")), Some(CheckMode::Again)),
            (("patch", widgets), Some(("strip", "*.acme.io")), None),
            (("strip", "*.acme.io"), Some(("patch", widgets)), None),
        ] {
            let later_stage = later.map(stage);
            assert_eq!(
                recheck_mode(&stage(first), &Vec::from_iter(&later_stage)),
                expected,
                "{first:?} before {later:?}"
            );
        }
    }
}
