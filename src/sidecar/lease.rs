//! One writer among replicas. A replica whose plan is the installed one gets the Lease from one
//! whose plan is not, so an upgrade does not have to wait for the old pod to go.

use std::{cell::RefCell, convert::Infallible, time::Duration};

use futures::FutureExt;
use serde_json::{Value, json};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, sleep_until},
};

use super::{forever::together, metrics::Health};
use crate::{
    cluster::{Cluster, ErrorKind, Kind, Object, Patch, Query, Result},
    plan::{Plan, PlanOrigin, known, names},
    record::Store,
    rules,
};

/// A holder stops writing well before the others may take over, as in client-go.
const RENEW_INTERVAL: Duration = Duration::from_secs(3);
const VALIDITY: Duration = Duration::from_secs(10);
const DURATION: Duration = Duration::from_secs(15);
/// How long an outdated replica leaves the Lease for a current one that may be restarting.
const DEFERENCE: Duration = Duration::from_secs(60);
const RELEASE_TIMEOUT: Duration = Duration::from_secs(1);

/// The digest of the plan of the last holder.
const PLAN_ANNOTATION: &str = "bookend.dev/plan-digest";
/// The replica that asks for the Lease.
const SUCCESSOR_ANNOTATION: &str = "bookend.dev/successor";

#[derive(Clone, Copy, Debug, PartialEq)]
enum PlanStatus {
    /// Same plan as the last holder's, or no telling which of the two is installed.
    Peer,
    Current,
    Outdated,
}

#[derive(Debug, PartialEq)]
enum LeaseMove<'a> {
    Hold,
    HandOver(&'a str),
    Ask,
    Wait,
}

fn holder(lease: &Object) -> Option<&str> {
    lease.value["spec"]["holderIdentity"].as_str().filter(|holder| !holder.is_empty())
}

/// `unchanged` is by this process's own clock, so that skew between nodes does not matter.
fn decide<'a>(
    me: &str,
    holder: Option<&str>,
    successor: Option<&'a str>,
    unchanged: Duration,
    plan_status: PlanStatus,
) -> LeaseMove<'a> {
    match (holder, successor) {
        (Some(holder), Some(successor)) if holder == me && successor != me => LeaseMove::HandOver(successor),
        _ if plan_status == PlanStatus::Outdated && unchanged < DEFERENCE => LeaseMove::Wait,
        (None, _) => LeaseMove::Hold,
        (Some(holder), _) if holder == me || unchanged >= DURATION => LeaseMove::Hold,
        (_, None) if plan_status == PlanStatus::Current => LeaseMove::Ask,
        _ => LeaseMove::Wait,
    }
}

pub struct LeaderElection<'a> {
    cluster: &'a Cluster,
    store: &'a Store,
    plan: &'a Plan,
    identity: &'a str,
    /// Until when this replica may write.
    valid: watch::Sender<Option<Instant>>,
    /// The Lease's spec as last read, and since when it has been so.
    observed: RefCell<(Value, Instant)>,
}

impl<'a> LeaderElection<'a> {
    pub fn new(cluster: &'a Cluster, store: &'a Store, plan: &'a Plan, identity: &'a str) -> Self {
        Self {
            cluster,
            store,
            plan,
            identity,
            valid: watch::Sender::default(),
            observed: RefCell::new((Value::Null, Instant::now())),
        }
    }

    /// Runs `work` whenever this replica holds the Lease, and drops it the moment it may not.
    pub async fn lead<F: Future<Output = Infallible>>(&self, health: &Health, work: impl Fn() -> F) -> Infallible {
        let changed = Notify::new();
        let query = Query::one(Kind::known(known::LEASES), Some(&self.plan.namespace), &self.plan.lease_name()).whole();
        let parties = |lease: &Object| {
            Some([holder(lease), lease.annotation(SUCCESSOR_ANNOTATION)].map(|name| name.map(str::to_owned)))
        };
        let campaign = async {
            loop {
                if let Some(error) = self
                    .contend(&self.cluster.within(VALIDITY / 2))
                    .await
                    .err()
                    .filter(|error| error.kind != ErrorKind::Conflict)
                {
                    self.cluster.reporter().warn_of(&error.into());
                }
                tokio::select! {
                    () = sleep(RENEW_INTERVAL) => {}
                    () = changed.notified() => {}
                }
            }
        };
        let serve = async {
            loop {
                let mut valid = self.valid.subscribe();
                let _ = valid.wait_for(|until| until.is_some_and(|until| until > Instant::now())).await;
                health.leading.set(true);
                self.cluster.reporter().note("holding the Lease");
                tokio::select! {
                    biased;
                    () = lapse(&mut valid) => {}
                    never = work() => match never {},
                }
                health.leading.set(false);
                self.cluster.reporter().note("no longer holding the Lease");
            }
        };
        let watch = self.cluster.mirror(&query, parties, |_| changed.notify_one());
        together([campaign.boxed_local(), serve.boxed_local(), watch.boxed_local()]).await
    }

