//! Where a controller can run besides Deployments, StatefulSets and DaemonSets.

use std::collections::BTreeMap;

use kube::core::SelectorExt;

use crate::{
    attribution::controller::PossibleController,
    cluster::Object,
    inventory::reader::BestEffortReader,
    kubernetes::{metadata, pod::Phase},
    plan::{known, names},
    report::ObjectRef,
    why::{causes::pod_status::PodStatus, probes::pods},
};

/// The CronJobs, and the pods that belong to none of those workloads.
pub struct OtherWorkloads {
    pub workloads: Vec<PossibleController>,
    /// The status of each that is a pod.
    statuses: BTreeMap<ObjectRef, PodStatus>,
}

impl OtherWorkloads {
    /// Returns `None` unless both could be listed.
    pub async fn read(reader: &BestEffortReader, known_workloads: &[PossibleController]) -> Option<Self> {
        let standalone = |pod: Object| {
            is_standalone(&pod, known_workloads).then(|| (PossibleController::of(&pod), pods::status(&pod)))
        };
        let (pods, cron_jobs) = tokio::join!(
            reader.gather(known::PODS, None, standalone),
            reader.gather(known::CRON_JOBS, None, |cron_job| [PossibleController::of(&cron_job)]),
        );
        let mut others = Self { workloads: cron_jobs?, statuses: BTreeMap::new() };
        for (workload, status) in pods? {
            others.statuses.insert(workload.object.clone(), status);
            others.workloads.push(workload);
        }
        Some(others)
    }

    /// A pod has its own status, and a CronJob has none.
    pub fn statuses(&self, workload: &PossibleController) -> &[PodStatus] {
        self.statuses.get(&workload.object).map_or(&[], std::slice::from_ref)
    }
}

/// A pod that has ended runs nothing, and one of bookend's hooks only waits for the controller.
fn is_standalone(pod: &Object, workloads: &[PossibleController]) -> bool {
    let is_hook = pod.label(names::PLAN_LABEL).is_some() && metadata::owners(pod).any(|owner| owner.kind == "Job");
    let labels = metadata::label_map(pod);
    let selects_it = |workload: &PossibleController| {
        workload.object.namespace.as_deref() == pod.namespace() && workload.pods.matches(&labels)
    };
    !Phase::of(pod).has_ended() && !is_hook && !workloads.iter().any(selects_it)
}
