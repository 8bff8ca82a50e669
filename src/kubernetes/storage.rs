//! Volumes, their claims and their classes.

use super::metadata::view;
use crate::cluster::Object;

pub const CSI_DRIVERS: &str = "csidrivers.storage.k8s.io";
pub const STORAGE_CLASSES: &str = "storageclasses.storage.k8s.io";

/// The driver that makes the volumes of a StorageClass. It is empty for any other object.
pub fn provisioner(class: &Object) -> &str {
    view(class, "/provisioner")
}

/// The volume that a claim is bound to.
pub fn volume_of(claim: &Object) -> Option<&str> {
    view(claim, "/spec/volumeName")
}
