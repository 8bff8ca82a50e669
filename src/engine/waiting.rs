//! The objects that a task is waiting for, and what holds each.

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;

use super::Goal;
use crate::{
    cluster::{FIELD_MANAGER, Object, by_managers},
    kubernetes::{finalizers::FOREGROUND, managed_fields},
    plan,
    report::{Exit, Failure, LISTED, ObjectRef, Problem},
};

pub struct WaitReason {
    object: ObjectRef,
    reason: String,
    deleting_since: Option<Timestamp>,
    advice: Option<&'static str>,
}

impl WaitReason {
    pub fn on(object: &Object, goal: &dyn Goal) -> Self {
        let finalizers = object.finalizers();
        let (reason, advice) = match goal.obstacle(object) {
            Some(obstacle) => (obstacle, None),
            _ if !object.is_deleting() => ("is still there, and nothing has deleted it".to_owned(), None),
            _ if finalizers.is_empty() => ("is still terminating".to_owned(), None),
            _ if finalizers == [FOREGROUND] => ("is waiting for its pods or other dependents to go".to_owned(), None),
            _ => {
                let named = finalizers.iter().map(|name| {
                    let others: Vec<_> = managed_fields::writers_of_finalizer(object, name)
                        .into_iter()
                        .filter(|it| *it != FIELD_MANAGER)
                        .collect();
                    if others.is_empty() { (*name).to_owned() } else { format!("{name} (set{})", by_managers(&others)) }
                });
                let advice = "A finalizer goes when its controller has cleaned up. Bring that controller back, \
                              or if its clean-up can be done without, name the finalizer in the stage's `force`.";
                (format!("is held by the finalizer {}", named.collect::<Vec<_>>().join(", ")), Some(advice))
            }
        };
        Self {
            object: object.reference(),
            reason: object.hide_data(&reason),
            deleting_since: object.deletion_began(),
            advice,
        }
    }

    pub fn problem(&self, now: Timestamp) -> Problem {
        let age = self.deleting_since.map(|since| now.duration_since(since).as_secs().max(0).unsigned_abs());
        let age =
            age.map(|age| format!(", {} after its deletion began", plan::Duration::seconds(age))).unwrap_or_default();
        Problem {
            advice: self.advice.map(str::to_owned),
            ..Problem::about(self.object.clone(), format!("{}{age}", self.reason))
        }
    }
}

/// Knows every object by name, and only a few in detail, so that 100,000 fit in a few megabytes.
#[derive(Default)]
pub struct Waiting {
    all: HashSet<Box<str>>,
    reasons: BTreeMap<Box<str>, WaitReason>,
    /// When force first applies to one of them.
    pub due: Option<Timestamp>,
}

fn key(object: &Object) -> Box<str> {
    format!("{}/{}", object.namespace().unwrap_or_default(), object.name()).into()
}

impl Waiting {
    pub fn put(&mut self, object: &Object, goal: &dyn Goal, due: Option<Timestamp>) {
        let key = key(object);
        if self.reasons.len() < LISTED || self.reasons.contains_key(&key) {
            self.reasons.insert(key.clone(), WaitReason::on(object, goal));
        }
        self.all.insert(key);
        self.due = self.due.into_iter().chain(due).min();
    }

    pub fn remove(&mut self, object: &Object) {
        let key = key(object);
        self.all.remove(&key);
        self.reasons.remove(&key);
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    /// Whether all that were known in detail have gone, so that none of the rest could be named.
    pub fn lacks_detail(&self) -> bool {
        self.reasons.is_empty() && !self.all.is_empty()
    }

    pub fn describe(&self) -> Option<String> {
        self.reasons.values().next().map(|waited| format!("{}: {}", waited.object, waited.reason))
    }

    pub fn failure(&self, now: Timestamp) -> Failure {
        let mut problems: Vec<_> = self.reasons.values().map(|waited| waited.problem(now)).collect();
        // If none is known in detail, one is at least named.
        let bare =
            self.all.iter().filter(|key| !self.reasons.contains_key(*key)).take(usize::from(problems.is_empty()));
        problems.extend(bare.map(|key| Problem::new(format!("{} is still there", key.trim_start_matches('/')))));
        Failure { unlisted: self.all.len() - problems.len(), problems, ..Failure::none(Exit::NotDone) }
    }
}
