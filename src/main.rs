//! A clean install and a clean uninstall for any Kubernetes operator.

#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::print_stdout))]

mod attribution;
mod cli;
mod cluster;
mod draft;
mod engine;
mod helm;
mod inventory;
mod kubernetes;
mod managed;
mod phases;
mod plan;
mod plan_writer;
mod record;
mod report;
mod rules;
mod safety;
mod sidecar;
mod test;
mod uninstall;
mod upgrade;
mod verify;
mod why;

fn main() -> std::process::ExitCode {
    cli::main().into()
}
