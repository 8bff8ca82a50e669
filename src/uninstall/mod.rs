//! `bookend uninstall`: removes any Helm release, with no change to its chart.
//!
//! It drafts a plan from the very cluster, and runs that in two parts with Helm's own uninstall between them.

mod decide;
mod fates;
mod helms_part;
mod journal;
mod words;

use std::time::Duration;

use serde_json::json;

use self::{
    decide::{Decision, HELMS_PART},
    journal::{Journal, Proposal},
};
use crate::{
    attribution::operator::survey::Survey,
    cluster::{Cluster, Kind, Patch},
    draft,
    helm::{program::HelmProgram, release::Release},
    inventory::{
        reader::BestEffortReader,
        snapshot::{self, Snapshot},
    },
    phases::{Context, Launch, Phase, Runner},
    plan::{PlanOrigin, Resource, known, names},
    record::Record,
    report::{Action, Event, Exit, Failure, NextStep, ObjectRef, Outcome, Problem, truncate},
    rules,
    safety::fields::Checker,
};

pub struct Uninstall<'a> {
    pub cluster: &'a Cluster,
    pub helm: &'a HelmProgram,
    pub name: &'a str,
    pub purge: bool,
    pub unlock: bool,
    /// For the look, and for each of the two plans.
    pub timeout: Duration,
}

/// What is left to do.
pub struct Work {
    /// `None` once Helm has removed it.
    pub release: Option<Release>,
    /// The plan for before Helm's part.
    before: Option<Context>,
    orphaned: Vec<ObjectRef>,
    /// With the plan for after it. A release with a plan of its own has neither.
    journal: Option<(Journal, Context)>,
}

impl Work {
    pub fn has_own_plan(&self) -> bool {
        self.journal.is_none()
    }
}

