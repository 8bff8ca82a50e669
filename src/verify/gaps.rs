//! The kinds that could not be compared. What cannot be read is not known to be clean.

use super::ignore::Ignore;
use crate::{
    inventory::snapshot::{Snapshot, Unknown},
    plan::{Resource, known},
    report::Exit,
};

pub enum Uncompared<'a> {
    /// It could not be listed for one of the snapshots.
    InSnapshot(&'a Unknown),
    /// It cannot be listed now.
    InCluster(&'a Unknown),
    /// Discovery does not show a CRD that serves no version, though its objects may still be stored.
    Unserved(&'a str),
}

impl Uncompared<'_> {
    /// `None` for a kind that was broken before the uninstall, which is then not to blame.
    pub fn exit(&self) -> Option<Exit> {
        match self {
            Self::InSnapshot(unknown) | Self::InCluster(unknown) if unknown.forbidden => Some(Exit::NoAccess),
            Self::InSnapshot(_) => None,
            Self::InCluster(_) | Self::Unserved(_) => Some(Exit::NotDone),
        }
    }
}

pub fn find<'a>(
    first: &'a Snapshot,
    second: Option<&'a Snapshot>,
    now: &'a Snapshot,
    ignore: &Ignore,
) -> Vec<Uncompared<'a>> {
    let earlier = || [first].into_iter().chain(second);
    let is_heeded = |unknown: &&Unknown| !ignore.resource(&unknown.resource);
    let in_snapshots = earlier().flat_map(|snapshot| &snapshot.unknown).filter(is_heeded);
    let was_unknown = |unknown: &Unknown| first.unknown.iter().any(|it| it.resource == unknown.resource);
    let in_cluster = now.unknown.iter().filter(is_heeded).filter(|it| it.forbidden || !was_unknown(it));
    let unserved = now.of_resource(known::CRDS).map(|crd| &*crd.name).filter(|name| {
        !now.is_complete(&Resource::known(name))
            && !now.unknown.iter().any(|unknown| unknown.covers(name))
            && !ignore.resource(name)
            && earlier().any(|snapshot| snapshot.of_resource(name).next().is_some())
    });
    let unread = in_snapshots.map(Uncompared::InSnapshot).chain(in_cluster.map(Uncompared::InCluster));
    unread.chain(unserved.map(Uncompared::Unserved)).collect()
}
