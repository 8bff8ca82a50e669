//! The only code that talks to the API server.
//!
//! kube supplies the configuration, credentials and transport. The requests are made here, since
//! kube's own retries outlast a grace period, its client drops admission warnings, and its
//! discovery takes a group that is down for one that is absent.

mod absence;
mod access;
mod bounds;
mod clock;
mod commands;
mod connect;
pub mod crd;
mod discovery;
mod error;
mod events;
mod fence;
mod fold;
mod handle;
mod kind;
mod kubeconfig;
mod list;
mod log;
mod mirror;
mod object;
pub mod openapi;
pub mod owners;
mod query;
mod read;
pub mod redact;
mod request;
pub mod schema;
mod stand_in;
mod throttle;
mod token;
mod transport;
mod watch;
mod write;

pub use self::{
    bounds::Bounds,
    commands::{Commands, plugin_host},
    connect::Connection,
    discovery::Lookup,
    error::{Error, ErrorKind, Result},
    events::Notice,
    fence::{Term, Writes},
    handle::{Backoff, Cluster, DenialTimer},
    kind::{Api, Kind},
    list::Listing,
    mirror::MirrorEvent,
    object::{FIELD_MANAGER, Key, Object, by_managers},
    query::{Absence, Query},
    stand_in::WriteMethod,
    watch::WatchEvent,
    write::Patch,
};
