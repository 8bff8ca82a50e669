//! Reads from the API server. Polling with kubectl would take the CPU that the cluster needs.

use std::sync::LazyLock;

use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

use super::items;

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap());

static CLIENT: LazyLock<Client> = LazyLock::new(|| {
    RUNTIME.block_on(async {
        let file = Kubeconfig::read_from(super::kubeconfig()).unwrap();
        Client::try_from(Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.unwrap()).unwrap()
    })
});

/// `None` only for a 404.
pub fn read(path: &str, accept: &str) -> Option<Value> {
    let request = http::Request::get(path).header("accept", accept).body(vec![]).unwrap();
    let client = &*CLIENT;
    match RUNTIME.block_on(client.request(request)) {
        Ok(body) => Some(body),
        Err(kube::Error::Api(status)) if status.code == 404 => None,
        Err(error) => panic!("GET {path}: {error}"),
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

/// The object, or `null` where there is none.
pub fn get(resource: &str, namespace: &str, name: &str) -> Value {
    read(&format!("{}/{name}", path(resource, namespace)), "application/json").unwrap_or_default()
}

pub fn list(resource: &str, namespace: &str) -> Vec<Value> {
    let list = read(&path(resource, namespace), "application/json");
    items(&list.unwrap_or_else(|| panic!("{resource} is not served"))["items"]).to_vec()
}
