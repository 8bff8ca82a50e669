//! The binary against a real API server, controller manager and kubelet.

mod harness;

mod backups;
mod crash;
mod faults;
mod guards;
mod install;
mod keep;
mod laptop;
mod lock;
mod obstacles;
mod parents;
mod references;
mod sharing;
mod sidecar;
mod slips;
mod stages;
mod unserved;
mod whole_cluster;
mod why;
