//! Reads the cluster for the facts of each cause.

pub mod admission;
pub mod backend;
pub mod controller;
pub mod namespaces;
