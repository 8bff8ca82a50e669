//! Calls the user's own Helm, on the cluster that bookend has looked at.

use std::{io, path::PathBuf, process::Stdio};

use tokio::process::Command;

use super::{arguments::Arguments, process::Process, release::Release};
use crate::{
    cluster::Cluster,
    report::{Exit, Failure, Outcome, Problem},
};

#[derive(clap::Args)]
#[command(next_help_heading = "Helm")]
pub struct HelmProgram {
    /// The Helm to call
    #[arg(long = "helm", env = "HELM_BIN", value_name = "PATH", default_value = "helm")]
    path: PathBuf,
    /// These go to Helm as they are
    #[arg(last = true, value_name = "ARGS")]
    arguments: Vec<String>,
}

/// Whether Helm would act on another cluster or namespace for this argument, or not at all.
fn is_for_bookend(argument: &str) -> bool {
    ["--kube", "--namespace", "--dry-run", "--help"].iter().any(|flag| argument.starts_with(flag))
        || (argument.starts_with("-n") && !argument.starts_with("--"))
}

fn usage(message: String) -> Failure {
    Failure::new(Exit::BadInput, Problem::new(message))
}

impl HelmProgram {
    /// Finds out, before anything is changed, whether Helm can be called as asked.
    pub async fn check(&self) -> Outcome {
        if let Some(argument) = self.arguments.iter().find(|argument| is_for_bookend(argument)) {
            let flag = argument.split('=').next().unwrap_or_default();
            return Err(usage(format!("{flag} cannot come after `--`. Give bookend its own flag, and it tells Helm")));
        }
        let driver = std::env::var("HELM_DRIVER").unwrap_or_default();
        if !["", "secret", "secrets", "configmap", "configmaps"].contains(&driver.as_str()) {
            return Err(usage(format!(
                "bookend cannot read Helm's storage driver {driver}, only secret and configmap"
            )));
        }
        let version = Command::new(&self.path).arg("version").stdin(Stdio::null()).output().await;
        match version {
            Ok(output) if output.status.success() => Ok(()),
            Ok(output) => Err(usage(format!("`{} version` failed with {}", self.path.display(), output.status))),
            Err(error) => {
                Err(usage(format!("cannot run {}: {error}. Name your Helm with --helm", self.path.display())))
            }
        }
    }

    /// What came after `--`, for an upgrade.
    pub fn arguments(&self) -> Outcome<Arguments> {
        Arguments::parse(&self.arguments).map_err(usage)
    }

    /// Its path, unless that is the default.
    pub fn chosen(&self) -> Option<String> {
        (self.path.as_os_str() != "helm").then(|| self.path.display().to_string())
    }

    pub(super) fn process(&self) -> Process {
        Process::new(&self.path)
    }

    /// What to add to a command of bookend's, for it to call Helm in the same way.
    pub fn flags(&self) -> Vec<String> {
        let path = self.chosen().into_iter().flat_map(|path| ["--helm".to_owned(), path]);
        path.chain(self.arguments.first().map(|_| "--".to_owned())).chain(self.arguments.iter().cloned()).collect()
    }

    fn uninstalling(&self, cluster: &Cluster, release: &Release) -> Process {
        let mut helm = self.process();
        helm.args(["uninstall", &release.name, "--namespace", &release.storage_namespace]);
        cluster.commands().aim_helm(helm.command());
        helm.args(&self.arguments).command().env("HELM_DRIVER", release.driver);
        helm
    }

    /// Has Helm judge what came after `--`, before anything is changed.
    pub async fn check_uninstall(&self, cluster: &Cluster, release: &Release) -> Outcome {
        if self.arguments.is_empty() {
            return Ok(());
        }
        let mut helm = self.uninstalling(cluster, release);
        helm.args(["--dry-run"]);
        helm.output("take these arguments").await.map(drop)
    }

    /// Helm's output goes to standard error. Dropping the future ends it.
    pub async fn uninstall(&self, cluster: &Cluster, release: &Release) -> Outcome {
        let mut command = self.uninstalling(cluster, release).into_command();
        let status = command.stdout(io::stderr()).stderr(Stdio::inherit()).kill_on_drop(true).status().await;
        let message = match status {
            Ok(status) if status.success() => return Ok(()),
            Ok(status) => format!("Helm's uninstall failed with {status}"),
            Err(error) => format!("cannot run {}: {error}", self.path.display()),
        };
        Err(Failure::new(Exit::NotDone, Problem::new(message)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_argument_may_aim_helm_elsewhere() {
        for argument in ["-n", "-nother", "--namespace=other", "--kube-context", "--kubeconfig=a", "--dry-run"] {
            assert!(is_for_bookend(argument), "{argument}");
        }
        assert!(!["--no-hooks", "--keep-history", "--timeout", "10m"].into_iter().any(is_for_bookend));
    }
}
