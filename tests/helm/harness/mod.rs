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
    command::{Helm, Outcome, bookend, shell},
    common::{
        items, path, request,
        server::{Conversion, Server},
        strings, things,
    },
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

fn kubeconfig() -> PathBuf {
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
