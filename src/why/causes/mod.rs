//! What can hold an object. Each file finds one cause, and knows what to do about it.

pub mod admission;
pub mod api_service;
mod backend;
pub mod contents;
pub mod conversion;
pub mod dependents;
pub mod finalizer;
pub mod objects;
pub mod pods;
pub mod status;
pub mod volumes;

use std::fmt::Display;

use serde::Serialize;

use crate::{inspect::plan_writer::Entry, report::ObjectRef};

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
    ConversionWebhook(conversion::Broken),
    ApiService(api_service::Unavailable),
    Condition(status::Condition),
    NamespaceFinalizer(status::SpecFinalizer),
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
            Self::ConversionWebhook(cause) => cause,
            Self::ApiService(cause) => cause,
            Self::Condition(cause) => cause,
            Self::NamespaceFinalizer(cause) => cause,
        }
    }
}

/// Displays as its line in the tree.
pub trait Cause: Display {
    /// The safest thing to do about it, unless that is up to the causes under it.
    fn suggestion(&self) -> Option<Suggestion> {
        None
    }

    fn fixes(&self) -> Vec<Fix> {
        Vec::new()
    }
}

pub struct Suggestion {
    pub priority: Priority,
    pub action: String,
    pub risk: &'static str,
    /// The arguments of a kubectl command that only reads, if one helps.
    pub kubectl: Vec<String>,
}

/// The order in which causes are best dealt with.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// It keeps controllers from doing their part, so the other causes may go with it.
    Blocker,
    Holder,
    /// Kubernetes reports trouble that nothing else accounts for.
    Reported,
    Transient,
    /// Only Kubernetes itself has yet to move.
    Idle,
}

/// The risk of letting a deletion take its normal course.
const NO_NEW_RISK: &str = "None beyond the deletion that was asked for, which then goes ahead.";

fn kubectl(verb: &str, object: &ObjectRef) -> Vec<String> {
    [vec![verb.to_owned()], object.arguments()].concat()
}

pub enum Fix {
    Stage(RescueStage, Entry),
    /// Delete the objects, and remove this finalizer if its controller does not.
    Force(String, Entry),
    /// What no plan can clear.
    Manual(String),
}

/// A stage of the plan. Each clears the way for those after it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum RescueStage {
    Disarm,
    DropConversion,
    DropApiService,
    Release(String),
    ForceDelete,
}

pub struct Node {
    pub reason: Reason,
    pub children: Vec<Node>,
}

impl Node {
    pub fn leaf(reason: Reason) -> Self {
        Self { reason, children: Vec::new() }
    }

    /// Its own and all those under it.
    pub fn causes(&self) -> Vec<&dyn Cause> {
        std::iter::once(self.reason.cause()).chain(self.children.iter().flat_map(Self::causes)).collect()
    }
}
