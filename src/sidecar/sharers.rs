//! The parents that have a dependent whose link names another. No link leads to them when it goes.

use std::{cell::RefCell, collections::HashMap, rc::Rc};

use super::queue::Queue;
use crate::{cluster::Key, managed::parents::ParentRule, report::ObjectRef};

/// By rule and parent.
#[derive(Default)]
pub struct Sharers(RefCell<HashMap<(String, Key), Sharer>>);

struct Sharer {
    queue: Rc<Queue<Key>>,
    dependents: Vec<ObjectRef>,
}

impl Sharers {
    /// Notes which `dependents` of `parent` are linked to another.
    pub fn set(&self, rule: &ParentRule, queue: &Rc<Queue<Key>>, parent: &Key, dependents: Vec<ObjectRef>) {
        let mut sharers = self.0.borrow_mut();
        let id = (rule.id.clone(), parent.clone());
        let before = sharers.remove(&id);
        if dependents.is_empty() {
            return;
        }
        // A dependent that was deleted between the look and this note woke nobody, so the parent is looked at again.
        if before.is_none_or(|before| before.dependents != dependents) {
            queue.add(parent.clone());
        }
        sharers.insert(id, Sharer { queue: queue.clone(), dependents });
    }

    /// Has the parents that share `dependent` looked at.
    pub fn wake(&self, dependent: &ObjectRef) {
        for ((_, parent), sharer) in self.0.borrow().iter() {
            if sharer.dependents.contains(dependent) {
                sharer.queue.add(parent.clone());
            }
        }
    }
}
