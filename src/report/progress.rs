//! What the work in flight has done and is waiting for, gathered for the heartbeat.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

use super::Event;

#[derive(Default)]
struct Standing {
    done: u64,
    total: u64,
    waiting_for: Option<String>,
}

#[derive(Default)]
struct Entries {
    next_id: u64,
    standings: BTreeMap<u64, Standing>,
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
        let standings = &self.0.borrow().standings;
        (!standings.is_empty()).then(|| Event::Progress {
            done: standings.values().map(|standing| standing.done).sum(),
            total: standings.values().map(|standing| standing.total).sum(),
            waiting_for: standings.values().find_map(|standing| standing.waiting_for.clone()),
        })
    }
}

/// One piece of work's place on the board, for as long as it lives.
pub struct Progress {
    board: Board,
    id: u64,
}

impl Progress {
    fn change(&self, change: impl FnOnce(&mut Standing)) {
        change(self.board.0.borrow_mut().standings.entry(self.id).or_default());
    }

    /// The total is the most that was ever left.
    pub fn left(&self, left: u64) {
        self.change(|standing| {
            standing.total = standing.total.max(left);
            standing.done = standing.total - left;
        });
    }

    pub fn waiting_for(&self, what: Option<String>) {
        self.change(|standing| standing.waiting_for = what);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.board.0.borrow_mut().standings.remove(&self.id);
    }
}
