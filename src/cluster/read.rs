//! Reads one object.

use std::rc::Rc;

use super::{Api, Cluster, ErrorKind, Kind, Object, Query, Result, request::Call};
use crate::plan::known;

impl Cluster {
    /// The whole object. `None` where it is not there or its kind is not installed.
    pub async fn get(&self, kind: &Kind, namespace: Option<&str>, name: &str) -> Result<Option<Object>> {
        self.get_one(&Query::one(kind.clone(), namespace, name)).await
    }

    /// The same for the object that `query` names, whether or not the rest of the query matches it.
    pub async fn get_one(&self, query: &Query) -> Result<Option<Object>> {
        let kind = &self.pinned(&query.kind, &query.fields);
        let mut asked_again = false;
        while let Some(api) = self.api(kind).await? {
            match self.get_at(&api, query.namespace.as_deref(), query.name.as_deref().unwrap_or_default()).await {
                Err(error) if error.kind == ErrorKind::NotServed && !asked_again => self.forget(kind),
                answer => return answer,
            }
            asked_again = true;
        }
        self.confirm_absence(&query.kind, query.absence).await.map(|()| None)
    }

    /// The object that has this one's name now.
    pub async fn refresh(&self, object: &Object) -> Result<Option<Object>> {
        self.get_at(&object.api, object.namespace(), object.name()).await
    }

    pub(super) async fn get_at(&self, api: &Rc<Api>, namespace: Option<&str>, name: &str) -> Result<Option<Object>> {
        self.read(api, api.path(namespace, Some(name)), format!("read {}", api.reference(namespace, name))).await
    }

    /// The `Scale` of a workload, which has the workload's own metadata.
    pub async fn get_scale(&self, api: &Rc<Api>, namespace: Option<&str>, name: &str) -> Result<Option<Object>> {
        let path = api.path(namespace, Some(name)) + "/scale";
        self.read(api, path, format!("read the scale of {}", api.reference(namespace, name))).await
    }

    async fn read(&self, api: &Rc<Api>, path: String, operation: String) -> Result<Option<Object>> {
        match self.call(Call::get(operation, path)).await {
            Ok(value) => Ok(Some(Object { api: api.clone(), value })),
            Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// A namespace takes its Role along, so that looking into one that is gone is forbidden.
    pub(super) async fn is_namespace_gone(&self, namespace: Option<&str>) -> bool {
        let Some(namespace) = namespace else { return false };
        matches!(self.get(&Kind::known(known::NAMESPACES), None, namespace).await, Ok(None))
    }
}
