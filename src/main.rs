//! A clean install and a clean uninstall for any Kubernetes operator.

#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::print_stdout))]

mod cli;
mod cluster;
mod draft;
mod inspect;
mod install;
mod lifecycle;
mod plan;
mod report;
mod safety;
mod sidecar;
mod teardown;
mod verify;
mod why;

fn main() -> std::process::ExitCode {
    cli::main().into()
}
