//! A Helm that waits before its first upgrade, so that a test can act in the middle of `bookend test`.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

pub struct Gate(PathBuf);

impl Gate {
    /// `helm` is the program to call, which keeps its settings in `folder` too.
    pub fn new(folder: &Path, helm: &str) -> Self {
        let script = format!(
            r#"#!/bin/sh
here=${{0%/*}}
export HELM_CACHE_HOME="$here/helm" HELM_CONFIG_HOME="$here/helm" HELM_DATA_HOME="$here/helm"
case "$*" in
  *--dry-run*) ;;
  upgrade*)
    if [ -e "$here/installed" ]; then
      : >"$here/waiting"
      while [ -e "$here/waiting" ] && [ ! -e "$here/open" ]; do sleep 0.2; done
    fi
    : >"$here/installed" ;;
esac
exec {helm} "$@"
"#
        );
        let gate = Self(folder.join("gate"));
        fs::create_dir(&gate.0).and_then(|()| fs::write(gate.helm(), script)).unwrap();
        fs::set_permissions(gate.helm(), fs::Permissions::from_mode(0o755)).unwrap();
        gate
    }

    /// The value for `--helm`.
    pub fn helm(&self) -> String {
        self.0.join("run").display().to_string()
    }

    /// Does `act` once Helm waits, unless the run `has_ended` first. Helm then goes on, even after a panic.
    pub fn pass_after(&self, mut has_ended: impl FnMut() -> bool, act: impl FnOnce()) {
        while !self.0.join("waiting").exists() {
            if has_ended() {
                return;
            }
            thread::sleep(Duration::from_millis(50));
        }
        let acted = catch_unwind(AssertUnwindSafe(act));
        fs::write(self.0.join("open"), "").unwrap();
        acted.unwrap_or_else(|panic| resume_unwind(panic));
    }
}
