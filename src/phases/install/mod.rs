//! `bookend install`: undoes an unfinished teardown, and creates the defaults in order.

mod drift;
mod witness;

use std::{collections::BTreeSet, time::Duration};

use tokio::time::Instant;

use crate::{
    cluster::{Backoff, ErrorKind, Kind, Object, Query},
    lifecycle::{
        Context, Goal, Task, closing, converge,
        defaults::{self, Intent, Presence},
        lock::Lock,
        preflight, replaced,
    },
    plan::{DefaultObject, Selector, permissions::Needs},
    report::{Event, Exit, Failure, Outcome, Problem, Report},
    safety::fields::{self, Checker, Use},
};

pub struct Options {
    pub dry_run: bool,
    pub timeout: Duration,
    pub rbac_wait: Duration,
    /// The Job that this runs in.
    pub job: Option<String>,
}

pub async fn run(cx: &Context, options: &Options, signal: impl Future<Output = ()>) -> Report {
    cx.report_start(options.dry_run);
    let (lock, timed) = (Lock::new(cx), cx.within(options.timeout));
    let outcome =
        closing::unless_interrupted(lock.guard(cx, options.job.as_deref(), install(&timed, options)), signal).await;
    lock.release(cx).await;
    let mut report = closing::conclude(cx, outcome, options.timeout, options.dry_run);
    if lock.is_lost() {
        return report;
    }
    if matches!(report.summary.outcome, Exit::NotDone | Exit::NoAccess) {
        report.summary.next.push(cx.step_with_plan("try again", &["install"]));
    }
    if !options.dry_run {
        closing::preserve(cx, "Install", None, &report).await;
    }
    report
}

async fn install(cx: &Context, options: &Options) -> Outcome {
    let plan = &cx.plan;
    let wanted = || plan.defaults.iter().filter(|default| !default.retired);
    if !options.dry_run {
        let mut needs = Needs::new(plan);
        needs.read_state().write_record();
        for default in wanted() {
            needs.create(&served_selector(cx, default).await);
        }
        preflight::permissions(cx, &needs, Instant::now() + options.rbac_wait).await?;
    }
    // At uninstall it would be too late to mend the chart. A kind may yet come, so those that
    // are missing now are looked at again at the end.
    let selectors = || plan.teardown_selectors().chain(plan.sidecar_selectors());
    preflight::selectors(cx, selectors()).await?;

    let record = cx.retry(async || cx.record().read().await).await?.unwrap_or_default();
    let (checker, uses) = (Checker::default(), fields::of_plan(plan));
    let check_fields = async || checker.require(&cx.cluster, &plan.namespace, &uses, &record.conditions).await;
    let sound = check_fields().await?.sound;

    let changes = async {
        // A hook always goes on the record, so that a teardown Job whose pod has yet to start gives way.
        if !options.dry_run && (record.is_locked() || options.job.is_some()) {
            cx.cluster.await_fence().await?;
        }
        reopen(cx, options).await?;
        note_conditions(cx, options, &uses, &sound).await?;
        for default in wanted() {
            if options.dry_run { preview(cx, default).await? } else { establish(cx, default).await? }
        }
        preflight::selectors_or_warn(cx, selectors()).await?;
        note_conditions(cx, options, &uses, &check_fields().await?.sound).await
    };
    changes.await.map_err(Failure::midway)
}

/// Records the conditions that fit the cluster now. If a CRD later drops a field that one of them
/// names, the plan is still known to have no slip there.
async fn note_conditions(cx: &Context, options: &Options, uses: &[Use], sound: &BTreeSet<String>) -> Outcome {
    let digests = |Use(selector, _): &Use| -> Vec<_> {
        selector.filter.conditions().iter().map(|condition| fields::digest(&selector.resource, condition)).collect()
    };
    let planned: BTreeSet<_> = uses.iter().flat_map(digests).collect();
    if !options.dry_run {
        let note =
            async || cx.record().update(|record| record.conditions = &(&record.conditions & &planned) | sound).await;
        cx.retry(note).await?;
    }
    Ok(())
}

/// The default's selector, with the cluster's word on its resource and scope where it has one.
async fn served_selector(cx: &Context, default: &DefaultObject) -> Selector {
    match cx.cluster.api(&Kind::of(&default.object)).await {
        Ok(Some(api)) => default.object.selector(Some(&api.resource), Some(api.scope)),
        _ => default.selector(),
    }
}

