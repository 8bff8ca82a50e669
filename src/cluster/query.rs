//! What one list or one watch covers.

use std::fmt;

use super::{Api, Error, ErrorKind, Kind, Object, Result};
use crate::plan::{FieldPath, Filter, Labels, Scope, Selector, WrittenBy};

/// What to make of a kind that is not served, where bookend may not read its CRD.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Absence {
    /// It has no objects. For a caller that then only has less to do.
    Assumed,
    /// That is an error. For a caller that would destroy something because there is no object.
    Proven,
}

#[derive(Clone, Debug)]
pub struct Query {
    pub kind: Kind,
    /// The scope that the plan gave the kind, if it matters.
    pub scope: Option<Scope>,
    /// `None` is the whole cluster.
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub labels: Labels,
    pub filter: Filter,
    pub written_by: WrittenBy,
    /// Whether the caller needs more than metadata.
    pub whole: bool,
    /// The fields that decide the version at which it is read.
    pub fields: Vec<FieldPath>,
    pub absence: Absence,
}

impl Query {
    /// Every object of `kind`.
    pub fn all(kind: Kind, namespace: Option<&str>) -> Self {
        Self {
            kind,
            scope: None,
            namespace: namespace.map(str::to_owned),
            name: None,
            labels: Labels::default(),
            filter: Filter::default(),
            written_by: WrittenBy::default(),
            whole: false,
            fields: Vec::new(),
            absence: Absence::Assumed,
        }
    }

    pub fn one(kind: Kind, namespace: Option<&str>, name: &str) -> Self {
        Self { name: Some(name.to_owned()), ..Self::all(kind, namespace) }
    }

    /// The queries that together cover `selector`, with no overlap.
    pub fn covering(selector: &Selector, default_namespace: &str) -> Vec<Self> {
        let query = |(namespace, name): (Option<&str>, Option<&str>)| Self {
            scope: selector.required_scope(),
            name: name.map(str::to_owned),
            labels: selector.labels.clone(),
            filter: selector.filter.clone(),
            written_by: selector.written_by.clone(),
            fields: selector.filter.paths(),
            ..Self::all(Kind::Resource(selector.resource.clone()), namespace)
        };
        selector.reach(default_namespace).into_iter().map(query).collect()
    }

    pub fn whole(self) -> Self {
        Self { whole: true, ..self }
    }

    /// For a caller that destroys something if the query matches nothing.
    pub fn proving_absence(self) -> Self {
        Self { absence: Absence::Proven, ..self }
    }

    /// Whether a change to an object can take it out of this query.
    pub fn is_conditional(&self) -> bool {
        !(self.labels.is_empty() && self.filter.is_empty() && self.written_by.is_empty())
    }

    /// The same objects, whatever their labels and fields have become.
    pub fn unconditional(&self) -> Self {
        let (labels, filter, written_by) = Default::default();
        Self { labels, filter, written_by, whole: self.needs_body(), ..self.clone() }
    }

    pub(super) fn needs_body(&self) -> bool {
        self.whole || self.filter.needs_body()
    }

    /// Checks what the API server was asked to check, too: an aggregated one may ignore selectors.
    pub fn matches(&self, object: &Object) -> bool {
        self.name.as_ref().is_none_or(|name| name == object.name())
            && self.labels.matches(&object.metadata()["labels"])
            && self.filter.matches(&object.value)
            && self.written_by.matches(&object.value)
    }

    /// A cluster-scoped kind has no namespace to keep a selector within, so one that was taken
    /// for namespaced would reach much further than its author meant.
    pub fn check_scope(&self, api: &Api) -> Result<()> {
        let message = match api.scope {
            _ if self.scope.is_none_or(|scope| scope == api.scope) => return Ok(()),
            Scope::Cluster => "it is cluster-scoped, so its selector needs `scope: cluster` and no `namespaces`",
            Scope::Namespaced => "it is namespaced, so its selector must not have `scope: cluster`",
        };
        Err(Error::new(ErrorKind::Mismatch, format!("select {}", self.kind), message))
    }

    pub(super) fn path(&self, api: &Api, parameters: &[(&str, &str)]) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(parameters.iter().filter(|(_, value)| !value.is_empty()));
        if let Some(name) = &self.name {
            let name = name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
            query.append_pair("fieldSelector", &format!("metadata.name={name}"));
        }
        if !self.labels.is_empty() {
            query.append_pair("labelSelector", &self.labels.to_string());
        }
        format!("{}?{}", api.path(self.namespace.as_deref(), None), query.finish())
    }
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kind.fmt(f)?;
        if let Some(name) = &self.name {
            write!(f, " named {name}")?;
        }
        self.namespace.as_ref().map_or(Ok(()), |namespace| write!(f, " in {namespace}"))
    }
}
