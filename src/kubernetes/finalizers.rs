//! The finalizers that Kubernetes and its storage sidecars set. No rescue plan removes one of them.

pub const FOREGROUND: &str = "foregroundDeletion";
pub const ORPHAN: &str = "orphan";
pub const CLAIM_PROTECTION: &str = "kubernetes.io/pvc-protection";
pub const VOLUME_PROTECTION: &str = "kubernetes.io/pv-protection";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BuiltIn {
    /// `why` follows it to the objects that it waits for, and those are the cause.
    Traced,
    /// It is a cause itself. The text completes "it stays until ...".
    Until(&'static str),
}

use BuiltIn::{Traced, Until};

/// A name that ends in a slash stands for every finalizer that begins with it.
const TABLE: [(&str, BuiltIn); 16] = [
    (FOREGROUND, Traced),
    (ORPHAN, Traced),
    (CLAIM_PROTECTION, Traced),
    (VOLUME_PROTECTION, Traced),
    ("customresourcecleanup.apiextensions.k8s.io", Traced),
    ("kubernetes", Until("the namespace is empty")),
    ("batch.kubernetes.io/job-tracking", Until("the Job controller has counted the pod")),
    ("service.kubernetes.io/load-balancer-cleanup", Until("the cloud's load balancer has been deleted")),
    ("networking.k8s.io/service-cidr-finalizer", Until("no Service has an address that only this range covers")),
    ("resource.kubernetes.io/delete-protection", Until("no pod uses the claim, and its devices are given back")),
    ("kubernetes.io/vac-protection", Until("no volume or claim uses the class")),
    ("kubernetes.io/pv-controller", Until("the storage behind the volume has been deleted")),
    ("external-provisioner.volume.kubernetes.io/finalizer", Until("the CSI driver has deleted the volume's storage")),
    ("external-attacher/", Until("the CSI driver has detached the volume from its node")),
    ("provisioner.storage.kubernetes.io/", Until("the volumes that are being filled from it are ready")),
    ("snapshot.storage.kubernetes.io/", Until("the snapshot controller has finished with it")),
];

pub fn built_in(finalizer: &str) -> Option<BuiltIn> {
    let is_it = |name: &str| finalizer == name || (name.ends_with('/') && finalizer.starts_with(name));
    TABLE.iter().find(|(name, _)| is_it(name)).map(|(_, built_in)| *built_in)
}

/// Whether Kubernetes itself removes this finalizer, so that no uninstall can leave it without a controller.
///
/// The field manager cannot tell, since whoever creates a claim becomes the manager of the
/// finalizer that admission puts on it.
pub fn is_removed_by_kubernetes(finalizer: &str) -> bool {
    const DOMAINS: [&str; 9] = [
        FOREGROUND,
        ORPHAN,
        "kubernetes",
        "kubernetes.io",
        "batch.kubernetes.io",
        "service.kubernetes.io",
        "resource.kubernetes.io",
        "networking.k8s.io",
        "customresourcecleanup.apiextensions.k8s.io",
    ];
    DOMAINS.contains(&finalizer.split_once('/').map_or(finalizer, |(domain, _)| domain))
}
