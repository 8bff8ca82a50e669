//! Finds a release's operator, and what the cluster shows of its work.

pub mod census;
pub mod kinds;
pub mod neighbours;
pub mod registrations;
pub mod rights;
pub mod survey;
pub mod ties;
pub mod workloads;
