//! The objects that a plan writes down and bookend looks after: defaults, and parents' dependents.

pub mod defaults;
pub mod parents;
mod wanted;
