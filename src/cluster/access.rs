//! Asks the API server what the caller may do.

use futures::future::try_join_all;
use http::Method;
use serde_json::json;

use super::{Cluster, Kind, Result, request::Call};
use crate::plan::{Permission, Resource};

impl Cluster {
    /// Those of `permissions` that are refused and matter. None is needed on a kind that is not
    /// installed, or in a namespace that is gone.
    pub async fn missing<'a>(&self, permissions: Vec<&'a Permission>) -> Result<Vec<&'a Permission>> {
        let check = async |permission: &'a Permission| {
            let missing = !self.may(permission).await?
                && self.concerns_a_kind(permission).await?
                && !self.is_namespace_gone(permission.namespace.as_deref()).await;
            Ok(missing.then_some(permission))
        };
        Ok(try_join_all(permissions.into_iter().map(check)).await?.into_iter().flatten().collect())
    }

    /// One question that may spare hundreds.
    pub async fn may_do_anything(&self) -> Result<bool> {
        let resource = Resource::new("*", "*");
        self.may(&Permission { resource, subresource: None, namespace: None, name: None, verb: "*" }).await
    }

    /// For a permission that is refused. One on a whole group may be there for each of its kinds.
    async fn concerns_a_kind(&self, permission: &Permission) -> Result<bool> {
        let kind = Kind::Resource(permission.resource.clone());
        if !permission.resource.is_whole_group() {
            return Ok(!matches!(self.api(&kind).await, Ok(None)));
        }
        for api in self.apis_of(&kind).await.unwrap_or_default() {
            let is_in_reach = api.namespace(permission.namespace.as_deref()) == permission.namespace.as_deref();
            if is_in_reach && !self.may(&Permission { resource: api.resource.clone(), ..permission.clone() }).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn may(&self, permission: &Permission) -> Result<bool> {
        let Permission { resource, subresource, namespace, name, verb } = permission;
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SelfSubjectAccessReview",
            "spec": {"resourceAttributes": {
                "verb": verb, "group": resource.group(), "resource": resource.plural(),
                "subresource": subresource, "namespace": namespace, "name": name,
            }},
        });
        let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews".into();
        let answer = self.call(Call::send(Method::POST, "check its permissions".into(), path, &review)).await?;
        Ok(answer["status"]["allowed"] == true)
    }
}
