//! What follows from a plan and the verbs' definitions with no cluster: whether it is valid, and
//! the rights that it needs. The chart gets the same rules as data.

mod chart;
mod needs;
pub mod rights;
mod validate;

pub use self::{chart::chart_data, needs::Needs};
use crate::plan::{self, Origin, Plan, PlanError};

/// Reads a plan, and holds it to every rule.
pub fn parse(bytes: &[u8], origin: Origin<'_>) -> Result<Plan, Vec<PlanError>> {
    plan::parse(bytes, origin, validate::violations)
}
