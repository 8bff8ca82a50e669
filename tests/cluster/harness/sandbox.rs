//! A namespace for one test, and a short way to say what is in the cluster.
//!
//! An object is addressed as `RESOURCE/NAME`, or `NAMESPACE:RESOURCE/NAME` outside the sandbox. A
//! built-in resource needs no group. In addresses, manifests and plans, `$NS` is the sandbox's
//! namespace, and `$GROUP` an API group that only this test uses.

use std::{
    any::Any,
    cell::Cell,
    sync::{Mutex, Once, PoisonError, RwLock},
};

use serde_json::{Value, json};

use super::{
    api::{self, JSON, builtins},
    crd::crd,
    eventually, items, strings,
};

static CLUSTER: RwLock<()> = RwLock::new(());
static SHARED_CRDS: Once = Once::new();

thread_local! {
    static HAS_CLUSTER: Cell<bool> = const { Cell::new(false) };
}

/// Can be cloned into a proxy's or a webhook's callback.
#[derive(Clone)]
pub struct Space {
    pub namespace: String,
    pub group: String,
}

pub struct Sandbox {
    space: Space,
    /// What would get in the way of other tests if it stayed.
    litter: Mutex<Vec<String>>,
    lock: Option<Box<dyn Any>>,
}

impl std::ops::Deref for Sandbox {
    type Target = Space;

    fn deref(&self) -> &Space {
        &self.space
    }
}

impl Sandbox {
    /// Every sandbox has `widgets.acme.test`, `gadgets.acme.test`, `widgets.other.test` and the
    /// cluster-scoped `globes.acme.test`. They take any fields, but `spec.size` is an integer.
    pub fn new() -> Self {
        Self::open(|| Box::new(CLUSTER.read().unwrap_or_else(PoisonError::into_inner)))
    }

    /// For a test that breaks the whole cluster for a while. No other runs beside it.
    pub fn exclusive() -> Self {
        Self::open(|| Box::new(CLUSTER.write().unwrap_or_else(PoisonError::into_inner)))
    }

    fn open(lock: impl FnOnce() -> Box<dyn Any>) -> Self {
        // A second sandbox of one test must not queue behind an exclusive one that waits for the first.
        let lock = (!HAS_CLUSTER.replace(true)).then(lock);
        let namespace = format!("t{:08x}", fastrand::u32(..));
        let sandbox =
            Self { space: Space { group: format!("{namespace}.test"), namespace }, litter: Mutex::default(), lock };
        sandbox.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}");
        SHARED_CRDS.call_once(|| {
            for (kind, group, scope) in [
                ("Widget", "acme.test", "Namespaced"),
                ("Gadget", "acme.test", "Namespaced"),
                ("Widget", "other.test", "Namespaced"),
                ("Globe", "acme.test", "Cluster"),
            ] {
                sandbox.define(kind, group, scope);
            }
        });
        sandbox
    }

    pub fn space(&self) -> Space {
        self.space.clone()
    }

    /// Defines a kind in `$GROUP`. It and its objects go with the sandbox.
    pub fn crd(&self, kind: &str, scope: &str) {
        self.remove_afterwards(&format!("customresourcedefinitions/{}s.$GROUP", kind.to_lowercase()));
        self.define(kind, &self.group, scope);
    }

    /// Deletes the object when the test ends, whatever its finalizers.
    pub fn remove_afterwards(&self, address: &str) {
        self.litter.lock().unwrap().push(self.path(address));
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        let merge = "application/merge-patch+json";
        for path in self.litter.get_mut().unwrap().iter().rev() {
            api::request("DELETE", path, JSON, &Value::Null);
            api::request("PATCH", path, merge, &json!({"metadata": {"finalizers": null}}));
        }
        for workloads in ["deployments", "daemonsets", "statefulsets", "pods"] {
            api::request("DELETE", &self.path(workloads), JSON, &Value::Null);
        }
        if self.lock.is_some() {
            HAS_CLUSTER.set(false);
        }
    }
}

#[track_caller]
fn succeeded((code, body): (u16, Value)) -> Value {
    assert!((200..300).contains(&code), "{code}: {body}");
    body
}

