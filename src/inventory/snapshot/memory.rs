//! A snapshot in memory. An object costs about a hundred bytes, since `verify` holds three snapshots.

use std::{
    collections::{BTreeSet, HashSet},
    hash::{DefaultHasher, Hash, Hasher},
    io::Read,
    sync::Arc,
};

use super::{
    format::{self, Header, Line, ReadError, Unknown},
    record::{StoredObject, Traits},
};
use crate::{
    cluster::Object,
    plan::{Resource, known},
    report::ObjectRef,
};

/// The hash of a UID. UIDs are only ever compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Uid(u64);

impl Uid {
    pub fn of(uid: &str) -> Self {
        let mut hasher = DefaultHasher::new();
        uid.hash(&mut hasher);
        Self(hasher.finish())
    }
}

#[derive(Clone, Debug)]
pub struct SnapshotEntry {
    pub place: Arc<Place>,
    pub name: Box<str>,
    pub uid: Uid,
    pub owners: Box<[Uid]>,
    pub traits: Arc<Traits>,
}

/// A resource in one namespace, or in none.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub resource: Resource,
    pub namespace: Option<String>,
}

impl SnapshotEntry {
    pub fn resource(&self) -> &Resource {
        &self.place.resource
    }

    pub fn namespace(&self) -> Option<&str> {
        self.place.namespace.as_deref()
    }

    pub fn reference(&self) -> ObjectRef {
        let resource = self.resource().clone();
        let namespace = self.place.namespace.clone();
        ObjectRef { resource, namespace, name: self.name.to_string() }
    }

    fn key(&self) -> (&str, Option<&str>, &str) {
        (self.resource().as_str(), self.namespace(), &self.name)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub header: Header,
    pub unknown: Vec<Unknown>,
    listed: BTreeSet<String>,
    /// Sorted by resource, namespace and name.
    entries: Vec<SnapshotEntry>,
}

impl Snapshot {
    pub fn read(input: impl Read) -> Result<Self, ReadError> {
        let mut builder = Builder::default();
        let header = format::read(input, |line| builder.add(line))?;
        Ok(builder.finish(header))
    }

    pub fn entries(&self) -> &[SnapshotEntry] {
        &self.entries
    }

    /// Replaces the authors of each object for which `authors` returns some.
    pub fn reattribute(&mut self, authors: impl Fn(&SnapshotEntry) -> Option<Vec<String>>) {
        for entry in &mut self.entries {
            if let Some(authors) = authors(entry) {
                Arc::make_mut(&mut entry.traits).authors = authors;
            }
        }
    }

    pub fn of_resource<'a>(&'a self, resource: &'a str) -> impl Iterator<Item = &'a SnapshotEntry> {
        let first = self.entries.partition_point(|entry| entry.resource().as_str() < resource);
        self.entries.iter().skip(first).take_while(move |entry| *entry.resource() == resource)
    }

    pub fn get(&self, resource: &str, namespace: Option<&str>, name: &str) -> Option<&SnapshotEntry> {
        let at = self.entries.binary_search_by(|entry| entry.key().cmp(&(resource, namespace, name))).ok()?;
        self.entries.get(at)
    }

    /// The entry with the same name as one of another snapshot. It may be a different object.
    pub fn namesake(&self, entry: &SnapshotEntry) -> Option<&SnapshotEntry> {
        self.get(entry.resource().as_str(), entry.namespace(), &entry.name)
    }

    /// The entry for the very same object as one of another snapshot.
    pub fn same(&self, entry: &SnapshotEntry) -> Option<&SnapshotEntry> {
        self.namesake(entry).filter(|found| found.uid == entry.uid)
    }

    /// Whether it is known that no object had this one's name when the snapshot was taken.
    pub fn lacks(&self, object: &Object) -> bool {
        let resource = &object.api.resource;
        self.is_complete(resource) && self.get(resource.as_str(), object.namespace(), object.name()).is_none()
    }

