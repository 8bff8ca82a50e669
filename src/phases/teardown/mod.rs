//! `bookend teardown`: checks, guards, and then the stages in order.

#[path = "job.rs"]
mod hook;
mod next;

use std::{cell::Cell, collections::BTreeSet, time::Duration};

use tokio::time::Instant;

use self::hook::Mandate;
use crate::{
    lifecycle::{
        Context, closing,
        defaults::Owned,
        lock::Lock,
        preflight,
        record::Record,
        skip::{self, Skipped},
        stage::{Survey, Work},
    },
    plan::{GUARDS, OnFailure, Stage, Target, Verb, known, permissions::Needs},
    report::{Exit, Failure, Outcome, Report},
    safety::{
        contents::Contents,
        fields::{self, Checker, Use},
        guards, volumes,
    },
};

/// How long a teardown that is allowed to fail spends on finding out what it leaves.
const STOCKTAKING: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Options {
    pub dry_run: bool,
    pub timeout: Duration,
    pub rbac_wait: Duration,
    pub skip: Vec<String>,
    /// The hook's own Job.
    pub job: Option<String>,
    pub install_jobs: Vec<String>,
}

/// What the closing report has to know of a run, however it ended.
#[derive(Default)]
struct Course {
    skipped: Skipped,
    /// Whether no guard can object any more.
    cleared: Cell<bool>,
    contents: Contents,
    fields: Checker,
    /// Whether anything may have been changed.
    begun: bool,
}

/// The selectors that decide what `work` writes. Any stage may come to finalize a parent.
fn uses(cx: &Context, work: &Work<'_>) -> Vec<Use> {
    let finalizes = matches!(work.stage.verb(), Verb::Delete | Verb::Wait | Verb::Release);
    let parents = cx.plan.sidecar.parents.iter().filter(|_| finalizes).flat_map(fields::of_parent);
    fields::of_stage(work.stage).chain(parents).collect()
}

impl Course {
    async fn check_fields(&self, cx: &Context, record: &Record, uses: &[Use], stage: &str) -> Outcome {
        let checked = self.fields.require(&cx.cluster, &cx.plan.namespace, uses, &record.conditions).await;
        checked.map(drop).map_err(|failure| failure.in_stage(stage))
    }

