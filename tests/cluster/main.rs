//! The binary against a real API server, controller manager and kubelet.

mod harness;

mod stages;
