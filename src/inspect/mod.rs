//! The commands that only read.

pub mod check;
pub mod verify;