    /// The guards against losing data, which no plan has to ask for and `--skip guards` leaves on.
    async fn check_losses(&self, cx: &Context, stages: &[&Work<'_>]) -> Outcome {
        let outcome = Failure::gather([self.contents.check(cx, stages).await, volumes::check(cx, stages).await]);
        self.cleared.set(outcome.is_ok());
        outcome
    }
}

pub async fn run(cx: &Context, options: &Options, signal: impl Future<Output = ()>) -> Report {
    cx.report_start(options.dry_run);
    let mut course = Course { cleared: cx.plan.teardown.guards().next().is_none().into(), ..Course::default() };
    let lock = Lock::new(cx);
    let work = lock.guard(cx, options.job.as_deref(), teardown(cx, options, &lock, &mut course));
    let outcome = closing::unless_interrupted(work, signal).await;
    lock.release(cx).await;
    let forgiven = outcome.is_some()
        && !lock.is_lost()
        && course.cleared.get()
        && cx.plan.teardown.on_failure == OnFailure::Continue;

    let mut report = closing::conclude(cx, outcome, options.timeout, options.dry_run);
    if !options.dry_run {
        if forgiven && matches!(report.summary.outcome, Exit::NotDone | Exit::NoAccess) {
            cx.reporter().warn("the teardown is not done, and the plan says to continue regardless");
            report.summary.exit_code = 0;
        }
        if !lock.is_lost() {
            report.summary.next = next::steps(cx, &report, &course);
            closing::preserve(cx, "Teardown", None, &report).await;
        }
    }
    report
}

async fn teardown(unhurried: &Context, options: &Options, lock: &Lock, course: &mut Course) -> Outcome {
    let cx = &unhurried.within(options.timeout);
    let (plan, stages) = (&cx.plan, cx.plan.stages());
    course.skipped = Skipped::new(&options.skip, &stages)?;
    let rbac_due = Instant::now() + options.rbac_wait;

    // What to skip and what was created are in the cluster, and decide which rights are needed.
    let mut needs = Needs::new(plan);
    needs.read_state();
    if let Some(job) = &options.job {
        needs.own(known::JOBS, Some(job.clone()), &["get"]);
    }
    if let Err(failure) = preflight::permissions(cx, &needs, rbac_due).await {
        add_guards(&mut needs, cx, &course.skipped);
        add_stages(&mut needs, &stages, &Owned::all(plan, &Record::default()), &course.skipped);
        return Err(preflight::permissions(cx, &needs, rbac_due).await.err().unwrap_or(failure));
    }
    let mandate = match &options.job {
        Some(job) => hook::mandate(cx, job, &options.install_jobs).await?,
        None => Mandate::Teardown,
    };
    if mandate == Mandate::Nothing {
        return Ok(());
    }
    let config_map = cx.retry(async || cx.plan_config_map().await).await?;
    course.skipped.add_annotated(config_map.as_ref(), &stages)?;
    let record = cx.retry(async || cx.record().read_or_do_without().await).await?;
    let defaults = Owned::all(plan, &record);
    let skipped = &course.skipped;
    let work: Vec<_> =
        stages.iter().map(|stage| Work::new(cx, stage, &defaults)).filter(|work| !work.is_void()).collect();
    let to_run: Vec<_> =
        work.iter().filter(|work| mandate == Mandate::Teardown && !skipped.contains(&work.stage.name)).collect();

    let guards = plan.teardown.guards().filter(|_| !skipped.contains(GUARDS));
    let selectors =
        to_run.iter().flat_map(|work| work.stage.selectors()).filter(|selector| selector.target() == Target::Objects);
    preflight::selectors_or_warn(cx, guards.chain(selectors)).await?;

    let guard_uses: Vec<_> = fields::of_guards(plan).filter(|_| !skipped.contains(GUARDS)).collect();
    course.check_fields(cx, &record, &guard_uses, GUARDS).await?;
    for work in &to_run {
        course.check_fields(cx, &record, &uses(cx, work), &work.stage.name).await?;
    }

    let mut needs = Needs::new(plan);
    add_guards(&mut needs, cx, skipped);
    if mandate == Mandate::Teardown {
        add_stages(&mut needs, &stages, &defaults, skipped);
    }
    let permitted = preflight::permissions(cx, &needs, if options.dry_run { Instant::now() } else { rbac_due }).await;
    // Even without the rights for the stages, the guards get their say: `onFailure: continue`
    // would otherwise let the uninstall go on past them.
    let guarded = guards::check(cx, skipped, &record.passed_guards()).await;
    course.cleared.set(guarded.is_ok());
    let passed = match (permitted, guarded) {
        (_, Err(refusal)) if refusal.exit == Exit::Refused => return Err(refusal),
        (Err(missing), Ok(passed)) if options.dry_run => {
            missing.problems.iter().for_each(|problem| _ = cx.reporter().warn(problem.to_string()));
            passed
        }
        (permitted, guarded) => permitted.and(guarded)?,
    };
    // A guard's kind may have come to be served only while the guard waited for it.
    course.check_fields(cx, &record, &guard_uses, GUARDS).await?;
    if mandate == Mandate::GuardsOnly {
        return Ok(());
    }
    course.check_losses(cx, &to_run).await?;

    if options.dry_run {
        return preview(cx, &work, skipped).await;
    }
    course.begun = true;
    let outcome = run_stages(cx, options, &work, course, lock, &record, &passed).await;
    match outcome {
        Err(failure) if plan.teardown.on_failure == OnFailure::Continue && !lock.is_lost() => {
            Err(take_stock(unhurried, &to_run, failure).await)
        }
        outcome => outcome,
    }
    .map_err(Failure::midway)
}

fn add_guards(needs: &mut Needs<'_>, cx: &Context, skipped: &Skipped) {
    for guard in cx.plan.teardown.guards().filter(|_| !skipped.contains(GUARDS)) {
        needs.on(guard, &["list"]);
    }
}

fn add_stages(needs: &mut Needs<'_>, stages: &[Stage], defaults: &[Owned], skipped: &Skipped) {
    let defaults: Vec<_> = defaults.iter().map(|owned| owned.selector.clone()).collect();
    for stage in stages.iter().filter(|stage| !skipped.contains(&stage.name)) {
        needs.stage(stage, &defaults);
    }
}

async fn preview(cx: &Context, work: &[Work<'_>], skipped: &Skipped) -> Outcome {
    for work in work.iter().filter(|work| !skip::announce(cx, skipped, &work.stage.name)) {
        work.preview(cx).await.map_err(|failure| failure.in_stage(&work.stage.name))?;
    }
    Ok(())
}

async fn run_stages(
    cx: &Context,
    options: &Options,
    work: &[Work<'_>],
    course: &Course,
    lock: &Lock,
    record: &Record,
    passed: &BTreeSet<String>,
) -> Outcome {
    let now = cx.cluster.now();
    let mark = async || {
        let marked =
            cx.retry(async || cx.record().try_update(|record| record.mark_teardown(now, passed)).await).await?;
        if marked {
            lock.expect_mark();
        }
        Outcome::Ok(marked)
    };
    if record.is_locked() {
        cx.cluster.await_fence().await?;
    }
    let mut marked = mark().await?;
    hook::end_installs(cx, &options.install_jobs).await;

    let mut done: Vec<&Work<'_>> = Vec::new();
    for work in work.iter().filter(|work| !skip::announce(cx, &course.skipped, &work.stage.name)) {
        if !done.is_empty() || record.is_locked() {
            // The last stage may have cleared a webhook that kept the mark out, and has given
            // users time to put new objects into what is about to be deleted.
            marked = marked || mark().await?;
            course.check_fields(cx, record, &uses(cx, work), &work.stage.name).await?;
            course.check_losses(cx, &[work]).await?;
        }
        work.run(cx).await?;
        if marked && work.stage.deletes_defaults() {
            // The hook has no right to look for these, so it must not be asked to again.
            let forget =
                |record: &mut Record| record.defaults.retain(|entry| entry.keep || !entry.is_dropped(&cx.plan));
            cx.retry(async || cx.record().try_update(forget).await).await?;
        }
        done.push(work);
    }
    recheck(cx, &done).await
}

/// Looks at every outcome once more, since something may have undone an early one meanwhile.
async fn recheck(cx: &Context, done: &[&Work<'_>]) -> Outcome {
    let surveys = done.iter().enumerate().filter_map(|(position, work)| {
        let later = done.get(position + 1..).unwrap_or_default();
        let patches_the_same = |later: &&Work<'_>| {
            later.stage.patch.iter().any(|theirs| work.stage.patch.iter().any(|ours| ours.resource == theirs.resource))
        };
        // A closing `release` has just listed all its objects to see its outcome.
        let is_fresh = later.is_empty() && work.stage.verb() == Verb::Release;
        let ends_servers = later.iter().any(|later| matches!(later.stage.verb(), Verb::Stop | Verb::Delete));
        let survey = if ends_servers { Survey::AfterItsServers } else { Survey::Again };
        (!is_fresh && !later.iter().any(patches_the_same)).then(|| work.survey(cx, survey))
    });
    Failure::gather(futures::future::join_all(surveys).await)
}

/// Adds what the stages after the failed one would have removed.
async fn take_stock(cx: &Context, work: &[&Work<'_>], mut failure: Failure) -> Failure {
    let cx = &cx.within(STOCKTAKING);
    let not_run = work.iter().skip_while(|work| Some(&work.stage.name) != failure.stage.as_ref()).skip(1);
    for left in futures::future::join_all(not_run.map(|work| work.survey(cx, Survey::First)))
        .await
        .into_iter()
        .filter_map(Result::err)
    {
        failure.merge(left);
    }
    failure
}
