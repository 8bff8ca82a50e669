//! `bookend upgrade`: upgrades any Helm release with its CRDs, once a check has found that safe.
//!
//! Helm renders and upgrades. `check` holds what it has rendered against the cluster, and `steps` are the
//! few changes that Helm would not make. The CRDs are checked and applied by the rules of `prepare`.

mod check;
mod crds;
mod deletions;
mod dependents;
mod findings;
mod holdings;
mod objects;
mod own_plan;
mod refusals;
mod scene;
mod steps;
mod stored;
mod validity;
mod words;
mod writes;

use futures::FutureExt;

pub use self::{
    check::{Checked, Options},
    own_plan::crds_of_plans,
};
use self::{crds::Turn, findings::Remedy, steps::Remainders};
use crate::{
    cluster::Cluster,
    helm::{history::History, upgrade::HelmUpgrade},
    phases,
    report::{Action, NextStep, Outcome, shell},
    why,
};

pub struct Upgrade<'a> {
    pub helm: HelmUpgrade<'a>,
    pub options: Options,
    /// bookend's own arguments, for a command that does the same.
    pub command: Vec<String>,
}

/// For work that has nothing to finish up.
pub async fn unless<T>(signal: impl Future<Output = ()>, work: impl Future<Output = Outcome<T>>) -> Outcome<T> {
    tokio::select! {
        biased;
        () = signal => Err(phases::interrupted()),
        outcome = work => outcome,
    }
}

