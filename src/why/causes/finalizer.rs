//! A finalizer that its controller has not taken off.

use std::{collections::BTreeSet, fmt};

use serde::Serialize;

use super::{
    controller::{Confidence, ControllerState, ControllerStatus},
    holders::Holders,
};
use crate::{
    attribution::controller::FinalizerUse,
    kubernetes::{
        finalizers::{self, BuiltIn},
        waits::Until,
    },
    plan::Selector,
    plan_writer::{Entry, Is},
    report::{ObjectRef, words},
    why::{
        cause::{Cause, Fix, IdleController, Priority, RescueStage, Risk, Suggestion, deleting, kubectl},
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
    controller: ControllerStatus,
    #[serde(rename = "waitsFor", skip_serializing_if = "Option::is_none")]
    holders: Option<Holders>,
    #[serde(skip)]
    until: Option<Until>,
    #[serde(skip)]
    objects: HeldObjects,
}

struct HeldObjects {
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
        usage: &FinalizerUse,
        controller: ControllerStatus,
        seconds: Option<u64>,
        is_blocked: bool,
    ) -> Self {
        let first = group.references().next();
        let objects =
            HeldObjects { state: group.state, count: group.count, first, selectors: group.selectors(), is_blocked };
        let finalizer = usage.finalizer.to_owned();
        Self { finalizer, managers: usage.managers.clone(), seconds, controller, holders: None, until: None, objects }
    }

    pub fn waiting_for(self, found: Option<(Holders, Until)>) -> Self {
        let (holders, until) = found.unzip();
        Self { holders, until, ..self }
    }

    /// The objects that it waits for, and whose own deletion has begun.
    pub fn deleting_holders(&self) -> &[ObjectRef] {
        self.holders.as_ref().map_or(&[], Holders::deleting)
    }

    /// What to do about the objects that it waits for. A controller that is known to be down comes first.
    fn step_for_holders(&self) -> Option<Suggestion> {
        let may_run = matches!(self.controller.state, ControllerState::Running | ControllerState::Unknown);
        self.holders.as_ref().filter(|_| may_run)?.suggestion(self.until?)
    }

    /// Completes "it stays until ...", for a finalizer of Kubernetes' own.
    fn built_in_condition(&self) -> Option<&'static str> {
        match finalizers::built_in(&self.finalizer)? {
            BuiltIn::Until(condition) => Some(condition),
            BuiltIn::Traced | BuiltIn::Prescribed => None,
        }
    }

    /// Why a plan leaves the finalizer, unless it is proven to be abandoned. A controller that is
    /// stopped or failing may be back in a moment, as it is in an upgrade.
    fn reason_to_stay(&self) -> Option<String> {
        if let Some(condition) = self.built_in_condition() {
            return Some(format!("which Kubernetes removes once {condition}"));
        }
        let reason = match self.controller.state {
            ControllerState::Gone => return None,
            ControllerState::Running => "whose controller is running. Read its log first",
            ControllerState::Unknown => "whose controller may be running. Find that out first",
            ControllerState::Forbidden
            | ControllerState::Crashing
            | ControllerState::NotStarted
            | ControllerState::ScaledToZero => "whose controller is still installed. Get it to run, or remove it",
        };
        Some(reason.to_owned())
    }

    /// Whether a live controller will remove it, once the plan has cleared its way or the deletion has begun.
    fn will_go_by_itself(&self) -> bool {
        let is_alive = match self.controller.state {
            ControllerState::Running => true,
            ControllerState::Unknown => self.built_in_condition().is_some(),
            _ => false,
        };
        is_alive && (self.objects.is_blocked || self.objects.state == DeletionState::Pending)
    }

    /// The entries that remove it. Only the first has the note, which speaks for all of them.
    fn removals(&self, sure: bool) -> Vec<Fix> {
        let count = words::counted(self.objects.count, "object");
        let mut note = format!("{count} with the {self}; {}.", self.controller);
        let mut fixes = Vec::new();
        for mut selector in self.objects.selectors.iter().cloned() {
            let note = std::mem::take(&mut note);
            let entry = |selector| Entry { sure, ..Entry::sure(note, selector) };
            if self.objects.state == DeletionState::Deleting {
                fixes.push(Fix::Stage(RescueStage::Release(self.finalizer.clone()), entry(deleting(selector))));
                continue;
            }
            // Its controller has not been asked to clean up yet, and gets its chance before the plan forces.
            if selector.names.is_empty() {
                selector = selector.with("metadata.finalizers[*]", Is::equal(&*self.finalizer));
            }
            fixes.push(Fix::Force(self.finalizer.clone(), entry(selector)));
        }
        fixes
    }

    /// Says what to do about the controller, and how to look at it where it is one of the cluster's workloads.
    fn remedy(&self) -> (String, Option<Vec<String>>) {
        let name = &self.finalizer;
        let workload = self.controller.workload.as_ref();
        let log = workload
            .map(|it| [kubectl("logs", it), vec!["--all-containers".into(), "--tail".into(), "50".into()]].concat());
        let description = workload.map(|it| kubectl("describe", it));
        if let (Some(condition), ControllerState::Unknown) = (self.built_in_condition(), self.controller.state) {
            return (format!("Leave {name} on. Kubernetes removes it once {condition}."), None);
        }
        match self.controller.state {
            ControllerState::Running => {
                (format!("Read the log of the controller behind {name}: it says what it waits for."), log)
            }
            ControllerState::Crashing => {
                (format!("Repair the controller behind {name}: its log says why it crashes."), log)
            }
            ControllerState::Forbidden => (format!("Give the controller behind {name} its RBAC back."), log),
            ControllerState::NotStarted => {
                (format!("Get a pod of the controller behind {name} to start."), description)
            }
            ControllerState::ScaledToZero => (
                format!(
                    "Scale the controller behind {name} up until the deletion is over. If it is never to run again, \
                     delete it, and --print-plan can then remove the finalizer."
                ),
                description,
            ),
            ControllerState::Gone => {
                (format!("Install the controller behind {name} again until the deletion is over."), None)
            }
            ControllerState::Unknown => (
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
        if let Some(seconds) = self.seconds {
            write!(f, ", holding for {}", words::age(seconds))?;
        }
        Ok(())
    }
}

impl Cause for Finalizer {
    fn identity(&self) -> Vec<String> {
        let ControllerStatus { workload, state, .. } = &self.controller;
        let holders = self.holders.as_ref().map(Holders::to_string).unwrap_or_default();
        vec![self.finalizer.clone(), format!("{workload:?}"), format!("{state:?}"), holders]
    }

    fn details(&self) -> Vec<String> {
        let condition = self.built_in_condition().map(|condition| format!("it stays until {condition}"));
        let holders = self.holders.as_ref().map(|holders| format!("it waits for {holders}"));
        condition.into_iter().chain(holders).chain([self.controller.to_string()]).collect()
    }

    fn suggestion(&self) -> Option<Suggestion> {
        if let Some(step) = self.step_for_holders() {
            return Some(step);
        }
        let (action, command) = self.remedy();
        let kubectl = command.or(self.objects.first.as_ref().map(|object| kubectl("describe", object)))?;
        let (priority, risk, action) = match self.objects.state {
            DeletionState::Deleting => (Priority::Holder, Risk::NothingNew, action),
            DeletionState::Pending => (Priority::Transient, Risk::NothingNew, action),
            DeletionState::Live => {
                let name = &self.finalizer;
                let action = format!(
                    "None is needed now. A deletion will wait for the controller behind {name}, so it has to run then."
                );
                (Priority::Transient, Risk::None, action)
            }
        };
        Some(Suggestion { priority, action, risk, kubectl })
    }

    fn idle_controller(&self) -> Option<IdleController<'_>> {
        let ControllerStatus { state, confidence, workload, .. } = &self.controller;
        // An uninstall does not take off a finalizer of Kubernetes' own.
        if self.objects.state == DeletionState::Live || self.built_in_condition().is_some() {
            return None;
        }
        match state {
            ControllerState::Gone | ControllerState::Unknown if workload.is_none() => Some(IdleController::Unseen),
            ControllerState::Crashing | ControllerState::NotStarted | ControllerState::ScaledToZero
                if *confidence != Confidence::Low =>
            {
                workload.as_ref().map(IdleController::Installed)
            }
            _ => None,
        }
    }

    fn fixes(&self) -> Vec<Fix> {
        if self.objects.state == DeletionState::Live {
            return Vec::new();
        }
        let Some(reason) = self.reason_to_stay() else {
            if self.objects.selectors.is_empty() {
                return vec![Fix::Manual(format!("the {self}, on more objects than can be named"))];
            }
            return self.removals(true);
        };
        let mut fixes = Vec::new();
        // These entries are written as comments, for a person to turn on.
        if self.objects.state == DeletionState::Deleting && self.built_in_condition().is_none() {
            fixes = self.removals(false);
        }
        fixes.push(Fix::Spare(self.finalizer.clone()));
        if !self.will_go_by_itself() {
            fixes.push(Fix::Manual(format!("the finalizer {}, {reason}", self.finalizer)));
        }
        fixes
    }
}
