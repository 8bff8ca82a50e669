//! Runs the programs under measurement.

use std::{fs::File, process::Stdio, time::Instant};

use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{Child, Command};

use crate::lab::{FINALIZER, Lab, until};

pub struct Measured {
    pub seconds: f64,
    pub peak_mib: f64,
}

pub fn plan(stages: &str) -> String {
    format!("teardown: {{timeout: 1h, stages: [{stages}]}}")
}

pub fn release_plan(finalizer: &str) -> String {
    plan(&format!(
        "{{name: s, release: [{{resource: widgets.acme.test, namespaces: ['*']}}], finalizers: [{finalizer}]}}"
    ))
}

/// With `force` after that long, if it is given.
pub fn delete_plan(force: Option<&str>) -> String {
    let force = force.map(|after| format!("force: {{after: {after}, finalizers: [{FINALIZER}]}}")).unwrap_or_default();
    plan(&format!("{{name: s, delete: [{{resource: widgets.acme.test, namespaces: ['*'], all: true}}], {force}}}"))
}

impl Lab {
    fn command(&self, program: impl AsRef<std::ffi::OsStr>, plan: &str) -> Command {
        let mut command = Command::new(program);
        command.env("KUBECONFIG", &self.kubeconfig).env("BOOKEND_PLAN", format!("name: bench\nnamespace: n0\n{plan}"));
        command.stdin(Stdio::null()).stdout(File::create(self.dir.join("output")).unwrap()).kill_on_drop(true);
        command
    }

    pub fn output(&self) -> String {
        std::fs::read_to_string(self.dir.join("output")).unwrap()
    }

    /// From the start of the process to its exit.
    async fn measure(&self, plan: &str, program: &std::ffi::OsStr, arguments: &[&str]) -> Measured {
        let (started, peak) = (Instant::now(), self.dir.join("peak"));
        let mut command = self.command("/usr/bin/time", plan);
        let status =
            command.args(["--format=%M", "--output"]).arg(&peak).arg(program).args(arguments).status().await.unwrap();
        let seconds = started.elapsed().as_secs_f64();
        assert!(status.success(), "{}", self.output());
        Measured { seconds, peak_mib: std::fs::read_to_string(peak).unwrap().trim().parse::<f64>().unwrap() / 1024.0 }
    }

    pub async fn teardown(&self, plan: &str, flags: &[&str]) -> Measured {
        self.measure(plan, self.binary.as_ref(), &[&["teardown"], flags].concat()).await
    }

    pub async fn shell(&self, script: &str) -> Measured {
        self.measure("", "bash".as_ref(), &["-o", "pipefail", "-ec", script]).await
    }

    pub async fn sidecar(&self, plan: &str) -> Sidecar {
        let child = self.command(&self.binary, plan).args(["sidecar", "--identity", "bench"]).spawn().unwrap();
        until(async || !self.output().is_empty()).await;
        Sidecar(child)
    }
}

pub struct Sidecar(Child);

impl Sidecar {
    pub fn peak_mib(&self) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.id().unwrap())).unwrap();
        let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap().trim().trim_end_matches(" kB");
        kib.parse::<f64>().unwrap() / 1024.0
    }

    /// The seconds from SIGTERM to its exit.
    pub async fn terminate(mut self) -> f64 {
        let started = Instant::now();
        kill_process(Pid::from_raw(self.0.id().unwrap().try_into().unwrap()).unwrap(), Signal::TERM).unwrap();
        assert!(self.0.wait().await.unwrap().success());
        started.elapsed().as_secs_f64()
    }
}
