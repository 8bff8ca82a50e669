//! A Lease, with which a controller elects its leader.

use jiff::Timestamp;
use serde::Deserialize;

use super::metadata::view;
use crate::cluster::Object;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LeaseSpec {
    /// By convention this begins with the name of the leader's pod or host.
    pub holder_identity: String,
    pub renew_time: Option<Timestamp>,
    pub lease_duration_seconds: Option<u64>,
}

impl LeaseSpec {
    pub fn of(lease: &Object) -> Self {
        view(lease, "/spec")
    }

    /// The holder without the random part that client-go's users put after an underscore.
    pub fn host(&self) -> &str {
        self.holder_identity.split('_').next().unwrap_or_default()
    }

    /// What the holder's name adds to that of `workload`, if it may be one of its pods.
    pub fn suffix_after(&self, workload: &str) -> Option<&str> {
        self.host().strip_prefix(workload).filter(|rest| rest.is_empty() || rest.starts_with('-'))
    }
}
