//! What the cluster tests and the Helm tests share: blocking requests as the lab's administrator,
//! and waiting on a condition.

mod lab;
pub mod server;

use std::{
    fmt::Debug,
    sync::LazyLock,
    thread,
    time::{Duration, Instant},
};

use kube::Client;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

pub use self::lab::{JSON, lab_dir};

/// Only a test that is failing waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
pub static CLIENT: LazyLock<Client> = LazyLock::new(|| RUNTIME.block_on(lab::client(&lab_dir().join("kubeconfig"))));

/// The status code and the body. The code is 0 if the connection broke.
pub fn request(method: &str, path: &str, media_type: &str, body: &Value) -> (u16, Value) {
    let exchange = lab::exchange(&CLIENT, method, path, media_type, body);
    match RUNTIME.block_on(async { tokio::time::timeout(Duration::from_secs(60), exchange).await }) {
        Ok(Ok((code, body))) => (code, serde_json::from_slice(&body).unwrap_or_default()),
        _ => Default::default(),
    }
}

/// The same, asked again while the API server is starting up or a new CRD's storage is.
pub fn settled(method: &str, path: &str, media_type: &str, body: &Value) -> (u16, Value) {
    let mut answer = Default::default();
    poll(path, Duration::from_millis(50), true, || {
        answer = request(method, path, media_type, body);
        !matches!(answer.0, 0 | 429 | 503)
    });
    answer
}

/// Waits until `observe` returns `expected`, and fails with the last thing it returned.
#[track_caller]
pub fn poll<T: Debug + PartialEq<E>, E: Debug>(
    what: &str,
    pause: Duration,
    expected: E,
    mut observe: impl FnMut() -> T,
) {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let seen = observe();
        if seen == expected {
            return;
        }
        assert!(Instant::now() < deadline, "gave up on {what}: expected {expected:#?}, saw {seen:#?}");
        thread::sleep(pause);
    }
}

/// The path of `plural.group` at version v1. An empty namespace is the whole cluster.
pub fn path(resource: &str, namespace: &str) -> String {
    let (plural, root) = match resource.split_once('.') {
        Some((plural, group)) => (plural, format!("/apis/{group}/v1")),
        None => (resource, "/api/v1".to_owned()),
    };
    if namespace.is_empty() { format!("{root}/{plural}") } else { format!("{root}/namespaces/{namespace}/{plural}") }
}

/// The CRD of `things` in `group`. `versions` is as in "v1:a,b v2:a", with the fields of the spec
/// after the colon. The last is stored.
pub fn things(group: &str, versions: &str) -> Value {
    let version = |text: &str| {
        let (name, fields) = text.split_once(':').unwrap();
        let properties: Value = fields.split(',').map(|field| (field, json!({"type": "string"}))).collect();
        let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": properties}}});
        json!({"name": name, "served": true, "storage": versions.ends_with(text), "schema": {"openAPIV3Schema": schema}})
    };
    let (names, versions) = (json!({"kind": "Thing", "plural": "things"}), versions.split(' ').map(version));
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("things.{group}")},
        "spec": {"group": group, "scope": "Namespaced", "names": names, "versions": versions.collect::<Value>()},
    })
}

/// The resource, kind and scope of each built-in kind.
pub fn builtins() -> impl Iterator<Item = Vec<&'static str>> {
    include_str!("../../src/plan/kinds.txt").lines().skip(1).map(|line| line.split(' ').collect())
}

/// The items of a JSON list, or none for `null`.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn strings(list: &Value) -> Vec<String> {
    items(list).iter().map(|item| item.as_str().unwrap().to_owned()).collect()
}
