//! The steps of a teardown: the plan's stages, and what bookend does before, between and after them.

use std::cell::Cell;

use super::{job, reapply};
use crate::{
    cluster::Object,
    engine::verbs::Trigger,
    managed::{defaults::Owned, parents::recreated},
    phases::{Context, Phase, handover, hook::HookRun, interim, phase::Step, shutdown, skip::Skipped},
    plan::Stage,
    record::Record,
    report::Outcome,
    safety::guards,
};

pub struct TeardownSteps<'a> {
    hook: &'a HookRun<'a>,
    skipped: &'a Skipped,
    record: &'a Record,
    /// The plan's.
    config_map: Option<&'a Object>,
    /// Whether one of the steps has got the teardown's mark onto the record.
    is_marked: Cell<bool>,
}

impl<'a> TeardownSteps<'a> {
    pub fn new(
        hook: &'a HookRun<'a>,
        skipped: &'a Skipped,
        record: &'a Record,
        config_map: Option<&'a Object>,
    ) -> Self {
        Self { hook, skipped, record, config_map, is_marked: Cell::new(false) }
    }

    /// All the steps, in order.
    pub fn around(&'a self, stages: &'a [Stage], defaults: &'a [Owned]) -> Vec<Step<'a>> {
        let HookRun { cx, fields, .. } = self.hook;
        let mut steps =
            if cx.is_dry_run() { Phase::of(cx, stages, defaults).steps } else { self.with_marks(stages, defaults) };
        if cx.parents.trigger == Trigger::FinalShutdown {
            steps.push(Step::builtin(shutdown::let_parents_go(cx, fields, self.record)));
        }
        // It has work only for parents that this run has released, and so none in a dry run.
        steps.push(Step::builtin(recreated::settle(&cx.cluster, &cx.parents)));
        steps
    }

    fn with_marks(&'a self, stages: &'a [Stage], defaults: &'a [Owned]) -> Vec<Step<'a>> {
        let HookRun { cx, options, .. } = self.hook;
        let end_installs = job::end_installs(&cx.cluster, &cx.plan, &options.install_jobs);
        let mut steps = vec![Step::builtin(self.mark()), Step::builtin(end_installs)];
        if let (Some(config_map), None) = (self.config_map, &options.job) {
            steps.push(Step::builtin(reapply::prepare(cx, config_map)));
        }
        steps.push(Step::builtin(self.call_off_the_upgrade()));
        let mut staged = stages.iter().filter_map(|stage| Some((stage, Step::stage(cx, stage, defaults)?))).peekable();
        while let Some((stage, step)) = staged.next() {
            steps.push(step);
            let is_certain = !self.skipped.contains(&stage.name) && stage.is_unconditional();
            if stage.deletes_defaults() && is_certain {
                steps.push(Step::builtin(self.forget_dropped(defaults)));
            }
            // The stage may have cleared a webhook that kept the mark out.
            if staged.peek().is_some() {
                steps.push(Step::builtin(self.mark()));
            }
        }
        steps
    }

    /// The stages count on the operator as it was installed, and not as a failed upgrade has left it.
    async fn call_off_the_upgrade(&self) -> Outcome {
        let cx = &self.hook.cx;
        // A later stage may clear what is in the way, or need none of this.
        if let Err(failure) = interim::call_off(cx, self.record).await {
            cx.reporter().warn_of(&failure);
        }
        if !self.record.handover.is_empty() {
            handover::end(cx).await;
        }
        if let (Some(owner), Some(_)) = (self.config_map, &self.hook.options.job) {
            // The record is older than that ConfigMap if no install hook has run.
            let _ = cx.store.adopt(owner).await;
        }
        Ok(())
    }

    /// Tells the sidecar to stand still, and a later run which guards have passed.
    async fn mark(&self) -> Outcome {
        let Context { cluster, plan, store, .. } = &self.hook.cx;
        if self.is_marked.get() {
            return Ok(());
        }
        let checked = guards::digests(plan).filter(|(guard, _)| !self.skipped.has_guard(guard));
        let passed = checked.map(|(_, digest)| digest).collect();
        let now = cluster.now();
        if cluster.retry(async || store.try_update(|record| record.mark_teardown(now, &passed)).await).await? {
            self.is_marked.set(true);
        }
        Ok(())
    }

    /// Takes the deleted defaults that the plan has dropped off the record. A later hook has no right
    /// to look for them, and would otherwise report them as left.
    async fn forget_dropped(&self, deleted: &[Owned]) -> Outcome {
        let Context { cluster, store, .. } = &self.hook.cx;
        if self.is_marked.get() {
            let forget = |record: &mut Record| {
                record.defaults.retain(|entry| deleted.iter().all(|it| it.dropped() != Some(entry)))
            };
            cluster.retry(async || store.try_update(forget).await).await?;
        }
        Ok(())
    }
}
