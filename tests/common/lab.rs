//! The one way in which the tests and the benchmark reach the cluster that `scripts/lab` started.

use std::path::{Path, PathBuf};

use http::Request;
use hyper::body::Bytes;
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use serde_json::Value;

pub const JSON: &str = "application/json";

/// The directory with its `kubeconfig`, `pki/` and `log/`. No other cluster may be used.
pub fn lab_dir() -> PathBuf {
    std::env::var_os("BOOKEND_LAB").expect("BOOKEND_LAB is not set: use scripts/test or scripts/bench").into()
}

/// It retries nothing.
pub async fn client(kubeconfig: &Path) -> Client {
    let kubeconfig = Kubeconfig::read_from(kubeconfig).unwrap();
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.unwrap();
    config.default_retry = false;
    Client::try_from(config).unwrap()
}

/// The status code and the body. `media_type` is that of `body`, or for a GET the one to accept.
pub async fn exchange(
    client: &Client,
    method: &str,
    path: &str,
    media_type: &str,
    body: &Value,
) -> kube::Result<(u16, Bytes)> {
    let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
    let header = if method == "GET" { "Accept" } else { "Content-Type" };
    let request = Request::builder().method(method).uri(path).header(header, media_type).body(body.into());
    let (head, body) = client.send(request.unwrap()).await?.into_parts();
    Ok((head.status.as_u16(), body.collect_bytes().await?))
}
