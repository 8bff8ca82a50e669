//! Kinds as a plan names them, and as the API server serves them.

use std::{cell::RefCell, collections::HashMap, fmt, rc::Rc};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::sync::Mutex;

use crate::plan::{FieldPath, Manifest, Resource, Scope};

const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// The two ways in which a plan names a kind.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Resource(Resource),
    /// Found at another version where its own is not served.
    Manifest {
        api_version: String,
        kind: String,
    },
}

impl Kind {
    pub fn known(resource: &str) -> Self {
        Self::Resource(Resource::known(resource))
    }

    pub fn of(object: &Manifest) -> Self {
        Self::Manifest { api_version: object.api_version().to_owned(), kind: object.kind().to_owned() }
    }

    pub fn group(&self) -> &str {
        match self {
            Self::Resource(resource) => resource.group(),
            Self::Manifest { api_version, .. } => api_version.split_once('/').map_or("", |(group, _)| group),
        }
    }

    /// For a manifest, this is a guess.
    pub fn resource(&self) -> Resource {
        match self {
            Self::Resource(resource) => resource.clone(),
            Self::Manifest { kind, .. } => Resource::guess(self.group(), kind),
        }
    }

    pub(super) fn is(&self, api: &Api) -> bool {
        match self {
            Self::Resource(resource) => api.resource == *resource,
            Self::Manifest { kind, .. } => api.kind == *kind,
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Resource(resource) => resource.fmt(f),
            Self::Manifest { api_version, kind } => write!(f, "{kind} ({api_version})"),
        }
    }
}

/// A resource at one version.
#[derive(Debug)]
pub struct Api {
    pub resource: Resource,
    pub api_version: String,
    pub kind: String,
    pub scope: Scope,
    /// The singular and the short names.
    pub aliases: Vec<String>,
    pub verbs: Vec<String>,
}

pub fn prefix(api_version: &str) -> String {
    format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" })
}

impl Api {
    /// A CRD that is being deleted stops offering `create`.
    pub fn offers(&self, verb: &str) -> bool {
        self.verbs.iter().any(|offered| offered == verb)
    }

    /// `namespace`, if this resource has namespaces.
    pub fn namespace<'a>(&self, namespace: Option<&'a str>) -> Option<&'a str> {
        namespace.filter(|_| self.scope == Scope::Namespaced)
    }

    /// This resource at this very version, for as long as that is served.
    pub fn exact_kind(&self) -> Kind {
        Kind::Manifest { api_version: self.api_version.clone(), kind: self.kind.clone() }
    }

    pub(super) fn prefix(&self) -> String {
        prefix(&self.api_version)
    }

    pub(super) fn path(&self, namespace: Option<&str>, name: Option<&str>) -> String {
        let namespace = self.namespace(namespace).into_iter().flat_map(|namespace| ["namespaces", namespace]);
        let segments = namespace.chain([self.resource.plural()]).chain(name);
        segments.fold(self.prefix(), |path, segment| format!("{path}/{}", utf8_percent_encode(segment, SEGMENT)))
    }
}

/// Remembers only what is served: an absent kind may arrive at any moment.
#[derive(Default)]
pub struct Cache {
    pub served: RefCell<HashMap<Kind, Entry>>,
    /// The version at which to read a kind, for a query that looks at these fields.
    pub pinned: RefCell<HashMap<(Kind, Vec<FieldPath>), Kind>>,
}

type Entry = Rc<Mutex<Option<Rc<Api>>>>;
