//! One right, and the ways of running bookend that have rights of their own.

use std::fmt;

use serde::Serialize;

use super::Resource;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Permission {
    pub resource: Resource,
    pub subresource: Option<&'static str>,
    /// `None` is the whole cluster.
    pub namespace: Option<String>,
    /// `None` is any object.
    pub name: Option<String>,
    pub verb: &'static str,
}

impl Permission {
    pub fn resource_path(&self) -> String {
        self.subresource.map_or_else(|| self.resource.to_string(), |sub| format!("{}/{sub}", self.resource))
    }
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verb, self.resource_path())?;
        if let Some(name) = &self.name {
            write!(f, " named {name}")?;
        }
        match &self.namespace {
            Some(namespace) => write!(f, " in {namespace}"),
            None => f.write_str(" cluster-wide"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Mode {
    Prepare,
    Install,
    Teardown,
    Sidecar,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One row of the table from which both bookend and its chart derive permissions.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Right {
    /// With spaces between them.
    pub verbs: &'static str,
    #[serde(flatten)]
    pub on: On,
    /// It is needed only for a selector of this resource.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub only: Option<&'static str>,
    /// It is needed only by a stage or an entry that has this key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub with: Option<&'static str>,
    /// A run goes on without it.
    #[serde(skip)]
    pub is_optional: bool,
    /// It only serves a safety check, and the chart can be told to leave it out.
    #[serde(rename = "isCheck", skip_serializing_if = "std::ops::Not::not")]
    pub is_check: bool,
}

/// What a right is on, given a selector.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(tag = "on", rename_all = "camelCase")]
pub enum On {
    Selected,
    /// The selected workloads' `/scale`. A DaemonSet has none, so there it is the DaemonSet itself.
    Scale,
    /// The selected objects' `/status`.
    Status,
    /// A built-in resource, wherever the selector looks.
    Beside {
        resource: &'static str,
    },
    /// The selected kind under any name, wherever the selector looks.
    AnyName,
    /// The selected kind in the whole cluster.
    Everywhere,
    /// The CRD of the selected kind, or a subresource of it.
    Definition {
        subresource: Option<&'static str>,
    },
    /// The objects of the CRDs that the selector names.
    Contents,
    /// A built-in resource in the plan's namespace: any object, or `NAME-bookend-SUFFIX`.
    Own {
        resource: &'static str,
        suffix: Option<&'static str>,
    },
    OwnNamespace,
}

impl Right {
    pub const fn new(verbs: &'static str, on: On) -> Self {
        Self { verbs, on, only: None, with: None, is_optional: false, is_check: false }
    }

    pub const fn selected(verbs: &'static str) -> Self {
        Self::new(verbs, On::Selected)
    }

    pub const fn only(self, resource: &'static str) -> Self {
        Self { only: Some(resource), ..self }
    }

    pub const fn with(self, key: &'static str) -> Self {
        Self { with: Some(key), ..self }
    }

    pub const fn for_a_check(self) -> Self {
        Self { is_check: true, ..self.optional() }
    }

    pub const fn optional(self) -> Self {
        Self { is_optional: true, ..self }
    }
}
