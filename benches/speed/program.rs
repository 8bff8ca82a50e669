//! Runs the programs under measurement.

use std::{ffi::OsStr, fs::File, path::Path, process::Stdio, time::Instant};

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::Value;
use tokio::process::{Child, Command};

use crate::lab::{FINALIZER, Lab, until};

#[derive(Clone, Copy, Default)]
pub struct Measured {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_mib: f64,
}

/// The CPU time of a process so far. `pid` may be `self`.
pub fn cpu_seconds_of(pid: &str) -> f64 {
    const TICKS_A_SECOND: f64 = 100.0;
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let after_name = stat.rsplit_once(')').unwrap().1;
    let user_and_system = after_name.split_whitespace().skip(11).take(2);
    user_and_system.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / TICKS_A_SECOND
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
    fn command(&self, program: impl AsRef<OsStr>, plan: &str) -> Command {
        let mut command = Command::new(program);
        command.env("KUBECONFIG", &self.kubeconfig).env("BOOKEND_PLAN", format!("name: bench\nnamespace: n0\n{plan}"));
        command.stdin(Stdio::null()).stdout(File::create(self.dir.join("output")).unwrap()).kill_on_drop(true);
        command
    }

    pub fn output(&self) -> String {
        std::fs::read_to_string(self.dir.join("output")).unwrap()
    }

    /// The output of a command that prints JSON lines.
    pub fn events(&self) -> Vec<Value> {
        self.output().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Measures from the start of the process to its exit.
    fn start(
        &self,
        plan: &str,
        program: &OsStr,
        arguments: &[&str],
        exit_code: i32,
    ) -> (Group, impl Future<Output = Measured>) {
        let started = Instant::now();
        let usage = self.dir.join("usage");
        let mut command = self.command("/usr/bin/time", plan);
        command.args(["--quiet", "--format=%M %U %S", "--output"]).arg(&usage).arg(program).args(arguments);
        let mut child = command.process_group(0).spawn().unwrap();
        let group = Group(pid(&child));
        let measured = async move {
            let status = child.wait().await.unwrap();
            let seconds = started.elapsed().as_secs_f64();
            assert_eq!(status.code(), Some(exit_code), "{}", self.output());
            let usage = std::fs::read_to_string(usage).unwrap();
            let figures: Vec<f64> = usage.split_whitespace().map(|figure| figure.parse().unwrap()).collect();
            let [kib, user, system] = figures[..] else { panic!("time wrote {usage}") };
            Measured { seconds, cpu_seconds: user + system, peak_mib: kib / 1024.0 }
        };
        (group, measured)
    }

    pub fn start_teardown(&self, plan: &str) -> (Group, impl Future<Output = Measured>) {
        self.start(plan, self.binary.as_ref(), &["teardown"], 0)
    }

    pub async fn teardown(&self, plan: &str, flags: &[&str]) -> Measured {
        self.start(plan, self.binary.as_ref(), &[&["teardown"], flags].concat(), 0).1.await
    }

    pub async fn bookend(&self, arguments: &[&str]) -> Measured {
        self.start("", self.binary.as_ref(), arguments, 0).1.await
    }

    pub async fn prepare(&self, crds: &Path, exit_code: i32) -> Measured {
        let arguments = ["prepare", "--timeout", "1h", "--crds", crds.to_str().unwrap()];
        self.start("", self.binary.as_ref(), &arguments, exit_code).1.await
    }

    pub async fn shell(&self, script: &str) -> Measured {
        self.start("", "bash".as_ref(), &["-o", "pipefail", "-ec", script], 0).1.await
    }

    pub async fn sidecar(&self, plan: &str) -> Sidecar {
        let child = self.command(&self.binary, plan).args(["sidecar", "--identity", "bench"]).spawn().unwrap();
        until(async || !self.output().is_empty()).await;
        Sidecar(child)
    }
}

fn pid(child: &Child) -> Pid {
    Pid::from_raw(child.id().unwrap().try_into().unwrap()).unwrap()
}

/// The process group of a program and of the `time` that started it.
pub struct Group(Pid);

impl Group {
    pub fn signal(&self, signal: Signal) {
        kill_process_group(self.0, signal).unwrap();
    }
}

pub struct Sidecar(Child);

impl Sidecar {
    pub fn peak_mib(&self) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.id().unwrap())).unwrap();
        let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap().trim().trim_end_matches(" kB");
        kib.parse::<f64>().unwrap() / 1024.0
    }
}
