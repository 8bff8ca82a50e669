//! Typed views of the built-in kinds that bookend reads. All of it is pure.
//!
//! A view has only the fields that bookend uses, since k8s-openapi's pod alone would add much to the binary.

pub mod admission;
pub mod conditions;
pub mod event;
pub mod finalizers;
pub mod job;
pub mod lease;
pub mod managed_fields;
pub mod metadata;
pub mod mutation;
pub mod namespace;
pub mod pod;
pub mod rbac;
pub mod service;
pub mod storage;
pub mod tls;
pub mod waits;
pub mod webhooks;
pub mod workload;
