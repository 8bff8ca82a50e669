//! The likely controller of a finalizer, its state, and how sure that is.

use std::fmt;

use serde::Serialize;

use super::{
    identify::{Candidate, Sign},
    lease::Lease,
};
use crate::{
    report::{ObjectRef, words},
    why::pod::{PodState, PodStatus},
};

/// The states are ordered from the most to the least alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    Running,
    Unknown,
    /// It runs, but RBAC does not let it update the objects.
    Forbidden,
    Crashing,
    /// It wants pods, and none has started.
    NotStarted,
    ScaledToZero,
    Gone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Confidence {
    High,
    Medium,
    Low,
}

#[derive(Serialize)]
pub struct Controller {
    pub state: State,
    pub confidence: Confidence,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload: Option<ObjectRef>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    signs: Vec<Sign>,
    /// What keeps its pod from running, or what the state is based on where there is no workload.
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<String>,
    /// The workloads that fit the signs just as well.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    alternatives: Vec<ObjectRef>,
}

impl Controller {
    /// `pods` is `None` where they could not be listed.
    pub(super) fn of(candidate: &Candidate, pods: Option<&[PodStatus]>) -> Self {
        let best = pods.and_then(|pods| pods.iter().min_by_key(|pod| pod.state));
        let state = match best.map(|pod| pod.state) {
            Some(PodState::Running) if candidate.may_update => State::Running,
            Some(PodState::Running) => State::Forbidden,
            _ if candidate.workload.is_scaled_to_zero => State::ScaledToZero,
            _ if pods.is_none() => State::Unknown,
            Some(PodState::Failed) => State::Crashing,
            _ => State::NotStarted,
        };
        let confidence = match candidate.signs[..] {
            [Sign::Kind] => Confidence::Low,
            [_] if !candidate.may_update => Confidence::Low,
            [_] => Confidence::Medium,
            _ => Confidence::High,
        };
        let detail =
            best.filter(|_| matches!(state, State::Crashing | State::NotStarted)).map(|pod| format!("its pod {pod}"));
        let (workload, signs) = (Some(candidate.workload.object.clone()), candidate.signs.clone());
        Self { state, confidence, workload, signs, detail, alternatives: Vec::new() }
    }

    /// Takes the most alive of several that fit equally well, since forcing is the mistake that cannot be undone.
    pub(super) fn most_alive(mut all: Vec<Self>) -> Option<Self> {
        all.sort_by_key(|controller| controller.state);
        let mut all = all.into_iter();
        let first = all.next()?;
        let alternatives: Vec<_> = all.filter_map(|other| other.workload).collect();
        let confidence = if alternatives.is_empty() { first.confidence } else { Confidence::Low };
        Some(Self { confidence, alternatives, ..first })
    }

    pub(super) fn without_workload(state: State, confidence: Confidence, detail: String) -> Self {
        let (workload, signs, alternatives) = Default::default();
        Self { state, confidence, workload, signs, detail: Some(detail), alternatives }
    }

    pub(super) fn unknown(why: impl Into<String>) -> Self {
        Self::without_workload(State::Unknown, Confidence::Low, why.into())
    }

    /// Judges by a Lease alone, for a controller that is none of the cluster's workloads.
    pub(super) fn of_lease(lease: &Lease) -> Self {
        let (name, age) = (&lease.object.name, words::age(lease.age));
        let (state, confidence, detail) = if lease.is_held {
            (State::Running, Confidence::Medium, format!("{} renewed the Lease {name} {age} ago", lease.holder))
        } else {
            (
                State::Gone,
                Confidence::High,
                format!("no workload fits, and the Lease {name} was last renewed {age} ago"),
            )
        };
        Self { signs: vec![Sign::Lease], ..Self::without_workload(state, confidence, detail) }
    }
}

impl fmt::Display for Controller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("its controller")?;
        self.workload.iter().try_for_each(|workload| write!(f, ", {workload},"))?;
        f.write_str(match self.state {
            State::Running => " is running",
            State::Unknown => " cannot be seen",
            State::Forbidden => " is running, but RBAC does not let it update them",
            State::Crashing => " is crashing",
            State::NotStarted => " has no running pod",
            State::ScaledToZero => " is scaled to zero",
            State::Gone => " is gone",
        })?;
        self.detail.iter().try_for_each(|detail| write!(f, ": {detail}"))?;
        if self.state == State::Unknown && self.workload.is_none() {
            return Ok(());
        }
        let sign = |sign: &Sign| match sign {
            Sign::FieldManager => "field manager",
            Sign::Rbac | Sign::Kind => "RBAC",
            Sign::Lease => "Lease",
        };
        f.write_str(" (")?;
        self.confidence.serialize(&mut *f)?;
        f.write_str(" confidence")?;
        if self.workload.is_some() {
            write!(f, ", by {}", words::few(self.signs.iter().map(sign)))?;
        }
        if !self.alternatives.is_empty() {
            write!(f, "; it could also be {}", words::few(&self.alternatives))?;
        }
        f.write_str(")")
    }
}

#[cfg(test)]
mod tests {
    use super::{super::workload::Workload, *};
    use crate::{
        cluster::Key,
        plan::{Labels, Resource},
    };

    fn judge(is_scaled_to_zero: bool, may_update: bool, pods: Option<&[PodState]>) -> Controller {
        let object = ObjectRef { resource: Resource::known("deployments.apps"), namespace: None, name: "acme".into() };
        let (account, programs, commands) = (Key::new(None, "acme"), Default::default(), Default::default());
        let workload = &Workload { object, account, programs, commands, is_scaled_to_zero, pods: Labels::default() };
        let pods: Option<Vec<_>> = pods.map(|pods| pods.iter().map(|state| PodStatus::new(*state, "")).collect());
        Controller::of(&Candidate { workload, signs: vec![Sign::FieldManager], may_update }, pods.as_deref())
    }

    #[test]
    fn one_running_pod_is_enough_even_while_it_is_being_scaled_down() {
        assert_eq!(judge(false, true, Some(&[PodState::Failed, PodState::Running])).state, State::Running);
        assert_eq!(judge(true, true, Some(&[PodState::Running])).state, State::Running);
        assert_eq!(judge(false, false, Some(&[PodState::Running])).state, State::Forbidden);
    }

    #[test]
    fn pods_that_cannot_be_listed_are_not_taken_for_none() {
        assert_eq!(judge(false, true, None).state, State::Unknown);
        assert_eq!(judge(false, true, Some(&[])).state, State::NotStarted);
    }

    #[test]
    fn a_tie_goes_to_the_one_that_runs_and_lowers_the_confidence() {
        let tied = vec![judge(true, true, Some(&[])), judge(false, true, Some(&[PodState::Running]))];
        let chosen = Controller::most_alive(tied).unwrap();
        assert_eq!((chosen.state, chosen.confidence, chosen.alternatives.len()), (State::Running, Confidence::Low, 1));
    }
}