impl Space {
    pub fn fill(&self, text: &str) -> String {
        text.replace("$NS", &self.namespace).replace("$GROUP", &self.group)
    }

    pub fn yaml(&self, text: &str) -> Value {
        serde_saphyr::from_str(&self.fill(text)).unwrap_or_else(|error| panic!("{error}\n{text}"))
    }

    /// A custom kind is cluster-scoped if it is called `Globe` or `Constraint`.
    pub fn path(&self, address: &str) -> String {
        let address = self.fill(address);
        let (namespace, rest) = address.split_once(':').unwrap_or((&self.namespace, &address));
        let (resource, name) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let builtin = builtins().find(|row| row[0] == resource || row[0].split('.').next() == Some(resource));
        let resource = builtin.as_ref().map_or(resource, |row| row[0]);
        let resource =
            if builtin.is_some() || resource.contains('.') { resource } else { &format!("{resource}.acme.test") };
        let is_custom_wide = ["globes.", "constraints."].iter().any(|plural| resource.starts_with(plural));
        let is_cluster_wide = builtin.map_or(is_custom_wide, |row| row[2] == "cluster");
        api::path(resource, if is_cluster_wide { "" } else { namespace }) + name
    }

    pub fn define(&self, kind: &str, group: &str, scope: &str) {
        let plural = format!("{}s", kind.to_lowercase());
        self.apply(&crd(kind, group, scope).to_string());
        eventually(|| {
            let (_, served) = api::request("GET", &format!("/apis/{group}/v1"), JSON, &Value::Null);
            items(&served["resources"]).iter().any(|resource| resource["name"] == plural)
        });
    }

    /// Any request, with its status code and body. A PATCH is a merge patch.
    pub fn request(&self, method: &str, address: &str, body: &Value) -> (u16, Value) {
        let content_type = if method == "PATCH" { "application/merge-patch+json" } else { JSON };
        api::settled(method, &self.path(address), content_type, body)
    }

    /// Applies YAML documents as the field manager `tester`, and returns the last object.
    #[track_caller]
    pub fn apply(&self, manifests: &str) -> Value {
        let mut last = Value::Null;
        for document in manifests.split("\n---") {
            last = succeeded(self.try_apply(&self.yaml(document), "fieldManager=tester"));
        }
        last
    }

