//! The commands that only read.

pub mod check;
pub mod draft;
mod sketch;
mod survey;
pub mod verify;
pub mod why;
mod words;
