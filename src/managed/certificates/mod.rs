//! Serving certificates: the Secret, the CA in whatever calls the Service, and renewal.
//!
//! A renewal keeps all its state in the Secret, and each of its steps is one guarded write. So a hook
//! and a sidecar can both work on it, and either can be killed at any point.

mod change;
mod decision;
mod issue;
mod keeper;
pub mod removal;
pub mod rendered;
mod secret;
mod targets;
#[cfg(test)]
mod tests;

pub use self::{
    decision::{Rest, Terms},
    keeper::{Keeper, Status},
    targets::Authorities,
};
