//! The finalizers that Kubernetes itself removes once what they protect has gone.

pub const FOREGROUND: &str = "foregroundDeletion";
pub const ORPHAN: &str = "orphan";
pub const CLAIM_PROTECTION: &str = "kubernetes.io/pvc-protection";
pub const VOLUME_PROTECTION: &str = "kubernetes.io/pv-protection";
pub const CRD_CLEANUP: &str = "customresourcecleanup.apiextensions.k8s.io";

/// Each of these is explained by what it waits for, and no plan removes it.
pub fn is_protection(finalizer: &str) -> bool {
    [FOREGROUND, ORPHAN, CLAIM_PROTECTION, VOLUME_PROTECTION, CRD_CLEANUP].contains(&finalizer)
}
