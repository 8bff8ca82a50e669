//! Turns the evidence for a controller into its state, and into how sure that is. All of it is pure.

use crate::{
    attribution::controller::{Candidate, ControllerEvidence, LeaderLease},
    why::causes::{
        controller::{Basis, Confidence, ControllerState, ControllerStatus},
        pod_status::{PodState, PodStatus},
    },
};

/// `pods` is `None` where they could not be listed.
pub fn by_workload(candidate: &Candidate, pods: Option<&[PodStatus]>) -> ControllerStatus {
    let most_alive = pods.and_then(|pods| pods.iter().min_by_key(|pod| pod.state));
    let state = match most_alive.map(|pod| pod.state) {
        Some(PodState::Running) if candidate.may_update => ControllerState::Running,
        Some(PodState::Running) => ControllerState::Forbidden,
        _ if candidate.workload.is_scaled_to_zero => ControllerState::ScaledToZero,
        _ if pods.is_none() => ControllerState::Unknown,
        Some(PodState::Failed) => ControllerState::Crashing,
        _ => ControllerState::NotStarted,
    };
    let confidence = match candidate.evidence[..] {
        [ControllerEvidence::Kind] => Confidence::Low,
        [_] if !candidate.may_update => Confidence::Low,
        [_] => Confidence::Medium,
        _ => Confidence::High,
    };
    let basis = match state {
        ControllerState::Crashing | ControllerState::NotStarted => most_alive.cloned().map(Basis::Pod),
        _ => None,
    };
    ControllerStatus {
        state,
        confidence,
        workload: Some(candidate.workload.object.clone()),
        evidence: candidate.evidence.clone(),
        basis: basis.map(Box::new),
        alternatives: Vec::new(),
    }
}

/// Takes the most alive of several that fit equally well, since forcing is the mistake that cannot be undone.
pub fn most_alive(mut all: Vec<ControllerStatus>) -> Option<ControllerStatus> {
    all.sort_by_key(|controller| controller.state);
    let mut all = all.into_iter();
    let first = all.next()?;
    let alternatives: Vec<_> = all.filter_map(|other| other.workload).collect();
    let confidence = if alternatives.is_empty() { first.confidence } else { Confidence::Low };
    Some(ControllerStatus { confidence, alternatives, ..first })
}

/// Judges a controller that is none of the cluster's workloads.
pub fn by_lease(lease: &LeaderLease) -> ControllerStatus {
    let name = lease.object.name.clone();
    let status = if lease.is_held {
        let basis = Basis::LeaseHeld { name, holder: lease.spec.holder_identity.clone(), age: lease.age };
        without_workload(ControllerState::Running, Confidence::Medium, basis)
    } else {
        without_workload(ControllerState::Gone, Confidence::High, Basis::LeaseLapsed { name, age: lease.age })
    };
    ControllerStatus { evidence: vec![ControllerEvidence::Lease], ..status }
}

pub fn unknown(basis: Basis) -> ControllerStatus {
    without_workload(ControllerState::Unknown, Confidence::Low, basis)
}

pub fn gone_without_a_trace() -> ControllerStatus {
    without_workload(ControllerState::Gone, Confidence::Medium, Basis::NothingFits)
}

fn without_workload(state: ControllerState, confidence: Confidence, basis: Basis) -> ControllerStatus {
    ControllerStatus {
        state,
        confidence,
        workload: None,
        evidence: Vec::new(),
        basis: Some(Box::new(basis)),
        alternatives: Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{attribution::controller::PossibleController, cluster::Object, plan::known};

    fn judge(is_scaled_to_zero: bool, may_update: bool, pods: Option<&[PodState]>) -> ControllerStatus {
        let yaml = format!("spec: {{replicas: {}}}", if is_scaled_to_zero { 0 } else { 1 });
        let workload = &PossibleController::of(&Object::example(known::DEPLOYMENTS, &yaml));
        let pods: Option<Vec<_>> = pods.map(|pods| pods.iter().map(|state| PodStatus::new(*state, "")).collect());
        let evidence = vec![ControllerEvidence::FieldManager];
        by_workload(&Candidate { workload, evidence, may_update }, pods.as_deref())
    }

    #[test]
    fn one_running_pod_is_enough_even_while_it_is_being_scaled_down() {
        assert_eq!(judge(false, true, Some(&[PodState::Failed, PodState::Running])).state, ControllerState::Running);
        assert_eq!(judge(true, true, Some(&[PodState::Running])).state, ControllerState::Running);
        assert_eq!(judge(false, false, Some(&[PodState::Running])).state, ControllerState::Forbidden);
    }

    #[test]
    fn pods_that_cannot_be_listed_are_not_taken_for_none() {
        assert_eq!(judge(false, true, None).state, ControllerState::Unknown);
        assert_eq!(judge(false, true, Some(&[])).state, ControllerState::NotStarted);
    }

    #[test]
    fn a_tie_goes_to_the_one_that_runs_and_lowers_the_confidence() {
        let tied = vec![judge(true, true, Some(&[])), judge(false, true, Some(&[PodState::Running]))];
        let chosen = most_alive(tied).unwrap();
        assert_eq!(
            (chosen.state, chosen.confidence, chosen.alternatives.len()),
            (ControllerState::Running, Confidence::Low, 1)
        );
    }
}
