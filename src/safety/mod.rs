//! The checks that stand between a plan and a loss. None of them writes.

pub mod abandoned;
pub mod argo_cd;
pub mod contents;
pub mod crds;
pub mod fields;
pub mod guards;
pub mod helm_controllers;
pub mod installation;
pub mod manifest;
pub mod mistakes;
pub mod peers;
pub mod preflight;
pub mod proof;
pub mod stuck;
pub mod volumes;
