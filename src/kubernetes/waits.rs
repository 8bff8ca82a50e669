//! The ways in which a finalizer of Kubernetes, or of a storage sidecar, waits for another object.

use std::net::IpAddr;

use serde::Deserialize;

use super::{
    metadata::{self, view},
    storage::{self, CSI_DRIVERS},
};
use crate::{
    cluster::Object,
    plan::known::{CLAIMS, JOBS, PODS, SERVICES, VOLUMES},
};

const ATTACHMENTS: &str = "volumeattachments.storage.k8s.io";
const ATTRIBUTE_CLASSES: &str = "volumeattributesclasses.storage.k8s.io";
const SNAPSHOTS: &str = "volumesnapshots.snapshot.storage.k8s.io";
const CONTENTS: &str = "volumesnapshotcontents.snapshot.storage.k8s.io";
const GROUPS: &str = "volumegroupsnapshots.groupsnapshot.storage.k8s.io";
const GROUP_CONTENTS: &str = "volumegroupsnapshotcontents.groupsnapshot.storage.k8s.io";

pub struct Wait {
    /// The resource of the object that has the finalizer.
    pub held: &'static str,
    /// The resource of the objects that it waits for.
    pub holder: &'static str,
    /// Takes the held object, and then a possible holder. It needs both whole.
    pub applies: fn(&Object, &Object) -> bool,
    pub until: Until,
}

/// What has to happen to the holder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Until {
    Deleted,
    /// The same, unless another object of the held kind would do for it too.
    DeletedOrCovered,
    /// Kubernetes deletes it once no pod on its node uses the volume.
    Detached,
    /// It is being made from the held object.
    Ready,
    /// It stands for the controller that has to act.
    Acted,
}

const fn wait(held: &'static str, holder: &'static str, until: Until, applies: fn(&Object, &Object) -> bool) -> Wait {
    Wait { held, holder, applies, until }
}

pub const JOB_OF_POD: Wait = wait(PODS, JOBS, Until::Acted, metadata::is_owned_by);
pub const SERVICES_IN_RANGE: Wait =
    wait("servicecidrs.networking.k8s.io", SERVICES, Until::DeletedOrCovered, has_address_of);
pub const PODS_WITH_DEVICES: Wait = wait("resourceclaims.resource.k8s.io", PODS, Until::Deleted, is_reserved_for);
pub const PODS_IN_GROUP: Wait = wait("podgroups.scheduling.k8s.io", PODS, Until::Deleted, |group, pod| {
    names(pod, "/spec/schedulingGroup/podGroupName", group) && !pod.has_ended()
});
pub const GATEWAYS_OF_CLASS: Wait = wait(
    "gatewayclasses.gateway.networking.k8s.io",
    "gateways.gateway.networking.k8s.io",
    Until::Deleted,
    |class, gateway| names(gateway, "/spec/gatewayClassName", class),
);

pub const CLAIMS_OF_CLASS: Wait = wait(ATTRIBUTE_CLASSES, CLAIMS, Until::Deleted, has_attributes_of);
pub const VOLUMES_OF_CLASS: Wait = wait(ATTRIBUTE_CLASSES, VOLUMES, Until::Deleted, has_attributes_of);
pub const CLAIM_OF_VOLUME: Wait =
    wait(VOLUMES, CLAIMS, Until::Deleted, |volume, claim| storage::volume_of(claim) == Some(volume.name()));
pub const ATTACHMENTS_OF_VOLUME: Wait = wait(VOLUMES, ATTACHMENTS, Until::Detached, |volume, attachment| {
    names(attachment, "/spec/source/persistentVolumeName", volume)
});
pub const DRIVER_OF_VOLUME: Wait =
    wait(VOLUMES, CSI_DRIVERS, Until::Acted, |volume, driver| names(volume, "/spec/csi/driver", driver));
pub const DRIVER_OF_ATTACHMENT: Wait =
    wait(ATTACHMENTS, CSI_DRIVERS, Until::Acted, |attachment, driver| names(attachment, "/spec/attacher", driver));
pub const CLONES_OF_CLAIM: Wait =
    wait(CLAIMS, CLAIMS, Until::Ready, |source, claim| is_filled_from(claim, "PersistentVolumeClaim", source));

pub const SNAPSHOTS_OF_CLAIM: Wait = wait(CLAIMS, SNAPSHOTS, Until::Ready, |claim, snapshot| {
    names(snapshot, "/spec/source/persistentVolumeClaimName", claim) && !view::<bool>(snapshot, "/status/readyToUse")
});
pub const RESTORES_OF_SNAPSHOT: Wait =
    wait(SNAPSHOTS, CLAIMS, Until::Ready, |snapshot, claim| is_filled_from(claim, "VolumeSnapshot", snapshot));
