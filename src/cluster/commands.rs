//! Spells the commands that bookend prints, so that they reach the same cluster as this run.

use std::path::Path;

use super::kubeconfig::{ChosenCluster, Overrides};
use crate::report::shell;

/// Stands for the token, which is never printed.
const TOKEN: &str = "\"$TOKEN\"";

#[derive(Clone, Default)]
pub struct Commands {
    /// For bookend too.
    kubectl_flags: Vec<String>,
    helm_flags: Vec<String>,
    /// The context that was current, if no flag chose one.
    current_context: Option<String>,
    token: Option<String>,
    /// The program that bookend is a plugin of.
    host: Option<&'static str>,
}

/// `kubectl` or `helm`, if this process was started as a plugin of that.
pub fn plugin_host() -> Option<&'static str> {
    let program = std::env::args_os().next()?;
    match Path::new(&program).file_stem()?.to_str()? {
        "kubectl-bookend" => Some("kubectl"),
        "helm-bookend" => Some("helm"),
        _ => None,
    }
}

impl Commands {
    pub(super) fn new(given: &Overrides, target: &ChosenCluster) -> Self {
        let mut commands = Self { token: given.token.clone(), host: plugin_host(), ..Self::default() };
        if given.context.is_none() && given.cluster.is_none() && given.user.is_none() && given.server.is_none() {
            commands.current_context = target.context.clone();
        }
        let path = |path: &Path| path.display().to_string();
        commands.pass("--kubeconfig", "--kubeconfig", given.kubeconfig.as_deref().map(path));
        commands.kubectl_flags.extend(pairs("--context", given.context.clone()));
        commands.kubectl_flags.extend(pairs("--cluster", given.cluster.clone()));
        commands.kubectl_flags.extend(pairs("--user", given.user.clone()));
        let is_mixed = given.cluster.is_some() || given.user.is_some();
        let equivalent = target.equivalent_context.clone().filter(|_| is_mixed);
        if is_mixed && equivalent.is_none() && given.server.is_none() {
            commands.helm_flags.extend(["--kube-apiserver".into(), target.config.cluster_url.to_string()]);
        }
        commands.helm_flags.extend(pairs("--kube-context", equivalent.or(given.context.clone())));
        commands.pass("--server", "--kube-apiserver", given.server.clone());
        commands.pass("--certificate-authority", "--kube-ca-file", given.certificate_authority.as_deref().map(path));
        if given.insecure_skip_tls_verify == Some(true) {
            commands.kubectl_flags.push("--insecure-skip-tls-verify".into());
            commands.helm_flags.push("--kube-insecure-skip-tls-verify".into());
        }
        commands.pass("--as", "--kube-as-user", given.as_user.clone());
        commands.pass("--as-group", "--kube-as-group", given.as_group.clone());
        commands
    }

    fn pass(&mut self, kubectl: &str, helm: &str, values: impl IntoIterator<Item = String> + Clone) {
        self.kubectl_flags.extend(pairs(kubectl, values.clone()));
        self.helm_flags.extend(pairs(helm, values));
    }

    /// Has Helm reach this cluster, even if the current context has changed since.
    pub fn aim_helm(&self, helm: &mut std::process::Command) {
        helm.args(&self.helm_flags).args(pairs("--kube-context", self.current_context.clone()));
        // Other users can read a process's arguments.
        helm.envs(self.token.iter().map(|token| ("HELM_KUBETOKEN", token)));
    }

    /// A shell command of `bookend`, `helm` or `kubectl`.
    pub fn spell(&self, program: &str, arguments: &[impl AsRef<str>]) -> String {
        let (flags, token_flag) = if program == "helm" || (program == "bookend" && self.host == Some("helm")) {
            (&self.helm_flags, "--kube-token")
        } else {
            (&self.kubectl_flags, "--token")
        };
        let start = self.host.filter(|_| program == "bookend").into_iter().chain([program]);
        let command = shell(start.chain(arguments.iter().map(AsRef::as_ref)).chain(flags.iter().map(String::as_str)));
        if self.token.is_some() { format!("{command} {token_flag} {TOKEN}") } else { command }
    }
}

fn pairs(flag: &str, values: impl IntoIterator<Item = String>) -> impl Iterator<Item = String> {
    values.into_iter().flat_map(move |value| [flag.to_owned(), value])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spelled(given: Overrides, equivalent_context: Option<&str>) -> [String; 2] {
        let config = kube::Config::new("https://prod".parse().unwrap());
        let target = ChosenCluster {
            config,
            description: String::new(),
            context: None,
            equivalent_context: equivalent_context.map(Into::into),
        };
        ["kubectl", "helm"].map(|program| Commands::new(&given, &target).spell(program, &["x"]))
    }

    #[test]
    fn each_program_gets_its_own_flags_and_none_gets_the_token() {
        let given = Overrides {
            token: Some("secret".into()),
            as_user: Some("a b".into()),
            as_group: vec!["g".into(), "h".into()],
            ..Overrides::default()
        };
        let expected = [
            r#"kubectl x --as 'a b' --as-group g --as-group h --token "$TOKEN""#,
            r#"helm x --kube-as-user 'a b' --kube-as-group g --kube-as-group h --kube-token "$TOKEN""#,
        ];
        assert_eq!(spelled(given, Some("dev")), expected);
    }

    #[test]
    fn helm_is_never_left_on_the_current_context_when_another_cluster_was_chosen() {
        let given = Overrides { cluster: Some("prod".into()), ..Overrides::default() };
        assert_eq!(spelled(given.clone(), Some("live")), ["kubectl x --cluster prod", "helm x --kube-context live"]);
        assert_eq!(spelled(given, None)[1], "helm x --kube-apiserver https://prod/");
    }
}
