//! Writes. Each is guarded, so that it cannot land on an object other than the one that was read.

use std::rc::Rc;

use http::Method;
use serde_json::{Value, json};

use super::{
    Api, Cluster, ErrorKind, FIELD_MANAGER, Object, Result, owners,
    request::{Call, JSON, METADATA},
};

#[derive(Clone, Debug, PartialEq)]
pub enum Patch {
    /// Operations that carry their own `test`s. The UID is tested first.
    Json(Vec<Value>),
    /// A merge patch, guarded on the UID.
    Merge(Value),
    /// A merge patch that holds only if nothing else has changed.
    Exact(Value),
    /// A number of replicas, written through `/scale`, where it does not conflict with Helm. It
    /// holds only if nothing else has changed, such as what scaling down does to the volumes.
    Scale(i64),
    /// A merge patch of `/status` that holds only if nothing else has changed.
    Status(Value),
}

fn with_metadata(mut body: Value, field: &str, value: &str) -> Value {
    if let Some(fields) = body.as_object_mut()
        && let Some(metadata) = fields.entry("metadata").or_insert(json!({})).as_object_mut()
    {
        metadata.insert(field.to_owned(), value.into());
    }
    body
}

impl Patch {
    /// Replaces `managedFields`.
    pub fn owners(entries: Vec<Value>) -> Self {
        // The API server takes an empty list for no change, and one empty entry for none.
        let entries = if entries.is_empty() { vec![json!({})] } else { entries };
        Self::Exact(json!({"metadata": {"managedFields": entries}}))
    }

    /// The same patch, to hold only if `object` has not changed.
    pub fn exact(self, object: &Object) -> Self {
        let unchanged = json!({"op": "test", "path": "/metadata/resourceVersion", "value": object.resource_version()});
        match self {
            Self::Json(operations) => Self::Json(std::iter::once(unchanged).chain(operations).collect()),
            Self::Merge(body) => Self::Exact(body),
            exact @ (Self::Exact(_) | Self::Scale(_) | Self::Status(_)) => exact,
        }
    }

    /// The content type and the body.
    pub fn encode(self, object: &Object) -> (&'static str, Value) {
        let guarded = |body| with_metadata(body, "uid", object.uid());
        let exact = |body| with_metadata(guarded(body), "resourceVersion", object.resource_version());
        let body = match self {
            Self::Json(operations) => {
                let guard = json!({"op": "test", "path": "/metadata/uid", "value": object.uid()});
                return ("application/json-patch+json", std::iter::once(guard).chain(operations).collect());
            }
            Self::Merge(body) => guarded(body),
            Self::Exact(body) => exact(body),
            Self::Status(status) => exact(json!({"status": status})),
            Self::Scale(replicas) => exact(json!({"spec": {"replicas": replicas}})),
        };
        ("application/merge-patch+json", body)
    }
}

/// A policy in the request overrides the object's own finalizers, so it has to repeat what they say.
fn propagation_policy(object: &Object) -> &'static str {
    // In the foreground a workload outlasts its pods, so a run that starts over still waits for them.
    if object.orphans() {
        "Orphan"
    } else if object.has_pods() || object.finalizers().contains(&"foregroundDeletion") {
        "Foreground"
    } else {
        "Background"
    }
}

impl Cluster {
    /// Only if the object has not changed since it was read: it may have been asked to be kept.
    pub async fn delete(&self, object: &Object) -> Result<()> {
        self.delete_with(object, propagation_policy(object)).await
    }

    /// The same, but what the object owns stays.
    pub async fn delete_alone(&self, object: &Object) -> Result<()> {
        self.delete_with(object, "Orphan").await
    }

    /// Frees the object's name at once, and what it owns goes afterwards. It is guarded only on the UID: the
    /// API server fails a precondition on the resourceVersion when it drops a `foregroundDeletion` finalizer.
    pub async fn delete_in_background(&self, object: &Object) -> Result<()> {
        self.send_delete(object, json!({"propagationPolicy": "Background", "preconditions": {"uid": object.uid()}}))
            .await
    }

    async fn delete_with(&self, object: &Object, propagation_policy: &str) -> Result<()> {
        let preconditions = json!({"uid": object.uid(), "resourceVersion": object.resource_version()});
        self.send_delete(object, json!({"propagationPolicy": propagation_policy, "preconditions": preconditions})).await
    }

    async fn send_delete(&self, object: &Object, options: Value) -> Result<()> {
        let call = Call::send(Method::DELETE, format!("delete {}", object.reference()), object.path(), &options);
        // An object that lingers comes back in the answer. For a mere Status, converting only costs the server time.
        let accept = if object.can_linger() { METADATA } else { JSON };
        self.send(&Call { accept, removes: true, ..call }).await
    }

    fn patch_call(&self, object: &Object, verb: &str, patch: Patch) -> Call {
        let subresource = match patch {
            Patch::Scale(_) => "/scale",
            Patch::Status(_) => "/status",
            _ => "",
        };
        let accept = if subresource.is_empty() { METADATA } else { JSON };
        // Operations come from bookend and never from a plan, so the server need not look for misspelt fields.
        let validation = if matches!(patch, Patch::Json(_)) { "&fieldValidation=Ignore" } else { "" };
        let (content_type, body) = patch.encode(object);
        let path = format!("{}{subresource}?fieldManager={FIELD_MANAGER}{validation}", object.path());
        let secrets = [&body, &object.value].into_iter().flat_map(|value| object.api.secrets_in(value)).collect();
        let call = Call::send(Method::PATCH, format!("{verb} {}", object.reference()), path, &body);
        Call { content_type, accept, secrets, ..call }
    }

