//! Builds a plan's selectors in code.

use std::ops::Not;

use serde_json::Value;

use crate::plan::{Condition, FieldPath, Labels, Resource, Scope, Segment, Selector, WrittenBy, names};

/// What a `where` asks of a field.
#[derive(Clone)]
pub struct Is {
    any_of: Vec<Value>,
    negated: bool,
    is_glob: bool,
}

impl Is {
    pub fn equal(value: impl Into<Value>) -> Self {
        Self { any_of: vec![value.into()], negated: false, is_glob: false }
    }

    pub fn any_of(texts: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self { any_of: texts.into_iter().map(|text| text.as_ref().into()).collect(), negated: false, is_glob: false }
    }

    pub fn like(globs: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self { is_glob: true, ..Self::any_of(globs) }
    }

    pub fn absent() -> Self {
        Self::equal(Value::Null)
    }

    pub fn present() -> Self {
        !Self::absent()
    }

    pub fn or_absent(mut self) -> Self {
        self.any_of.push(Value::Null);
        self
    }
}

impl Not for Is {
    type Output = Self;

    fn not(self) -> Self {
        Self { negated: !self.negated, ..self }
    }
}

fn in_metadata(map: &str, key: &str) -> FieldPath {
    Vec::from(["metadata", map, key].map(|key| Segment::Key(key.to_owned()))).into()
}

impl Selector {
    /// Selects a kind in `namespaces`. With none, that is the plan's own.
    pub fn of_kind(resource: &Resource, scope: Scope, namespaces: Vec<String>) -> Self {
        let is_cluster_scoped = scope == Scope::Cluster;
        Self {
            resource: resource.clone(),
            scope: (is_cluster_scoped && resource.builtin_scope().is_none()).then_some(scope),
            namespaces: if is_cluster_scoped { Vec::new() } else { namespaces },
            ..Self::default()
        }
    }

    pub fn everywhere(resource: &Resource, scope: Scope) -> Self {
        Self::of_kind(resource, scope, vec!["*".into()])
    }

    /// Selects objects by name. Without a namespace, they are taken to be cluster-scoped.
    pub fn by_names(resource: &Resource, namespace: Option<&str>, names: Vec<String>) -> Self {
        let scope = if namespace.is_some() { Scope::Namespaced } else { Scope::Cluster };
        let selector = Self::of_kind(resource, scope, namespace.map(str::to_owned).into_iter().collect());
        if names.iter().all(|name| names::is_object_name(name)) {
            Self { names, ..selector }
        } else {
            selector.with("metadata.name", Is::any_of(names))
        }
    }

    /// Adds a condition. `path` is written in the code, and holds no text from a cluster.
    pub fn with(self, path: &str, is: Is) -> Self {
        let parsed = path.parse::<FieldPath>();
        debug_assert!(parsed.is_ok(), "{path}");
        // An empty path is written as one that `check` refuses, so such a plan is never given out.
        self.with_path(parsed.unwrap_or_else(|_| Vec::new().into()), is)
    }

    pub fn with_label(self, key: &str, is: Is) -> Self {
        self.with_path(in_metadata("labels", key), is)
    }

    pub fn with_annotation(self, key: &str, is: Is) -> Self {
        self.with_path(in_metadata("annotations", key), is)
    }

    fn with_path(mut self, path: FieldPath, Is { any_of, negated, is_glob }: Is) -> Self {
        self.filter.push(Condition { path, any_of, negated, is_glob });
        self
    }

    pub fn labelled<'a>(self, labels: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        Self { labels: Labels::equal_to(labels), ..self }
    }

    pub fn written_by(self, written_by: WrittenBy) -> Self {
        Self { written_by, ..self }
    }

    pub fn saying(self, message: impl Into<String>) -> Self {
        Self { message: Some(message.into()), ..self }
    }
}
