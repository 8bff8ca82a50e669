//! What bookend knows of Helm: its records, the programs that install charts, and the ways forward.

pub mod amend;
pub mod installers;
pub mod marks;
pub mod program;
pub mod records;
pub mod release;
pub mod state;
pub mod templates;
pub mod ways;
