//! The binary with no cluster.

mod certificates;
mod connection;
mod crds;
mod docs;
mod input;
mod layers;
mod rules;
mod snapshots;
mod test;
mod usage;

use std::{
    io::Write,
    process::{Command, Stdio},
};

pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    #[track_caller]
    pub fn exits(&self, code: i32, saying: &str) -> &Self {
        assert_eq!(self.code, Some(code), "{}{}", self.stdout, self.stderr);
        assert!(
            self.stdout.contains(saying) || self.stderr.contains(saying),
            "no {saying:?} in:\n{}{}",
            self.stdout,
            self.stderr
        );
        self
    }
}

/// With no way to find the caller's cluster.
pub fn bookend(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_bookend"));
    command.env_clear().env("KUBECONFIG", "/nonexistent").args(shlex::split(arguments).unwrap());
    command
}

pub fn run(command: &mut Command, input: impl AsRef<[u8]>) -> Run {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // It may stop reading early.
    let _ = child.stdin.take().unwrap().write_all(input.as_ref());
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

pub fn check(plan: impl AsRef<[u8]>) -> Run {
    run(&mut bookend("check --plan - --permissions"), plan)
}
