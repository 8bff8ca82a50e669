//! What bookend knows of Helm: its records, the programs that install charts, and the ways forward.

pub mod release;
pub mod state;
pub mod ways;
