//! A clean install and a clean uninstall for any Kubernetes operator.

#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::print_stdout))]

mod cli;
mod cluster;
mod draft;
mod engine;
mod inspect;
mod managed;
mod phases;
mod plan;
mod record;
mod report;
mod rules;
mod safety;
mod sidecar;
mod snapshot;
mod verify;
mod why;

fn main() -> std::process::ExitCode {
    cli::main().into()
}