impl Uninstall<'_> {
    pub fn question(&self) -> String {
        words::question(self.name, self.cluster.context())
    }

    /// Reads the cluster, and changes nothing. `since` is a snapshot from before the install.
    pub async fn look(&self, since: Option<Snapshot>) -> Outcome<Work> {
        let cluster = &self.cluster.within(self.timeout);
        self.helm.check().await?;
        let release = Release::find(cluster, self.name).await?;
        let has_begun = release.as_ref().is_none_or(|release| release.info.is_uninstalling());
        if has_begun && let Some(journal) = Journal::read(cluster, self.name).await? {
            if journal.purge != self.purge {
                return Err(words::other_purge(journal.purge));
            }
            cluster.reporter().note(words::RESUMING);
            let after = self.context(&journal.plan)?;
            return Ok(Work { release, before: None, orphaned: Vec::new(), journal: Some((journal, after)) });
        }
        let release = release.ok_or_else(|| Release::not_found(cluster, self.name))?;
        if release.info.is_pending() && !self.unlock {
            return Err(words::pending(&release));
        }
        if !release.teardown_hooks.is_empty() {
            let work = Work { release: Some(release), before: None, orphaned: Vec::new(), journal: None };
            return if self.purge { Err(words::purge_with_a_plan()) } else { Ok(work) };
        }
        if release.unread > 0 {
            return Err(words::unparsed(&release));
        }
        let since = match since {
            Some(since) => since,
            None => snapshot::as_of(cluster, release.installed).await?,
        };
        let reader = BestEffortReader::new(cluster);
        let survey = Survey::gather(&reader, release, Some(since)).await;
        let parts = draft::parts(&reader, &survey).await?;
        let now = survey.census.snapshot.as_ref().ok_or_else(|| words::unseen("anything"))?;
        if let Some(unseen) =
            [known::CLAIMS, known::SECRETS].into_iter().find(|it| !survey.has_seen_all(&Resource::known(it)))
        {
            return Err(words::unseen(unseen));
        }
        for unseen in reader.unseen() {
            cluster.reporter().emit(Event::Unseen(unseen));
        }
        let Decision { before, orphaned, journal } = decide::decide(&survey, now, parts, self.purge)?;
        let after = self.context(&journal.plan)?;
        Ok(Work {
            release: Some(survey.release),
            before: Some(self.context(&before)?),
            orphaned,
            journal: Some((journal, after)),
        })
    }

    fn context(&self, plan: &str) -> Outcome<Context> {
        let name = format!("uninstall-{}", truncate(&names::digest(self.name), 8));
        let origin = PlanOrigin { label: "the uninstall's plan", name: Some(&name) };
        let mut plan = rules::parse(plan.as_bytes(), origin).map_err(|errors| {
            Failure::new(Exit::NotDone, Problem::new(errors.first().map(ToString::to_string).unwrap_or_default()))
        })?;
        plan.name = name;
        plan.namespace = self.cluster.default_namespace().to_owned();
        let launch = Launch {
            release: None,
            revision: None,
            namespace: plan.namespace.clone(),
            plan_flags: Vec::new(),
            commands: self.cluster.commands().clone(),
        };
        Ok(Context::new(self.cluster.clone(), plan, launch))
    }

    async fn run_plan(&self, cx: &Context) -> Outcome {
        let cx = &cx.within(self.timeout);
        let stages = cx.plan.teardown.stages.iter().filter(|it| !(cx.is_dry_run() && HELMS_PART.contains(&&*it.name)));
        let fields = Checker::default();
        Runner::new(&cx.cluster, &cx.plan, &fields).run(Phase::of(cx, stages, &[]), &Record::default()).await
    }

    /// Takes the owners off `objects`, so that the garbage collector leaves them. No plan may do that.
    async fn orphan(&self, objects: &[ObjectRef]) -> Outcome {
        let cluster = &self.cluster.within(self.timeout);
        for ObjectRef { resource, namespace, name } in objects {
            let attempt = async || {
                let live = cluster.get(&Kind::Resource(resource.clone()), namespace.as_deref(), name).await?;
                let Some(live) = live.filter(|live| live.owners().next().is_some()) else { return Ok(()) };
                cluster.patch(&live, "orphan", Patch::Merge(json!({"metadata": {"ownerReferences": null}}))).await?;
                cluster.report(Action::Patched, live.reference(), Some(words::ORPHANED.into()));
                Ok(())
            };
            cluster.retry(attempt).await?;
        }
        Ok(())
    }

    /// Says what would be done. It fails as the real run's checks would.
    pub async fn show(&self, work: &Work, own_plan: Option<&Context>) -> Outcome {
        let reporter = self.cluster.reporter();
        for line in work.release.iter().flat_map(words::helms_part) {
            reporter.note(line);
        }
        if let Some(cx) = own_plan {
            reporter.note(words::BY_ITS_PLAN);
            return helms_part::tear_down(&cx.dry_run()).await;
        }
        let Some((journal, after)) = &work.journal else { return Ok(()) };
        let preview = async {
            for cx in work.before.iter().chain([after]) {
                self.run_plan(&cx.dry_run()).await?;
            }
            Outcome::Ok(())
        };
        let (outcome, changes) = reporter.condensed(preview).await;
        for line in words::preview(&changes).chain(journal.notes.iter().cloned()) {
            reporter.note(line);
        }
        for Proposal { why, resource, names, .. } in &journal.proposals {
            reporter.note(words::left(resource, names, why));
        }
        outcome
    }

    pub async fn run(&self, work: &Work, own_plan: Option<&Context>) -> Outcome {
        let cluster = self.cluster;
        if let Some(before) = &work.before {
            self.orphan(&work.orphaned).await?;
            self.run_plan(before).await?;
            // A StatefulSet takes its claims back until that plan has changed its policy.
            self.orphan(&work.orphaned).await?;
        }
        if let (Some((journal, after)), Some(_)) = (&work.journal, &work.before) {
            cluster.retry(async || journal.write(cluster, self.name, &after.plan).await).await?;
        }
        if let Some(release) = &work.release {
            let kept = work.journal.as_ref().map(|(journal, _)| journal.kept.clone()).unwrap_or_default();
            helms_part::run(cluster, self.helm, release, &kept, own_plan).await?;
            if Release::find(cluster, self.name).await?.is_some() {
                return Err(words::still_installed(self.name));
            }
        }
        if let Some((_, after)) = &work.journal {
            self.run_plan(after).await?;
            cluster.retry(async || after.store.remove().await).await?;
            cluster.retry(async || Journal::remove(cluster, self.name).await).await?;
        }
        Ok(())
    }

    /// The commands that delete what was left, as far as it is still there.
    pub async fn leftovers(&self, work: &Work) -> Vec<NextStep> {
        let mut steps = Vec::new();
        for Proposal { resource, namespace, names, .. } in work.journal.iter().flat_map(|(it, _)| &it.proposals) {
            let mut arguments = vec!["delete", resource];
            for name in names {
                if !matches!(self.cluster.get(&Kind::known(resource), namespace.as_deref(), name).await, Ok(None)) {
                    arguments.push(name);
                }
            }
            if arguments.len() > 2 {
                arguments.extend(namespace.iter().flat_map(|namespace| ["-n", namespace]));
                let command = self.cluster.commands().spell("kubectl", &arguments);
                steps.push(NextStep { to: words::delete_if_ours(resource), command });
            }
        }
        steps
    }

    /// The commands for a run that has failed.
    pub fn ways_forward(&self) -> Vec<NextStep> {
        let namespace = self.cluster.default_namespace();
        let mut again = vec!["uninstall", self.name, "-n", namespace];
        for (flag, is_given) in [("--purge", self.purge), ("--unlock", self.unlock)] {
            if is_given {
                again.push(flag);
            }
        }
        let step = |to: &str, arguments: &[&str]| NextStep {
            to: to.into(),
            command: self.cluster.commands().spell("bookend", arguments),
        };
        vec![step(words::SEE_WHY, &["why", "--release", self.name, "-n", namespace]), step(words::TRY_AGAIN, &again)]
    }
}