pub const GROUP_OF_SNAPSHOT: Wait = wait(SNAPSHOTS, GROUPS, Until::Deleted, is_member_of);
// A content whose policy is Retain is never deleted, and holds nothing.
pub const CONTENT_OF_SNAPSHOT: Wait = wait(SNAPSHOTS, CONTENTS, Until::Deleted, |snapshot, content| {
    refers_to(content, "/spec/volumeSnapshotRef", snapshot) && content.is_deleting()
});
pub const SNAPSHOT_OF_CONTENT: Wait = wait(CONTENTS, SNAPSHOTS, Until::Deleted, |content, snapshot| {
    refers_to(content, "/spec/volumeSnapshotRef", snapshot) && !snapshot.is_deleting()
});
pub const DRIVER_OF_CONTENT: Wait =
    wait(CONTENTS, CSI_DRIVERS, Until::Acted, |content, driver| names(content, "/spec/driver", driver));

pub const CONTENT_OF_GROUP: Wait = wait(GROUPS, GROUP_CONTENTS, Until::Deleted, |group, content| {
    refers_to(content, "/spec/volumeGroupSnapshotRef", group) && content.is_deleting()
});
// The controller deletes no member while a claim is being restored from one.
pub const MEMBERS_OF_GROUP: Wait =
    wait(GROUPS, SNAPSHOTS, Until::Acted, |group, snapshot| is_member_of(snapshot, group));
pub const GROUP_OF_CONTENT: Wait = wait(GROUP_CONTENTS, GROUPS, Until::Deleted, |content, group| {
    refers_to(content, "/spec/volumeGroupSnapshotRef", group) && !group.is_deleting()
});
pub const DRIVER_OF_GROUP_CONTENT: Wait = Wait { held: GROUP_CONTENTS, ..DRIVER_OF_CONTENT };

/// Whether the field of `object` at `pointer` has the name of `other`. A bare name does not reach another namespace.
fn names(object: &Object, pointer: &str, other: &Object) -> bool {
    let is_in_reach = other.namespace().is_none() || other.namespace() == object.namespace();
    is_in_reach && view::<Option<&str>>(object, pointer) == Some(other.name())
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reference<'a> {
    kind: &'a str,
    name: &'a str,
    namespace: Option<&'a str>,
    uid: &'a str,
}

/// The same for a reference, which may name a namespace.
fn refers_to(object: &Object, pointer: &str, other: &Object) -> bool {
    let reference: Reference = view(object, pointer);
    reference.name == other.name() && reference.namespace.or(object.namespace()) == other.namespace()
}

fn is_member_of(snapshot: &Object, group: &Object) -> bool {
    names(snapshot, "/status/volumeGroupSnapshotName", group)
}

fn is_filled_from(claim: &Object, kind: &str, source: &Object) -> bool {
    let is_source = |pointer| view::<Reference>(claim, pointer).kind == kind && refers_to(claim, pointer, source);
    view::<&str>(claim, "/status/phase") == "Pending"
        && (is_source("/spec/dataSource") || is_source("/spec/dataSourceRef"))
}

fn has_attributes_of(class: &Object, user: &Object) -> bool {
    let fields = [
        "/spec/volumeAttributesClassName",
        "/status/currentVolumeAttributesClassName",
        "/status/modifyVolumeStatus/targetVolumeAttributesClassName",
    ];
    fields.into_iter().any(|pointer| names(user, pointer, class))
}

fn is_reserved_for(claim: &Object, pod: &Object) -> bool {
    view::<Vec<Reference>>(claim, "/status/reservedFor").iter().any(|consumer| consumer.uid == pod.uid())
}

fn has_address_of(range: &Object, service: &Object) -> bool {
    let addresses: Vec<&str> = view(service, "/spec/clusterIPs");
    let covers_one = |cidr: &&str| addresses.iter().any(|address| covers(cidr, address) == Some(true));
    view::<Vec<&str>>(range, "/spec/cidrs").iter().any(covers_one)
}

