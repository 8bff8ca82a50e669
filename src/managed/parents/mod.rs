//! Parents, and the dependents that are kept in place for them and deleted before them.

pub mod dependents;
mod finalize;
mod handover;
mod index;
mod lineage;
mod link;
pub mod recreated;
pub mod restore;
mod rule;
mod sharing;
mod slot;

pub use self::{
    finalize::{claim, finalize},
    link::{Disposition, Link, disposition, outlives_its_name},
    rule::{ParentRule, Parents},
    slot::{Slot, inherit},
};
