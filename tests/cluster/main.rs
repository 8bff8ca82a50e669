//! The binary against a real API server, controller manager and kubelet.

mod harness;

mod backups;
mod certificates;
mod connections;
mod conversion;
mod crash;
mod crds;
mod dry_run;
mod faults;
mod finishing;
mod guards;
mod install;
mod keep;
mod laptop;
mod lock;
mod obstacles;
mod options;
mod parents;
mod pruning;
mod recreated;
mod references;
mod replace;
mod sharing;
mod sidecar;
mod since;
mod stages;
mod test;
mod unserved;
mod where_mistakes;
mod whole_cluster;
mod why;
