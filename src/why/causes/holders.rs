//! The objects that one of Kubernetes' own finalizers waits for.

use std::fmt;

use serde::Serialize;

use crate::{
    cluster::Object,
    kubernetes::waits::Until,
    report::{ObjectRef, words},
    why::cause::{Priority, Risk, Suggestion, kubectl},
};

const SAMPLE_SIZE: usize = 10;

#[derive(Default, Serialize)]
pub struct Holders {
    pub count: usize,
    /// Those that are not being deleted come first.
    pub sample: Vec<ObjectRef>,
    /// How many are not being deleted.
    live: usize,
}

impl Holders {
    pub fn add(&mut self, holder: &Object) {
        self.count += 1;
        if holder.is_deleting() {
            self.sample.push(holder.reference());
        } else {
            self.sample.insert(self.live.min(self.sample.len()), holder.reference());
            self.live += 1;
        }
        self.sample.truncate(SAMPLE_SIZE);
    }

    /// Those of the sample whose own deletion has begun.
    pub fn deleting(&self) -> &[ObjectRef] {
        self.sample.get(self.live..).unwrap_or_default()
    }

    /// There is none where it is up to the finalizer's controller.
    pub fn suggestion(&self, until: Until) -> Option<Suggestion> {
        let first = self.sample.first()?;
        let live = words::some_of(self.sample.iter().take(self.live), self.live);
        let (priority, risk, action) = match until {
            Until::Acted => return None,
            _ if self.live == 0 => (
                Priority::Transient,
                Risk::NothingNew,
                format!("Wait for {self} to go. If that takes too long, see what holds it in turn."),
            ),
            Until::Deleted => (
                Priority::Holder,
                Risk::Of("What you delete stops working, and any data that it stands for may be lost."),
                format!("Delete {live}, or what creates it, once you can do without it."),
            ),
            Until::DeletedOrCovered => (
                Priority::Holder,
                Risk::Of("A Service that is created again gets another address."),
                format!("Add another range that covers {live}, or delete it and create it again."),
            ),
            Until::Detached => (
                Priority::Holder,
                Risk::Of("What uses the volume stops. If its reclaim policy is Delete, its data is then lost."),
                format!("Stop the pods that use the volume on the node of {live}. Kubernetes then detaches it."),
            ),
            Until::Ready => (
                Priority::Holder,
                Risk::Of("If you delete the copy, none is made, and its source goes."),
                format!("Let {live} become ready: its events say what it lacks. Delete it if you do not need it."),
            ),
        };
        Some(Suggestion { priority, action, risk, kubectl: kubectl("describe", first) })
    }
}

impl fmt::Display for Holders {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&words::some_of(&self.sample, self.count))
    }
}
