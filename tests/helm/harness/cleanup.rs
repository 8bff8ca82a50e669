//! Takes a test's objects out of the cluster when it ends.
//!
//! What stays slows every later test. Each CRD has its watches, and the namespace controller goes
//! through every kind again and again for each namespace that a finalizer holds.

use serde_json::{Value, json};

use super::{
    api::METADATA_ONLY,
    common::{JSON, builtins},
    items, name, path, request,
};

const CRDS: &str = "customresourcedefinitions.apiextensions.k8s.io";

/// Whatever could refuse the writes below.
const ADMISSION: [&str; 3] = [
    "validatingwebhookconfigurations.admissionregistration.k8s.io",
    "mutatingwebhookconfigurations.admissionregistration.k8s.io",
    "validatingadmissionpolicybindings.admissionregistration.k8s.io",
];

/// Waits for nothing and ignores errors, since it also runs for a test that has failed.
pub fn clean_up(id: &str) {
    let is_named_after_the_test = |object: &&Value| name(object).contains(id);
    for kind in ADMISSION.map(Kind::built_in) {
        for object in kind.list().iter().filter(is_named_after_the_test) {
            kind.remove(object);
        }
    }
    let namespaces = Kind::built_in("namespaces");
    for namespace in namespaces.list().iter().filter(is_named_after_the_test) {
        request("DELETE", &namespaces.path_of(namespace), JSON, &Value::Null);
    }

    let built_in = builtins().filter(|row| row[2] == "namespaced" && row[1] != "Event");
    let mut shared: Vec<_> = built_in.map(|row| Kind::built_in(row[0])).collect();
    let crds = Kind::built_in(CRDS);
    for crd in crds.list() {
        if name(&crd).contains(id) {
            let kind = Kind::custom(name(&crd));
            for object in kind.list() {
                kind.remove(&object);
            }
            crds.remove(&crd);
        } else if !name(&crd).ends_with(".test") {
            // An installer's, and no other test's own.
            shared.push(Kind::custom(name(&crd)));
        }
    }
    for kind in shared {
        for object in kind.list() {
            if namespace(&object).contains(id) && object["metadata"]["finalizers"].is_array() {
                kind.remove(&object);
            }
        }
    }
}

fn namespace(object: &Value) -> &str {
    object["metadata"]["namespace"].as_str().unwrap_or_default()
}

struct Kind {
    /// As in `/apis/apps/v1`.
    root: String,
    plural: String,
}

impl Kind {
    fn built_in(resource: &str) -> Self {
        let path = path(resource, "");
        let (root, plural) = path.rsplit_once('/').unwrap();
        Self { root: root.to_owned(), plural: plural.to_owned() }
    }

    fn custom(crd: &str) -> Self {
        let (plural, group) = crd.split_once('.').unwrap();
        let (_, served) = request("GET", &format!("/apis/{group}"), JSON, &Value::Null);
        let version = served["preferredVersion"]["version"].as_str().unwrap_or("v1");
        Self { root: format!("/apis/{group}/{version}"), plural: plural.to_owned() }
    }

    fn list(&self) -> Vec<Value> {
        let (_, list) = request("GET", &format!("{}/{}", self.root, self.plural), METADATA_ONLY, &Value::Null);
        items(&list["items"]).to_vec()
    }

    fn path_of(&self, object: &Value) -> String {
        match namespace(object) {
            "" => format!("{}/{}/{}", self.root, self.plural, name(object)),
            namespace => format!("{}/namespaces/{namespace}/{}/{}", self.root, self.plural, name(object)),
        }
    }

    /// Deletes first, so that no operator can put its finalizer back.
    fn remove(&self, object: &Value) {
        let path = self.path_of(object);
        request("DELETE", &path, JSON, &Value::Null);
        request("PATCH", &path, "application/merge-patch+json", &json!({"metadata": {"finalizers": null}}));
    }
}
