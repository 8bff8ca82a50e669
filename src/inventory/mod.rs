//! What is in the cluster: one bounded scan that notes what it could not read, and the snapshot.

pub mod gap;
pub mod reader;
pub mod snapshot;
