//! Objects that are still there. What holds them is under them in the tree.

use std::fmt;

use serde::Serialize;

use crate::{
    plan::Resource,
    report::{ObjectRef, words},
    why::{
        cause::{Cause, Priority, Risk, Suggestion},
        group::{DeletionState, ObjectGroup},
    },
};

#[derive(Serialize)]
pub struct Objects {
    resource: Resource,
    count: usize,
    sample: Vec<ObjectRef>,
    namespaces: usize,
    state: DeletionState,
    /// The time since the first of their deletions began.
    #[serde(skip_serializing_if = "Option::is_none")]
    seconds: Option<u64>,
    /// Whether they are pods that have finished.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    finished: bool,
}

impl Objects {
    pub fn of(group: &ObjectGroup, seconds: Option<u64>) -> Self {
        let ObjectGroup { api, count, state, .. } = group;
        let sample = group.references().collect();
        let namespaces = group.namespaces.len();
        let finished = group.circumstances.has_finished;
        Self { resource: api.resource.clone(), count: *count, sample, namespaces, state: *state, seconds, finished }
    }
}

impl fmt::Display for Objects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { resource, count, sample, namespaces, .. } = self;
        let name = |object: &ObjectRef| match &object.namespace {
            Some(namespace) if *namespaces > 1 => format!("{namespace}/{}", object.name),
            _ => object.name.clone(),
        };
        let place = match sample.first().and_then(|object| object.namespace.as_ref()) {
            Some(_) if *namespaces > 1 => format!(" in {namespaces} namespaces"),
            Some(namespace) => format!(" in {namespace}"),
            None => String::new(),
        };
        match &sample[..] {
            [only] => write!(f, "{only}: ")?,
            _ => write!(f, "{count} {resource}{place} ({}): ", words::some_of(sample.iter().map(name), *count))?,
        }
        if self.finished {
            f.write_str("finished, and ")?;
        }
        let age = words::age(self.seconds.unwrap_or_default());
        match self.state {
            DeletionState::Deleting if *count > 1 => write!(f, "deleting for up to {age}"),
            DeletionState::Deleting => write!(f, "deleting for {age}"),
            DeletionState::Pending => f.write_str("not deleted yet"),
            DeletionState::Live => f.write_str("not being deleted"),
        }
    }
}

impl Cause for Objects {}

#[derive(Serialize)]
pub struct Unreadable {
    pub object: ObjectRef,
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: cannot be read", self.object)
    }
}

impl Cause for Unreadable {}

/// Stands in for a cause where objects are being deleted and nothing is seen to hold them.
#[derive(Serialize)]
pub struct Unexplained {}

impl fmt::Display for Unexplained {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("no cause was found: Kubernetes has yet to finish the deletion")
    }
}

impl Cause for Unexplained {
    fn suggestion(&self) -> Option<Suggestion> {
        let action = "Wait. If it stays, read the log of kube-controller-manager.".into();
        Some(Suggestion { priority: Priority::Idle, action, risk: Risk::None, kubectl: Vec::new() })
    }
}

/// What to say of an object that has no cause under it.
pub fn nothing_found(is_deleting: bool) -> Suggestion {
    let action = if is_deleting {
        "Wait: nothing was found that holds it. If it stays, read the log of kube-controller-manager."
    } else {
        "None is needed: nothing was found that would hold it."
    };
    Suggestion { priority: Priority::Idle, action: action.into(), risk: Risk::None, kubectl: Vec::new() }
}
