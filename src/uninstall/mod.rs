//! `bookend uninstall`: removes any Helm release, with no change to its chart.
//!
//! It drafts a plan from the very cluster, and runs that in two parts with Helm's own uninstall between them.

mod anchor;
mod closing;
mod decide;
mod evidence;
mod fates;
mod finalizers;
mod helms_part;
mod journal;
mod leftovers;
mod plans;
mod preview;
mod purge;
mod request;
mod stages;
mod ways;
mod words;

use std::collections::BTreeSet;

pub use self::request::Uninstall;
use self::{decide::Decision, evidence::Evidence, fates::Fates, journal::Journal, plans::Plans};
use crate::{
    attribution::operator::survey::Survey,
    helm::release::{Release, Shipped},
    inventory::snapshot::{self, Snapshot},
    managed::crds::conversion,
    phases::Context,
    report::{Action, Failure, NextStep, ObjectRef, Outcome},
};

/// What is left to do.
pub struct Work {
    /// `None` once Helm has removed the release.
    evidence: Option<Evidence>,
    /// The plan for before Helm's part.
    before: Option<Context>,
    journal: Journal,
    after: Context,
}

impl Work {
    /// The release, if Helm has yet to uninstall it.
    pub fn release(&self) -> Option<&Release> {
        self.evidence.as_ref().map(|it| &it.survey.release).filter(|release| !release.info.is_uninstalled())
    }
}

