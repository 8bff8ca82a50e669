//! Blocking requests to the lab's API server, as its administrator.

use std::{sync::LazyLock, time::Duration};

use http::Request;
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use serde_json::Value;
use tokio::runtime::Runtime;

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub static CLIENT: LazyLock<Client> = LazyLock::new(|| {
    let kubeconfig = Kubeconfig::read_from(super::lab_dir().join("kubeconfig")).unwrap();
    RUNTIME.block_on(async {
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.unwrap();
        config.default_retry = false;
        Client::try_from(config).unwrap()
    })
});

/// The status code and the body. The code is 0 if the connection broke.
pub fn request(method: &str, path: &str, content_type: &str, body: &Value) -> (u16, Value) {
    let client = &*CLIENT;
    let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
    let request = Request::builder().method(method).uri(path).header("Content-Type", content_type).body(body.into());
    let exchange = async {
        let (head, body) = client.send(request.unwrap()).await.ok()?.into_parts();
        Some((head.status.as_u16(), serde_json::from_slice(&body.collect_bytes().await.ok()?).unwrap_or_default()))
    };
    let answer = RUNTIME.block_on(async { tokio::time::timeout(Duration::from_secs(60), exchange).await });
    answer.ok().flatten().unwrap_or_default()
}

/// The same, asked again while the API server is starting up or a new CRD's storage is.
pub fn settled(method: &str, path: &str, content_type: &str, body: &Value) -> (u16, Value) {
    let mut answer = Default::default();
    super::eventually(|| {
        answer = request(method, path, content_type, body);
        !matches!(answer.0, 0 | 429 | 503)
    });
    answer
}