/// Returns `None` where they are not a range and an address of one family.
fn covers(cidr: &str, address: &str) -> Option<bool> {
    let (network, prefix) = cidr.split_once('/')?;
    let common_bits = match (network.parse().ok()?, address.parse().ok()?) {
        (IpAddr::V4(network), IpAddr::V4(address)) => (network.to_bits() ^ address.to_bits()).leading_zeros(),
        (IpAddr::V6(network), IpAddr::V6(address)) => (network.to_bits() ^ address.to_bits()).leading_zeros(),
        _ => return None,
    };
    Some(common_bits >= prefix.parse().ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    const X: &str = "metadata: {name: x, namespace: a, uid: u}";

    /// `change` is a replacement in the text of both objects, after which the one no longer waits for the other.
    #[track_caller]
    fn check(wait: &Wait, held: &str, holder: &str, change: (&str, &str)) {
        let applies = |held: &str, holder: &str| {
            let object = |resource, fields| Object::example(resource, &format!("{{{fields}}}"));
            (wait.applies)(&object(wait.held, held), &object(wait.holder, holder))
        };
        assert!(applies(held, holder));
        assert!(!applies(&held.replace(change.0, change.1), &holder.replace(change.0, change.1)));
    }

    #[test]
    fn a_source_is_held_only_by_what_is_still_being_made_from_it() {
        let claim = |source| format!("metadata: {{namespace: a}}, spec: {{{source}}}, status: {{phase: Pending}}");
        let clone = claim("dataSource: {kind: PersistentVolumeClaim, name: x}");
        check(&CLONES_OF_CLAIM, X, &clone, ("Pending", "Bound"));
        check(&CLONES_OF_CLAIM, X, &clone, ("PersistentVolumeClaim", "VolumeSnapshot"));
        check(&CLONES_OF_CLAIM, X, &clone, ("{namespace: a}", "{namespace: b}"));
        let afar = claim("dataSourceRef: {kind: VolumeSnapshot, name: x, namespace: far}");
        check(&RESTORES_OF_SNAPSHOT, "metadata: {namespace: far, name: x}", &afar, ("x, namespace: far", "x"));
        let snapshot = "metadata: {namespace: a}, spec: {source: {persistentVolumeClaimName: x}}, status: {}";
        check(&SNAPSHOTS_OF_CLAIM, X, snapshot, ("status: {}", "status: {readyToUse: true}"));
    }

    #[test]
    fn a_snapshot_and_its_content_never_wait_for_each_other() {
        let deleting = ("uid: u", "deletionTimestamp: t");
        for (down, up, field) in [
            (CONTENT_OF_SNAPSHOT, SNAPSHOT_OF_CONTENT, "volumeSnapshotRef"),
            (CONTENT_OF_GROUP, GROUP_OF_CONTENT, "volumeGroupSnapshotRef"),
        ] {
            let content = format!("metadata: {{deletionTimestamp: c}}, spec: {{{field}: {{name: x, namespace: a}}}}");
            check(&down, X, &content, ("deletionTimestamp: c", ""));
            check(&up, &content, X, deleting);
        }
    }

    #[test]
    fn a_range_is_held_by_the_services_with_an_address_in_it() {
        let range = "spec: {cidrs: [10.1.0.0/23, 'fd00::/112']}";
        check(&SERVICES_IN_RANGE, range, "spec: {clusterIPs: [10.1.1.255]}", ("1.255", "2.0"));
        check(&SERVICES_IN_RANGE, range, "spec: {clusterIPs: ['fd00::ffff']}", ("ffff", "1:0"));
        check(&SERVICES_IN_RANGE, range, "spec: {clusterIPs: [10.1.0.1]}", ("10.1.0.1", "None"));
    }

    #[test]
    fn the_other_holders_are_tied_by_a_name_or_a_uid() {
        let other = (": x}", ": y}");
        let named = "metadata: {name: x, uid: u}";
        check(&JOB_OF_POD, "metadata: {ownerReferences: [{uid: u}]}", X, ("[{uid: u", "[{uid: v"));
        check(&PODS_WITH_DEVICES, "status: {reservedFor: [{uid: u}]}", X, ("[{uid: u", "[{uid: v"));
        let pod = "metadata: {namespace: a}, spec: {schedulingGroup: {podGroupName: x}}, status: {phase: Running}";
        check(&PODS_IN_GROUP, X, pod, ("Running", "Failed"));
        check(&GATEWAYS_OF_CLASS, named, "metadata: {namespace: a}, spec: {gatewayClassName: x}", other);
        check(&CLAIMS_OF_CLASS, named, "status: {modifyVolumeStatus: {targetVolumeAttributesClassName: x}}", other);
        check(&CLAIM_OF_VOLUME, named, "spec: {volumeName: x}", other);
        check(&DRIVER_OF_VOLUME, "spec: {csi: {driver: x}}", named, other);
        check(&DRIVER_OF_GROUP_CONTENT, "spec: {driver: x}", named, other);
        let member = "metadata: {namespace: a}, status: {volumeGroupSnapshotName: x}";
        check(&GROUP_OF_SNAPSHOT, member, X, other);
        check(&MEMBERS_OF_GROUP, X, member, ("{namespace: a}", "{namespace: b}"));
    }
}
