//! The likely controller of a finalizer, its state, and how sure that is.

use std::fmt;

use serde::{Serialize, Serializer};

use super::pod_status::PodStatus;
use crate::{
    attribution::controller::ControllerEvidence,
    report::{ObjectRef, words},
};

/// The states are ordered from the most to the least alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum ControllerState {
    Running,
    Unknown,
    /// It runs, but RBAC does not let it update the objects.
    Forbidden,
    Crashing,
    /// It wants pods, and none has started.
    NotStarted,
    ScaledToZero,
    Gone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Confidence {
    High,
    Medium,
    Low,
}

#[derive(Serialize)]
pub struct ControllerStatus {
    pub state: ControllerState,
    pub confidence: Confidence,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload: Option<ObjectRef>,
    #[serde(rename = "signs", skip_serializing_if = "Vec::is_empty")]
    pub evidence: Vec<ControllerEvidence>,
    #[serde(rename = "detail", skip_serializing_if = "Option::is_none")]
    pub basis: Option<Box<Basis>>,
    /// The workloads that fit the evidence just as well.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub alternatives: Vec<ObjectRef>,
}

/// What a controller's state is based on, where that is not a pod that runs. Each `age` is in seconds.
pub enum Basis {
    /// Its pod that is closest to running.
    Pod(PodStatus),
    LeaseHeld {
        name: String,
        holder: String,
        age: u64,
    },
    LeaseLapsed {
        name: String,
        age: u64,
    },
    NothingFits,
    ControlPlane,
    WorkloadsUnread,
    RolesOrLeasesUnread,
    PodsUnread,
    /// Workloads with no evidence for them, which could still have set the finalizer.
    NotRuledOut {
        sample: Vec<ObjectRef>,
        count: usize,
    },
    /// A program with the name of the finalizer's field manager holds this Lease.
    NamesakeHolds(ObjectRef),
    RecentWrite {
        age: u64,
    },
    RecentRenewal {
        lease: ObjectRef,
        age: u64,
    },
}

impl fmt::Display for Basis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pod(pod) => write!(f, "its pod {pod}"),
            Self::LeaseHeld { name, holder, age } => {
                write!(f, "{holder} renewed the Lease {name} {} ago", words::age(*age))
            }
            Self::LeaseLapsed { name, age } => {
                write!(f, "no workload fits, and the Lease {name} was last renewed {} ago", words::age(*age))
            }
            Self::NothingFits => f.write_str("no workload or Lease fits"),
            Self::ControlPlane => f.write_str("it is probably part of the control plane"),
            Self::WorkloadsUnread => f.write_str("the cluster's workloads could not be listed"),
            Self::RolesOrLeasesUnread => f.write_str("the cluster's roles or Leases could not be listed"),
            Self::PodsUnread => f.write_str("the cluster's pods or CronJobs could not be listed"),
            Self::NotRuledOut { sample, count } => {
                write!(f, "it could be {}, which may update the objects", words::some_of(sample, *count))
            }
            Self::NamesakeHolds(lease) => write!(f, "it could be the program of that name that renews {lease}"),
            Self::RecentWrite { age } => {
                write!(f, "no workload fits, but it wrote {} ago, after the deletion began", words::age(*age))
            }
            Self::RecentRenewal { lease, age } => {
                write!(f, "no workload fits, but it renewed {lease} {} ago, and may be restarting", words::age(*age))
            }
        }
    }
}

impl Serialize for Basis {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl fmt::Display for ControllerStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("its controller")?;
        if let Some(workload) = &self.workload {
            write!(f, ", {workload},")?;
        }
        f.write_str(match self.state {
            ControllerState::Running => " is running",
            ControllerState::Unknown => " cannot be seen",
            ControllerState::Forbidden => " is running, but RBAC does not let it update them",
            ControllerState::Crashing => " is crashing",
            ControllerState::NotStarted => " has no running pod",
            ControllerState::ScaledToZero => " is scaled to zero",
            ControllerState::Gone => " is gone",
        })?;
        if let Some(basis) = &self.basis {
            write!(f, ": {basis}")?;
        }
        if self.state == ControllerState::Unknown && self.workload.is_none() {
            return Ok(());
        }
        f.write_str(match self.confidence {
            Confidence::High => " (high confidence",
            Confidence::Medium => " (medium confidence",
            Confidence::Low => " (low confidence",
        })?;
        if self.workload.is_some() {
            let sources = self.evidence.iter().map(|evidence| match evidence {
                ControllerEvidence::FieldManager => "field manager",
                ControllerEvidence::Rbac | ControllerEvidence::Kind => "RBAC",
                ControllerEvidence::Lease => "Lease",
            });
            write!(f, ", by {}", words::few(sources))?;
        }
        if !self.alternatives.is_empty() {
            write!(f, "; it could also be {}", words::few(&self.alternatives))?;
        }
        f.write_str(")")
    }
}
