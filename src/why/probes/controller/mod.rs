//! Finds out whether the controller behind a finalizer is alive, which decides between waiting and forcing.

mod judge;
mod other_workloads;

use std::{collections::BTreeSet, rc::Rc};

use futures::future::join_all;
use tokio::sync::OnceCell;

use self::other_workloads::OtherWorkloads;
use super::{memo::Memo, pods};
use crate::{
    attribution::controller::{Candidate, FinalizerUse, LeaderLease, PossibleController},
    cluster::Object,
    inventory::reader::BestEffortReader,
    kubernetes::{event::Event, rbac::Rbac},
    plan::known,
    report::ObjectRef,
    why::causes::{
        controller::{Basis, ControllerState, ControllerStatus},
        pod_status::PodStatus,
    },
};

/// The pods of at most this many equally likely workloads are looked at.
const MAX_CANDIDATES: usize = 10;
/// A program that has written this lately may be about to write again. It is the longest that a kubelet
/// waits before it restarts a container.
const RECENT_SECONDS: u64 = 300;

/// Everything in the cluster that could be a controller, or show one.
pub struct ControllerSearch {
    workloads: Vec<PossibleController>,
    leases: Vec<LeaderLease>,
    rbac: Option<Rbac>,
    has_all_workloads: bool,
    has_leases: bool,
    /// These take a list of every pod, so they are read only before a controller is called gone.
    other_workloads: OnceCell<Option<OtherWorkloads>>,
    pods_by_workload: Memo<ObjectRef, Option<Rc<[PodStatus]>>>,
    /// For a namespace, the names of the pods that its Events are about.
    pods_in_events: Memo<Option<String>, Rc<BTreeSet<String>>>,
}

impl ControllerSearch {
    pub async fn read(reader: &BestEffortReader) -> Self {
        let workloads = |resource| reader.gather(resource, None, |workload| [PossibleController::of(&workload)]);
        let (workloads, leases, rbac) = tokio::join!(
            join_all(known::WITH_ROLLOUTS.map(workloads)),
            reader.gather(known::LEASES, None, |lease| LeaderLease::of(&lease, reader.cluster.now())),
            reader.rbac(),
        );
        Self {
            has_all_workloads: workloads.iter().all(Option::is_some),
            has_leases: leases.is_some(),
            workloads: workloads.into_iter().flatten().flatten().collect(),
            leases: leases.unwrap_or_default(),
            rbac,
            other_workloads: OnceCell::new(),
            pods_by_workload: Memo::default(),
            pods_in_events: Memo::default(),
        }
    }

    /// `idle_seconds` is the time since the finalizer's manager wrote to one of the objects, if it has
    /// since the deletion began.
    pub async fn find(
        &self,
        reader: &BestEffortReader,
        usage: &FinalizerUse<'_>,
        idle_seconds: Option<u64>,
    ) -> ControllerStatus {
        let candidates = usage.likeliest(&self.workloads, &self.leases, self.rbac.as_ref());
        let judged = candidates.iter().take(MAX_CANDIDATES).map(|candidate| self.judge(reader, candidate));
        let likeliest = judge::most_alive(join_all(judged).await);
        let external =
            self.external_leases(|lease| usage.goes_with(lease)).min_by_key(|lease| (!lease.is_held, lease.age));
        match (likeliest, external) {
            (Some(controller), _) if controller.state == ControllerState::Running => controller,
            (_, Some(lease)) if lease.is_held => judge::by_lease(lease),
            (Some(controller), _) => controller,
            (None, lapsed) => self.without_a_workload(reader, usage, idle_seconds, lapsed).await,
        }
    }

    async fn judge(&self, reader: &BestEffortReader, candidate: &Candidate<'_>) -> ControllerStatus {
        let PossibleController { object, pods, .. } = candidate.workload;
        let list = async || pods::statuses(reader, object.namespace.as_deref(), pods).await.map(Rc::from);
        judge::by_workload(candidate, self.pods_by_workload.get(object.clone(), list).await.as_deref())
    }

    /// A Lease that no workload holds belongs to the control plane, a bare pod or a process outside the cluster.
    fn external_leases(&self, fits: impl Fn(&LeaderLease) -> bool) -> impl Iterator<Item = &LeaderLease> {
        self.leases.iter().filter(move |lease| fits(lease) && lease.holder(&self.workloads).is_none())
    }

    /// Calls the controller gone only once every place where it could show has been looked at.
    async fn without_a_workload(
        &self,
        reader: &BestEffortReader,
        usage: &FinalizerUse<'_>,
        idle_seconds: Option<u64>,
        lapsed: Option<&LeaderLease>,
    ) -> ControllerStatus {
        if usage.is_of_kubernetes() {
            return judge::unknown(Basis::ControlPlane);
        }
        if !self.has_all_workloads {
            return judge::unknown(Basis::WorkloadsUnread);
        }
        let (Some(rbac), true) = (&self.rbac, self.has_leases) else {
            return judge::unknown(Basis::RolesOrLeasesUnread);
        };
        let Some(others) = self.other_workloads.get_or_init(|| OtherWorkloads::read(reader, &self.workloads)).await
        else {
            return judge::unknown(Basis::PodsUnread);
        };
        let candidates = usage.likeliest(&others.workloads, &self.leases, Some(rbac));
        let judged = candidates.iter().map(|it| judge::by_workload(it, Some(others.statuses(it.workload))));
        if let Some(controller) = judge::most_alive(judged.collect()) {
            return controller;
        }
        let workloads = self.workloads.iter().chain(&others.workloads);
        let possible: Vec<_> = workloads.filter(|workload| usage.could_be(workload, rbac, lapsed.is_some())).collect();
        if !possible.is_empty() {
            let sample = possible.iter().take(MAX_CANDIDATES).map(|workload| workload.object.clone()).collect();
            return judge::unknown(Basis::NotRuledOut { sample, count: possible.len() });
        }
        // A managed cluster runs controllers where its users cannot see them, and only their Leases show.
        if let Some(lease) = self.external_leases(|lease| usage.could_hold(lease)).next() {
            return judge::unknown(Basis::NamesakeHolds(lease.object.clone()));
        }
        if let Some(age) = idle_seconds.filter(|seconds| *seconds < RECENT_SECONDS) {
            return judge::unknown(Basis::RecentWrite { age });
        }
        match lapsed {
            Some(lease) if lease.age < RECENT_SECONDS && !self.was_held_by_a_pod(reader, lease).await => {
                judge::unknown(Basis::RecentRenewal { lease: lease.object.clone(), age: lease.age })
            }
            Some(lease) => judge::by_lease(lease),
            None => judge::gone_without_a_trace(),
        }
    }

    /// Whether an Event shows that its last holder was a pod of this cluster, which would be seen if it were back.
    async fn was_held_by_a_pod(&self, reader: &BestEffortReader, lease: &LeaderLease) -> bool {
        let namespace = &lease.object.namespace;
        let pod_of = |event: Object| {
            let about = Event::of(&event).involved_object;
            (about.kind == "Pod").then(|| about.name.to_owned())
        };
        let list = async || {
            let pods = reader.gather(known::EVENTS, namespace.as_deref(), pod_of).await;
            Rc::new(pods.into_iter().flatten().collect())
        };
        self.pods_in_events.get(namespace.clone(), list).await.contains(lease.spec.host())
    }
}
