//! The chart, with real Helm 3 and 4 and with hooks and sidecars as real pods.

#[macro_use]
mod harness;

mod certificates;
mod crds;
mod draft;
mod failures;
mod gitops;
mod hosts;
mod installation;
mod installers;
mod lifecycle;
mod manifests;
mod model;
mod old_cluster;
mod packaging;
mod proof;
mod rbac;
mod recipes;
mod removable;
mod render;
mod shutdown;
mod uninstall;
mod upgrade;
mod upgrades;
mod why;
