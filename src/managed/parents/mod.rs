//! Parents, and the dependents that are kept in place for them and deleted before them.

pub mod aftermath;
pub mod dependents;
mod finalize;
mod index;
mod lineage;
mod link;
mod rule;
mod sharing;
mod slot;

pub use self::{
    finalize::{claim, finalize},
    link::{Disposition, Link, disposition, is_restored},
    rule::{Parents, Rule},
    slot::{Slot, inherit},
};
