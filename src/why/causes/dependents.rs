//! An owner that the garbage collector holds until it has dealt with the dependents.

use std::fmt;

use serde::Serialize;

use super::holders::Holders;
use crate::{
    cluster::Object,
    kubernetes::finalizers::{FOREGROUND, ORPHAN},
    why::{
        cause::{Cause, Priority, Risk, Suggestion},
        group::{DeletionState, ObjectGroup},
    },
};

#[derive(Serialize)]
pub struct Dependents {
    finalizer: &'static str,
    /// Whether they are shown under another branch already.
    repeated: bool,
    /// The dependents that have yet to be orphaned.
    #[serde(rename = "waitsFor", skip_serializing_if = "Option::is_none")]
    attached: Option<Holders>,
}

/// Returns the garbage collector's finalizer on the group, if it has one.
pub fn of(group: &ObjectGroup) -> Option<Dependents> {
    let finalizer = [FOREGROUND, ORPHAN].into_iter().find(|name| group.finalizers.contains_key(*name))?;
    Some(Dependents { finalizer, repeated: false, attached: None })
}

impl Dependents {
    /// Whether the dependents have to go first. An orphaned one only loses its reference.
    pub fn waits_for_deletion(&self) -> bool {
        self.finalizer == FOREGROUND
    }

    pub fn with_attached(self, attached: Option<Holders>) -> Self {
        Self { attached, ..self }
    }

    pub fn repeated(self) -> Self {
        Self { repeated: true, ..self }
    }
}

/// A dependent that has a second owner may only lose the reference, so its deletion is not due.
pub fn state_of(dependent: &Object) -> DeletionState {
    DeletionState::of(dependent, dependent.owners().count() == 1)
}

impl fmt::Display for Dependents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let waits = match self.finalizer {
            ORPHAN => "waits for the garbage collector to detach its dependents",
            _ if self.repeated => "waits for the dependents shown elsewhere in this tree",
            _ => "waits for the dependents that block it",
        };
        write!(f, "finalizer {}: {waits}", self.finalizer)
    }
}

impl Cause for Dependents {
    fn identity(&self) -> Vec<String> {
        [vec![self.finalizer.to_owned()], self.details()].concat()
    }

    fn details(&self) -> Vec<String> {
        self.attached.iter().map(|attached| format!("it waits for {attached}")).collect()
    }

    fn suggestion(&self) -> Option<Suggestion> {
        let action = "Wait for the garbage collector. If nothing moves, read the log of kube-controller-manager: a \
                      broken conversion webhook anywhere in the cluster can stall it, and so can owners in a circle.";
        Some(Suggestion { priority: Priority::Idle, action: action.into(), risk: Risk::None, kubectl: Vec::new() })
    }
}
