//! What a snapshot keeps of one object: identities and keys, never values or data.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    cluster::Object,
    helm::{marks, records},
    kubernetes::{managed_fields, metadata},
    plan::names::{HELM_HOOK, HELM_POLICY_ANNOTATION, KEEP_ANNOTATION},
};

#[derive(Debug, Deserialize, Serialize)]
pub struct StoredObject {
    pub resource: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
    pub uid: String,
    /// The UIDs of its owners.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub owners: Vec<String>,
    #[serde(flatten)]
    pub traits: Traits,
}

/// Maps each key to the field managers that set it.
pub type ManagersByKey = BTreeMap<String, Vec<String>>;

/// The part of a record that many objects have in common, so that memory holds it once.
#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq, Eq, Hash)]
#[serde(default)]
pub struct Traits {
    /// The field managers that wrote more than its status and finalizers.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub authors: Vec<String>,
    /// The Helm release that it belongs to, as `NAMESPACE/NAME`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
    /// Its `deletionTimestamp`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deleting: Option<Timestamp>,
    #[serde(skip_serializing_if = "ManagersByKey::is_empty")]
    pub labels: ManagersByKey,
    #[serde(skip_serializing_if = "ManagersByKey::is_empty")]
    pub annotations: ManagersByKey,
    /// Those of them that could ask to keep the object, and whose values do not.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub void: Vec<String>,
    #[serde(skip_serializing_if = "ManagersByKey::is_empty")]
    pub taints: ManagersByKey,
    #[serde(skip_serializing_if = "ManagersByKey::is_empty")]
    pub finalizers: ManagersByKey,
}

impl Traits {
    pub fn of(object: &Object) -> Self {
        let key = |field: &str, key: &str| {
            (key.to_owned(), managed_fields::managers_of(object, &["f:metadata", field, &format!("f:{key}")]))
        };
        // The list of taints is atomic, so each has the manager that last changed any of them.
        let taint = |key: &str| (key.to_owned(), managed_fields::managers_of(object, &["f:spec", "f:taints"]));
        let finalizer = |name: &str| (name.to_owned(), managed_fields::managers_of_finalizer(object, name));
        let is_void = |(key, _): &(&str, &str)| match *key {
            KEEP_ANNOTATION => !object.is_kept(),
            HELM_POLICY_ANNOTATION => !marks::is_kept(object),
            _ => false,
        };
        Self {
            authors: managed_fields::authors(object),
            release: release_of(object),
            deleting: object.deletion_timestamp(),
            labels: metadata::labels(object).map(|(name, _)| key("f:labels", name)).collect(),
            annotations: metadata::annotations(object).map(|(name, _)| key("f:annotations", name)).collect(),
            void: metadata::annotations(object).filter(is_void).map(|(name, _)| name.to_owned()).collect(),
            taints: metadata::taints(object).into_iter().map(taint).collect(),
            finalizers: object.finalizers().into_iter().map(finalizer).collect(),
        }
    }

    fn asks(&self, annotation: &str) -> bool {
        self.annotations.contains_key(annotation) && self.void.iter().all(|void| void != annotation)
    }

    /// Whether `bookend.dev/keep` protects it from a teardown.
    pub fn is_kept_by_mark(&self) -> bool {
        self.asks(KEEP_ANNOTATION)
    }

    /// Whether its resource policy has Helm leave it.
    pub fn is_kept_by_policy(&self) -> bool {
        self.asks(HELM_POLICY_ANNOTATION)
    }

    pub fn is_hook(&self) -> bool {
        self.annotations.contains_key(HELM_HOOK)
    }

    pub fn keys(&self, field: KeyField) -> &ManagersByKey {
        match field {
            KeyField::Label => &self.labels,
            KeyField::Annotation => &self.annotations,
            KeyField::Taint => &self.taints,
            KeyField::Finalizer => &self.finalizers,
        }
    }
}

/// A place on an object where a controller can leave a key behind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum KeyField {
    Label,
    Annotation,
    Taint,
    Finalizer,
}

impl KeyField {
    pub const ALL: [Self; 4] = [Self::Label, Self::Annotation, Self::Taint, Self::Finalizer];

    pub fn noun(self) -> &'static str {
        match self {
            Self::Label => "label",
            Self::Annotation => "annotation",
            Self::Taint => "taint",
            Self::Finalizer => "finalizer",
        }
    }
}

/// A stored revision counts only while it is the installed one, since `--keep-history` leaves the others.
fn release_of(object: &Object) -> Option<String> {
    let (name, namespace) = if object.name().starts_with(records::PREFIX) {
        object.label("status").filter(|status| !["uninstalled", "superseded"].contains(status))?;
        (object.label("name")?, object.namespace()?)
    } else {
        object.helm_release()?
    };
    Some(format!("{namespace}/{name}"))
}

impl StoredObject {
    /// The object without the keys and the authors that may be newer than `time`. `None` if it is newer itself.
    pub fn as_of(object: &Object, time: Timestamp) -> Option<Self> {
        if object.created().is_some_and(|created| created >= time) {
            return None;
        }
        let later = managed_fields::writes(object).filter(|write| write.time().is_some_and(|written| written >= time));
        let later: Vec<_> = later.map(|write| write.manager()).collect();
        let is_older = |manager: &String| !later.contains(&manager.as_str());
        let mut stored = Self::of(object);
        let Traits { authors, labels, annotations, taints, finalizers, .. } = &mut stored.traits;
        authors.retain(is_older);
        for keys in [labels, annotations, taints, finalizers] {
            keys.retain(|_, managers| managers.is_empty() || managers.iter().any(is_older));
        }
        Some(stored)
    }

    pub fn of(object: &Object) -> Self {
        Self {
            resource: object.api.resource.to_string(),
            namespace: object.namespace().map(str::to_owned),
            name: object.name().to_owned(),
            uid: object.uid().to_owned(),
            owners: metadata::owners(object).map(|owner| owner.uid.to_owned()).collect(),
            traits: Traits::of(object),
        }
    }
}
