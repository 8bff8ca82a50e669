//! What a teardown's Job may do, given what is known of who started it. All of it is pure.

use crate::safety::proof::Proof;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AllowedWork {
    Teardown,
    /// It may be an uninstall that was not recognised, which must not get past the guards.
    GuardsOnly,
    /// The release was never installed, so there is only what its `prepare` did to take back.
    CallOff {
        has_guards: bool,
    },
    /// The release may be installed again. Helm deletes its objects meanwhile, so the guards hold.
    BeforeReinstall,
    Nothing,
}

/// Why nothing is torn down, with the evidence in words.
#[derive(Debug, PartialEq)]
pub enum TeardownObjection {
    Unproven(String),
    MayBeReinstalled(String),
    TakenOver(String),
    NoUninstall(String),
}

impl TeardownObjection {
    pub fn allows(&self) -> AllowedWork {
        match self {
            Self::Unproven(_) | Self::TakenOver(_) => AllowedWork::GuardsOnly,
            Self::MayBeReinstalled(_) => AllowedWork::BeforeReinstall,
            Self::NoUninstall(_) => AllowedWork::Nothing,
        }
    }
}

/// What counts beside the proof.
#[derive(Default)]
pub struct JobCircumstances {
    /// Whether an admin has said that the Job's creator makes it only to uninstall.
    pub is_vouched_for: bool,
    pub is_under_argo_cd: bool,
    /// Why the operator is now another release's, if it is.
    pub taken_over: Option<String>,
}

/// `proof` is what stands once the installer's own object has been asked. `None` allows the teardown.
pub fn objection(proof: Proof, circumstances: JobCircumstances) -> Option<TeardownObjection> {
    match proof {
        Proof::Uninstall | Proof::ArgoCd => circumstances.taken_over.map(TeardownObjection::TakenOver),
        Proof::Unseen(_) if circumstances.is_vouched_for => circumstances.taken_over.map(TeardownObjection::TakenOver),
        // Argo CD deletes a workload only to remove it, so a sidecar can go by what it sees.
        Proof::Unseen(why) if circumstances.is_under_argo_cd => Some(TeardownObjection::Unproven(why)),
        Proof::Unseen(why) | Proof::Stays(why) => Some(TeardownObjection::MayBeReinstalled(why)),
        Proof::Unknown(why) => Some(TeardownObjection::Unproven(why)),
        Proof::NoUninstall(why) => Some(TeardownObjection::NoUninstall(why)),
    }
}

/// For a plan that was never installed. `revision` is the Job's.
pub fn without_installation(proof: &Proof, revision: Option<&str>) -> AllowedWork {
    // An earlier revision, from before the chart had a plan, may be what is being uninstalled.
    let has_guards = revision != Some("1");
    match proof {
        Proof::Uninstall => AllowedWork::CallOff { has_guards },
        _ if has_guards => AllowedWork::GuardsOnly,
        _ => AllowedWork::Nothing,
    }
}

#[cfg(test)]
mod tests {
    use super::{AllowedWork::*, *};

    #[test]
    fn only_a_proven_or_vouched_for_uninstall_of_its_own_operator_tears_down() {
        let why = String::new;
        let plain = JobCircumstances::default;
        let vouched = || JobCircumstances { is_vouched_for: true, ..plain() };
        let argo_cd = || JobCircumstances { is_under_argo_cd: true, ..plain() };
        let taken_over = || JobCircumstances { taken_over: Some(why()), ..vouched() };
        for (scene, proof, circumstances, expected) in [
            ("an uninstall", Proof::Uninstall, plain(), Teardown),
            ("an uninstall after a takeover", Proof::Uninstall, taken_over(), GuardsOnly),
            ("an unseen HelmRelease", Proof::Unseen(why()), plain(), BeforeReinstall),
            ("an unseen Application", Proof::Unseen(why()), argo_cd(), GuardsOnly),
            (
                "unseen and vouched for",
                Proof::Unseen(why()),
                JobCircumstances { is_under_argo_cd: true, ..vouched() },
                Teardown,
            ),
            ("vouched for after a takeover", Proof::Unseen(why()), taken_over(), GuardsOnly),
            ("a remediation", Proof::Stays(why()), vouched(), BeforeReinstall),
            ("an unknown creator", Proof::Unknown(why()), plain(), GuardsOnly),
            ("a sync", Proof::NoUninstall(why()), vouched(), Nothing),
        ] {
            assert_eq!(objection(proof, circumstances).map_or(Teardown, |it| it.allows()), expected, "{scene}");
        }
    }

    #[test]
    fn a_plan_that_was_never_installed_guards_all_but_a_first_revision() {
        let unknown = || Proof::Unknown(String::new());
        for (proof, revision, expected) in [
            (Proof::Uninstall, Some("1"), CallOff { has_guards: false }),
            (Proof::Uninstall, Some("2"), CallOff { has_guards: true }),
            (Proof::Uninstall, None, CallOff { has_guards: true }),
            (Proof::ArgoCd, Some("1"), Nothing),
            (unknown(), Some("1"), Nothing),
            (unknown(), Some("2"), GuardsOnly),
        ] {
            assert_eq!(without_installation(&proof, revision), expected, "{proof:?} at {revision:?}");
        }
    }
}
