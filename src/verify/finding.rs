//! One way in which the cluster differs from its snapshots, with the reason.

use crate::{
    attribution::origin::Origin,
    inventory::snapshot::{Entry, Field},
    report::Verdict,
};

#[derive(Clone, Copy)]
pub struct Finding<'a> {
    pub entry: &'a Entry,
    /// Where it is about one key of the object.
    pub key: Option<KeyOn<'a>>,
    pub reason: Reason,
}

/// A label, an annotation, a taint or a finalizer, with the field managers that set it.
#[derive(Clone, Copy)]
pub struct KeyOn<'a> {
    pub field: Field,
    pub name: &'a str,
    pub managers: &'a [String],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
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

impl<'a> Finding<'a> {
    pub fn of(entry: &'a Entry, reason: Reason) -> Self {
        Self { entry, key: None, reason }
    }

    pub fn verdict(&self) -> Verdict {
        match self.reason {
            Reason::New(Origin::Installation | Origin::Orphan) | Reason::KeyLeft => Verdict::Leaked,
            Reason::New(_) | Reason::KeyAdded => Verdict::Kept,
            Reason::Terminating | Reason::FinalizerAbandoned => Verdict::Stuck,
            Reason::KeyGone | Reason::Gone(_) | Reason::Replaced(_) => Verdict::Lost,
        }
    }
}

pub fn keys(entry: &Entry, field: Field) -> impl Iterator<Item = KeyOn<'_>> {
    entry.traits.keys(field).iter().map(move |(name, managers)| KeyOn { field, name, managers })
}

/// The keys that `entry` has and `other` has not.
pub fn keys_beyond<'e>(entry: &'e Entry, other: &'e Entry) -> impl Iterator<Item = KeyOn<'e>> {
    let all = Field::ALL.into_iter().flat_map(|field| keys(entry, field));
    all.filter(|key| !other.traits.keys(key.field).contains_key(key.name))
}
