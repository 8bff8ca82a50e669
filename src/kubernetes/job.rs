//! A Job. `workload` has its pod and its selector, and `conditions` its outcome.

use super::metadata::view;
use crate::cluster::Object;

pub fn is_suspended(job: &Object) -> bool {
    view(job, "/spec/suspend")
}

pub fn failed_pods(job: &Object) -> u64 {
    view(job, "/status/failed")
}
