//! The pod of a Helm hook: one that could not be created, does not start, still runs or has failed.

use std::fmt;

use serde::Serialize;

use super::pod_status::{PodState, PodStatus};
use crate::{
    report::{ObjectRef, truncate, words},
    why::cause::{Cause, Priority, Risk, Suggestion, kubectl},
};

const QUOTE_BYTES: usize = 400;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Refusal {
    WebhookDown,
    /// A live webhook or a policy said no.
    Denied,
    Quota,
    PodSecurity,
    ServiceAccount,
    Other,
}

/// The Job controller cannot create the pod.
#[derive(Serialize)]
pub struct NoPod {
    job: ObjectRef,
    refusal: Refusal,
    says: String,
    /// This is false where the Job's Events have expired, and the cause is inferred.
    certain: bool,
}

/// What could keep a Job from having a pod, where no Event says what does.
pub enum Suspect {
    MissingAccount(String),
    Quotas(Vec<String>),
    PodSecurityLevel(String),
}

impl Refusal {
    /// Takes the API server's error.
    fn of(message: &str) -> Self {
        // A denial comes first, since the rest of its text is the webhook's to choose.
        const MARKERS: [(&str, Refusal); 7] = [
            ("denied the request", Refusal::Denied),
            ("denied request", Refusal::Denied),
            ("failed calling webhook", Refusal::WebhookDown),
            ("violates PodSecurity", Refusal::PodSecurity),
            ("exceeded quota", Refusal::Quota),
            ("failed quota", Refusal::Quota),
            ("error looking up service account", Refusal::ServiceAccount),
        ];
        let found = MARKERS.into_iter().find(|(marker, _)| message.contains(marker));
        found.map_or(Self::Other, |(_, refusal)| refusal)
    }
}

impl NoPod {
    /// Takes the message of the Job's `FailedCreate` Event.
    pub fn reported(job: ObjectRef, message: &str) -> Self {
        let says = ["is forbidden: ", "Error creating: "].iter().find_map(|lead| message.split_once(lead));
        let says = truncate(says.map_or(message, |(_, rest)| rest), QUOTE_BYTES).to_owned();
        Self { job, refusal: Refusal::of(message), says, certain: true }
    }

    pub fn inferred(job: ObjectRef, suspect: Suspect) -> Self {
        let (refusal, says) = match suspect {
            Suspect::MissingAccount(name) => {
                (Refusal::ServiceAccount, format!("the ServiceAccount {name} does not exist"))
            }
            Suspect::Quotas(names) => (Refusal::Quota, format!("the namespace has the quota {}", words::few(names))),
            Suspect::PodSecurityLevel(level) => {
                (Refusal::PodSecurity, format!("the namespace enforces {level} Pod Security"))
            }
        };
        Self { job, refusal, says, certain: false }
    }
}

impl fmt::Display for NoPod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lead = if self.certain { "its pod cannot be created" } else { "possible cause of its having no pod" };
        write!(f, "{lead}: {}", self.says)
    }
}

impl Cause for NoPod {
    fn suggestion(&self) -> Option<Suggestion> {
        let namespace = self.job.namespace.clone().unwrap_or_default();
        let describe = |what: &str| vec!["describe".into(), what.into(), "-n".into(), namespace.clone()];
        let (action, kubectl) = match self.refusal {
            Refusal::WebhookDown => {
                ("Bring back the webhook that intercepts the creation of pods.", kubectl("describe", &self.job))
            }
            Refusal::Denied => {
                ("Make the hook's pod meet that demand, or have it exempted.", kubectl("describe", &self.job))
            }
            Refusal::Quota => (
                "Make room in the namespace's quota, or raise it for as long as the hook runs.",
                describe("resourcequota"),
            ),
            Refusal::PodSecurity => (
                "Give the hook a securityContext that meets the namespace's Pod Security level. An uninstall takes no new \
                 values, so there the level has to be lowered for as long as the hook runs.",
                vec!["describe".into(), format!("namespace/{namespace}")],
            ),
            Refusal::ServiceAccount => {
                ("Create the ServiceAccount that the hook runs as, with its RBAC.", kubectl("describe", &self.job))
            }
            Refusal::Other => ("Clear what keeps the pod from being created.", kubectl("describe", &self.job)),
        };
        let risk = if self.refusal == Refusal::PodSecurity {
            Risk::Of("While the level is lowered, other pods in the namespace are not held to it either.")
        } else {
            Risk::None
        };
        Some(Suggestion { priority: Priority::Holder, action: action.into(), risk, kubectl })
    }
}

#[derive(Serialize)]
pub struct HookPod {
    pub pod: ObjectRef,
    #[serde(flatten)]
    pub status: PodStatus,
    /// Whether the pod is gone, so that only its Events tell of it.
    pub deleted: bool,
    /// bookend's closing report, or else the end of the log.
    #[serde(skip)]
    pub output: Vec<String>,
}

impl fmt::Display for HookPod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.deleted, self.status.state) {
            (true, PodState::Running) => write!(f, "pod {} ran, and has been deleted with its log", self.pod.name),
            (true, _) => write!(f, "pod {} (deleted since) {}", self.pod.name, self.status),
            (false, _) => write!(f, "pod {} {}", self.pod.name, self.status),
        }
    }
}

impl Cause for HookPod {
    fn details(&self) -> Vec<String> {
        self.output.clone()
    }

    fn suggestion(&self) -> Option<Suggestion> {
        let action = match self.status.state {
            PodState::Running if self.deleted => "Try again, and run this while Helm waits, to see the hook's log.",
            PodState::Running => "Wait for the hook. If it does not finish, its log says what it waits for.",
            PodState::Failed => "Clear what the hook reports, and try again.",
            PodState::ImagePull => "Make the image available under that name, or repair the pull secret.",
            PodState::Unschedulable => "Make room on a node that the hook's selectors and tolerations allow.",
            PodState::CannotStart | PodState::Starting => "Clear what keeps the hook's container from starting.",
            PodState::Succeeded => return None,
        };
        let has_log = matches!(self.status.state, PodState::Running | PodState::Failed);
        let kubectl = match &self.status.container {
            _ if self.deleted => Vec::new(),
            _ if !has_log => kubectl("describe", &self.pod),
            Some(container) => [kubectl("logs", &self.pod), vec!["-c".into(), container.clone()]].concat(),
            None => kubectl("logs", &self.pod),
        };
        Some(Suggestion { priority: Priority::Holder, action: action.into(), risk: Risk::None, kubectl })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_denial_is_not_mistaken_for_what_its_message_quotes() {
        let message = "Error creating: admission webhook \"a.b.c\" denied the request: exceeded quota of the team";
        assert_eq!(Refusal::of(message), Refusal::Denied);
        assert_eq!(Refusal::of("pods \"x\" is forbidden: no PriorityClass with name high was found"), Refusal::Other);
    }
}
