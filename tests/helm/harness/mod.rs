//! Each test gets a [`Sandbox`]: a namespace and an API group of its own, so that all of them can
//! share one cluster at the same time.

mod api;
mod charts;
mod command;
mod inventory;
mod sandbox;

use std::{
    fmt::Debug,
    path::PathBuf,
    thread,
    time::{Duration, Instant},
};

use serde_json::Value;

pub use self::{
    api::{get, list},
    charts::{Chart, Workspace},
    command::{Helm, Outcome, bookend, shell},
    sandbox::Sandbox,
};

/// Makes two tests, `NAME::helm3` and `NAME::helm4`, of a function that takes a [`Helm`].
macro_rules! on_both_helms {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[test]
            #[ignore = "needs a cluster: run scripts/test"]
            fn helm3() {
                super::$name(crate::harness::Helm::V3);
            }

            #[test]
            #[ignore = "needs a cluster: run scripts/test"]
            fn helm4() {
                super::$name(crate::harness::Helm::V4);
            }
        }
    )+};
}

/// Only a test that is failing waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

/// The one kubeconfig that these tests may use.
fn kubeconfig() -> PathBuf {
    let lab = std::env::var_os("BOOKEND_LAB").expect("BOOKEND_LAB is not set: run this test with scripts/test");
    PathBuf::from(lab).join("kubeconfig")
}

/// Waits until `observe` returns `expected`, and fails with the last thing it returned.
#[track_caller]
pub fn eventually_eq<T: Debug + PartialEq<E>, E: Debug>(what: &str, expected: E, mut observe: impl FnMut() -> T) {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let seen = observe();
        if seen == expected {
            return;
        }
        assert!(Instant::now() < deadline, "gave up on {what}: expected {expected:#?}, saw {seen:#?}");
        thread::sleep(Duration::from_millis(250));
    }
}

#[track_caller]
pub fn eventually(what: &str, holds: impl FnMut() -> bool) {
    eventually_eq(what, true, holds);
}

/// The items of a JSON list, or none for `null`.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn strings(list: &Value) -> Vec<String> {
    items(list).iter().map(|item| item.as_str().unwrap().to_owned()).collect()
}

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

pub fn finalizers(object: &Value) -> Vec<String> {
    strings(&object["metadata"]["finalizers"])
}

pub fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap_or_else(|error| panic!("{error}\n{text}"))
}
