//! `bookend teardown`: the guards, a mark on the record, and then the stages in order.

mod installed;
mod installer;
mod job;
mod next;
mod out_of_reach;
mod reapply;

use std::cell::{Cell, RefCell};

use futures::FutureExt;

pub use self::installed::with_installed_plan;
use self::job::AllowedWork;
use super::{
    Context, Options, Phase, handover,
    hook::HookRun,
    installation, interim,
    phase::{AfterFailure, Step},
    rescue, shutdown,
    skip::Skipped,
};
use crate::{
    cluster::Object,
    engine::verbs::{self, Trigger},
    managed::{defaults::Owned, parents::recreated},
    plan::{GUARDS, OnFailure, Stage},
    record::Record,
    report::{Exit, Failure, NextStep, Outcome, Problem, Report},
    rules::{Needs, rights},
    safety::{fields::Checker, guards, manifest, preflight, proof, stuck},
};

pub async fn run(cx: &Context, options: &Options, signal: impl Future<Output = ()>) -> Report {
    let fields = Checker::default();
    let teardown = Teardown {
        hook: HookRun::new(cx, options, &fields),
        skipped: RefCell::default(),
        is_marked: Cell::default(),
        is_argo_cds: Cell::default(),
        by_hand: RefCell::default(),
    };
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
        let revision = cx.launch.revision.as_deref().filter(|_| !teardown.is_argo_cds.get());
        report.summary.next = next::steps(cx, options, revision, &report, &skipped.borrow(), hook.runner.has_begun());
        report.summary.next.extend(teardown.by_hand.take());
        if report.summary.exit_code == 0 && options.job.is_some() {
            cx.store.within(cx.cluster.request_timeout()).remove_if_spent().await;
        }
    }
    if let Some(rescue) = rescue::of(cx).filter(|_| !options.dry_run && !hook.lock.is_lost()) {
        rescue::finish(cx, rescue, &mut report).await;
        return report;
    }
    hook.close("Teardown", None, report).await
}

struct Teardown<'a> {
    hook: HookRun<'a>,
    skipped: RefCell<Skipped>,
    is_marked: Cell<bool>,
    is_argo_cds: Cell<bool>,
    /// What another revision left, and this one cannot remove.
    by_hand: RefCell<Vec<NextStep>>,
}

