//! A finalizer that its controller has not taken off.

use std::{collections::BTreeSet, fmt};

use serde::Serialize;

use crate::{
    inspect::{
        plan_writer::{Entry, Pick, scalar},
        words,
    },
    report::ObjectRef,
    why::{
        cause::{Cause, Fix, NO_NEW_RISK, NO_RISK, Priority, RescueStage, Suggestion, kubectl},
        finalizers::is_protection,
        group::{DeletionState, ObjectGroup},
    },
};

#[derive(Serialize)]
pub struct Finalizer {
    finalizer: String,
    managers: BTreeSet<String>,
    /// How long it has held a deletion up.
    #[serde(skip_serializing_if = "Option::is_none")]
    seconds: Option<u64>,
    #[serde(skip)]
    holds: Holds,
}

struct Holds {
    state: DeletionState,
    count: usize,
    first: Option<ObjectRef>,
    picks: Vec<Pick>,
}

pub fn of(group: &ObjectGroup, seconds: Option<u64>) -> impl Iterator<Item = Finalizer> {
    let foreign = group.finalizers.iter().filter(|(name, _)| !is_protection(name));
    foreign.map(move |(name, managers)| {
        let first = group.sample.first().map(|key| group.api.reference(key.namespace.as_deref(), &key.name));
        let picks = group.picks();
        let holds = Holds { state: group.state, count: group.count, first, picks };
        Finalizer { finalizer: name.clone(), managers: managers.clone(), seconds, holds }
    })
}

impl fmt::Display for Finalizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "finalizer {}, ", self.finalizer)?;
        match self.managers.len() {
            0 => f.write_str("with no field manager on record")?,
            _ => write!(f, "set by field manager {}", words::few(&self.managers))?,
        }
        self.seconds.map_or(Ok(()), |seconds| write!(f, ", holding for {}", words::age(seconds)))
    }
}

impl Cause for Finalizer {
    fn suggestion(&self) -> Option<Suggestion> {
        let name = &self.finalizer;
        let (priority, risk, action) = match self.holds.state {
            DeletionState::Live => (
                Priority::Transient,
                NO_RISK,
                format!(
                    "None is needed now. A deletion will wait for the controller behind {name}, so keep it running."
                ),
            ),
            DeletionState::Deleting | DeletionState::Pending => (
                if self.holds.state == DeletionState::Deleting { Priority::Holder } else { Priority::Transient },
                NO_NEW_RISK,
                format!(
                    "Let the controller behind {name} finish. If it is running, its log and the object's events say \
                     what it waits for. If it was stopped or uninstalled, bring it back until the deletion is over."
                ),
            ),
        };
        Some(Suggestion { priority, action, risk, kubectl: kubectl("describe", self.holds.first.as_ref()?) })
    }

    fn fixes(&self) -> Vec<Fix> {
        let Holds { state, count, picks, .. } = &self.holds;
        if picks.is_empty() && *state != DeletionState::Live {
            return vec![Fix::Manual(format!("the {self}, on more objects than can be named"))];
        }
        let fix = |(at, pick): (usize, &Pick)| {
            let note =
                if at == 0 { format!("{} with the {self}.", words::counted(*count, "object")) } else { String::new() };
            match state {
                DeletionState::Deleting => {
                    let pick = pick.clone().with("metadata.deletionTimestamp", "{not: null}");
                    Some(Fix::Stage(RescueStage::Release(self.finalizer.clone()), Entry::sure(note, pick)))
                }
                // Its controller has not been asked to clean up yet, and gets its chance.
                DeletionState::Pending => {
                    let pick = match pick.names.len() {
                        0 => pick.clone().with("metadata.finalizers[*]", scalar(&self.finalizer)),
                        _ => pick.clone(),
                    };
                    Some(Fix::Force(self.finalizer.clone(), Entry::sure(note, pick)))
                }
                DeletionState::Live => None,
            }
        };
        picks.iter().enumerate().filter_map(fix).collect()
    }
}
