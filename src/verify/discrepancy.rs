//! One way in which the cluster differs from its snapshots, with the reason.

use crate::{
    attribution::origin::Origin,
    inventory::snapshot::{KeyField, SnapshotEntry},
    report::Verdict,
};

#[derive(Clone, Copy)]
pub struct Discrepancy<'a> {
    pub entry: &'a SnapshotEntry,
    /// Where it is about one key of the object.
    pub key: Option<KeyOn<'a>>,
    pub kind: DiscrepancyKind,
}

/// A label, an annotation, a taint or a finalizer, with the field managers that set it.
#[derive(Clone, Copy)]
pub struct KeyOn<'a> {
    pub field: KeyField,
    pub name: &'a str,
    pub managers: &'a [String],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DiscrepancyKind {
    /// The object was not in the first snapshot.
    New(Origin),
    Terminating,
    /// A new object has a finalizer whose controller has gone.
    FinalizerAbandoned,
    /// An old object has gained a key of the installation's.
    KeyLeft,
    /// An old object has gained a key of someone else's.
    KeyAdded,
    KeyGone,
    Gone(Worth),
    /// Another object has its name now.
    Replaced(Worth),
}

/// Why an object that is gone is missed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Worth {
    OlderThanInstall,
    Users,
    Claim,
    WentWithCrd,
    WentWithNamespace,
}

impl<'a> Discrepancy<'a> {
    pub fn of(entry: &'a SnapshotEntry, kind: DiscrepancyKind) -> Self {
        Self { entry, key: None, kind }
    }

    pub fn verdict(&self) -> Verdict {
        match self.kind {
            DiscrepancyKind::New(Origin::Installation | Origin::Orphan) | DiscrepancyKind::KeyLeft => Verdict::Leaked,
            DiscrepancyKind::New(_) | DiscrepancyKind::KeyAdded => Verdict::Kept,
            DiscrepancyKind::Terminating | DiscrepancyKind::FinalizerAbandoned => Verdict::Stuck,
            DiscrepancyKind::KeyGone | DiscrepancyKind::Gone(_) | DiscrepancyKind::Replaced(_) => Verdict::Lost,
        }
    }
}

pub fn keys(entry: &SnapshotEntry, field: KeyField) -> impl Iterator<Item = KeyOn<'_>> {
    entry.traits.keys(field).iter().map(move |(name, managers)| KeyOn { field, name, managers })
}

/// The keys that `entry` has and `other` has not.
pub fn keys_beyond<'e>(entry: &'e SnapshotEntry, other: &'e SnapshotEntry) -> impl Iterator<Item = KeyOn<'e>> {
    let all = KeyField::ALL.into_iter().flat_map(|field| keys(entry, field));
    all.filter(|key| !other.traits.keys(key.field).contains_key(key.name))
}
