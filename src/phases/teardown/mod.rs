//! `bookend teardown`: the guards, a mark on the record, and then the stages in order.

mod job;
mod next;

use std::cell::{Cell, RefCell};

use self::job::Mandate;
use super::{
    Context, Options, Phase,
    hook::Hook,
    phase::{AfterFailure, Step},
    skip::Skipped,
};
use crate::{
    managed::defaults::Owned,
    plan::{GUARDS, OnFailure, Stage},
    record::Record,
    report::{Exit, Outcome, Report},
    rules::{Needs, rights},
    safety::{fields::Checker, guards, preflight},
};

pub async fn run(cx: &Context, options: &Options, signal: impl Future<Output = ()>) -> Report {
    let fields = Checker::default();
    let teardown =
        Teardown { hook: Hook::new(cx, options, &fields), skipped: RefCell::default(), is_marked: Cell::default() };
    let Teardown { hook, skipped, .. } = &teardown;
    if cx.plan.teardown.guards().iter().next().is_none() {
        hook.runner.clear();
    }
    let (mut report, has_ended) = hook.run(teardown.work(), signal).await;
    if !options.dry_run {
        let is_forgiven = has_ended && hook.runner.is_cleared() && cx.plan.teardown.on_failure == OnFailure::Continue;
        if is_forgiven && matches!(report.summary.outcome, Exit::NotDone | Exit::NoAccess) {
            cx.reporter().warn("the teardown is not done, and the plan says to continue regardless");
            report.summary.exit_code = 0;
        }
        report.summary.next = next::steps(&cx.launch, &cx.plan, &report, &skipped.borrow(), hook.runner.has_begun());
    }
    hook.close("Teardown", report).await
}

struct Teardown<'a> {
    hook: Hook<'a>,
    skipped: RefCell<Skipped>,
    is_marked: Cell<bool>,
}

impl Teardown<'_> {
    async fn work(&self) -> Outcome {
        let Hook { cx, options, runner, rights_due, .. } = &self.hook;
        let (Context { cluster, plan, store, .. }, stages) = (cx, cx.plan.stages());
        let mut skipped = Skipped::new(&options.skip, &stages)?;
        self.skipped.replace(skipped.clone());
        self.await_first_rights(&stages, &skipped).await?;
        let mandate = match &options.job {
            Some(name) => job::mandate(cx, name, &options.install_jobs, *rights_due).await?,
            None => Mandate::Teardown,
        };
        if mandate == Mandate::Nothing {
            return Ok(());
        }
        skipped.add_annotated(cluster.retry(async || store.plan_config_map().await).await?.as_ref(), &stages)?;
        self.skipped.replace(skipped.clone());
        let record = cluster.retry(async || store.read_or_do_without().await).await?;
        let defaults = Owned::all(plan, &record);
        let phase = Phase {
            guards: plan.teardown.guards(),
            settled_guards: guards::settled(plan, &record.passed_guards()),
            steps: if mandate == Mandate::Teardown { self.steps(&stages, &defaults, &skipped) } else { Vec::new() },
            skipped,
            after_failure: match plan.teardown.on_failure {
                OnFailure::Fail => AfterFailure::Stop,
                OnFailure::Continue => AfterFailure::ListRemaining,
            },
            rights: Some((Needs::new(plan), *rights_due)),
            ..Phase::of(cx, [], &[])
        };
        runner.run(phase, &record).await
    }

    /// What to skip and what was created are in the cluster, and decide which other rights are
    /// needed. If they cannot be read, this names every right that the plan alone shows missing.
    async fn await_first_rights(&self, stages: &[Stage], skipped: &Skipped) -> Outcome {
        let Hook { cx: Context { cluster, plan, .. }, options, rights_due, .. } = &self.hook;
        let mut needs = Needs::new(plan);
        options.job.iter().fold(needs.own(rights::STATE), |needs, job| needs.job(job));
        let Err(failure) = preflight::permissions(cluster, &needs, *rights_due).await else { return Ok(()) };
        if !skipped.contains(GUARDS) {
            needs.guards(plan.teardown.guards());
        }
        let defaults: Vec<_> = Owned::all(plan, &Record::default()).into_iter().map(|owned| owned.selector).collect();
        for stage in stages.iter().filter(|stage| !skipped.contains(&stage.name)) {
            needs.stage(stage, &defaults);
        }
        Err(preflight::permissions(cluster, &needs, *rights_due).await.err().unwrap_or(failure))
    }

    fn steps<'a>(&'a self, stages: &'a [Stage], defaults: &'a [Owned], skipped: &Skipped) -> Vec<Step<'a>> {
        let Hook { cx, options, .. } = &self.hook;
        if options.dry_run {
            return Phase::of(cx, stages, defaults).steps;
        }
        let end_installs = job::end_installs(&cx.cluster, &cx.plan, &options.install_jobs);
        let mut steps = vec![Step::chore(self.mark()), Step::chore(end_installs)];
        let mut staged = stages.iter().filter_map(|stage| Some((stage, Step::stage(cx, stage, defaults)?))).peekable();
        while let Some((stage, step)) = staged.next() {
            steps.push(step);
            if stage.deletes_defaults() && !skipped.contains(&stage.name) {
                steps.push(Step::chore(self.forget_dropped_defaults()));
            }
            // The stage may have cleared a webhook that kept the mark out.
            steps.extend(staged.peek().map(|_| Step::chore(self.mark())));
        }
        steps
    }

    /// Tells the sidecar to stand still, and a later run which guards have passed.
    async fn mark(&self) -> Outcome {
        let Hook { cx: Context { cluster, plan, store, .. }, lock, .. } = &self.hook;
        if self.is_marked.get() {
            return Ok(());
        }
        let has_checked = !self.skipped.borrow().contains(GUARDS);
        let (now, passed) = (cluster.now(), guards::digests(plan).filter(|_| has_checked).collect());
        if cluster.retry(async || store.try_update(|record| record.mark_teardown(now, &passed)).await).await? {
            self.is_marked.set(true);
            lock.expect_mark();
        }
        Ok(())
    }

    /// The hook has no right to look for these, so it must not be asked to again.
    async fn forget_dropped_defaults(&self) -> Outcome {
        let Context { cluster, plan, store, .. } = &self.hook.cx;
        if self.is_marked.get() {
            let forget = |record: &mut Record| record.defaults.retain(|entry| entry.keep || !entry.is_dropped(plan));
            cluster.retry(async || store.try_update(forget).await).await?;
        }
        Ok(())
    }
}
