//! Each test gets a [`Sandbox`]: a namespace and an API group of its own, so that all of them can
//! share one cluster at the same time.

mod alias;
mod api;
mod charts;
mod cleanup;
mod command;
#[path = "../../common/mod.rs"]
mod common;
mod inventory;
mod sandbox;

use std::{fmt::Debug, path::PathBuf, time::Duration};

use serde_json::Value;

pub use self::{
    api::{get, list},
    charts::{Chart, Workspace},
    command::{Helm, Outcome, bookend, interrupted, shell},
    common::{
        items, path, request,
        server::{Conversion, Server},
        strings, things,
    },
    sandbox::Sandbox,
};

/// Makes two tests, `NAME::helm3` and `NAME::helm4`, of a function that takes a [`Helm`]. It is for what
/// the two may do differently: hooks that fail, waits, rollbacks, field owners, CRDs and the merging of values.
macro_rules! on_both_helms {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            on_helm!(helm3, V3, $name);
            on_helm!(helm4, V4, $name);
        }
    )+};
}

/// Makes only `NAME::helm3`, where the version cannot matter. Such tests are spread over both.
macro_rules! on_helm3 {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            on_helm!(helm3, V3, $name);
        }
    )+};
}

/// Makes only `NAME::helm4`.
macro_rules! on_helm4 {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            on_helm!(helm4, V4, $name);
        }
    )+};
}

macro_rules! on_helm {
    ($test:ident, $version:ident, $name:ident) => {
        #[test]
        #[ignore = "needs a cluster: run scripts/test"]
        fn $test() {
            super::$name(crate::harness::Helm::$version);
        }
    };
}

pub fn kubeconfig() -> PathBuf {
    common::lab_dir().join("kubeconfig")
}

#[track_caller]
pub fn eventually_eq<T: Debug + PartialEq<E>, E: Debug>(what: &str, expected: E, observe: impl FnMut() -> T) {
    common::poll(what, Duration::from_millis(250), expected, observe);
}

#[track_caller]
pub fn eventually(what: &str, holds: impl FnMut() -> bool) {
    eventually_eq(what, true, holds);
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
