//! The sidecar's shutdown, in real pods under the derived RBAC.

mod access;
pub mod host;
mod matrix;
mod operator;
mod pods;
mod trouble;
