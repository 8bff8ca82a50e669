//! The checks that stand between a plan and a loss. None of them writes.

pub mod contents;
pub mod guards;
pub mod volumes;
