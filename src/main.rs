//! A clean install and a clean uninstall for any Kubernetes operator.

#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::print_stdout))]

mod cli;
#[path = "cluster/handle.rs"]
mod cluster;
mod draft;
mod inspect;
#[path = "phases/install/mod.rs"]
mod install;
#[path = "phases/context.rs"]
mod lifecycle;
#[path = "plan/root.rs"]
mod plan;
#[path = "report/reporter.rs"]
mod report;
mod safety;
mod sidecar;
#[path = "phases/teardown/mod.rs"]
mod teardown;
mod verify;
mod why;

fn main() -> std::process::ExitCode {
    cli::main().into()
}
