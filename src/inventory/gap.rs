//! What could not be read, and why.

use std::fmt;

use crate::{
    cluster::{Error, ErrorKind},
    report::truncate,
};

/// Why a read failed. It is the same for every read that failed that way.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GapReason {
    Forbidden,
    GroupDown,
    ConversionDown,
    OutOfTime,
    /// There was more than fits the memory that is set aside for it.
    TooVaried,
    /// A webhook has no Service whose endpoints would show whether it answers.
    CalledByUrl,
    /// A Service is only another name for a host.
    OutsideCluster,
    NoServedVersion,
    /// Each would take a scan of its own.
    TooMany,
    /// With the API server's words.
    Other(String),
}

impl GapReason {
    pub fn of(error: &Error) -> Self {
        match error.kind {
            ErrorKind::Forbidden => Self::Forbidden,
            ErrorKind::GroupDown(_) => Self::GroupDown,
            ErrorKind::ConversionDown => Self::ConversionDown,
            ErrorKind::OutOfTime => Self::OutOfTime,
            _ => Self::Other(truncate(&error.message, 200).to_owned()),
        }
    }
}

impl fmt::Display for GapReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Forbidden => "forbidden",
            Self::GroupDown => "the API group is down",
            Self::ConversionDown => "the conversion webhook fails",
            Self::OutOfTime => "time ran out (see --timeout)",
            Self::TooVaried => "they are held in too many different ways",
            Self::CalledByUrl => "it is called by URL",
            Self::OutsideCluster => "it is outside the cluster",
            Self::NoServedVersion => "the CRD serves no version",
            Self::TooMany => "there are too many",
            Self::Other(message) => message,
        })
    }
}

/// An API group whose kinds are not known.
pub struct GroupGap {
    /// `None` where the groups themselves could not be listed.
    pub group: Option<String>,
    pub error: Error,
}