impl Uninstall<'_> {
    pub fn question(&self) -> String {
        words::question(self.name, self.cluster.context())
    }

    fn plans(&self) -> Plans<'_> {
        Plans { cluster: self.cluster, release: self.name, purge: self.purge, timeout: self.timeout }
    }

    /// Reads the cluster, and changes nothing. `since` is a snapshot from before the install.
    pub async fn look(&self, since: Option<Snapshot>) -> Outcome<Work> {
        let cluster = &self.cluster.within(self.timeout);
        self.helm.check().await?;
        let earlier = Journal::read(cluster, self.name).await?;
        let Some(release) = Release::find_in_any_state(cluster, self.name).await? else {
            let journal = earlier.ok_or_else(|| Release::not_found(cluster, self.name))?;
            cluster.reporter().note(words::RESUMING);
            closing::read_as_stored(cluster, &journal).await?;
            return Ok(Work { evidence: None, before: None, after: self.plans().parse(&journal.plan)?, journal });
        };
        if release.info.is_pending() && !self.unlock {
            return Err(words::pending(&release));
        }
        if !release.info.is_uninstalled() {
            self.helm.check_uninstall(cluster, &release).await?;
        }
        let evidence = Evidence::gather(cluster, release, since).await?;
        let Survey { release, operator, .. } = &evidence.survey;
        if let Some(workload) = operator.main().filter(|_| release.info.is_uninstalled() && earlier.is_none()) {
            return Err(words::restored(workload.object()));
        }
        let Decision { before, journal } = decide::decide(&evidence, self.purge)?;
        let journal = journal.in_view_of(earlier, release);
        closing::read_as_stored(cluster, &journal).await?;
        let (before, after) = (self.plans().parse(&before)?, self.plans().parse(&journal.plan)?);
        Ok(Work { evidence: Some(evidence), before: Some(before), journal, after })
    }

    /// Says what would be done. It fails as the real run's checks would.
    pub async fn show(&self, work: &Work, own_plan: Option<&Context>) -> Outcome {
        let reporter = self.cluster.reporter();
        let plans = self.plans();
        for line in work.evidence.iter().flat_map(|evidence| preview::what_goes(evidence, self.purge)) {
            reporter.note(line);
        }
        if self.purge && !work.journal.purged.is_empty() {
            let is_at_work = work.evidence.as_ref().is_some_and(|evidence| evidence.is_at_work);
            work.journal.purged.iter().for_each(|line| reporter.note(line));
            reporter.note(if is_at_work { preview::CLEAN_UP } else { preview::NO_CLEAN_UP });
        }
        let preview = async {
            if let Some(cx) = own_plan {
                plans.condensed(helms_part::tear_down(&cx.dry_run())).await?;
            }
            let all: Vec<_> = work.before.iter().chain([&work.after]).collect();
            plans.check_rights(&all).await?;
            plans.preview(&all).await
        };
        let outcome = preview.await;
        for line in work.evidence.iter().flat_map(|evidence| preview::what_stays(evidence, self.purge)) {
            reporter.note(line);
        }
        for line in
            work.journal.proposals.iter().map(preview::left).chain(work.journal.doubtful.iter().map(preview::doubt))
        {
            reporter.note(line);
        }
        outcome
    }

    pub async fn run(&self, work: &mut Work, own_plan: Option<&Context>) -> Outcome {
        let (cluster, plans) = (self.cluster, self.plans());
        let mut by_helm = Ok(());
        if let (Some(evidence), Some(before)) = (&work.evidence, &work.before) {
            let kept = match self.prepare(evidence, before, &mut work.journal).await {
                Ok(kept) => Vec::from_iter(kept),
                Err(failure) => return Err(merged(failure, self.back_out(evidence, before, &work.journal).await)),
            };
            by_helm = helms_part::run(cluster, self.helm, &evidence.survey.release, &kept, own_plan).await;
            // Helm also fails for a post-delete hook, and has then removed the release.
            if Release::find(cluster, self.name).await?.is_some() {
                let failure = by_helm.err().unwrap_or_else(|| words::still_installed(self.name));
                return Err(merged(failure, self.back_out(evidence, before, &work.journal).await));
            }
            if Release::find_in_any_state(cluster, self.name).await?.is_none() {
                cluster.report(Action::Deleted, evidence.survey.release.record(), Some(words::RECORDS.into()));
            }
        }
        plans.finish(&work.after, by_helm.is_ok()).await.map_err(|failure| merged(failure, by_helm.clone()))?;
        let cluster = &cluster.within(self.timeout);
        let verified = plans.condensed(closing::close(cluster, &work.journal, self.purge)).await?;
        cluster.retry(async || work.after.store.remove().await).await?;
        cluster.retry(async || Journal::remove(cluster, self.name).await).await?;
        Failure::gather([by_helm, verified])
    }

    /// Does what needs the operator alive. Returns the templates that Helm has to keep.
    async fn prepare(
        &self,
        evidence: &Evidence,
        before: &Context,
        journal: &mut Journal,
    ) -> Outcome<BTreeSet<Shipped>> {
        let (cluster, plans) = (&self.cluster.within(self.timeout), self.plans());
        plans.run(before, |stage| stage == stages::DEAD_WEBHOOKS).await?;
        let mut kept = self.protect(evidence, before, journal).await?;
        let changes = cluster.reporter().changes();
        plans.run(before, |stage| stage != stages::DEAD_WEBHOOKS).await?;
        let cluster = &self.cluster.within(self.timeout);
        for crd in journal.converted.iter().filter(|_| evidence.is_at_work) {
            plans.condensed(conversion::do_without_webhook(cluster, crd)).await?;
        }
        closing::read_as_stored(cluster, journal).await?;
        if cluster.reporter().changes() > changes {
            kept = self.protect(evidence, before, journal).await?;
        }
        Ok(kept)
    }

    /// Looks afresh for data that would go with the release, anchors it, and stores the journal.
    ///
    /// Returns the templates that Helm has to keep.
    async fn protect(&self, evidence: &Evidence, cx: &Context, journal: &mut Journal) -> Outcome<BTreeSet<Shipped>> {
        let cluster = &self.cluster.within(self.timeout);
        let mut tried = BTreeSet::<ObjectRef>::new();
        loop {
            let now = snapshot::take(cluster).await?;
            evidence::require_data_kinds(&now)?;
            let fates = Fates::of(evidence, &now, self.purge);
            let reowned: Vec<_> =
                journal.anchored.iter().filter(|it| fates.has_an_owner_that_stays(&now, it)).cloned().collect();
            self.plans().condensed(anchor::remove(cluster, &reowned)).await?;
            journal.anchored.retain(|it| !reowned.contains(it));
            journal.anchored.extend(fates.rescued.iter().map(|entry| entry.reference()));
            cluster.retry(async || journal.write(cluster, self.name, &cx.plan).await).await?;
            let loose = anchor::still_loose(fates.unanchored(), &mut tried)?;
            if loose.is_empty() {
                return Ok(fates.kept_from_helm);
            }
            self.plans().condensed(anchor::set(cluster, &loose)).await?;
        }
    }

    /// For a release that is still there. It may yet be rolled back, or be uninstalled by Helm alone.
    async fn back_out(&self, evidence: &Evidence, cx: &Context, journal: &Journal) -> Outcome {
        let cluster = &self.cluster.within(self.timeout);
        let now = snapshot::take(cluster).await?;
        if Fates::of(evidence, &now, self.purge).witnesses() < journal.witnesses {
            return Ok(());
        }
        self.plans().rearm(cx).await?;
        if journal.anchored.is_empty() {
            cluster.retry(async || Journal::remove(cluster, self.name).await).await?;
        }
        Ok(())
    }

    /// The commands for what was left, as far as it is still there.
    pub async fn leftovers(&self, work: &Work) -> Vec<NextStep> {
        closing::commands(self.cluster, &work.journal).await
    }

    /// The commands for a run that has failed.
    pub async fn ways_forward(&self, work: &Work, failure: &Failure) -> Vec<NextStep> {
        ways::after(self, work.evidence.as_ref(), &work.journal, failure).await
    }
}

fn merged(mut failure: Failure, other: Outcome) -> Failure {
    other.err().into_iter().for_each(|other| failure.merge(other));
    failure
}
