//! The finalizers that Kubernetes and its storage sidecars set. No rescue plan removes one of them.

use super::waits::{self, Wait};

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
    /// A Kubernetes API only prescribes its name. Whoever implements that API sets it, and may be gone.
    Prescribed,
}

use BuiltIn::{Prescribed, Traced, Until};

/// Each finalizer, and the objects that it can wait for, in the order in which its controller looks for them.
///
/// A name that ends in a slash stands for every finalizer that begins with it.
const TABLE: &[(&str, BuiltIn, &[Wait])] = &[
    (FOREGROUND, Traced, &[]),
    (ORPHAN, Traced, &[]),
    (CLAIM_PROTECTION, Traced, &[]),
    (VOLUME_PROTECTION, Traced, &[]),
    ("customresourcecleanup.apiextensions.k8s.io", Traced, &[]),
    ("kubernetes", Until("the namespace is empty"), &[]),
    ("batch.kubernetes.io/job-tracking", Until("the Job controller has counted the pod"), &[waits::JOB_OF_POD]),
    ("service.kubernetes.io/load-balancer-cleanup", Until("the cloud's load balancer has been deleted"), &[]),
    (
        "networking.k8s.io/service-cidr-finalizer",
        Until("no Service has an address that only this range covers"),
        &[waits::SERVICES_IN_RANGE],
    ),
    (
        "resource.kubernetes.io/delete-protection",
        Until("no pod uses the claim, and its devices are given back"),
        &[waits::PODS_WITH_DEVICES],
    ),
    ("scheduling.k8s.io/podgroup-protection", Until("the pods of the group have ended"), &[waits::PODS_IN_GROUP]),
    (
        "kubernetes.io/vac-protection",
        Until("no volume or claim uses the class"),
        &[waits::CLAIMS_OF_CLASS, waits::VOLUMES_OF_CLASS],
    ),
    ("kubernetes.io/pv-controller", Until("the storage behind the volume has been deleted"), &[waits::CLAIM_OF_VOLUME]),
    (
        "external-provisioner.volume.kubernetes.io/finalizer",
        Until("the CSI driver has deleted the volume's storage"),
        &[waits::CLAIM_OF_VOLUME, waits::ATTACHMENTS_OF_VOLUME, waits::DRIVER_OF_VOLUME],
    ),
    (
        "external-attacher/",
        Until("the CSI driver has detached the volume from its node"),
        &[waits::ATTACHMENTS_OF_VOLUME, waits::DRIVER_OF_ATTACHMENT],
    ),
    (
        "provisioner.storage.kubernetes.io/",
        Until("the volumes that are being filled from it are ready"),
        &[waits::CLONES_OF_CLAIM, waits::RESTORES_OF_SNAPSHOT],
    ),
    (
        "snapshot.storage.kubernetes.io/",
        Until("the snapshot controller has finished with it"),
        &[
            waits::SNAPSHOTS_OF_CLAIM,
            waits::RESTORES_OF_SNAPSHOT,
            waits::GROUP_OF_SNAPSHOT,
            waits::CONTENT_OF_SNAPSHOT,
            waits::SNAPSHOT_OF_CONTENT,
            waits::DRIVER_OF_CONTENT,
        ],
    ),
    (
        "groupsnapshot.storage.kubernetes.io/",
        Until("the snapshot controller has finished with it"),
        &[waits::CONTENT_OF_GROUP, waits::MEMBERS_OF_GROUP, waits::GROUP_OF_CONTENT, waits::DRIVER_OF_GROUP_CONTENT],
    ),
    ("gateway-exists-finalizer.gateway.networking.k8s.io", Prescribed, &[waits::GATEWAYS_OF_CLASS]),
];

fn row(finalizer: &str) -> Option<&'static (&'static str, BuiltIn, &'static [Wait])> {
    TABLE.iter().find(|(name, ..)| finalizer == *name || (name.ends_with('/') && finalizer.starts_with(name)))
}

pub fn built_in(finalizer: &str) -> Option<BuiltIn> {
    row(finalizer).map(|(_, built_in, _)| *built_in)
}

/// What `finalizer` can wait for on an object of `resource`.
pub fn waits(finalizer: &str, resource: &str) -> Vec<&'static Wait> {
    row(finalizer).into_iter().flat_map(|(.., waits)| *waits).filter(|wait| wait.held == resource).collect()
}

/// Whether Kubernetes itself removes this finalizer, so that no uninstall can leave it without a controller.
///
/// The field manager cannot tell, since whoever creates a claim becomes the manager of the
/// finalizer that admission puts on it.
pub fn is_removed_by_kubernetes(finalizer: &str) -> bool {
    const DOMAINS: [&str; 10] = [
        FOREGROUND,
        ORPHAN,
        "kubernetes",
        "kubernetes.io",
        "batch.kubernetes.io",
        "service.kubernetes.io",
        "resource.kubernetes.io",
        "networking.k8s.io",
        "scheduling.k8s.io",
        "customresourcecleanup.apiextensions.k8s.io",
    ];
    DOMAINS.contains(&finalizer.split_once('/').map_or(finalizer, |(domain, _)| domain))
}
