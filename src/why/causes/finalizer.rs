//! A finalizer that its controller has not taken off.

use std::{collections::BTreeSet, fmt};

use serde::Serialize;

use crate::{
    kubernetes::{finalizers, finalizers::BuiltIn},
    plan::Selector,
    plan_writer::{Entry, Is},
    report::{ObjectRef, words},
    why::{
        cause::{Cause, Fix, NO_NEW_RISK, NO_RISK, Priority, RescueStage, Suggestion, deleting, kubectl},
        controller::{Clues, Controller, State},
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
    controller: Controller,
    #[serde(skip)]
    holds: Holds,
}

struct Holds {
    state: DeletionState,
    count: usize,
    first: Option<ObjectRef>,
    selectors: Vec<Selector>,
    /// Whether another cause, such as a dead webhook, keeps the controller from removing it.
    is_blocked: bool,
}

impl Finalizer {
    pub fn new(
        group: &ObjectGroup,
        clues: &Clues,
        controller: Controller,
        seconds: Option<u64>,
        is_blocked: bool,
    ) -> Self {
        let first = group.references().next();
        let holds = Holds { state: group.state, count: group.count, first, selectors: group.selectors(), is_blocked };
        Self { finalizer: clues.finalizer.to_owned(), managers: clues.managers.clone(), seconds, controller, holds }
    }

    /// Completes "it stays until ...", for a finalizer of Kubernetes' own.
    fn built_in_condition(&self) -> Option<&'static str> {
        match finalizers::built_in(&self.finalizer)? {
            BuiltIn::Until(condition) => Some(condition),
            BuiltIn::Traced => None,
        }
    }

    /// Why a plan leaves the finalizer, unless it is proven to be abandoned. A controller that is
    /// stopped or failing may be back in a moment, as it is in an upgrade.
    fn reason_to_stay(&self) -> Option<String> {
        if let Some(condition) = self.built_in_condition() {
            return Some(format!("which Kubernetes removes once {condition}"));
        }
        let reason = match self.controller.state {
            State::Gone => return None,
            State::Running => "whose controller is running. Read its log first",
            State::Unknown => "whose controller may be running. Find that out first",
            State::Forbidden | State::Crashing | State::NotStarted | State::ScaledToZero => {
                "whose controller is still installed. Get it to run, or remove it"
            }
        };
        Some(reason.to_owned())
    }

    /// Says what to do about the controller, and how to look at it where it is one of the cluster's workloads.
    fn remedy(&self) -> (String, Option<Vec<String>>) {
        let (name, workload) = (&self.finalizer, self.controller.workload.as_ref());
        let log = workload
            .map(|it| [kubectl("logs", it), vec!["--all-containers".into(), "--tail".into(), "50".into()]].concat());
        let description = workload.map(|it| kubectl("describe", it));
        if let (Some(condition), State::Unknown) = (self.built_in_condition(), self.controller.state) {
            return (format!("Leave {name} on. Kubernetes removes it once {condition}."), None);
        }
        match self.controller.state {
            State::Running => {
                (format!("Read the log of the controller behind {name}: it says what it waits for."), log)
            }
            State::Crashing => (format!("Repair the controller behind {name}: its log says why it crashes."), log),
            State::Forbidden => (format!("Give the controller behind {name} its RBAC back."), log),
            State::NotStarted => (format!("Get a pod of the controller behind {name} to start."), description),
            State::ScaledToZero => (
                format!(
                    "Scale the controller behind {name} up until the deletion is over. If it is never to run again, \
                     delete it, and --print-plan can then remove the finalizer."
                ),
                description,
            ),
            State::Gone => (format!("Install the controller behind {name} again until the deletion is over."), None),
            State::Unknown => (
                format!(
                    "Let the controller behind {name} finish. If it is running, its log and the object's events say \
                     what it waits for. If it was stopped or uninstalled, bring it back until the deletion is over."
                ),
                None,
            ),
        }
    }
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
    fn identity(&self) -> String {
        format!("{} {:?} {:?}", self.finalizer, self.controller.workload, self.controller.state)
    }

    fn details(&self) -> Vec<String> {
        let condition = self.built_in_condition().map(|condition| format!("it stays until {condition}"));
        condition.into_iter().chain([self.controller.to_string()]).collect()
    }

    fn suggestion(&self) -> Option<Suggestion> {
        let (action, command) = self.remedy();
        let kubectl = command.or(self.holds.first.as_ref().map(|object| kubectl("describe", object)))?;
        let (priority, risk, action) = match self.holds.state {
            DeletionState::Deleting => (Priority::Holder, NO_NEW_RISK, action),
            DeletionState::Pending => (Priority::Transient, NO_NEW_RISK, action),
            DeletionState::Live => {
                let name = &self.finalizer;
                let action = format!(
                    "None is needed now. A deletion will wait for the controller behind {name}, so it has to run then."
                );
                (Priority::Transient, NO_RISK, action)
            }
        };
        Some(Suggestion { priority, action, risk, kubectl })
    }

    fn fixes(&self) -> Vec<Fix> {
        let Holds { state, count, selectors, is_blocked, .. } = &self.holds;
        let reason_to_stay = self.reason_to_stay();
        let is_abandoned = reason_to_stay.is_none();
        let mut notes =
            std::iter::once(format!("{} with the {self}; {}.", words::counted(*count, "object"), self.controller));
        let mut entry =
            |selector| Entry { note: notes.next().unwrap_or_default(), selector, sure: is_abandoned, anchor: None };
        let mut fixes = Vec::new();
        match state {
            DeletionState::Live => return fixes,
            _ if self.built_in_condition().is_some() => {}
            _ if is_abandoned && selectors.is_empty() => {
                fixes.push(Fix::Manual(format!("the {self}, on more objects than can be named")));
            }
            // Its controller has not been asked to clean up yet, and gets its chance before the plan forces.
            DeletionState::Pending if is_abandoned => {
                let narrow = |selector: &Selector| match selector.names.len() {
                    0 => selector.clone().with("metadata.finalizers[*]", Is::equal(&*self.finalizer)),
                    _ => selector.clone(),
                };
                fixes.extend(
                    selectors.iter().map(|selector| Fix::Force(self.finalizer.clone(), entry(narrow(selector)))),
                );
            }
            DeletionState::Pending => {}
            // Unless it is abandoned, the entries are written as comments, for a person to turn on.
            DeletionState::Deleting => {
                let stage = || RescueStage::Release(self.finalizer.clone());
                fixes.extend(selectors.iter().map(|selector| Fix::Stage(stage(), entry(deleting(selector.clone())))));
            }
        }
        if let Some(reason) = reason_to_stay {
            fixes.push(Fix::Spare(self.finalizer.clone()));
            // A live controller does its part once the plan has cleared its way.
            let is_alive = match self.controller.state {
                State::Running => true,
                State::Unknown => self.built_in_condition().is_some(),
                _ => false,
            };
            let will_go = is_alive && (*is_blocked || *state == DeletionState::Pending);
            if !will_go {
                fixes.push(Fix::Manual(format!("the finalizer {}, {reason}", self.finalizer)));
            }
        }
        fixes
    }
}
