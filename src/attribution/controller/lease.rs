//! A Lease, which shows that a controller with leader election is alive wherever it runs.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::workload::PossibleController;
use crate::{
    cluster::Object,
    kubernetes::{lease::LeaseSpec, managed_fields},
    report::{ObjectRef, words},
};

pub struct LeaderLease {
    pub object: ObjectRef,
    pub spec: LeaseSpec,
    /// The seconds since it was last renewed.
    pub age: u64,
    pub is_held: bool,
    /// The field managers that renew it, in lower case.
    pub(super) managers: BTreeSet<String>,
}

impl LeaderLease {
    /// Leaves out a Lease that was never renewed, and the kubelets' heartbeats, of which a cluster may have thousands.
    pub fn of(object: &Object, now: Timestamp) -> Option<Self> {
        if object.namespace() == Some("kube-node-lease") {
            return None;
        }
        let spec = LeaseSpec::of(object);
        let age = words::seconds_between(spec.renew_time?, now);
        let is_held = !spec.holder_identity.is_empty() && spec.lease_duration_seconds.is_some_and(|limit| age <= limit);
        let managers = managed_fields::managers_of(object, &["f:spec", "f:renewTime"]);
        let managers = managers.iter().map(|manager| manager.to_lowercase()).collect();
        Some(Self { object: object.reference(), spec, age, is_held, managers })
    }

    /// The workload whose pod holds it, or last held it. The longest name tells `acme-webhook` from `acme`.
    pub fn holder<'a>(&self, workloads: &'a [PossibleController]) -> Option<&'a PossibleController> {
        workloads
            .iter()
            .filter(|workload| self.spec.suffix_after(&workload.object.name).is_some())
            .max_by_key(|workload| (workload.object.name.len(), workload.object.namespace == self.object.namespace))
    }
}
