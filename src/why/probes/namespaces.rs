//! What has to be known of namespaces to judge the objects in them.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{
    cluster::{Kind, Object, Query},
    inventory::reader::{BestEffortReader, items, text},
    plan::known,
};

/// The condition in which the namespace controller quotes the errors of its deletes.
const CONTENT_FAILURE: &str = "NamespaceDeletionContentFailure";

#[derive(Default)]
pub struct Namespaces {
    /// The uid and the labels of each.
    all: BTreeMap<String, (String, Value)>,
    /// Only the namespaces that are being deleted are kept whole.
    terminating: BTreeMap<String, Object>,
    /// Whether the read succeeded, so that a namespace which it did not return does not exist.
    is_known: bool,
}

impl Namespaces {
    /// Reads one namespace, or all of them. The caller must then ask about no other.
    pub async fn read(reader: &BestEffortReader, only: Option<&str>) -> Self {
        let kind = Kind::known(known::NAMESPACES);
        let read = match only {
            None => reader.cluster.fold(&Query::all(kind, None).whole(), Self::add).await,
            Some(name) => reader.cluster.get(&kind, None, name).await.map(|found| {
                let mut namespaces = Self::default();
                found.into_iter().for_each(|namespace| namespaces.add(namespace));
                namespaces
            }),
        };
        reader.seen(read).map_or_else(Self::default, |namespaces| Self { is_known: true, ..namespaces })
    }

    fn add(&mut self, namespace: Object) {
        self.all
            .insert(namespace.name().to_owned(), (namespace.uid().to_owned(), namespace.metadata()["labels"].clone()));
        if namespace.is_deleting() {
            self.terminating.insert(namespace.name().to_owned(), namespace);
        }
    }

    pub fn labels(&self, name: &str) -> Option<&Value> {
        self.all.get(name).map(|(_, labels)| labels)
    }

    pub fn uid(&self, name: &str) -> Option<&str> {
        self.all.get(name).map(|(uid, _)| uid.as_str())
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
        let conditions = items(&self.terminating.get(name)?.value["status"]["conditions"]);
        conditions
            .iter()
            .find(|it| it["type"] == CONTENT_FAILURE && it["status"] == "True")
            .map(|it| text(&it["message"]))
    }
}
