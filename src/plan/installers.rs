//! The tools with which people install charts and create objects, by the field managers that they write as.
//!
//! Anyone may choose a field manager's name, so this is evidence and never proof.

use std::sync::LazyLock;

use wildmatch::WildMatch;

/// The field manager of Flux's Helm.
pub const FLUX: &str = "helm-controller";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Installer {
    /// Helm, or a program that has it as a library. It runs each hook at its time.
    Helm,
    /// It renders a chart, and runs the hooks in phases of its own.
    ArgoCd,
    /// It applies a rendered chart as it is, hooks and all.
    BlindToHooks,
    /// People write with it, and what it does with a hook is not known.
    Other,
}

use Installer::{ArgoCd, BlindToHooks, Helm, Other};

/// The first glob that matches counts. Those of [`Other`] cover all the rest, in any case.
const TABLE: [(&str, Installer); 27] = [
    ("helm", Helm),
    (FLUX, Helm),
    ("terraform-provider-helm*", Helm),
    ("argocd-application-controller", ArgoCd),
    ("argocd-controller", ArgoCd),
    ("kubectl", BlindToHooks),
    ("kubectl-client-side-apply", BlindToHooks),
    ("kubectl-create", BlindToHooks),
    ("kubectl-replace", BlindToHooks),
    ("kustomize-controller", BlindToHooks),
    ("kapp", BlindToHooks),
    ("kubectl*", Other),
    ("oc", Other),
    ("helm*", Other),
    ("argocd*", Other),
    ("kustomize*", Other),
    ("kapp*", Other),
    ("?erraform*", Other),
    ("HashiCorp*", Other),
    ("pulumi*", Other),
    ("velero*", Other),
    ("Mozilla*", Other),
    ("dashboard*", Other),
    ("k9s*", Other),
    ("OpenAPI-Generator*", Other),
    ("before-first-apply", Other),
    ("deploy@*", Other),
];

static MATCHERS: LazyLock<[(WildMatch, Installer); TABLE.len()]> = LazyLock::new(|| {
    let compile =
        |glob, installer| if installer == Other { WildMatch::new_case_insensitive(glob) } else { WildMatch::new(glob) };
    TABLE.map(|(glob, installer)| (compile(glob, installer), installer))
});

/// Returns `None` for a controller or any other program.
pub fn installer(manager: &str) -> Option<Installer> {
    // Helm writes as its binary is called, which may be `helm3` or `helm.exe`.
    if manager.trim_end_matches(".exe").trim_end_matches(|c: char| c.is_ascii_digit()) == "helm" {
        return Some(Helm);
    }
    // `argocd-operator` is a controller that is named after what it runs.
    if manager.to_lowercase().ends_with("-operator") {
        return None;
    }
    MATCHERS.iter().find(|(glob, _)| glob.matches(manager)).map(|(_, installer)| *installer)
}

pub fn is_helm(manager: &str) -> bool {
    installer(manager) == Some(Helm)
}

/// Whether the manager is a tool with which people create objects.
pub fn is_user_tool(manager: &str) -> bool {
    installer(manager).is_some()
}

/// Whether the manager is a part of Kubernetes. A prefix would not do: `kube-vip` is not one.
pub fn is_kubernetes(manager: &str) -> bool {
    const NAMES: [&str; 8] = [
        "kube-apiserver",
        "kube-controller-manager",
        "kube-scheduler",
        "kube-proxy",
        "kubelet",
        "kubeadm",
        "k3s",
        "clusterrole-aggregation-controller",
    ];
    NAMES.contains(&manager)
        || manager.starts_with("api-priority-and-fairness-")
        || manager.ends_with("cloud-controller-manager")
}

/// Globs for a plan's `like` that match every such tool.
pub fn user_tools() -> impl Iterator<Item = &'static str> {
    TABLE.into_iter().filter(|(_, installer)| *installer == Other).map(|(glob, _)| glob)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_is_not_taken_for_the_one_that_it_is_named_after() {
        for (manager, expected) in [
            ("helm", Some(Helm)),
            ("helm3.exe", Some(Helm)),
            ("terraform-provider-helm_v3.0.2_x5", Some(Helm)),
            ("Helm", Some(Other)),
            ("helmfile", Some(Other)),
            ("Terraform", Some(Other)),
            ("kubectl-create", Some(BlindToHooks)),
            ("kubectl-edit", Some(Other)),
            ("argocd-controller", Some(ArgoCd)),
            ("helm-operator", None),
            ("argocd-operator", None),
            ("ocean", None),
        ] {
            assert_eq!(installer(manager), expected, "{manager}");
        }
        assert!(is_kubernetes("kubelet") && !is_kubernetes("kube-webhook-certgen"));
    }

    #[test]
    fn the_globs_for_a_plan_cover_every_installer() {
        for (name, _) in TABLE {
            assert!(user_tools().any(|glob| WildMatch::new(glob).matches(name)), "{name}");
        }
    }
}