impl Teardown<'_> {
    async fn work(&self) -> Outcome {
        let HookRun { cx, options, runner, rights_due, .. } = &self.hook;
        let (Context { cluster, plan, store, .. }, mut stages) = (cx, cx.plan.stages());
        let mut skipped = Skipped::new(&options.skip, &plan.teardown.guards(), &stages)?;
        if cx.parents.trigger == Trigger::FinalShutdown {
            stages = verbs::shutdown_stages(plan).cloned().collect();
        }
        self.skipped.replace(skipped.clone());
        self.await_first_rights(&stages, &skipped).await?;
        let config_map = cluster.retry(async || store.plan_config_map().await).await?;
        self.is_argo_cds.set(config_map.as_ref().is_some_and(proof::is_synced_by_argo_cd));
        let account = options.after_prepare.as_deref();
        let installation = cluster.retry(async || installation::read(cx, config_map.as_ref(), account).await).await?;
        let allowed = match &options.job {
            Some(name) => job::allowed_work(cx, name, options, &installation, *rights_due).await?,
            None => AllowedWork::Teardown,
        };
        if allowed == AllowedWork::Nothing {
            return Ok(());
        }
        if options.job.is_some() {
            installed::confirm(plan, config_map.as_ref())?;
        }
        skipped.add_annotated(config_map.as_ref())?;
        self.skipped.replace(skipped.clone());
        if allowed == AllowedWork::Teardown {
            if let Some(why) =
                installation.taken_over(cx.launch.release.as_deref()).filter(|_| !skipped.contains(GUARDS))
            {
                let problem = Problem::new(why).advise("Tear that release down instead, or add `--skip guards`.");
                return Err(Failure::new(Exit::Refused, problem));
            }
            cluster.confine(installation.bounds(&plan.namespace));
        }
        let record = cluster.retry(async || store.read_or_do_without().await).await?;
        let mut defaults = Owned::all(plan, &record);
        if allowed == AllowedWork::Teardown {
            let mut by_hand = out_of_reach::finalizers(cx, &record).await;
            if options.job.is_some() {
                by_hand.extend(out_of_reach::set_aside_defaults(cx, &mut defaults, *rights_due).await?);
            }
            self.by_hand.replace(by_hand);
        }
        let check_manifest = |stage: &Stage| {
            let (name, crds) = (stage.name.clone(), plan.crds_deleted_by(stage));
            let check = manifest::check(cluster, plan, crds, config_map.as_ref(), Exit::Refused);
            check.map(move |outcome| outcome.map_err(|failure| failure.in_stage(&name))).boxed_local()
        };
        let running = stages.iter().filter(|stage| allowed == AllowedWork::Teardown && !skipped.contains(&stage.name));
        let phase = Phase {
            guards: if allowed == (AllowedWork::CallOff { has_guards: false }) {
                Default::default()
            } else {
                plan.teardown.guards()
            },
            checks: running.map(check_manifest).collect(),
            settled_guards: guards::settled(plan, &record.passed_guards()),
            steps: if allowed == AllowedWork::Teardown {
                self.steps(&stages, &defaults, &record, config_map.as_ref(), &skipped)
            } else {
                Vec::new()
            },
            skipped,
            after_failure: match plan.teardown.on_failure {
                OnFailure::Fail => AfterFailure::Stop,
                OnFailure::Continue => AfterFailure::ListRemaining,
            },
            rights: Some((Needs::new(plan), *rights_due)),
            ..Phase::of(cx, [], &[])
        };
        runner.run(phase, &record).await?;
        if allowed == AllowedWork::BeforeReinstall && !options.dry_run {
            job::announce_return(cx, &installation).await?;
        }
        if matches!(allowed, AllowedWork::CallOff { .. } | AllowedWork::BeforeReinstall) && !options.dry_run {
            interim::call_off(cx, &record).await?;
            handover::end(cx).await;
        }
        if allowed == AllowedWork::Teardown && !options.dry_run {
            if options.keeps_access {
                job::end_kept_access(cluster, plan).await;
            }
            let skipped = self.skipped.borrow().clone();
            stuck::warn(cluster, plan, |stage| {
                !skipped.contains(&stage.name) && stages.iter().any(|it| it.name == stage.name)
            })
            .await;
        }
        Ok(())
    }

    /// What to skip and what was created are in the cluster, and decide which other rights are
    /// needed. If they cannot be read, this names every right that the plan alone shows missing.
    async fn await_first_rights(&self, stages: &[Stage], skipped: &Skipped) -> Outcome {
        let HookRun { cx: Context { cluster, plan, .. }, options, rights_due, .. } = &self.hook;
        let mut needs = Needs::new(plan);
        options.job.iter().fold(needs.own(rights::STATE), |needs, job| needs.job(job));
        let Err(failure) = preflight::permissions(cluster, &needs, *rights_due).await else { return Ok(()) };
        needs.guards(&skipped.leave(plan.teardown.guards()));
        let defaults: Vec<_> = Owned::all(plan, &Record::default()).into_iter().map(|owned| owned.selector).collect();
        for stage in stages.iter().filter(|stage| !skipped.contains(&stage.name)) {
            needs.stage(stage, &defaults);
        }
        Err(preflight::permissions(cluster, &needs, *rights_due).await.err().unwrap_or(failure))
    }

    fn steps<'a>(
        &'a self,
        stages: &'a [Stage],
        defaults: &'a [Owned],
        record: &'a Record,
        config_map: Option<&'a Object>,
        skipped: &Skipped,
    ) -> Vec<Step<'a>> {
        let HookRun { cx, options, .. } = &self.hook;
        let parents = (cx.parents.trigger == Trigger::FinalShutdown)
            .then(|| shutdown::let_parents_go(cx, self.hook.fields, record, options.dry_run));
        if options.dry_run {
            return Phase::of(cx, stages, defaults).steps.into_iter().chain(parents.map(Step::builtin)).collect();
        }
        let end_installs = job::end_installs(&cx.cluster, &cx.plan, &options.install_jobs);
        let mut steps = vec![Step::builtin(self.mark()), Step::builtin(end_installs)];
        if let (Some(config_map), None) = (config_map, &options.job) {
            steps.push(Step::builtin(reapply::prepare(cx, config_map)));
        }
        steps.push(Step::builtin(self.call_off_the_upgrade(record, config_map)));
        let mut staged = stages.iter().filter_map(|stage| Some((stage, Step::stage(cx, stage, defaults)?))).peekable();
        while let Some((stage, step)) = staged.next() {
            steps.push(step);
            let is_certain = !skipped.contains(&stage.name) && stage.is_unconditional();
            if stage.deletes_defaults() && is_certain {
                steps.push(Step::builtin(self.forget_dropped(defaults)));
            }
            // The stage may have cleared a webhook that kept the mark out.
            steps.extend(staged.peek().map(|_| Step::builtin(self.mark())));
        }
        steps.extend(parents.map(Step::builtin));
        steps.push(Step::builtin(recreated::settle(&cx.cluster, &cx.parents)));
        steps
    }

    /// The stages count on the operator as it was installed, and not as a failed upgrade has left it.
    async fn call_off_the_upgrade(&self, record: &Record, config_map: Option<&Object>) -> Outcome {
        let cx = &self.hook.cx;
        // A later stage may clear what is in the way, or need none of this.
        interim::call_off(cx, record).await.err().iter().for_each(|failure| _ = cx.reporter().warn_of(failure));
        if !record.handover.is_empty() {
            handover::end(cx).await;
        }
        if let (Some(owner), Some(_)) = (config_map, &self.hook.options.job) {
            // The record is older than that ConfigMap if no install hook has run.
            let _ = cx.store.adopt(owner).await;
        }
        Ok(())
    }

    /// Tells the sidecar to stand still, and a later run which guards have passed.
    async fn mark(&self) -> Outcome {
        let HookRun { cx: Context { cluster, plan, store, .. }, lock, .. } = &self.hook;
        if self.is_marked.get() {
            return Ok(());
        }
        let checked = guards::digests(plan).filter(|(guard, _)| !self.skipped.borrow().has_guard(guard));
        let (now, passed) = (cluster.now(), checked.map(|(_, digest)| digest).collect());
        if cluster.retry(async || store.try_update(|record| record.mark_teardown(now, &passed)).await).await? {
            self.is_marked.set(true);
            lock.expect_mark();
        }
        Ok(())
    }

    /// The hook has no right to look for these, so it must not be asked to again.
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
