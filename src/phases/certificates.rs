//! What `prepare` and `install` do about the plan's certificates.

use std::time::Duration;

use futures::future::join_all;

use super::{Context, Options};
use crate::{
    cluster::{Backoff, Cluster},
    kubernetes::tls,
    managed::certificates::{Keeper, Rest, Status, Terms},
    plan::{DefaultObject, Mode, Plan, known},
    report::{Action, Event, Exit, Failure, ObjectRef, Outcome, Problem},
};

pub struct Certificates<'a> {
    plan: &'a Plan,
    terms: Terms,
    keepers: Vec<Keeper<'a>>,
}

impl<'a> Certificates<'a> {
    pub async fn for_prepare(cx: &'a Context, options: &Options) -> Self {
        Self::new(&cx.plan, Terms { has_sidecar: has_sidecar(cx, options).await, mode: Mode::Prepare })
    }

    pub async fn for_install(cx: &'a Context, options: &Options) -> Self {
        Self::new(&cx.plan, Terms { has_sidecar: has_sidecar(cx, options).await, mode: Mode::Install })
    }

    fn new(plan: &'a Plan, terms: Terms) -> Self {
        Self { plan, terms, keepers: plan.certificates.iter().map(|entry| Keeper::new(plan, entry, terms)).collect() }
    }

    /// Refuses a Secret that cannot be used, and is not to be mended.
    pub async fn check(&self, cluster: &Cluster) -> Outcome {
        Failure::gather(join_all(self.keepers.iter().map(|keeper| keeper.check(cluster))).await)
    }

    /// Sees a sound certificate into each Secret, and its CA into the targets that are there.
    pub async fn issue(&self, cluster: &Cluster) -> Outcome {
        let issue = async |keeper| {
            let status = settle(cluster, keeper, |_| false).await?;
            self.describe(cluster, keeper, &status);
            // The check has refused this already, unless it is a rollback, which it must not hold up.
            if let Err(failure) = keeper.usable(&status.rest, Exit::NotDone) {
                cluster.reporter().warn_of(&failure);
            }
            Ok(())
        };
        Failure::gather(join_all(self.keepers.iter().map(issue)).await)
    }

    /// The same, and it waits for every target but those that the install is yet to create.
    pub async fn inject(&self, cluster: &Cluster) -> Outcome {
        let is_default = |target: &ObjectRef| {
            let mut defaults = self.plan.defaults.iter();
            defaults.any(|it| it.selector().resource == target.resource && it.object.name() == target.name)
        };
        let inject = async |keeper| {
            let status = settle(cluster, keeper, |target| !is_default(target)).await?;
            self.describe(cluster, keeper, &status);
            keeper.usable(&status.rest, Exit::NotDone)
        };
        Failure::gather(join_all(self.keepers.iter().map(inject)).await)
    }

    /// Gives the CA to a default that has just been created, if it is a target.
    pub async fn inject_default(&self, cluster: &Cluster, default: &DefaultObject) -> Outcome {
        for (keeper, entry) in self.keepers.iter().zip(&self.plan.certificates) {
            if entry.injects(&default.selector().resource, default.object.name()) && !cluster.is_dry_run() {
                settle(cluster, keeper, |_| false).await?;
            }
        }
        Ok(())
    }

    fn describe(&self, cluster: &Cluster, keeper: &Keeper<'_>, status: &Status) {
        let reporter = cluster.reporter();
        reporter.warn_of_each(&status.warnings);
        let Some(end) = keeper.end() else { return };
        let renewer = if self.terms.has_sidecar { "the sidecar" } else { "an upgrade" };
        let outlook = match &status.rest {
            Rest::Until(due) if self.terms.has_sidecar => format!("The sidecar renews it on {}", tls::date(*due)),
            Rest::Until(due) => format!("With no sidecar, only an upgrade after {} renews it", tls::date(*due)),
            Rest::OtherKeys(_) => return,
            Rest::NotOurs(..) => "It is not this plan's, so its owner has to renew it".to_owned(),
            Rest::Settling(_) | Rest::Mounting | Rest::Loading(_) | Rest::Rolling(_) => {
                format!(
                    "The old CA stays until the servers have had time to load the new one, and then {renewer} drops it"
                )
            }
        };
        reporter.note(format!("the certificate in {} ends on {}. {outlook}", status.secret, tls::date(end)));
    }
}

/// Puts the plan's Secrets on the record, so that they are named even if this upgrade fails and is undone.
pub async fn note(cx: &Context) -> Outcome {
    let secrets = || cx.plan.certificates.iter().map(|entry| entry.secret.clone());
    if !cx.plan.certificates.is_empty() {
        cx.cluster.retry(async || cx.store.try_update(|record| record.certificates.extend(secrets())).await).await?;
    }
    Ok(())
}

/// The chart tells its Jobs, which run before any sidecar does. A run by hand looks for the sidecar's Lease.
async fn has_sidecar(cx: &Context, options: &Options) -> bool {
    if options.job.is_some() || cx.plan.certificates.is_empty() {
        return options.has_sidecar;
    }
    matches!(cx.store.neighbour(known::LEASES, &cx.plan.lease_name()).await, Ok(Some(_)))
}

/// Takes every step, and waits only for a swap, for the pods after a rename, and for the targets that `is_awaited` picks.
async fn settle(cluster: &Cluster, keeper: &Keeper<'_>, is_awaited: impl Fn(&ObjectRef) -> bool) -> Outcome<Status> {
    if cluster.is_dry_run() {
        let status = keeper.preview(cluster).await?;
        for target in status.missing_targets.iter().filter(|target| is_awaited(target)) {
            cluster.report(Action::Awaited, target.clone(), Some("to give it the CA".into()));
        }
        return Ok(status);
    }
    let mut backoff = Backoff::up_to(Duration::from_millis(500));
    let progress = cluster.reporter().progress();
    let mut obstacle: Option<Problem> = None;
    loop {
        let status = match keeper.advance(cluster, async || Ok(true)).await {
            Ok(Some(status)) => status,
            Ok(None) => continue,
            Err(failure) if cluster.is_out_of_time() => {
                return Err(obstacle.map_or(failure, |problem| Failure::new(Exit::NotDone, problem)));
            }
            Err(failure) => return Err(failure),
        };
        let missing = status.missing_targets.iter().find(|target| is_awaited(target));
        let (awaited, problem) = match (&status.rest, missing) {
            (Rest::Settling(_), _) => (
                "the API servers to see the new CA".to_owned(),
                Problem::about(status.secret, "time ran out in a renewal, which the next run goes on with"),
            ),
            (Rest::Mounting, _) => (
                "the pods to get the certificate for the Service's new name".to_owned(),
                Problem::about(status.secret, "time ran out before the pods can have its new certificate"),
            ),
            (Rest::NotOurs(_, Some(_)) | Rest::OtherKeys(_), _) | (_, None) => return Ok(status),
            (_, Some(target)) => (
                format!("{target} to be created"),
                Problem::about(target.clone(), "is not there to be given the CA").advise(
                    "Check its name in `inject`. If the operator creates it, see that the operator is running.",
                ),
            ),
        };
        if obstacle.as_ref() != Some(&problem) {
            cluster.reporter().emit(Event::Progress { done: 0, total: 0, waiting_for: Some(awaited.clone()) });
            progress.waiting_for(Some(awaited));
        }
        if !backoff.pause(cluster).await {
            return Err(Failure::new(Exit::NotDone, problem));
        }
        obstacle = Some(problem);
    }
}
