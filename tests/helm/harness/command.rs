//! Runs the programs that a user would.

use std::{
    env,
    io::{BufRead, BufReader, Seek, Write},
    path::Path,
    process::{Command, Stdio},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Helm {
    V3,
    V4,
}

impl Helm {
    /// The flag that undoes a failed install or upgrade.
    pub fn atomic(self) -> &'static str {
        match self {
            Self::V3 => "--atomic",
            Self::V4 => "--rollback-on-failure",
        }
    }

    pub fn program(self) -> &'static str {
        match self {
            Self::V3 => "helm3",
            Self::V4 => "helm",
        }
    }
}

#[must_use = "check it with `ok` or `fails`"]
pub struct Outcome {
    line: String,
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Both streams of a run that succeeded.
    #[track_caller]
    pub fn ok(&self) -> String {
        assert_eq!(self.code, Some(0), "{} failed:\n{}", self.line, self.text());
        self.text()
    }

    /// Standard output of a run that succeeded.
    #[track_caller]
    pub fn output(self) -> String {
        self.ok();
        self.stdout
    }

    /// Both streams of a run that failed and said `reason`.
    #[track_caller]
    pub fn fails(&self, reason: &str) -> String {
        let text = self.text();
        assert_ne!(self.code, Some(0), "{} did not fail:\n{text}", self.line);
        assert!(text.contains(reason), "{} did not say {reason:?}:\n{text}", self.line);
        text
    }

    fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }
}

/// Runs `command` with `arguments`, split as a shell would, against the lab and no other cluster.
pub fn run(mut command: Command, arguments: &str, input: &str) -> Outcome {
    let mut stdin = tempfile::tempfile().unwrap();
    stdin.write_all(input.as_bytes()).and_then(|()| stdin.rewind()).unwrap();
    let line = format!("`{} {arguments}`", command.get_program().display());
    command.args(shlex::split(arguments).unwrap()).env("KUBECONFIG", super::kubeconfig()).stdin(stdin);
    let output = command.output().unwrap_or_else(|error| panic!("{line}: {error}"));
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Outcome { line, code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

/// The binary under test, as run from a laptop.
pub fn bookend(arguments: &str, input: &str) -> Outcome {
    run(Command::new(env!("CARGO_BIN_EXE_bookend")), arguments, input)
}

/// Runs the binary under test until it has printed `cue`, kills it, and returns what it had printed.
pub fn interrupted(arguments: &str, cue: &str) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_bookend"));
    command.args(shlex::split(arguments).unwrap()).env("KUBECONFIG", super::kubeconfig());
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut stdout, mut text) = (BufReader::new(child.stdout.take().unwrap()), String::new());
    while !text.contains(cue) && stdout.read_line(&mut text).unwrap() > 0 {}
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(text.contains(cue), "it did not say {cue:?}:\n{text}");
    text
}

/// A command line as pasted into a shell, with the binary under test on PATH.
pub fn shell(line: &str) -> Outcome {
    let directory = Path::new(env!("CARGO_BIN_EXE_bookend")).parent().unwrap();
    let mut command = Command::new("sh");
    command.env("PATH", format!("{}:{}", directory.display(), env::var("PATH").unwrap()));
    run(command, &format!("-c {}", shlex::try_quote(line).unwrap()), "")
}
