//! A bare client. It sets each scene, checks each end state, and is the floor to compare with.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use kube::Client;
use serde_json::{Value, json};

use crate::{
    common::{self, client},
    crd::crd,
};

pub const WIDTH: usize = 16;
pub const FINALIZER: &str = "acme.test/ours";
pub const ALL_WIDGETS: &str = "/apis/acme.test/v1/widgets";
pub const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

#[derive(Clone)]
pub struct Lab {
    client: Client,
    pub dir: PathBuf,
    pub kubeconfig: PathBuf,
    pub binary: PathBuf,
}

/// `count` objects of `kind`, dealt out over `namespaces` namespaces.
#[derive(Clone, Copy)]
pub struct Widgets {
    pub count: usize,
    pub namespaces: usize,
    pub kind: &'static str,
    pub bytes: usize,
}

impl Widgets {
    pub const fn of_1_kb(count: usize) -> Self {
        Self { count, namespaces: 1, kind: "Widget", bytes: 1000 }
    }

    fn collection(self, n: usize) -> String {
        format!("/apis/acme.test/v1/namespaces/n{}/{}s", n % self.namespaces, self.kind.to_lowercase())
    }

    pub fn path(self, n: usize) -> String {
        format!("{}/w{n}", self.collection(n))
    }
}

pub async fn until(holds: impl AsyncFn() -> bool) {
    let started = Instant::now();
    while !holds().await {
        assert!(started.elapsed() < Duration::from_secs(300), "gave up waiting");
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

/// Runs `each` for every number below `count`, 16 at a time, and returns the seconds taken.
pub async fn timed<T>(count: usize, each: impl AsyncFn(usize) -> T) -> f64 {
    let started = Instant::now();
    stream::iter(0..count).for_each_concurrent(WIDTH, async |n| drop(each(n).await)).await;
    started.elapsed().as_secs_f64()
}

impl Lab {
    pub async fn connect(binary: &str) -> Self {
        let dir = common::lab_dir();
        let kubeconfig = dir.join("kubeconfig");
        let lab = Self { client: client(&kubeconfig).await, dir, kubeconfig, binary: binary.into() };
        for kind in ["Widget", "Gadget"] {
            let plural = format!("{}s", kind.to_lowercase());
            lab.post(CRDS, crd(kind, "acme.test", "Namespaced")).await;
            until(async || lab.status(&format!("/apis/acme.test/v1/{plural}")).await == 200).await;
        }
        lab.post("/api/v1/namespaces", json!({"metadata": {"name": "n0"}})).await;
        lab
    }

    /// The same cluster, as reached by a kubeconfig in which `change` has been made.
    pub async fn with_kubeconfig(&self, change: impl FnOnce(&mut Value)) -> Self {
        let mut config: Value = serde_saphyr::from_str(&std::fs::read_to_string(&self.kubeconfig).unwrap()).unwrap();
        change(&mut config);
        let kubeconfig = self.dir.join("changed-kubeconfig");
        std::fs::write(&kubeconfig, config.to_string()).unwrap();
        Self { client: client(&kubeconfig).await, kubeconfig, ..self.clone() }
    }

    pub async fn exchange(&self, method: &str, path: &str, body: &Value) -> (u16, hyper::body::Bytes) {
        let content_type = match method {
            "PATCH" if body.is_array() => "application/json-patch+json",
            "PATCH" => "application/merge-patch+json",
            _ => common::JSON,
        };
        common::exchange(&self.client, method, path, content_type, body).await.unwrap()
    }

    /// The answer is left unparsed, which keeps the floor bare.
    pub async fn send(&self, method: &str, path: &str, body: Value) -> hyper::body::Bytes {
        let (code, answer) = self.exchange(method, path, &body).await;
        assert!(code < 300, "{method} {path}: {code} {}", String::from_utf8_lossy(&answer));
        answer
    }

    pub async fn get_as(&self, media_type: &str, path: &str) -> hyper::body::Bytes {
        let (code, answer) = common::exchange(&self.client, "GET", path, media_type, &Value::Null).await.unwrap();
        assert_eq!(code, 200, "{path}");
        answer
    }

    pub async fn status(&self, path: &str) -> u16 {
        self.exchange("GET", path, &Value::Null).await.0
    }

    pub async fn post(&self, path: &str, object: Value) -> Value {
        serde_json::from_slice(&self.send("POST", path, object).await).unwrap()
    }

    /// How many of the objects at `path` have metadata that `picks`.
    pub async fn count(&self, path: &str, picks: impl Fn(&Value) -> bool) -> usize {
        let (mut count, mut token) = (0, String::new());
        loop {
            let page = self.send("GET", &format!("{path}?limit=5000&continue={token}"), Value::Null).await;
            let page: Value = serde_json::from_slice(&page).unwrap();
            count += page["items"].as_array().unwrap().iter().filter(|item| picks(&item["metadata"])).count();
            match page["metadata"]["continue"].as_str() {
                None | Some("") => return count,
                Some(next) => next.clone_into(&mut token),
            }
        }
    }

    /// Checks that there are `count` widgets, each with exactly these finalizers.
    pub async fn assert_widgets(&self, count: usize, finalizers: &[&str]) {
        let expected = if finalizers.is_empty() { Value::Null } else { json!(finalizers) };
        let as_expected = |metadata: &Value| {
            assert_eq!(
                (&metadata["finalizers"], &metadata["deletionTimestamp"]),
                (&expected, &Value::Null),
                "{}",
                metadata["name"]
            );
            true
        };
        assert_eq!(self.count(ALL_WIDGETS, as_expected).await, count);
    }

    pub async fn create(&self, widgets: Widgets, finalizers: &[&str]) {
        let namespace =
            async |n| self.post("/api/v1/namespaces", json!({"metadata": {"name": format!("n{}", n + 1)}})).await;
        timed(widgets.namespaces - 1, namespace).await;
        let spec = json!({"state": "idle", "filler": "x".repeat(widgets.bytes)});
        let create = async |n| {
            let metadata = json!({"name": format!("w{n}"), "finalizers": finalizers});
            let widget =
                json!({"apiVersion": "acme.test/v1", "kind": widgets.kind, "metadata": metadata, "spec": spec});
            self.send("POST", &widgets.collection(n), widget).await
        };
        timed(widgets.count, create).await;
    }

    /// The floor for `release`: one patch an object, with no list, no guard and no check.
    pub async fn bare_release(&self, widgets: Widgets) -> f64 {
        let patch = json!([{"op": "remove", "path": "/metadata/finalizers/0"}]);
        timed(widgets.count, async |n| self.send("PATCH", &widgets.path(n), patch.clone()).await).await
    }

    pub async fn bare_delete(&self, widgets: Widgets) -> f64 {
        timed(widgets.count, async |n| self.send("DELETE", &widgets.path(n), Value::Null).await).await
    }
}
