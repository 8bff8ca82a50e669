//! Brings objects to a goal, and sees that they get there.
//!
//! A [`Task`] is a query with a [`Goal`]. The goal decides what each object needs, [`converge`] sees
//! to it, and [`verbs`] has the goals that a stage can ask for.

mod act;
pub mod cascade;
mod converge;
pub mod finalizers;
mod followed;
mod goal;
mod mutated;
pub mod pruning;
mod resume;
mod task;
pub mod undo;
pub mod verbs;
mod waiting;

pub use self::{
    converge::{converge, hold},
    goal::{ActionError, Change, Goal, Verdict, WriteKind},
    task::{StageTasks, Task},
};
