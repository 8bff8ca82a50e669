//! Finds out whether the controller behind a finalizer is alive, which decides between waiting and forcing.

mod identify;
mod lease;
mod rbac;
mod verdict;
mod workload;

use futures::future::join_all;

use self::{identify::Candidate, lease::Lease, rbac::Rbac, verdict::Confidence, workload::Workload};
pub use self::{
    identify::Clues,
    verdict::{Controller, State},
};
use super::pod;
use crate::{inspect::reader::BestEffortReader, plan::known};

/// The pods of at most this many equally likely workloads are looked at.
const MAX_CANDIDATES: usize = 10;

/// Everything in the cluster that could be a controller, or show one.
pub struct Controllers {
    workloads: Vec<Workload>,
    leases: Vec<Lease>,
    rbac: Option<Rbac>,
    has_all_workloads: bool,
    has_leases: bool,
}

impl Controllers {
    pub async fn read(reader: &BestEffortReader) -> Self {
        let resources = [known::DEPLOYMENTS, known::STATEFUL_SETS, known::DAEMON_SETS];
        let (workloads, leases, rbac) = tokio::join!(
            join_all(resources.map(|resource| reader.gather(resource, None, |it| [Workload::of(&it)]))),
            reader.gather(known::LEASES, None, |it| Lease::of(&it, reader.cluster.now())),
            Rbac::read(reader),
        );
        Self {
            has_all_workloads: workloads.iter().all(Option::is_some),
            has_leases: leases.is_some(),
            workloads: workloads.into_iter().flatten().flatten().collect(),
            leases: leases.unwrap_or_default(),
            rbac,
        }
    }

    pub async fn find(&self, reader: &BestEffortReader, clues: &Clues<'_>) -> Controller {
        let judge = async |candidate: &Candidate<'_>| {
            let Workload { object, pods, .. } = candidate.workload;
            Controller::of(candidate, pod::statuses(reader, object.namespace.as_deref(), pods).await.as_deref())
        };
        let candidates = clues.best(&self.workloads, &self.leases, self.rbac.as_ref());
        let likeliest = Controller::most_alive(join_all(candidates.iter().take(MAX_CANDIDATES).map(judge)).await);
        // A Lease that no workload holds belongs to the control plane, a bare pod or a process outside the cluster.
        let is_external =
            |lease: &&Lease| clues.goes_with(lease) && identify::holder_of(lease, &self.workloads).is_none();
        let external = self.leases.iter().filter(is_external).min_by_key(|lease| (!lease.is_held, lease.age));
        let unknown = |why: &str| Controller::without_workload(State::Unknown, Confidence::Low, why.to_owned());
        match (likeliest, external) {
            (Some(controller), _) if controller.state == State::Running => controller,
            (_, Some(lease)) if lease.is_held => Controller::of_lease(lease),
            (Some(controller), _) => controller,
            (None, _) if !self.has_all_workloads => unknown("the cluster's workloads could not be listed"),
            (None, _) if clues.is_of_kubernetes() => unknown("it is probably part of the control plane"),
            (None, Some(lease)) => Controller::of_lease(lease),
            (None, None) => {
                let confidence =
                    if self.rbac.is_some() && self.has_leases { Confidence::Medium } else { Confidence::Low };
                Controller::without_workload(State::Gone, confidence, "no workload or Lease fits".into())
            }
        }
    }
}
