//! Whose a finalizer or the key of a label is, as far as its domain can tell.

/// Many unrelated projects have their API groups under these.
const SHARED: [&str; 9] = [
    "k8s.io",
    "x-k8s.io",
    "sigs.k8s.io",
    "kubernetes.io",
    "openshift.io",
    "coreos.com",
    "cncf.io",
    "cni.cncf.io",
    "github.io",
];

/// The part before the slash. Many finalizers are a bare domain.
pub fn domain(name: &str) -> &str {
    name.split_once('/').map_or(name, |(domain, _)| domain)
}

/// Whether `inner` is `outer` or a subdomain of it.
pub fn is_under(inner: &str, outer: &str) -> bool {
    inner.strip_suffix(outer).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

/// `domain`, and each domain that it is under.
pub fn ancestors(domain: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(domain), |domain| Some(domain.split_once('.')?.1))
}

/// The widest domain above `group` that belongs to one project: `acme.io` for `net.acme.io`.
pub fn project(group: &str) -> &str {
    ancestors(group).take_while(|domain| domain.contains('.') && !SHARED.contains(domain)).last().unwrap_or(group)
}

/// Whether `name` is under the domain of the project that has the API group `group`.
pub fn is_in_project(name: &str, group: &str) -> bool {
    is_under(domain(name), project(group))
}

/// Whether `name` is under a domain that Kubernetes reserves. Add-ons use those too.
pub fn is_reserved(name: &str) -> bool {
    ["kubernetes.io", "k8s.io"].iter().any(|reserved| is_under(domain(name), reserved))
}

/// Whether Kubernetes, kubectl or Helm writes this label, annotation or taint for its own bookkeeping.
pub fn is_bookkeeping_key(key: &str) -> bool {
    const DOMAINS: [&str; 10] = [
        "node.kubernetes.io",
        "node.cloudprovider.kubernetes.io",
        "kubectl.kubernetes.io",
        "deployment.kubernetes.io",
        "deprecated.daemonset.template.generation",
        "endpoints.kubernetes.io",
        "pv.kubernetes.io",
        "control-plane.alpha.kubernetes.io",
        "DeletionCandidateOfClusterAutoscaler",
        "ToBeDeletedByClusterAutoscaler",
    ];
    DOMAINS.contains(&domain(key)) || key.starts_with("kubernetes.io/legacy-token-")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_project_ends_where_a_shared_domain_begins() {
        for (group, expected) in [
            ("net.acme.io", "acme.io"),
            ("acme.io", "acme.io"),
            ("kueue.x-k8s.io", "kueue.x-k8s.io"),
            ("a.sriovnetwork.openshift.io", "sriovnetwork.openshift.io"),
        ] {
            assert_eq!(project(group), expected);
        }
    }

    #[test]
    fn a_domain_matches_only_at_the_boundary_of_a_label() {
        for name in ["net.acme.io/a", "acme.io/a", "cleanup.net.acme.io", "other.acme.io"] {
            assert!(is_in_project(name, "net.acme.io"), "{name}");
        }
        for name in ["notacme.io/a", "io/a", "foregroundDeletion", "other.io/net.acme.io"] {
            assert!(!is_in_project(name, "net.acme.io"), "{name}");
        }
    }
}