    /// Whether an object of `resource` that is not in the snapshot is known not to have existed.
    ///
    /// A CRD that serves no version still holds its objects, though nothing can list them.
    pub fn is_complete(&self, resource: &Resource) -> bool {
        let is_unknown = |resource: &str| self.unknown.iter().any(|unknown| unknown.covers(resource));
        let may_have_crd = || is_unknown(known::CRDS) || self.get(known::CRDS, None, resource.as_str()).is_some();
        self.listed.contains(resource.as_str()) || !(is_unknown(resource.as_str()) || may_have_crd())
    }
}

#[derive(Default)]
pub struct Builder {
    snapshot: Snapshot,
    places: HashSet<Arc<Place>>,
    traits: HashSet<Arc<Traits>>,
}

fn intern<T: Eq + Hash>(known: &mut HashSet<Arc<T>>, value: T) -> Arc<T> {
    known.get(&value).cloned().unwrap_or_else(|| {
        let shared = Arc::new(value);
        known.insert(shared.clone());
        shared
    })
}

impl Builder {
    pub fn add(&mut self, line: Line) {
        match line {
            Line::Object(record) => {
                let StoredObject { resource, namespace, name, uid, owners, traits } = *record;
                self.snapshot.entries.push(SnapshotEntry {
                    place: intern(&mut self.places, Place { resource: Resource::known(&resource), namespace }),
                    name: name.into(),
                    uid: Uid::of(&uid),
                    owners: owners.iter().map(|uid| Uid::of(uid)).collect(),
                    traits: intern(&mut self.traits, traits),
                });
            }
            Line::Listed(resource) => _ = self.snapshot.listed.insert(resource),
            Line::Unknown(unknown) => self.snapshot.unknown.push(unknown),
            Line::End(_) => {}
        }
    }

    /// A list that expired and began again gave some objects twice. The later record is kept.
    pub fn finish(self, header: Header) -> Snapshot {
        let mut snapshot = Snapshot { header, ..self.snapshot };
        snapshot.entries.reverse();
        snapshot.entries.sort_by(|a, b| a.key().cmp(&b.key()));
        snapshot.entries.dedup_by(|a, b| a.key() == b.key());
        snapshot.entries.shrink_to_fit();
        snapshot
    }
}

#[cfg(test)]
impl Snapshot {
    /// Builds a snapshot from one line of YAML an object, such as `pods/ns/a {authors: [kubelet]}`.
    /// The UID is the name unless the line gives one. A line `? RESOURCE` makes that unknown.
    pub fn sketch(lines: &str) -> Self {
        let mut builder = Builder::default();
        for line in lines.lines().map(str::trim).filter(|line| !line.is_empty()) {
            let (address, fields) = line.split_once(' ').unwrap_or((line, "{}"));
            if address == "?" {
                builder.add(Line::Unknown(Unknown {
                    resource: fields.into(),
                    forbidden: false,
                    reason: "down".into(),
                }));
                continue;
            }
            let parts: Vec<_> = address.split('/').collect();
            let name = parts[parts.len() - 1];
            let namespace = (parts.len() == 3).then(|| parts[1]);
            let mut record =
                serde_json::json!({"resource": parts[0], "namespace": namespace, "name": name, "uid": name});
            json_patch::merge(&mut record, &serde_saphyr::from_str(fields).unwrap());
            builder.add(Line::Object(serde_json::from_value(record).unwrap()));
            builder.add(Line::Listed(parts[0].into()));
        }
        builder.finish(Header::default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_could_not_be_listed_is_not_known_to_be_absent() {
        let snapshot = Snapshot::sketch(&format!("? secrets\n? *.metrics.io\n{}/unserved.acme.io", known::CRDS));
        let is_complete = |resource| snapshot.is_complete(&Resource::known(resource));
        assert!(!is_complete("secrets") && !is_complete("pods.metrics.io") && !is_complete("unserved.acme.io"));
        assert!(is_complete("uninstalled.acme.io") && is_complete("pods.other.metrics.io"));
    }

    #[test]
    fn an_object_that_was_listed_twice_has_its_later_record() {
        let snapshot = Snapshot::sketch("pods/n/a {uid: old}\npods/n/b\npods/n/a {uid: new}");
        assert_eq!(snapshot.entries().iter().map(|it| it.uid).collect::<Vec<_>>(), ["new", "b"].map(Uid::of));
    }
}
