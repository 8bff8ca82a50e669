//! Each test gets a [`Sandbox`], a namespace of its own on one shared cluster, and runs the binary
//! from outside, directly or through a [`Proxy`] that misbehaves on request.

mod api;
mod process;
mod proxy;
mod sandbox;
mod webhook;

use std::{
    fmt::Debug,
    path::PathBuf,
    thread,
    time::{Duration, Instant},
};

use serde_json::Value;

pub use self::{
    process::{Process, Run},
    proxy::{Proxy, Reply, Seen},
    sandbox::{Sandbox, Space},
    webhook::Webhook,
};

/// Only a test that is failing waits this long.
const PATIENCE: Duration = Duration::from_secs(90);

/// The state directory of the one cluster that these tests may use.
pub fn lab_dir() -> PathBuf {
    std::env::var_os("BOOKEND_LAB").expect("BOOKEND_LAB is not set: run this test with scripts/test").into()
}

/// Waits until `observe` returns `expected`, and fails with the last thing it returned.
#[track_caller]
pub fn eventually_eq<T: Debug + PartialEq<E>, E: Debug>(expected: E, mut observe: impl FnMut() -> T) {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let seen = observe();
        if seen == expected {
            return;
        }
        assert!(Instant::now() < deadline, "expected {expected:#?}, saw {seen:#?}");
        thread::sleep(Duration::from_millis(50));
    }
}

#[track_caller]
pub fn eventually(holds: impl FnMut() -> bool) {
    eventually_eq(true, holds);
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn strings(list: &Value) -> Vec<String> {
    items(list).iter().map(|item| item.as_str().unwrap().to_owned()).collect()
}

pub const NONE: [&str; 0] = [];
