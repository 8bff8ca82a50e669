//! Stands for all the objects of one kind that had the same done to them.

use std::{
    collections::HashSet,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
};

use super::{ObjectRef, words};

#[derive(Default)]
pub struct Sample {
    /// Those of the first few.
    pub names: Vec<String>,
    /// It is kept only if it holds for all.
    pub detail: Option<String>,
    pub dry_run: bool,
    /// The hashes of the objects, so that none counts twice.
    seen: HashSet<u64>,
}

impl Sample {
    pub fn count(&self) -> usize {
        self.seen.len()
    }

    pub fn covers(&self, other: &Self) -> bool {
        self.seen.is_superset(&other.seen)
    }

    /// Returns whether the object is new to it.
    pub(super) fn add(&mut self, object: &ObjectRef, detail: &Option<String>, dry_run: bool) -> bool {
        if !self.seen.insert(BuildHasherDefault::<DefaultHasher>::new().hash_one(object)) {
            return false;
        }
        self.detail = detail.clone().filter(|_| self.count() == 1 || self.detail == *detail);
        self.dry_run = dry_run;
        if self.names.len() < words::NAMED {
            self.names
                .push(object.namespace.as_ref().map_or(object.name.clone(), |it| format!("{it}/{}", object.name)));
        }
        true
    }
}
