//! What has to be known of namespaces to judge the objects in them.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;

use super::memo::Memo;
use crate::{
    cluster::{Kind, Object, Query},
    inventory::reader::BestEffortReader,
    kubernetes::{
        metadata::{self, LabelMap},
        namespace,
    },
    plan::known,
    why::{causes::missing_namespace::MissingNamespace, group::ObjectGroup},
};

struct Summary {
    uid: String,
    labels: LabelMap,
}

#[derive(Default)]
pub struct Namespaces {
    all: BTreeMap<String, Summary>,
    /// Only the namespaces that are being deleted are kept whole.
    terminating: BTreeMap<String, Object>,
    /// Whether the read succeeded, so that a namespace which it did not return does not exist.
    is_known: bool,
    confirmed_missing: Memo<String, bool>,
}

impl Namespaces {
    /// Reads one namespace, or all of them. The caller must then ask about no other.
    pub async fn read(reader: &BestEffortReader, only: Option<&str>) -> Self {
        let kind = Kind::known(known::NAMESPACES);
        let read = match only {
            None => reader.cluster.fold(&Query::all(kind, None).whole(), Self::add).await,
            Some(name) => reader.cluster.get(&kind, None, name).await.map(|found| {
                let mut namespaces = Self::default();
                if let Some(namespace) = found {
                    namespaces.add(namespace);
                }
                namespaces
            }),
        };
        reader.seen(read).map_or_else(Self::default, |namespaces| Self { is_known: true, ..namespaces })
    }

    fn add(&mut self, namespace: Object) {
        let summary = Summary { uid: namespace.uid().to_owned(), labels: metadata::label_map(&namespace) };
        self.all.insert(namespace.name().to_owned(), summary);
        if namespace.is_deleting() {
            self.terminating.insert(namespace.name().to_owned(), namespace);
        }
    }

    pub fn labels(&self, name: &str) -> Option<&LabelMap> {
        self.all.get(name).map(|namespace| &namespace.labels)
    }

    pub fn uid(&self, name: &str) -> Option<&str> {
        self.all.get(name).map(|namespace| namespace.uid.as_str())
    }

    pub fn is_missing(&self, name: &str) -> bool {
        self.is_known && !self.all.contains_key(name)
    }

    pub fn is_known(&self) -> bool {
        self.is_known
    }

    pub fn terminating(&self) -> impl Iterator<Item = &Object> {
        self.terminating.values()
    }

    /// Returns the errors that Kubernetes met when it last tried to empty the namespace.
    pub fn failure(&self, name: &str) -> Option<&str> {
        namespace::content_failure(self.terminating.get(name)?)
    }

    /// Finds the namespaces of the group that are gone.
    pub async fn missing(&self, reader: &BestEffortReader, group: &ObjectGroup) -> Option<MissingNamespace> {
        if !group.circumstances.in_missing_namespace {
            return None;
        }
        // The namespaces were read before the objects, so one may have been created in between.
        let confirmed = group.namespaces.iter().map(async |name| {
            let is_gone = async || {
                let found = reader.cluster.get(&Kind::known(known::NAMESPACES), None, name).await;
                matches!(reader.seen(found), Some(None))
            };
            self.confirmed_missing.get(name.clone(), is_gone).await.then(|| name.clone())
        });
        let missing: BTreeSet<_> = join_all(confirmed).await.into_iter().flatten().collect();
        (!missing.is_empty()).then_some(MissingNamespace { missing })
    }
}
