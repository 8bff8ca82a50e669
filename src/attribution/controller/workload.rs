//! A workload, with the names that its program may write under.

use std::collections::BTreeSet;

use kube::core::Selector;

use crate::{
    cluster::{Key, Object},
    kubernetes::workload::Workload,
    report::ObjectRef,
};

/// Every finalizer is held against every workload, so the names are worked out once.
pub struct PossibleController {
    pub object: ObjectRef,
    pub pods: Selector,
    pub is_scaled_to_zero: bool,
    pub(super) account: Key,
    pub(super) programs: BTreeSet<String>,
    /// Those of `programs` that a container has as its command.
    pub(super) commands: BTreeSet<String>,
}

impl PossibleController {
    /// Takes a pod, or anything that has a template for pods.
    pub fn of(object: &Object) -> Self {
        let workload = Workload::of(object);
        Self {
            programs: workload.programs(),
            commands: workload.commands(),
            is_scaled_to_zero: workload.replicas == Some(0),
            object: workload.object,
            pods: workload.selector,
            account: workload.account,
        }
    }
}
