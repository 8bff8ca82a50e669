//! The chart, with real Helm 3 and 4 and with hooks and sidecars as real pods.

#[macro_use]
mod harness;

mod lifecycle;
mod packaging;
mod shutdown;
mod webhook_recipe;
