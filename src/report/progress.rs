//! What the work in flight has done and is waiting for, gathered for the heartbeat.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

use super::Event;

#[derive(Default)]
struct WorkStatus {
    done: u64,
    total: u64,
    waiting_for: Option<String>,
}

#[derive(Default)]
struct Entries {
    next_id: u64,
    statuses: BTreeMap<u64, WorkStatus>,
}

#[derive(Clone, Default)]
pub struct Board(Rc<RefCell<Entries>>);

impl Board {
    pub fn join(&self) -> Progress {
        let mut entries = self.0.borrow_mut();
        entries.next_id += 1;
        Progress { board: self.clone(), id: entries.next_id }
    }

    /// `None` when no work has said anything.
    pub fn event(&self) -> Option<Event> {
        let statuses = &self.0.borrow().statuses;
        (!statuses.is_empty()).then(|| Event::Progress {
            done: statuses.values().map(|status| status.done).sum(),
            total: statuses.values().map(|status| status.total).sum(),
            waiting_for: statuses.values().find_map(|status| status.waiting_for.clone()),
        })
    }
}

/// One piece of work's place on the board, for as long as it lives.
pub struct Progress {
    board: Board,
    id: u64,
}

impl Progress {
    fn change(&self, change: impl FnOnce(&mut WorkStatus)) {
        change(self.board.0.borrow_mut().statuses.entry(self.id).or_default());
    }

    /// The total is the most that was ever left.
    pub fn left(&self, left: u64) {
        self.change(|status| {
            status.total = status.total.max(left);
            status.done = status.total - left;
        });
    }

    pub fn waiting_for(&self, what: Option<String>) {
        self.change(|status| status.waiting_for = what);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.board.0.borrow_mut().statuses.remove(&self.id);
    }
}
