//! Has the one runner carry out the uninstall's plans, or a part of one.

use std::time::Duration;

use futures::future::join_all;
use tokio::time::Instant;

use super::{stages, words};
use crate::{
    cluster::{Bounds, Cluster, Kind, Query},
    engine::undo,
    phases::{Context, Launch, Phase, Runner},
    plan::{PlanOrigin, Stage, Verb, names},
    record::Record,
    report::{Exit, Failure, Outcome, Problem, truncate},
    rules::{self, Needs},
    safety::{fields::Checker, preflight},
};

fn is_release(stages: &[Stage]) -> bool {
    stages.iter().all(|stage| stage.verb() == Verb::Release)
}

pub struct Plans<'a> {
    pub cluster: &'a Cluster,
    pub release: &'a str,
    /// Without it, the stages of a purge are left out.
    pub purge: bool,
    pub timeout: Duration,
}

impl Plans<'_> {
    pub fn parse(&self, plan: &str) -> Outcome<Context> {
        let name = format!("uninstall-{}", truncate(&names::digest(self.release), 8));
        let origin = PlanOrigin { label: "the uninstall's plan", name: Some(&name) };
        let mut plan = rules::parse(plan.as_bytes(), origin).map_err(|errors| {
            Failure::new(Exit::NotDone, Problem::new(errors.first().map(ToString::to_string).unwrap_or_default()))
        })?;
        plan.name = name;
        plan.namespace = self.cluster.default_namespace().to_owned();
        plan.teardown.stages.retain(|stage| self.purge || !stage.name.starts_with(stages::PURGE));
        let launch = Launch {
            release: None,
            revision: None,
            namespace: plan.namespace.clone(),
            plan_flags: Vec::new(),
            commands: self.cluster.commands().clone(),
        };
        Ok(Context::new(self.cluster.clone(), plan, launch))
    }

    /// Says in one line for each kind what `work` has done to objects.
    pub async fn condensed<T>(&self, work: impl Future<Output = T>) -> T {
        let reporter = self.cluster.reporter();
        let (result, changes) = reporter.condensed(work).await;
        for line in words::changes(&changes) {
            reporter.note(line);
        }
        result
    }

    async fn run_stages(&self, cx: &Context, stages: impl IntoIterator<Item = &Stage>) -> Outcome {
        let cx = &cx.within(self.timeout);
        // The chart's own plan has bounds of its own.
        cx.cluster.confine(Bounds::default());
        let (fields, stages) = (Checker::default(), Vec::from_iter(stages));
        let outcome =
            Runner::new(&cx.cluster, &cx.plan, &fields).run(Phase::of(cx, stages, &[]), &Record::default()).await;
        // The runner's advice is for the author of a plan.
        let plain = |problem| Problem { advice: None, ..problem };
        outcome.map_err(|failure| Failure { problems: failure.problems.into_iter().map(plain).collect(), ..failure })
    }

    /// Runs the stages whose names it `picks`.
    pub async fn run(&self, cx: &Context, picks: impl Fn(&str) -> bool) -> Outcome {
        self.condensed(self.run_stages(cx, cx.plan.teardown.stages.iter().filter(|it| picks(&it.name)))).await
    }

    pub async fn preview(&self, plans: &[&Context]) -> Outcome {
        let is_shown = |stage: &&Stage| stage.verb() != Verb::Wait && !stages::UNPREVIEWED.contains(&&*stage.name);
        let all = async {
            for cx in plans {
                self.run_stages(&cx.dry_run(), cx.plan.teardown.stages.iter().filter(is_shown)).await?;
            }
            Ok(())
        };
        self.condensed(all).await
    }

    /// A right that is missing after Helm's part would leave finalizers with no controller.
    pub async fn check_rights(&self, plans: &[&Context]) -> Outcome {
        let cluster = &self.cluster.within(self.timeout);
        if cluster.may_do_anything().await? {
            return Ok(());
        }
        for cx in plans {
            let mut needs = Needs::new(&cx.plan);
            for stage in cx.plan.teardown.stages.iter().filter(|stage| !stage.optional) {
                needs.stage(stage, &[]);
            }
            preflight::permissions(cluster, &needs, Instant::now()).await?;
        }
        Ok(())
    }

    /// Runs the plan for after Helm's part. A hook that has failed stays, for its log.
    pub async fn finish(&self, cx: &Context, has_helm_succeeded: bool) -> Outcome {
        let stages = &cx.plan.teardown.stages;
        let last = stages.iter().position(|it| stages::CRDS.contains(&&*it.name) || it.name == stages::NAMESPACES);
        let (first, containers) = stages.split_at(last.unwrap_or(stages.len()));
        let all = async {
            let is_due = |stage: &&Stage| has_helm_succeeded || !stages::HOOKS.contains(&&*stage.name);
            for stages in first.chunk_by(|a, b| a.verb() != Verb::Release && b.verb() != Verb::Release) {
                match self.run_stages(cx, stages.iter().filter(is_due)).await {
                    // The operator's pods are gone, so a finalizer that comes back has another controller.
                    Err(failure) if is_release(stages) && failure.problems.iter().all(|it| it.is_contested) => {
                        self.cluster.reporter().note(words::still_honoured(&failure));
                    }
                    outcome => outcome?,
                }
            }
            for stage in containers {
                self.delete_if_empty(cx, stage).await?;
            }
            Ok(())
        };
        self.condensed(all).await
    }

    /// Each selector of `stage` names one CRD or namespace. The runner refuses one that still holds something.
    async fn delete_if_empty(&self, cx: &Context, stage: &Stage) -> Outcome {
        let mut batches = Vec::from_iter(stage.delete.iter().map(|selector| vec![selector.clone()]));
        if stage.name != stages::NAMESPACES {
            let is_in_use =
                join_all(stage.delete.iter().flat_map(|it| &it.names).map(|kind| self.has_objects(kind))).await;
            batches = vec![
                stage.delete.iter().zip(is_in_use).filter(|(_, is_in_use)| !is_in_use).map(|it| it.0.clone()).collect(),
            ];
        }
        for delete in batches.into_iter().filter(|batch| !batch.is_empty()) {
            match self.run_stages(cx, [&Stage { delete, ..stage.clone() }]).await {
                Err(refusal) if refusal.exit == Exit::Refused => {
                    self.cluster.reporter().note(words::not_empty(&refusal))
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }

    /// A kind that cannot be read may have some.
    async fn has_objects(&self, kind: &str) -> bool {
        let (cluster, query) = (self.cluster.within(self.timeout), Query::all(Kind::known(kind), None));
        !matches!(async { cluster.list(&query).await?.next().await }.await, Ok(None))
    }

    /// Arms the webhooks again, for a release that is still there.
    pub async fn rearm(&self, cx: &Context) -> Outcome {
        let Context { cluster, store, .. } = &cx.within(self.timeout);
        let replaced = cluster.retry(async || store.replaced().await).await?;
        self.condensed(undo::restore(cluster, store, &replaced)).await?;
        Ok(cluster.retry(async || store.remove().await).await?)
    }
}
