//! Finds out whether the controller behind a finalizer is alive, which decides between waiting and forcing.

mod strays;
mod verdict;

use futures::future::join_all;
use tokio::sync::OnceCell;

use self::{identify::Candidate, lease::Lease, rbac::Rbac, strays::Strays, verdict::Confidence, workload::Workload};
pub use self::{
    identify::Clues,
    verdict::{Controller, State},
};
use crate::{
    attribution::controller::{identify, lease, rbac, workload},
    why::pod,
};
use crate::{inventory::reader::BestEffortReader, plan::known, report::words};

/// The pods of at most this many equally likely workloads are looked at.
const MAX_CANDIDATES: usize = 10;
/// A program that has written this lately may be about to write again. It is the longest that a kubelet
/// waits before it restarts a container.
const RECENT_SECONDS: u64 = 300;

/// Everything in the cluster that could be a controller, or show one.
pub struct Controllers {
    workloads: Vec<Workload>,
    leases: Vec<Lease>,
    rbac: Option<Rbac>,
    has_all_workloads: bool,
    has_leases: bool,
    /// These take a list of every pod, so they are read only before a controller is called gone.
    strays: OnceCell<Option<Strays>>,
}

impl Controllers {
    pub async fn read(reader: &BestEffortReader) -> Self {
        let (workloads, leases, rbac) = tokio::join!(
            join_all(known::WITH_ROLLOUTS.map(|resource| reader.gather(resource, None, |it| [Workload::of(&it)]))),
            reader.gather(known::LEASES, None, |it| Lease::of(&it, reader.cluster.now())),
            Rbac::read(reader),
        );
        Self {
            has_all_workloads: workloads.iter().all(Option::is_some),
            has_leases: leases.is_some(),
            workloads: workloads.into_iter().flatten().flatten().collect(),
            leases: leases.unwrap_or_default(),
            rbac,
            strays: OnceCell::new(),
        }
    }

    pub async fn find(&self, reader: &BestEffortReader, clues: &Clues<'_>) -> Controller {
        let judge = async |candidate: &Candidate<'_>| {
            let Workload { object, pods, .. } = candidate.workload;
            Controller::of(candidate, pod::statuses(reader, object.namespace.as_deref(), pods).await.as_deref())
        };
        let candidates = clues.best(&self.workloads, &self.leases, self.rbac.as_ref());
        let likeliest = Controller::most_alive(join_all(candidates.iter().take(MAX_CANDIDATES).map(judge)).await);
        let external =
            self.external_leases(|lease| clues.goes_with(lease)).min_by_key(|lease| (!lease.is_held, lease.age));
        match (likeliest, external) {
            (Some(controller), _) if controller.state == State::Running => controller,
            (_, Some(lease)) if lease.is_held => Controller::of_lease(lease),
            (Some(controller), _) => controller,
            (None, lapsed) => self.without_a_workload(reader, clues, lapsed).await,
        }
    }

    /// A Lease that no workload holds belongs to the control plane, a bare pod or a process outside the cluster.
    fn external_leases(&self, fits: impl Fn(&Lease) -> bool) -> impl Iterator<Item = &Lease> {
        self.leases.iter().filter(move |lease| fits(lease) && identify::holder_of(lease, &self.workloads).is_none())
    }

    /// Calls the controller gone only once every place where it could show has been looked at.
    async fn without_a_workload(
        &self,
        reader: &BestEffortReader,
        clues: &Clues<'_>,
        lapsed: Option<&Lease>,
    ) -> Controller {
        if clues.is_of_kubernetes() {
            return Controller::unknown("it is probably part of the control plane");
        }
        if !self.has_all_workloads {
            return Controller::unknown("the cluster's workloads could not be listed");
        }
        let Some(rbac) = self.rbac.as_ref().filter(|_| self.has_leases) else {
            return Controller::unknown("the cluster's roles or Leases could not be listed");
        };
        let Some(strays) = self.strays.get_or_init(|| Strays::read(reader, &self.workloads)).await else {
            return Controller::unknown("the cluster's pods or CronJobs could not be listed");
        };
        let candidates = clues.best(&strays.workloads, &self.leases, Some(rbac));
        let judged = candidates.iter().map(|it| Controller::of(it, Some(&strays.statuses(it.workload))));
        if let Some(controller) = Controller::most_alive(judged.collect()) {
            return controller;
        }
        let workloads = self.workloads.iter().chain(&strays.workloads);
        let possible: Vec<_> = workloads.filter(|it| clues.could_be(it, rbac, lapsed.is_some())).collect();
        if !possible.is_empty() {
            let names = words::few(possible.iter().map(|workload| &workload.object));
            return Controller::unknown(format!("it could be {names}, which may update the objects"));
        }
        // A managed cluster runs controllers where its users cannot see them, and only their Leases show.
        if let Some(lease) = self.external_leases(|lease| clues.could_hold(lease)).next() {
            return Controller::unknown(format!("it could be the program of that name that renews {}", lease.object));
        }
        if let Some(seconds) = clues.idle_seconds.filter(|seconds| *seconds < RECENT_SECONDS) {
            let age = words::age(seconds);
            return Controller::unknown(format!("no workload fits, but it wrote {age} ago, after the deletion began"));
        }
        match lapsed {
            Some(lease) if lease.age < RECENT_SECONDS && !lease.was_held_by_a_pod(reader).await => {
                let (object, age) = (&lease.object, words::age(lease.age));
                Controller::unknown(format!(
                    "no workload fits, but it renewed {object} {age} ago, and may be restarting"
                ))
            }
            Some(lease) => Controller::of_lease(lease),
            None => Controller::without_workload(State::Gone, Confidence::Medium, "no workload or Lease fits".into()),
        }
    }
}
