//! What can hold an object. Each cause is a typed fact that has its own words and knows what to do about it.
//!
//! Nothing here reads the cluster.

pub mod admission;
pub mod api_service;
pub mod backend;
pub mod controller;
pub mod conversion;
pub mod dependents;
pub mod finalizer;
pub mod holders;
pub mod hook_pod;
pub mod missing_namespace;
pub mod objects;
pub mod pod_status;
pub mod pods;
pub mod release;
pub mod status;
pub mod uninstall;
pub mod volumes;