    pub fn try_apply(&self, object: &Value, options: &str) -> (u16, Value) {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str);
        let (kind, group) =
            (text("/kind").unwrap(), text("/apiVersion").unwrap().split_once('/').map(|(group, _)| group));
        let builtin = builtins().find(|row| row[1] == kind && row[0].split_once('.').map(|(_, group)| group) == group);
        let resource =
            builtin.map_or_else(|| format!("{}s.{}", kind.to_lowercase(), group.unwrap()), |row| row[0].into());
        let (namespace, name) = (text("/metadata/namespace").unwrap_or("$NS"), text("/metadata/name").unwrap());
        let version = text("/apiVersion").unwrap().rsplit('/').next().unwrap();
        let path = self.path(&format!("{namespace}:{resource}/{name}?force=true&{options}")).replacen(
            "/v1/",
            &format!("/{version}/"),
            1,
        );
        api::settled("PATCH", &path, "application/apply-patch+yaml", object)
    }

    /// A `widgets.acme.test` with these finalizers.
    #[track_caller]
    pub fn widget(&self, name: &str, finalizers: &[&str]) -> Value {
        let metadata = json!({"name": name, "finalizers": finalizers});
        succeeded(self.request(
            "POST",
            "widgets?fieldManager=tester",
            &json!({"apiVersion": "acme.test/v1", "kind": "Widget", "metadata": metadata}),
        ))
    }

    /// A workload of `kind` with one sleeping pod, which has started by the time this returns.
    pub fn workload(&self, kind: &str, name: &str) {
        self.apply(&format!(
            "{{apiVersion: apps/v1, kind: {kind}, metadata: {{name: {name}}}, spec: {{selector: {{matchLabels: {{app: {name}}}}},
              template: {{metadata: {{labels: {{app: {name}}}}},
                spec: {{terminationGracePeriodSeconds: 1, containers: [{{name: main, image: 'localhost/busybox:lab'}}]}}}}}}}}"
        ));
        eventually(|| {
            self.list(&format!("pods?labelSelector=app={name}")).iter().any(|pod| pod["status"]["phase"] == "Running")
        });
    }

    /// The plan's ConfigMap as the chart renders it, for the release `rel` and the plan `test`.
    pub fn release(&self, plan: &str) -> Value {
        let text = json!(format!("name: test\nnamespace: $NS\n{plan}"));
        self.apply(&format!(
            "{{apiVersion: v1, kind: ConfigMap, data: {{plan.yaml: {text}}}, metadata: {{name: test-bookend-plan, labels:
              {{bookend.dev/plan: test, bookend.dev/plan-namespace: $NS, bookend.dev/role: plan, bookend.dev/release: rel}}}}}}"
        ))
    }

    /// Null where it is not there.
    #[track_caller]
    pub fn get(&self, address: &str) -> Value {
        match self.request("GET", address, &Value::Null) {
            (404, _) => Value::Null,
            answer => succeeded(answer),
        }
    }

    pub fn exists(&self, address: &str) -> bool {
        !self.get(address).is_null()
    }

    pub fn list(&self, resource: &str) -> Vec<Value> {
        items(&self.get(resource)["items"]).to_vec()
    }

    pub fn names(&self, resource: &str) -> Vec<String> {
        self.list(resource).iter().map(|object| object["metadata"]["name"].as_str().unwrap().to_owned()).collect()
    }

    #[track_caller]
    pub fn metadata(&self, address: &str, field: &str) -> Value {
        succeeded(self.request("GET", address, &Value::Null))["metadata"][field].take()
    }

    #[track_caller]
    pub fn finalizers(&self, address: &str) -> Vec<String> {
        strings(&self.metadata(address, "finalizers"))
    }

    /// The name and resourceVersion of everything in `resources`, to show that nothing changed.
    pub fn versions(&self, resources: &[&str]) -> Vec<String> {
        let objects = resources.iter().flat_map(|resource| self.list(resource));
        let ours = objects.filter(|object| object["metadata"]["name"] != "kube-root-ca.crt");
        ours.map(|object| format!("{} {}", object["metadata"]["name"], object["metadata"]["resourceVersion"])).collect()
    }

    /// A merge patch, written as YAML.
    #[track_caller]
    pub fn patch(&self, address: &str, patch: &str) -> Value {
        succeeded(self.request("PATCH", &format!("{address}?fieldManager=tester"), &self.yaml(patch)))
    }

    #[track_caller]
    pub fn delete(&self, address: &str) {
        succeeded(self.request("DELETE", address, &Value::Null));
    }

    /// The record of the plan `test`.
    pub fn record(&self) -> Value {
        let config_map = self.get("configmaps/test-bookend-record");
        config_map["data"]["record.json"].as_str().map_or(Value::Null, |text| serde_json::from_str(text).unwrap())
    }

    /// The messages of the Events with this reason.
    pub fn events(&self, reason: &str) -> Vec<String> {
        let mut events = self.list(&format!("events?fieldSelector=reason={reason}"));
        events.sort_by_key(|event| event["metadata"]["resourceVersion"].as_str().unwrap().parse::<u64>().unwrap());
        events.iter().map(|event| event["message"].as_str().unwrap().to_owned()).collect()
    }

    /// A token of the ServiceAccount `name`, which is created if need be and has no rights of its own.
    pub fn token(&self, name: &str) -> String {
        self.apply(&format!("{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: {name}}}}}"));
        let answer = succeeded(self.request("POST", &format!("serviceaccounts/{name}/token"), &json!({"spec": {}})));
        answer["status"]["token"].as_str().unwrap().to_owned()
    }

    /// Gives the ServiceAccount `name` these RBAC `rules` in the sandbox.
    pub fn grant(&self, name: &str, rules: &str) {
        let rbac = format!("apiVersion: rbac.authorization.k8s.io/v1, metadata: {{name: {name}}}");
        self.apply(&format!("{{{rbac}, kind: Role, rules: {rules}}}"));
        self.apply(&format!("{{{rbac}, kind: RoleBinding, roleRef: {{kind: Role, name: {name}}}, subjects: [{{kind: ServiceAccount, name: {name}}}]}}"));
    }
}
