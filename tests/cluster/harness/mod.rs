//! Each test gets a [`Sandbox`], a namespace of its own on one shared cluster, and runs the binary
//! from outside, directly or through a [`Proxy`] that misbehaves on request.

#[path = "../../common/mod.rs"]
mod api;
#[path = "../../common/crd.rs"]
mod crd;
mod issuer;
mod process;
mod proxy;
mod sandbox;
mod webhook;

use std::{fmt::Debug, time::Duration};

use self::api::PATIENCE;
pub use self::{
    api::{
        RUNTIME, items, lab_dir,
        server::{Conversion, Server},
        strings, things,
    },
    issuer::Issuer,
    process::{Process, Run},
    proxy::{Proxy, Reply, Seen},
    sandbox::{Sandbox, Space},
    webhook::Webhook,
};

#[track_caller]
pub fn eventually_eq<T: Debug + PartialEq<E>, E: Debug>(expected: E, observe: impl FnMut() -> T) {
    api::poll("a condition", Duration::from_millis(50), expected, observe);
}

#[track_caller]
pub fn eventually(holds: impl FnMut() -> bool) {
    eventually_eq(true, holds);
}

pub const NONE: [&str; 0] = [];
