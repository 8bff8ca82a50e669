//! Where a controller can run besides Deployments, StatefulSets and DaemonSets.

use super::workload::Workload;
use crate::{
    cluster::Object,
    inventory::reader::BestEffortReader,
    plan::{known, names},
    report::ObjectRef,
    why::pod::PodStatus,
};

/// The pods that belong to none of those workloads, and the CronJobs.
pub struct Strays {
    pub workloads: Vec<Workload>,
    /// The status of each that is a pod.
    pods: Vec<(ObjectRef, PodStatus)>,
}

impl Strays {
    /// Returns `None` unless both could be listed.
    pub async fn read(reader: &BestEffortReader, others: &[Workload]) -> Option<Self> {
        let stray = |pod: Object| is_stray(&pod, others).then(|| (Workload::of(&pod), PodStatus::of(&pod.value)));
        let (pods, cron_jobs) = tokio::join!(
            reader.gather(known::PODS, None, stray),
            reader.gather("cronjobs.batch", None, |it| [Workload::of(&it)]),
        );
        let mut strays = Self { workloads: cron_jobs?, pods: Vec::new() };
        for (workload, status) in pods? {
            strays.pods.push((workload.object.clone(), status));
            strays.workloads.push(workload);
        }
        Some(strays)
    }

    pub fn statuses(&self, workload: &Workload) -> Vec<PodStatus> {
        self.pods.iter().filter(|(pod, _)| *pod == workload.object).map(|(_, status)| status.clone()).collect()
    }
}

/// A pod that has ended runs nothing, and one of bookend's hooks only waits for the controller.
fn is_stray(pod: &Object, workloads: &[Workload]) -> bool {
    let has_ended = ["Succeeded", "Failed"].iter().any(|phase| pod.value["status"]["phase"] == *phase);
    let is_hook = pod.label(names::PLAN_LABEL).is_some() && pod.owners().any(|owner| owner["kind"] == "Job");
    let selects_it = |workload: &Workload| {
        workload.object.namespace.as_deref() == pod.namespace() && workload.pods.matches(&pod.metadata()["labels"])
    };
    !has_ended && !is_hook && !workloads.iter().any(selects_it)
}
