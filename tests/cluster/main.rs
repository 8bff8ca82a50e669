//! The binary against a real API server, controller manager and kubelet.

mod harness;

mod crash;
mod faults;
mod guards;
mod install;
mod laptop;
mod obstacles;
mod parents;
mod references;
mod sidecar;
mod stages;
mod whole_cluster;
mod why;