    async fn read(&self, cluster: &Cluster) -> Result<Option<Object>> {
        cluster.get(&Kind::known(known::LEASES), Some(&self.plan.namespace), &self.plan.lease_name()).await
    }

    async fn contend(&self, cluster: &Cluster) -> Result<()> {
        let started = Instant::now();
        let now = format!("{:.6}", cluster.now());
        let spec =
            json!({"holderIdentity": self.identity, "renewTime": now, "leaseDurationSeconds": DURATION.as_secs()});
        let Some(lease) = self.read(cluster).await? else {
            let mut metadata = self.store.on(cluster).new_metadata(self.plan.lease_name(), "lease").await?;
            json_patch::merge(&mut metadata, &json!({"annotations": {PLAN_ANNOTATION: self.plan.digest()}}));
            let lease =
                json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec});
            cluster.create(&cluster.builtin(known::LEASES).await?, lease).await?;
            self.valid.send_replace(Some(started + VALIDITY));
            return Ok(());
        };
        if self.observed.borrow().0 != lease.value["spec"] {
            self.observed.replace((lease.value["spec"].clone(), started));
        }
        let unchanged = self.observed.borrow().1.elapsed();
        let plan_status = plan_status(&self.store.on(cluster), self.plan, &lease).await?;
        let next =
            decide(self.identity, holder(&lease), lease.annotation(SUCCESSOR_ANNOTATION), unchanged, plan_status);
        let (annotations, spec) = match next {
            LeaseMove::Hold => (json!({PLAN_ANNOTATION: self.plan.digest(), SUCCESSOR_ANNOTATION: null}), spec),
            LeaseMove::HandOver(successor) => {
                (json!({SUCCESSOR_ANNOTATION: null}), json!({"holderIdentity": successor}))
            }
            LeaseMove::Ask => (json!({SUCCESSOR_ANNOTATION: self.identity}), json!({})),
            LeaseMove::Wait => (Value::Null, Value::Null),
        };
        if next != LeaseMove::Hold {
            self.valid.send_replace(None);
        }
        if next != LeaseMove::Wait {
            cluster
                .patch(&lease, "update", Patch::Exact(json!({"metadata": {"annotations": annotations}, "spec": spec})))
                .await?;
        }
        if next == LeaseMove::Hold {
            self.valid.send_replace(Some(started + VALIDITY));
        }
        Ok(())
    }

    /// Spares the next replica the wait. If this fails, the Lease runs out by itself.
    pub async fn give_up(&self) {
        let cluster = &self.cluster.within(RELEASE_TIMEOUT);
        if self.valid.send_replace(None).is_some()
            && let Ok(Some(lease)) = self.read(cluster).await
            && holder(&lease) == Some(self.identity)
        {
            let _ = cluster.patch(&lease, "give up", Patch::Exact(json!({"spec": {"holderIdentity": null}}))).await;
        }
    }
}

/// Returns once the Lease is lost, or has gone unrenewed for too long.
async fn lapse(valid: &mut watch::Receiver<Option<Instant>>) {
    loop {
        let Some(until) = *valid.borrow_and_update() else { return };
        tokio::select! {
            biased;
            _ = valid.changed() => {}
            () = sleep_until(until) => return,
        }
    }
}

async fn plan_status(store: &Store, plan: &Plan, lease: &Object) -> Result<PlanStatus> {
    let mine = plan.digest();
    let theirs = lease.annotation(PLAN_ANNOTATION);
    if theirs == Some(&mine) {
        return Ok(PlanStatus::Peer);
    }
    let config_map = store.plan_config_map().await?;
    let text = config_map.as_ref().and_then(|config_map| config_map.value["data"][names::PLAN_KEY].as_str());
    Ok(
        match text.and_then(|text| rules::parse(text.as_bytes(), PlanOrigin::default()).ok()).map(|plan| plan.digest())
        {
            Some(installed) if installed == mine => PlanStatus::Current,
            Some(installed) if theirs == Some(&installed) => PlanStatus::Outdated,
            _ => PlanStatus::Peer,
        },
    )
}

#[cfg(test)]
mod tests {
    use super::{PlanStatus::*, *};

    #[test]
    fn the_lease_passes_only_when_free_expired_or_handed_over() {
        let fresh = Duration::ZERO;
        for (holder, successor, unchanged, plan_status, expected) in [
            (None, None, fresh, Peer, LeaseMove::Hold),
            (Some("me"), None, fresh, Peer, LeaseMove::Hold),
            (Some("other"), None, VALIDITY, Peer, LeaseMove::Wait),
            (Some("other"), None, DURATION, Peer, LeaseMove::Hold),
            (Some("other"), None, fresh, Current, LeaseMove::Ask),
            (Some("other"), Some("third"), fresh, Current, LeaseMove::Wait),
            (Some("me"), Some("other"), fresh, Peer, LeaseMove::HandOver("other")),
            (None, None, DURATION, Outdated, LeaseMove::Wait),
            (None, None, DEFERENCE, Outdated, LeaseMove::Hold),
        ] {
            assert_eq!(decide("me", holder, successor, unchanged, plan_status), expected, "{holder:?} {plan_status:?}");
        }
    }
}
