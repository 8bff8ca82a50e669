//! One run of Helm. What may be secret reaches it through pipes, and so is never on disk or in its arguments.

use std::{
    ffi::OsStr,
    io::{self, PipeReader, PipeWriter, Write},
    path::Path,
    pin::pin,
    process::{ExitStatus, Stdio},
    sync::Arc,
};

use tokio::{
    io::{AsyncBufReadExt, AsyncRead, BufReader},
    process::{Child, Command},
};

use crate::{
    cluster::redact,
    report::{Exit, Failure, Outcome, Problem, escape, truncate},
};

/// A problem quotes this much of Helm's error.
const ERROR_BYTES: usize = 2000;

struct Pipe {
    reader: PipeReader,
    writer: PipeWriter,
    contents: Arc<[u8]>,
}

pub struct Process {
    command: Command,
    pipes: Vec<Pipe>,
    /// The path of each pipe, and what the user knows it as.
    aliases: Vec<(String, String)>,
}

#[cfg(unix)]
mod system {
    use std::{io, os::fd::AsRawFd};

    use rustix::{
        io::{FdFlags, fcntl_setfd},
        process::{Pid, Signal, kill_process},
    };

    pub fn path_of(pipe: &io::PipeReader) -> String {
        format!("/dev/fd/{}", pipe.as_raw_fd())
    }

    pub fn pass_on(pipe: &io::PipeReader) -> io::Result<()> {
        Ok(fcntl_setfd(pipe, FdFlags::empty())?)
    }

    pub fn terminate(id: u32) {
        if let Some(pid) = id.try_into().ok().and_then(Pid::from_raw) {
            let _ = kill_process(pid, Signal::TERM);
        }
    }
}

#[cfg(not(unix))]
mod system {
    use std::io;

    pub fn path_of(_: &io::PipeReader) -> String {
        String::new()
    }

    pub fn pass_on(_: &io::PipeReader) -> io::Result<()> {
        Err(io::Error::other("this needs Linux or macOS"))
    }

    pub fn terminate(_: u32) {}
}

/// Copies what Helm prints to standard error. Returns the start of its error, if it gave one.
async fn relay(output: Option<impl AsyncRead + Unpin>, secrets: &[String]) -> String {
    let mut error = String::new();
    let Some(output) = output else { return error };
    let mut lines = BufReader::new(output).split(b'\n');
    while let Ok(Some(line)) = lines.next_segment().await {
        let line = redact::hide(&String::from_utf8_lossy(&line), secrets);
        let _ = writeln!(io::stderr(), "{}", escape(&line.replace('\t', "    ")));
        if let Some(start) = line.strip_prefix("Error: ") {
            error = start.to_owned();
        } else if !error.is_empty() && error.len() < ERROR_BYTES && !line.trim().is_empty() {
            error = format!("{error} {}", line.trim());
        }
    }
    error
}

impl Process {
    pub fn new(program: &Path) -> Self {
        let mut command = Command::new(program);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Self { command, pipes: Vec::new(), aliases: Vec::new() }
    }

    pub fn command(&mut self) -> &mut std::process::Command {
        self.command.as_std_mut()
    }

    /// For a run that needs no pipe.
    pub fn into_command(self) -> Command {
        self.command
    }

    pub fn args(&mut self, words: impl IntoIterator<Item: AsRef<OsStr>>) -> &mut Self {
        self.command.args(words);
        self
    }

    /// Returns the path at which Helm can read `contents`, as a shell's `<(...)` does.
    pub fn pipe(&mut self, alias: &str, contents: Arc<[u8]>) -> Outcome<String> {
        let (reader, writer) = io::pipe().map_err(|error| self.cannot_run(&error))?;
        let path = system::path_of(&reader);
        self.aliases.push((path.clone(), alias.to_owned()));
        self.pipes.push(Pipe { reader, writer, contents });
        Ok(path)
    }

    fn cannot_run(&self, error: &io::Error) -> Failure {
        let program = self.command.as_std().get_program().display();
        Failure::new(Exit::NotDone, Problem::new(format!("cannot run {program}: {error}")))
    }

    fn start(&mut self) -> io::Result<Child> {
        self.pipes.iter().try_for_each(|pipe| system::pass_on(&pipe.reader))?;
        let child = self.command.spawn()?;
        for Pipe { mut writer, contents, .. } in self.pipes.drain(..) {
            // The write fails only if Helm has ended, and Helm then says why.
            tokio::task::spawn_blocking(move || writer.write_all(&contents));
        }
        Ok(child)
    }

    /// Standard output, for a command that changes nothing. `task` completes "Helm cannot ...".
    pub async fn output(mut self, task: &str) -> Outcome<Vec<u8>> {
        self.command.kill_on_drop(true).env_remove("HELM_DEBUG");
        let output = async { self.start()?.wait_with_output().await }.await.map_err(|error| self.cannot_run(&error))?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let mut said = String::from_utf8_lossy(&output.stderr).into_owned();
        // The higher numbers come last, and one path may be the start of another.
        for (path, alias) in self.aliases.iter().rev() {
            said = said.replace(path, alias);
        }
        let error = said.split_once("Error: ").map_or(&*said, |(_, error)| error);
        let words: Vec<_> = error.trim_start_matches("UPGRADE FAILED: ").split_whitespace().collect();
        let why = if words.is_empty() { output.status.to_string() } else { words.join(" ") };
        Err(Failure::new(Exit::BadInput, Problem::new(format!("Helm cannot {task}: {}", truncate(&why, ERROR_BYTES)))))
    }

    /// Runs a command that writes, and prints its errors but for `secrets`. Its standard output is dropped, since
    /// the chart's notes and a dump of the release may have a password that Helm has only now made up.
    ///
    /// A Helm that is killed leaves its release pending. So at `signal` it is asked to end, and waited for.
    pub async fn finish(self, secrets: &[String], signal: impl Future<Output = ()>) -> Outcome<ExitStatus> {
        Ok(self.wait(secrets, signal).await?.0)
    }

    /// The same, but it fails if Helm does, with Helm's own words. `task` completes "Helm's ... failed".
    pub async fn succeed(self, task: &str, secrets: &[String], signal: impl Future<Output = ()>) -> Outcome {
        let (status, error) = self.wait(secrets, signal).await?;
        if status.success() {
            return Ok(());
        }
        let why = if error.is_empty() { status.to_string() } else { truncate(&error, ERROR_BYTES).to_owned() };
        Err(Failure::new(Exit::NotDone, Problem::new(format!("Helm's {task} failed: {why}"))))
    }

    async fn wait(mut self, secrets: &[String], signal: impl Future<Output = ()>) -> Outcome<(ExitStatus, String)> {
        self.command.stdout(Stdio::null());
        let mut child = self.start().map_err(|error| self.cannot_run(&error))?;
        let id = child.id();
        let mut output = pin!(relay(child.stderr.take(), secrets));
        // Until it is waited for, no other process can have its id.
        let error = tokio::select! {
            error = &mut output => error,
            () = signal => {
                id.into_iter().for_each(system::terminate);
                output.await
            }
        };
        Ok((child.wait().await.map_err(|error| self.cannot_run(&error))?, error))
    }
}
