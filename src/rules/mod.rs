//! What follows from a plan and the verbs' definitions with no cluster: whether it is valid, and
//! the rights that it needs. The chart gets the same rules as data.

mod chart;
mod needs;
pub mod rights;
mod validate;

pub use self::{chart::chart_data, needs::Needs};
use crate::plan::{self, Plan, PlanError, PlanOrigin, Rules};

/// Reads a plan, and holds it to every rule.
pub fn parse(bytes: &[u8], origin: PlanOrigin<'_>) -> Result<Plan, Vec<PlanError>> {
    plan::parse(bytes, origin, Rules { validate: validate::violations, dispensable: &[] })
}

/// The same for the teardown of a release, which a fault in another section must not keep from being uninstalled.
pub fn parse_for_uninstall(bytes: &[u8], origin: PlanOrigin<'_>) -> Result<Plan, Vec<PlanError>> {
    let dispensable = &[
        ".defaults[*].update",
        ".defaults[*].waitFor",
        ".certificates[*].inject",
        ".certificates[*].restart",
        ".certificates",
        ".prepare",
        ".install",
        ".sidecar.references",
        ".sidecar.onShutdown",
        ".sidecar.parents",
        ".sidecar",
    ];
    plan::parse(bytes, origin, Rules { validate: validate::violations, dispensable })
}