/// Takes over the record, puts back what a teardown replaced, and only then lifts its mark.
async fn reopen(cx: &Context, options: &Options) -> Outcome {
    let dry_run = options.dry_run;
    let config_map = cx.retry(async || cx.plan_config_map().await).await?;
    if let (Some(owner), false) = (&config_map, dry_run) {
        cx.retry(async || cx.record().hand_to(owner).await).await?;
        if options.job.is_some() {
            witness::leave(cx, owner).await;
        }
    }
    let record = cx.retry(async || cx.record().read().await).await?.unwrap_or_default();
    for warning in drift::warnings(cx, &record, config_map.as_ref()) {
        cx.reporter().warn(warning);
    }
    replaced::restore(cx, &record.replaced, dry_run).await?;
    if !dry_run {
        cx.retry(async || cx.record().update(|record| drift::settle(cx, record)).await).await?;
    }
    if record.teardown.is_some() {
        cx.reporter().note(if dry_run { "would call off the teardown" } else { "called off the teardown" });
    }
    Ok(())
}

async fn preview(cx: &Context, default: &DefaultObject) -> Outcome {
    let (kind, name) = (Kind::of(&default.object), default.object.name());
    match defaults::ensure(cx, default, Intent::DryRun).await? {
        Presence::NotServed => cx.reporter().note(format!("would wait until {kind} is served, then create {name}")),
        Presence::Terminating(old) => {
            cx.reporter().note(format!("would wait until {} is gone, then create it", old.reference()))
        }
        Presence::Present(_) | Presence::Absent => {}
    }
    Ok(())
}

/// Returns once `default` is there and as `waitFor` wants it.
async fn establish(cx: &Context, default: &DefaultObject) -> Outcome {
    let (kind, name) = (Kind::of(&default.object), default.object.name());
    let mut backoff = Backoff::up_to(Duration::from_millis(500));
    let progress = cx.reporter().progress();
    let mut obstacle =
        Failure::new(Exit::NotDone, Problem::new(format!("time ran out before {kind} {name} was created")));
    let mut announced = None;
    let await_object = async |object: &Object, goal| {
        progress.waiting_for(None);
        let query = Query::one(kind.clone(), object.namespace(), name);
        converge(cx, &[Task::new(query, goal).only(|other| other.uid() == object.uid())]).await
    };
    loop {
        // Neither discovery nor a webhook can be watched, so those two are polled.
        let waiting_for = match defaults::ensure(cx, default, Intent::Install).await {
            Ok(Presence::Present(object)) => {
                match default.wait_for.as_ref().filter(|wait_for| !wait_for.holds(&object.value)) {
                    // The wait also ends if the object is deleted, so the next round has the last word.
                    Some(wait_for) => await_object(&object, Goal::Reach(wait_for)).await.map(|_| None)?,
                    None => return Ok(()),
                }
            }
            Ok(Presence::Terminating(old)) => await_object(&old, Goal::Gone).await.map(|_| None)?,
            Ok(Presence::NotServed | Presence::Absent) => {
                let problem = Problem::new(format!(
                    "{kind} is not served, or its CRD is being deleted, so {name} cannot be created"
                ));
                obstacle = Failure::new(
                    Exit::NotDone,
                    problem.advise("Check its apiVersion and kind, and that its CRD is installed."),
                );
                Some(format!("{kind} to be served"))
            }
            Err(error) if error.kind.is_lasting() => return Err(error.into()),
            Err(error) if error.kind == ErrorKind::OutOfTime => return Err(obstacle),
            Err(error) => {
                let (what, advice) = match &error.kind {
                    ErrorKind::WebhookDown(webhook) => {
                        (format!("the webhook {webhook} to answer"), Some("See that the operator is running."))
                    }
                    _ => (format!("this to pass: {error}"), None),
                };
                obstacle = error.into();
                obstacle.problems.iter_mut().for_each(|problem| problem.advice = advice.map(str::to_owned));
                Some(what)
            }
        };
        if let Some(what) = waiting_for {
            if announced.as_ref() != Some(&what) {
                cx.reporter().emit(Event::Progress { done: 0, total: 0, waiting_for: Some(what.clone()) });
                progress.waiting_for(Some(what.clone()));
            }
            announced = Some(what);
            if !backoff.pause(&cx.cluster).await {
                return Err(obstacle);
            }
        }
    }
}
