//! The objects that a plan writes down and bookend looks after: defaults, certificates, and parents' dependents.

pub mod certificates;
pub mod crds;
pub mod defaults;
pub mod parents;
mod replace;
mod wanted;
