//! What `verify --since` finds. The JSON form is a public interface: add to it, and change nothing.

use std::fmt;

use serde::Serialize;

use super::ObjectRef;

/// The order is that of the report, with the worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Verdict {
    Lost,
    Stuck,
    Leaked,
    /// It is a user's, or the chart keeps it on purpose. This is the only verdict that does not fail.
    Kept,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One way in which the cluster differs from a snapshot.
#[derive(Clone, Debug, Serialize)]
pub struct Difference {
    pub verdict: Verdict,
    pub object: ObjectRef,
    /// `label`, `annotation`, `taint` or `finalizer`, where it is about one key of the object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    pub message: String,
}
