//! Whose a finalizer is, among the workloads and Leases of the cluster. All of it is pure.
//!
//! Kubernetes does not record which controller a finalizer belongs to, so this gives evidence and never proof.

mod identify;
mod lease;
mod workload;

pub use self::{
    identify::{Candidate, ControllerEvidence, FinalizerUse},
    lease::LeaderLease,
    workload::PossibleController,
};