    /// `verb` is for the error message.
    pub async fn patch(&self, object: &Object, verb: &str, patch: Patch) -> Result<()> {
        self.send(&Call { removes: object.is_deleting(), ..self.patch_call(object, verb, patch) }).await
    }

    /// The same, for a caller that needs the result.
    pub async fn update(&self, object: &Object, verb: &str, patch: Patch) -> Result<Object> {
        let value = self.call(Call { accept: JSON, ..self.patch_call(object, verb, patch) }).await?;
        Ok(Object { api: object.api.clone(), value })
    }

    /// The same, but each field keeps the owner that it had. An installer's server-side apply would
    /// otherwise fail on a conflict with bookend. The API server takes no such patch in one write.
    pub async fn update_unowned(&self, object: &Object, verb: &str, patch: Patch) -> Result<Object> {
        let mut patched = self.update(object, verb, patch).await?;
        while let Some(entries) = owners::handed_back(object, &patched) {
            match self.patch(&patched, verb, Patch::owners(entries)).await {
                Err(error) if error.kind == ErrorKind::Conflict => {}
                outcome => return outcome.map(|()| patched),
            }
            match self.refresh(&patched).await? {
                Some(fresh) if fresh.uid() == object.uid() => patched = fresh,
                _ => break,
            }
        }
        Ok(patched)
    }

    /// Fails with a conflict if the object is there.
    ///
    /// RBAC can limit a server-side apply to one name, which it cannot do for a POST. An apply
    /// would also overwrite an object that appeared a moment ago, but for the resourceVersion: a
    /// create ignores it, and no existing object has this one.
    pub async fn create(&self, api: &Rc<Api>, object: Value) -> Result<Object> {
        self.server_side_apply(api, "create", with_metadata(object, "resourceVersion", "1")).await
    }

    /// Creates `object` as a user's tool would, under the field manager `manager`. Its name may be generated.
    pub async fn create_as(&self, api: &Rc<Api>, manager: &str, object: &Value) -> Result<Object> {
        let namespace = api.namespace(object["metadata"]["namespace"].as_str());
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        let path = format!("{}?fieldManager={manager}&fieldValidation=Strict", api.path(namespace, None));
        let operation = format!("create {}", api.reference(namespace, name));
        let call = Call { secrets: api.secrets_in(object), ..Call::send(Method::POST, operation, path, object) };
        Ok(Object { api: api.clone(), value: self.call(call).await? })
    }

    /// Has admission judge a create of `object`, whose name may well be taken. It stores nothing.
    pub async fn try_create(&self, api: &Rc<Api>, object: &Value) -> Result<()> {
        let namespace = object["metadata"]["namespace"].as_str();
        let name = object["metadata"]["name"].as_str();
        let path = format!("{}?fieldManager={FIELD_MANAGER}&fieldValidation=Strict", api.path(namespace, None));
        let operation = format!("create {} in a dry run", api.reference(namespace, name.unwrap_or_default()));
        let call = Call { secrets: api.secrets_in(object), ..Call::send(Method::POST, operation, path, object) };
        match self.dry_run().fetch(&call).await {
            // The name is the last thing that the API server looks at.
            Err(error) if error.kind != ErrorKind::Conflict => Err(error),
            _ => Ok(()),
        }
    }

    /// Has admission and validation judge an update of `object` that changes nothing. It stores nothing.
    pub async fn try_update(&self, object: &Object) -> Result<()> {
        let call = self.patch_call(object, "try an update of", Patch::Merge(json!({})));
        match self.dry_run().fetch(&call).await {
            // Another object has taken its name, which fails the guard and says nothing of admission.
            Err(error) if error.message.contains("metadata.uid") => Err(error.with_kind(ErrorKind::Conflict)),
            outcome => outcome.map(drop),
        }
    }

    /// Sets the fields of `object` on `live`. It cannot bring a deleted object back.
    pub async fn apply(&self, api: &Rc<Api>, live: &Object, object: Value) -> Result<Object> {
        let object = with_metadata(object, "uid", live.uid());
        match self.server_side_apply(api, "update", object.clone()).await {
            Err(error) if error.kind == ErrorKind::DroppedVersion && !self.is_dry_run => {
                let served = self.versions_of(&api.exact_kind()).await?;
                let is_dropped = |version: &str| served.iter().all(|api| api.api_version != version);
                let entries = owners::moved(live, is_dropped, &api.api_version).ok_or(error)?;
                self.patch(live, "mend the managedFields of", Patch::owners(entries)).await?;
                self.server_side_apply(api, "update", object).await
            }
            outcome => outcome,
        }
    }

    async fn server_side_apply(&self, api: &Rc<Api>, verb: &str, object: Value) -> Result<Object> {
        let namespace = object["metadata"]["namespace"].as_str();
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        let path = format!(
            "{}?fieldManager={FIELD_MANAGER}&fieldValidation=Strict&force=true",
            api.path(namespace, Some(name))
        );
        let call = Call::send(Method::PATCH, format!("{verb} {}", api.reference(namespace, name)), path, &object);
        let call = Call { content_type: "application/apply-patch+yaml", secrets: api.secrets_in(&object), ..call };
        Ok(Object { api: api.clone(), value: self.call(call).await? })
    }
}
