//! A Helm release that is not `deployed`, the hook that holds it, and the workloads that it waits for.

use std::fmt;

use serde::{Serialize, Serializer};

use super::pod_status::PodStatus;
use crate::{
    report::{ObjectRef, words},
    why::cause::{Cause, Priority, Risk, Suggestion, kubectl},
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReleaseStatus {
    pub release: String,
    /// The one that it is installed to.
    pub namespace: String,
    /// The one that has its records, where that is another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_namespace: Option<String>,
    pub revision: u64,
    pub status: String,
    /// The time since Helm began the operation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds: Option<u64>,
    /// The error that Helm stored with a release that failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub says: Option<String>,
}

impl fmt::Display for ReleaseStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { release, namespace, revision, status, .. } = self;
        write!(f, "release {release} in {namespace}, revision {revision}: {status}")?;
        if let Some(seconds) = self.seconds {
            write!(f, ", begun {} ago", words::age(seconds))?;
        }
        Ok(())
    }
}

impl Cause for ReleaseStatus {
    fn details(&self) -> Vec<String> {
        let mut details = Vec::new();
        if let Some(says) = &self.says {
            details.push(format!("Helm reported: {says}"));
        }
        if let Some(storage) = &self.storage_namespace {
            details.push(format!(
                "It is stored in {storage}, so Helm's commands need that namespace, and take every object that names \
                 none to be there too. If `helm get manifest` or `helm get hooks` shows such an object, act through the \
                 release's installer, such as Flux, and not through Helm."
            ));
        }
        details
    }

    fn suggestion(&self) -> Option<Suggestion> {
        let action = match self.status.as_str() {
            "deployed" | "superseded" => "None is needed: no operation on the release is unfinished.",
            "failed" => "Correct what Helm reported, and take one of the ways below.",
            _ => {
                "Nothing in the cluster holds it. If Helm is still running, wait for it. If it was interrupted, the \
                 status will not change by itself, so take one of the ways below."
            }
        };
        Some(Suggestion { priority: Priority::Idle, action: action.into(), risk: Risk::None, kubectl: Vec::new() })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum HookProgress {
    Unfinished,
    Suspended,
    Failed,
    Succeeded,
    /// Helm could not create it, or it has been deleted since.
    Absent,
}

#[derive(Serialize)]
pub struct StalledHook {
    pub kind: String,
    pub name: String,
    pub namespace: String,
    /// The Helm event that it ran for, such as `pre-delete`.
    pub phase: String,
    pub state: HookProgress,
    #[serde(rename = "says", skip_serializing_if = "Option::is_none")]
    pub failure: Option<HookFailure>,
}

pub enum HookFailure {
    NotCreated,
    /// With the reason that its Job gives.
    Job(String),
}

impl fmt::Display for HookFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotCreated => "Helm could not create it",
            Self::Job(reason) => reason,
        })
    }
}

impl Serialize for HookFailure {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl fmt::Display for StalledHook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = match self.state {
            HookProgress::Unfinished => "has not finished",
            HookProgress::Suspended => "is suspended",
            HookProgress::Failed => "failed",
            HookProgress::Succeeded => "has succeeded since Helm last looked",
            HookProgress::Absent => "is not in the cluster",
        };
        write!(f, "{} hook {} {} {state}", self.phase, self.kind, self.name)?;
        if let Some(failure) = &self.failure {
            write!(f, ": {failure}")?;
        }
        Ok(())
    }
}

impl Cause for StalledHook {
    fn suggestion(&self) -> Option<Suggestion> {
        let action = match self.state {
            HookProgress::Suspended => "Resume the hook's Job, or find out what is meant to.",
            HookProgress::Succeeded => "Try again: Helm stopped waiting too early. A longer --timeout prevents that.",
            HookProgress::Absent => {
                "Try again, and run this while Helm waits. Helm could not create the hook, or it has been deleted, and \
                 only Helm's own error says which."
            }
            HookProgress::Unfinished | HookProgress::Failed => "Read the hook's status and events.",
        };
        let object = format!("{}/{}", self.kind.to_lowercase(), self.name);
        let describe = ["describe", &object, "-n", &self.namespace].map(String::from);
        let kubectl = if self.state == HookProgress::Absent { Vec::new() } else { describe.into() };
        Some(Suggestion { priority: Priority::Reported, action: action.into(), risk: Risk::None, kubectl })
    }
}

/// A workload of the release that `helm --wait` would wait for.
#[derive(Serialize)]
pub struct NotReady {
    pub workload: ObjectRef,
    /// The pod that is furthest from running, if there is any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<PodStatus>,
}

impl fmt::Display for NotReady {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.pod {
            Some(pod) => write!(f, "{} is not ready: its pod {pod}", self.workload),
            None => write!(f, "{} is not ready, and has no pod", self.workload),
        }
    }
}

impl Cause for NotReady {
    fn suggestion(&self) -> Option<Suggestion> {
        let action = format!("Get {} ready: with --wait, Helm does not finish until it is.", self.workload.name);
        Some(Suggestion {
            priority: Priority::Reported,
            action,
            risk: Risk::None,
            kubectl: kubectl("describe", &self.workload),
        })
    }
}
