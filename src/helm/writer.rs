//! Writes one object of a release with the request that Helm would send for it.

use std::{cell::RefCell, collections::HashMap, rc::Rc};

use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::{
    manifest::Rendered,
    patch::{self, Strategy},
};
use crate::{
    cluster::{Api, Cluster, Kind, Object, Result, WriteMethod, openapi::Schemas},
    plan::{builtin_groups, names},
};

/// Helm writes under this name, whatever its file is called.
pub const FIELD_MANAGER: &str = "helm";
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

/// How Helm changes an object that is there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Method {
    Patch,
    Replace,
    Apply { forces_conflicts: bool },
}

pub struct Writer {
    pub method: Method,
    release: String,
    namespace: String,
    schemas: RefCell<HashMap<Kind, Rc<OnceCell<Option<Schemas>>>>>,
}

/// Helm has the Go types of these, and takes every other kind for a custom one.
fn is_known_to_helm(group: &str) -> bool {
    let is_of_kubernetes = !group.contains('.') || group.ends_with(".k8s.io");
    is_of_kubernetes && group != "apiregistration.k8s.io" && builtin_groups().any(|builtin| builtin == group)
}

/// The object as Helm reads it from a manifest.
pub fn placed(api: &Api, object: &Rendered) -> Value {
    let mut value = object.value();
    json_patch::merge(&mut value, &json!({"metadata": {"namespace": api.namespace(Some(&object.namespace))}}));
    value
}

impl Writer {
    pub fn new(method: Method, release: &str, namespace: &str) -> Self {
        Self { method, release: release.into(), namespace: namespace.into(), schemas: RefCell::default() }
    }

    /// Whether `live` has the marks without which Helm adopts nothing.
    pub fn owns(&self, live: &Object) -> bool {
        live.label(MANAGED_BY) == Some("Helm") && live.helm_release() == Some((&self.release, &self.namespace))
    }

    /// A template's object, with those marks.
    pub fn marked(&self, api: &Api, object: &Rendered) -> Value {
        let mut value = placed(api, object);
        let annotations =
            json!({names::HELM_RELEASE_ANNOTATION: self.release, names::HELM_NAMESPACE_ANNOTATION: self.namespace});
        let marks = json!({"metadata": {"labels": {MANAGED_BY: "Helm"}, "annotations": annotations}});
        json_patch::merge(&mut value, &marks);
        value
    }

    pub async fn create(&self, cluster: &Cluster, api: &Rc<Api>, new: &Value) -> Result<Object> {
        let method = match self.method {
            Method::Apply { .. } if new["metadata"]["name"].is_string() => WriteMethod::Apply { force: false },
            _ => WriteMethod::Create,
        };
        cluster.write_as(FIELD_MANAGER, method, &Object { api: api.clone(), value: new.clone() }, new).await
    }

    /// `old` is the object in the present manifest. Returns `None` where Helm would send nothing.
    pub async fn update(
        &self,
        cluster: &Cluster,
        live: &Object,
        old: Option<&Rendered>,
        new: &Value,
    ) -> Result<Option<Object>> {
        let send = async |method, body: &Value| cluster.write_as(FIELD_MANAGER, method, live, body).await.map(Some);
        match self.method {
            Method::Apply { forces_conflicts } => send(WriteMethod::Apply { force: forces_conflicts }, new).await,
            Method::Replace => {
                let mut body = new.clone();
                json_patch::merge(&mut body, &json!({"metadata": {"resourceVersion": live.resource_version()}}));
                send(WriteMethod::Replace, &body).await
            }
            Method::Patch => self.send_patch(cluster, live, old, new).await,
        }
    }

    /// The same as Helm does it on the client side, whatever the method.
    pub async fn send_patch(
        &self,
        cluster: &Cluster,
        live: &Object,
        old: Option<&Rendered>,
        new: &Value,
    ) -> Result<Option<Object>> {
        let old = old.map(|old| placed(&live.api, old));
        let (method, patch) = self.patch(cluster, live, old.as_ref().unwrap_or(new), new).await?;
        drop(old);
        if patch == json!({}) {
            return Ok(None);
        }
        cluster.write_as(FIELD_MANAGER, method, live, &patch).await.map(Some)
    }

    async fn patch(&self, cluster: &Cluster, live: &Object, old: &Value, new: &Value) -> Result<(WriteMethod, Value)> {
        if !is_known_to_helm(live.api.resource.group()) {
            return Ok((WriteMethod::Merge, patch::two_way(old, new).into()));
        }
        let mut patch = patch::three_way(old, new, &live.value, Strategy::default());
        // Most objects differ only in their labels, and a schema is a large download.
        if !patch.keys().all(|key| ["metadata", "data", "stringData", "rules"].contains(&key.as_str())) {
            let cell = self.schemas.borrow_mut().entry(live.api.exact_kind()).or_default().clone();
            if let Some(schemas) = cell.get_or_try_init(|| cluster.schemas(&live.api)).await? {
                patch = patch::three_way(old, new, &live.value, Strategy::of(schemas));
            }
        }
        Ok((WriteMethod::Strategic, patch.into()))
    }
}
