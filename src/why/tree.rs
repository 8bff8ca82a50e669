//! The tree of causes that explains one object.

use serde::Serialize;

use super::{
    cause::{Cause, Priority},
    causes::{
        admission, api_service, conversion, dependents, finalizer, hook_pod, missing_namespace, objects, pods, release,
        status, uninstall, volumes,
    },
};
use crate::report::ObjectRef;

/// The object that was asked about.
pub struct RootObject {
    pub object: ObjectRef,
    /// This is `None` where the object could not be read.
    pub uid: Option<String>,
    pub is_deleting: bool,
}

/// The JSON form is a public interface: add to it, and change nothing.
#[derive(Serialize)]
#[serde(tag = "cause", rename_all = "camelCase")]
pub enum Reason {
    Objects(objects::Objects),
    Unreadable(objects::Unreadable),
    Finalizer(finalizer::Finalizer),
    Dependents(dependents::Dependents),
    VolumeInUse(volumes::InUse),
    Pod(pods::Terminating),
    AdmissionWebhook(admission::Down),
    LiveWebhook(admission::MayRefuse),
    AdmissionPolicy(admission::MayRefuse),
    MutatingWebhook(admission::Invalidates),
    MissingNamespace(missing_namespace::MissingNamespace),
    ConversionWebhook(conversion::Broken),
    ApiService(api_service::Unavailable),
    Condition(status::ReportedCondition),
    NamespaceFinalizer(status::SpecFinalizer),
    Unexplained(objects::Unexplained),
    Release(release::ReleaseStatus),
    Hook(release::StalledHook),
    NoPod(hook_pod::NoPod),
    HookPod(hook_pod::HookPod),
    NotReady(release::NotReady),
    UnservedKind(uninstall::UnservedKind),
    UnfinishedUninstall(uninstall::UnfinishedUninstall),
}

impl Reason {
    pub fn cause(&self) -> &dyn Cause {
        match self {
            Self::Objects(cause) => cause,
            Self::Unreadable(cause) => cause,
            Self::Finalizer(cause) => cause,
            Self::Dependents(cause) => cause,
            Self::VolumeInUse(cause) => cause,
            Self::Pod(cause) => cause,
            Self::AdmissionWebhook(cause) => cause,
            Self::LiveWebhook(cause) | Self::AdmissionPolicy(cause) => cause,
            Self::MutatingWebhook(cause) => cause,
            Self::MissingNamespace(cause) => cause,
            Self::ConversionWebhook(cause) => cause,
            Self::ApiService(cause) => cause,
            Self::Condition(cause) => cause,
            Self::NamespaceFinalizer(cause) => cause,
            Self::Unexplained(cause) => cause,
            Self::Release(cause) => cause,
            Self::Hook(cause) => cause,
            Self::NoPod(cause) => cause,
            Self::HookPod(cause) => cause,
            Self::NotReady(cause) => cause,
            Self::UnservedKind(cause) => cause,
            Self::UnfinishedUninstall(cause) => cause,
        }
    }

    pub fn priority(&self) -> Option<Priority> {
        self.cause().suggestion().map(|suggestion| suggestion.priority)
    }
}

pub struct Node {
    pub reason: Reason,
    pub children: Vec<Node>,
}

impl Node {
    pub fn leaf(reason: Reason) -> Self {
        Self { reason, children: Vec::new() }
    }

    /// Returns its own cause and all those under it.
    pub fn causes(&self) -> Vec<&dyn Cause> {
        std::iter::once(self.reason.cause()).chain(self.children.iter().flat_map(Self::causes)).collect()
    }
}
