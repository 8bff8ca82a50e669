//! What the commands that only read have in common: reading with gaps, and writing a plan.

pub mod domains;
pub mod managers;
pub mod plan_writer;
pub mod reader;
pub mod release;
pub mod release_state;
pub mod words;
