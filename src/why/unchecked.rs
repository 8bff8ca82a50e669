//! What `why` leaves unchecked though no read has failed, and the words for it.

use crate::{
    inventory::{gap::GapReason, reader::BestEffortReader},
    plan::Resource,
    report::ObjectRef,
};

pub enum Unchecked<'a> {
    ExternalService(&'a ObjectRef),
    WebhookAtUrl(&'a str),
    /// Objects that fit none of the groups of their list.
    Ungrouped {
        resource: &'a Resource,
        count: usize,
    },
    /// The namespaces or CRDs beyond a group's sample.
    Containers {
        resource: &'a Resource,
        count: usize,
    },
    /// The objects of a CRD that serves no version.
    Unserved(&'a str),
}

impl Unchecked<'_> {
    /// Adds it to the gaps that are reported with the answer.
    pub fn note(self, reader: &BestEffortReader) {
        let (operation, reason) = match self {
            Self::ExternalService(service) => (format!("tell whether {service} answers"), GapReason::OutsideCluster),
            Self::WebhookAtUrl(name) => (format!("tell whether the webhook {name} answers"), GapReason::CalledByUrl),
            Self::Ungrouped { resource, count } => (format!("look into {count} more {resource}"), GapReason::TooVaried),
            Self::Containers { resource, count } => (format!("look into {count} more {resource}"), GapReason::TooMany),
            Self::Unserved(crd) => (format!("list {crd}"), GapReason::NoServedVersion),
        };
        reader.miss(operation, reason);
    }
}