impl Upgrade<'_> {
    fn cluster(&self) -> Cluster {
        self.helm.cluster.within(self.options.timeout)
    }

    /// Reads the cluster, and changes nothing.
    pub async fn check(&self) -> Outcome<Checked<'_>> {
        Box::pin(Checked::new(&self.helm, &self.options)).await
    }

    /// Says what would be done and what could not be checked. It fails if anything stands in the way.
    pub async fn show(&self, checked: &mut Checked<'_>) -> Outcome {
        let cluster = &checked.scene.cluster;
        cluster.reporter().note(words::headline(checked.scene.history.as_ref(), &checked.scene.new));
        for (action, object, detail) in checked.changes() {
            cluster.report(action, object, Some(detail));
        }
        cluster.reporter().warn_of_each(self.options.dropped.iter().map(words::accepted_loss));
        if !checked.findings.deleted.is_empty() {
            cluster.reporter().note(words::helm_deletes(&checked.findings.deleted));
        }
        Box::pin(checked.scene.plans.rehearse(&mut checked.findings)).await;
        checked.findings.report_unchecked(cluster.reporter());
        checked.findings.verdict()
    }

    pub fn question(&self, checked: &Checked<'_>) -> String {
        words::question(self.helm.name, self.helm.cluster.context(), &Vec::from_iter(checked.findings.migrate.keys()))
    }

    /// Checks once more, since an answer can take any time.
    pub async fn check_again(&self, shown: Checked<'_>) -> Outcome<Checked<'_>> {
        let agreed = shown.agreed();
        drop(shown);
        let checked = self.check().await?;
        checked.findings.verdict()?;
        if checked.agreed() == agreed { Ok(checked) } else { Err(words::changed_meanwhile()) }
    }

    /// Returns the outcome, and the commands to run next.
    pub async fn run(&self, checked: &Checked<'_>, signal: impl Future<Output = ()>) -> (Outcome, Vec<NextStep>) {
        let signal = signal.shared();
        let mut remainders = Remainders::new();
        let mut next = Vec::new();
        let prepared = unless(signal.clone(), self.prepare(checked, &mut remainders, &mut next)).await;
        let (mut failure, is_as_before) = match prepared {
            Err(failure) => (failure, true),
            Ok(again) => {
                let latest = again.as_ref().unwrap_or(checked);
                match self.call_helm(latest, signal.clone()).await {
                    Ok(()) => {
                        let finish = async { steps::finish_crds(&self.cluster(), checked, &remainders).await };
                        let outcome = unless(signal, finish).await;
                        next.extend(outcome.is_err().then(|| self.again(words::TO_FINISH, &[], &[])));
                        let arguments = ["get", "notes", self.helm.name, "-n", self.helm.cluster.default_namespace()];
                        let command = self.helm.cluster.commands().spell("helm", &arguments);
                        next.extend(
                            latest.scene.new.has_notes.then(|| NextStep { to: words::READ_THE_NOTES.into(), command }),
                        );
                        return (outcome, next);
                    }
                    Err(failure) => {
                        next = self.explain().await;
                        (failure, self.history().await.ok().flatten().is_none_or(|it| it.latest.is_deployed()))
                    }
                }
            }
        };
        if let Err(more) = steps::call_off(&self.cluster(), &remainders, is_as_before).await {
            failure.merge(more);
        }
        if next.is_empty() {
            next.push(self.again(words::TO_TRY_AGAIN, &[], &[]));
        }
        (Err(failure), next)
    }

    /// Does all that comes before Helm. Returns a second check where the CRDs have changed, since the chart
    /// may then render otherwise, and the API server can judge the objects of the new kinds.
    async fn prepare(
        &self,
        checked: &Checked<'_>,
        remainders: &mut Remainders,
        next: &mut Vec<NextStep>,
    ) -> Outcome<Option<Checked<'_>>> {
        let cluster = &self.cluster();
        steps::unlock(cluster, checked).await?;
        steps::keep(cluster, checked).await?;
        steps::migrate(cluster, checked).await?;
        steps::apply_crds(cluster, checked, remainders).await?;
        let has_new_crds = checked.incoming.iter().any(|crd| crd.turn == Turn::BeforeHelm && crd.changes());
        // A migration takes its time, and an unlock changes the record that a mend starts from.
        if !has_new_crds && !checked.is_locked() && checked.findings.migrate.is_empty() {
            return steps::mend(cluster, checked).await.map(|()| None);
        }
        let again = self.check().await?;
        if let Err(refusal) = again.findings.verdict() {
            *next = self.remedies(&again);
            return Err(refusal);
        }
        if again.scene.new.values_digest != checked.scene.new.values_digest || again.revision() != checked.revision() {
            return Err(words::changed_meanwhile());
        }
        let cluster = &self.cluster();
        steps::keep(cluster, &again).await?;
        steps::mend(cluster, &again).await?;
        Ok(Some(again))
    }

    async fn history(&self) -> Outcome<Option<History>> {
        History::read(&self.cluster(), self.helm.name, self.helm.cluster.default_namespace()).await
    }

    async fn call_helm(&self, checked: &Checked<'_>, signal: impl Future<Output = ()>) -> Outcome {
        let scene = &checked.scene;
        let signal = signal.shared();
        let status = self.helm.run(scene.history.as_ref(), &scene.new, signal.clone()).await?;
        if !status.success() {
            self.finish_the_rollback(checked, signal).await?;
            return Err(words::helm_failed(status));
        }
        let is_upgraded = |it: &History| it.latest.is_deployed() && Some(it.latest.version) > checked.revision();
        let history = self.history().await?.filter(is_upgraded).ok_or_else(words::not_upgraded)?;
        self.helm.cluster.report(Action::Created, history.record.reference(), Some(words::deployed(&history.latest)));
        Ok(())
    }

    /// Helm cannot go back to an object that is there and that the latest revision lacks. After one try it can.
    async fn finish_the_rollback(&self, checked: &Checked<'_>, signal: impl Future<Output = ()>) -> Outcome {
        let scene = &checked.scene;
        let Some(history) = self.history().await?.filter(|_| scene.is_atomic() && !checked.findings.keep.is_empty())
        else {
            return Ok(());
        };
        // The failed upgrade is one revision, and the failed rollback the next.
        let has_tried = |before: &&History| {
            before.latest.is_deployed()
                && history.latest.version > before.latest.version + 1
                && !history.latest.is_deployed()
        };
        let Some(before) = scene.history.as_ref().filter(has_tried) else { return Ok(()) };
        self.helm.cluster.reporter().note(words::ROLLING_BACK_AGAIN);
        self.helm.roll_back(before, &scene.new, signal).await.map(drop)
    }

    /// Says what `why --release` would, and returns its ways forward.
    async fn explain(&self) -> Vec<NextStep> {
        let options = why::Options { question: why::Question::Release(self.helm.name.into()), print_plan: false };
        Box::pin(why::run(&self.cluster(), &options)).await.unwrap_or_default()
    }

    fn again(&self, to: &str, flags: &[&str], helm_flags: &[&str]) -> NextStep {
        let own: Vec<_> = self.command.iter().map(String::as_str).chain(flags.iter().copied()).collect();
        self.spell(to, &own, helm_flags)
    }

    fn spell(&self, to: &str, own: &[&str], helm_flags: &[&str]) -> NextStep {
        let mut command = self.helm.cluster.commands().spell("bookend", own);
        let given = self.helm.arguments.printable();
        let for_helm: Vec<_> = given.iter().map(String::as_str).chain(helm_flags.iter().copied()).collect();
        if !for_helm.is_empty() {
            command = format!("{command} -- {}", shell(for_helm));
        }
        NextStep { to: to.into(), command }
    }

    /// After a dry run that has passed: the real run, if no other installer would do.
    pub fn real_run(&self, checked: &Checked<'_>) -> Vec<NextStep> {
        let mut steps = Vec::new();
        if checked.needs_bookend() {
            let command = self.command.iter().map(String::as_str).filter(|word| *word != "--dry-run");
            steps.push(self.spell(words::ONLY_WITH_BOOKEND, &command.collect::<Vec<_>>(), &[]));
        }
        steps
    }

    /// The commands that clear the refusals. All the flags go into one, since each alone would be refused.
    pub fn remedies(&self, checked: &Checked<'_>) -> Vec<NextStep> {
        let mut steps = Vec::new();
        let mut purposes = Vec::new();
        let mut flags = Vec::new();
        let mut helm_flags = Vec::new();
        for remedy in &checked.findings.remedies {
            match remedy {
                Remedy::Kubectl { to, arguments } => {
                    let command = self.helm.cluster.commands().spell("kubectl", arguments);
                    steps.push(NextStep { to: to.clone(), command });
                }
                Remedy::Flag { to, flag } => {
                    purposes.push(*to);
                    flags.push(*flag);
                }
                Remedy::HelmFlag { to, flag } => {
                    purposes.push(*to);
                    helm_flags.push(*flag);
                }
            }
        }
        if !purposes.is_empty() {
            steps.push(self.again(&purposes.join(", and to "), &flags, &helm_flags));
        }
        steps
    }
}
