//! Whose a finalizer is, among the workloads and Leases of the cluster.

pub mod identify;
pub mod lease;
pub mod rbac;
pub mod selector;
pub mod workload;
