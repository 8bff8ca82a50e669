//! What an answer is about.

use std::fmt;

use crate::report::ObjectRef;

pub enum Subject {
    Object(ObjectRef),
    /// What is stuck in one namespace, or in the whole cluster.
    Stuck(Place),
    Release {
        name: String,
        namespace: String,
    },
}

/// A namespace, or else the whole cluster.
#[derive(Clone)]
pub struct Place(pub Option<String>);

impl Subject {
    /// The arguments of `why` that ask about it.
    pub fn arguments(&self) -> Vec<String> {
        match self {
            Self::Object(object) => object.arguments(),
            Self::Stuck(Place(None)) => vec!["-A".into()],
            Self::Stuck(Place(Some(namespace))) => vec!["-n".into(), namespace.clone()],
            Self::Release { name, namespace } => vec!["--release".into(), name.clone(), "-n".into(), namespace.clone()],
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Object(object) => object.fmt(f),
            Self::Stuck(place) => write!(f, "what is stuck in {place}"),
            Self::Release { name, namespace } => write!(f, "the release {name} in {namespace}"),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Some(namespace) => write!(f, "the namespace {namespace}"),
            None => f.write_str("the cluster"),
        }
    }
}
