//! Writes a plan for a person to read. A serializer would lose the comments, which are half of it.

mod selectors;
mod writer;
mod yaml;

pub use self::{
    selectors::Is,
    writer::{Entry, NotedStage, PlanWriter, no_conversion, parsed},
    yaml::scalar,
};
