//! What can hold an object. Each file recognises one cause, and knows what to do about it.

pub mod admission;
pub mod api_service;

pub mod conversion;
pub mod dependents;
pub mod finalizer;
pub mod hook_pod;
pub mod missing_namespace;
pub mod objects;
pub mod pod_status;
pub mod pods;
pub mod release;
pub mod status;
pub mod volumes;
