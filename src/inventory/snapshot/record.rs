//! What a snapshot keeps of one object: identities and keys, never values or data.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    attribution::managers,
    cluster::Object,
    inventory::reader::{items, text},
};

pub const NODES: &str = "nodes";
/// Helm stores each revision of a release in a Secret or ConfigMap whose name begins with this.
pub const RELEASE_RECORD: &str = "sh.helm.release.v1.";

#[derive(Debug, Deserialize, Serialize)]
pub struct Record {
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
pub type Keys = BTreeMap<String, Vec<String>>;

/// The part of a record that many objects have in common, so that memory holds it once.
#[derive(Debug, Default, Deserialize, Serialize, PartialEq, Eq, Hash)]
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
    #[serde(skip_serializing_if = "Keys::is_empty")]
    pub labels: Keys,
    #[serde(skip_serializing_if = "Keys::is_empty")]
    pub annotations: Keys,
    #[serde(skip_serializing_if = "Keys::is_empty")]
    pub taints: Keys,
    #[serde(skip_serializing_if = "Keys::is_empty")]
    pub finalizers: Keys,
}

impl Traits {
    pub fn of(object: &Object) -> Self {
        let keys_of = |field: &str| {
            let keys = object.metadata()[field].as_object().into_iter().flatten();
            let managers =
                |key| managers::of_field(object, &["f:metadata", &format!("f:{field}"), &format!("f:{key}")]);
            keys.map(|(key, _)| (key.clone(), managers(key))).collect()
        };
        // The list of taints is atomic, so each has the manager that last changed any of them.
        let taint = |it: &Value| (text(&it["key"]).to_owned(), managers::of_field(object, &["f:spec", "f:taints"]));
        let finalizer = |name: &str| {
            let path = ["f:metadata", "f:finalizers", &format!("v:{}", Value::from(name))];
            (name.to_owned(), managers::of_field(object, &path))
        };
        let taints = if object.api.resource == NODES { items(&object.value["spec"]["taints"]) } else { &[] };
        Self {
            authors: managers::authors(object),
            release: release_of(object),
            deleting: object.deletion_timestamp(),
            labels: keys_of("labels"),
            annotations: keys_of("annotations"),
            taints: taints.iter().map(taint).collect(),
            finalizers: object.finalizers().into_iter().map(finalizer).collect(),
        }
    }

    pub fn keys(&self, field: Field) -> &Keys {
        match field {
            Field::Label => &self.labels,
            Field::Annotation => &self.annotations,
            Field::Taint => &self.taints,
            Field::Finalizer => &self.finalizers,
        }
    }
}

/// A place on an object where a controller can leave a key behind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Field {
    Label,
    Annotation,
    Taint,
    Finalizer,
}

impl Field {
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
    let (name, namespace) = if object.name().starts_with(RELEASE_RECORD) {
        object.label("status").filter(|status| !["uninstalled", "superseded"].contains(status))?;
        (object.label("name")?, object.namespace()?)
    } else {
        object.helm_release()?
    };
    Some(format!("{namespace}/{name}"))
}

impl Record {
    pub fn of(object: &Object) -> Self {
        Self {
            resource: object.api.resource.to_string(),
            namespace: object.namespace().map(str::to_owned),
            name: object.name().to_owned(),
            uid: object.uid().to_owned(),
            owners: object.owners().map(|owner| text(&owner["uid"]).to_owned()).collect(),
            traits: Traits::of(object),
        }
    }
}
