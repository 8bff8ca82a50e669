//! The objects that a task has seen on their way out.
//!
//! An operator that finalizes an object may change the very label or field that it was selected by.
//! Such an object is followed by its UID, or the task would take it for gone.

use std::{cell::RefCell, collections::BTreeSet};

use crate::{cluster::Object, plan::names};

/// Each UID is kept as this many hexadecimal digits of its digest, so that many fit in the record.
const DIGITS: usize = 12;

#[derive(Default)]
pub struct FollowedObjects(RefCell<BTreeSet<u64>>);

fn mark(object: &Object) -> Option<u64> {
    u64::from_str_radix(names::digest(object.uid()).get(..DIGITS)?, 16).ok()
}

impl FollowedObjects {
    pub fn len(&self) -> usize {
        self.0.borrow().len()
    }

    /// Notes `object` if it can outlast its deletion. Says whether it is new.
    pub fn add(&self, object: &Object) -> bool {
        object.can_linger() && mark(object).is_some_and(|mark| self.0.borrow_mut().insert(mark))
    }

    pub fn follows(&self, object: &Object) -> bool {
        object.is_deleting() && mark(object).is_some_and(|mark| self.0.borrow().contains(&mark))
    }

    pub fn encode(&self) -> String {
        self.0.borrow().iter().map(|mark| format!("{mark:0DIGITS$x}")).collect()
    }

    pub fn resume(&self, encoded: &str) {
        let marks = encoded.as_bytes().chunks_exact(DIGITS);
        self.0.borrow_mut().extend(marks.filter_map(|mark| u64::from_str_radix(str::from_utf8(mark).ok()?, 16).ok()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resumed_task_follows_the_same_objects_once_they_are_being_deleted() {
        let object = |metadata: &str| Object::example("configmaps", &format!("metadata: {{{metadata}}}"));
        let (first, resumed) = (FollowedObjects::default(), FollowedObjects::default());
        assert!(first.add(&object("uid: a, finalizers: [x]")) && !first.add(&object("uid: b")));
        resumed.resume(&first.encode());
        let follows = ["uid: a, deletionTimestamp: x", "uid: a", "uid: b, deletionTimestamp: x"];
        assert_eq!(follows.map(|metadata| resumed.follows(&object(metadata))), [true, false, false]);
    }
}
