//! How one step of `test` has ended. The JSON form is a public interface: add to it, and change nothing.

use serde::Serialize;

use super::Problem;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum StepVerdict {
    Passed,
    Failed,
    /// It failed for the chart as it was before `--draft`, which does not fail the run.
    Tolerated,
    /// An earlier step has made it pointless.
    Skipped,
}

#[derive(Clone, Debug, Serialize)]
pub struct Step {
    pub step: &'static str,
    pub verdict: StepVerdict,
    pub seconds: f64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<Problem>,
    /// Problems beyond those listed.
    #[serde(skip)]
    pub unlisted: usize,
}
