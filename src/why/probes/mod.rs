//! Reads the cluster for the facts of each cause. The words for them are in `causes`.
//!
//! A cluster may have thousands of groups of stuck objects, so what several of them share is read once.

pub mod admission;
pub mod api_service;
pub mod backend;
mod certificate;
pub mod controller;
pub mod conversion;
pub mod holders;
mod memo;
pub mod mutation;
pub mod namespaces;
pub mod pods;
pub mod uninstall;
