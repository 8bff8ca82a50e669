//! What bookend knows of Helm: its records, its program, and the ways forward.

pub mod amend;
pub mod arguments;
pub mod chart;
pub mod history;
pub mod manifest;
pub mod marks;
pub mod patch;
mod process;
pub mod program;
pub mod records;
pub mod release;
pub mod state;
pub mod templates;
pub mod upgrade;
pub mod values;
pub mod ways;
pub mod writer;
