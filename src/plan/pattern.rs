//! Patterns for finalizers and keys, such as `acme.io/*` and `*.acme.io/*`.

use wildmatch::WildMatch;

use super::names;

const KUBERNETES: [&str; 2] = ["kubernetes.io", "k8s.io"];
/// These are below Kubernetes's domains, but only add-ons set them.
const ADD_ONS: [&str; 3] = ["feature.node.kubernetes.io", "nfd.node.kubernetes.io", "gateway.networking.k8s.io"];

/// Whether `key` is one of `patterns`, or matches one.
pub fn any_matches(patterns: &[String], key: &str) -> bool {
    patterns.iter().any(|pattern| matches(pattern, key))
}

/// The domain and the name are matched apart, so that a `*` never reaches across the `/`.
fn matches(pattern: &str, key: &str) -> bool {
    if !pattern.contains('*') {
        return pattern == key;
    }
    let parts = pattern.split('/');
    let found = key.split('/');
    parts.clone().count() == found.clone().count()
        && parts.zip(found).all(|(part, found)| WildMatch::new(part).matches(found))
}

fn is_within(domain: &str, parents: &[&str]) -> bool {
    parents.iter().filter_map(|parent| domain.strip_suffix(parent)).any(|rest| rest.is_empty() || rest.ends_with('.'))
}

/// What is wrong with `text` as an exact name or a pattern, if anything.
pub fn fault(text: &str) -> Option<&'static str> {
    let (domain, name) = text.split_once('/').unwrap_or((text, "x"));
    let domain = domain.strip_prefix("*.").unwrap_or(domain);
    if !text.contains('*') {
        (!names::is_qualified_name(text)).then_some("is not a name such as acme.io/cleanup, nor a pattern")
    } else if !domain.contains('.') || !names::is_dns_name(domain) {
        Some("is too wide: a pattern spells out a domain of two labels or more, as in acme.io/* or *.acme.io/*")
    } else if !names::is_qualified_name(&format!("{domain}/{}", name.replace('*', "x"))) {
        Some("is not a pattern such as acme.io/*")
    } else if is_within(domain, &KUBERNETES) && !is_within(domain, &ADD_ONS) {
        Some("could match what Kubernetes itself sets: give the exact names")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_at_label_boundaries() {
        for (pattern, key, expected) in [
            ("acme.io/*", "acme.io/x", true),
            ("acme.io/*", "notacme.io/x", false),
            ("acme.io/*", "a.acme.io/x", false),
            ("acme.io/*", "acme.io.evil/x", false),
            ("acme.io/node-*", "acme.io/pod-1", false),
            ("*.acme.io/*", "a.b.acme.io/x", true),
            ("*.acme.io/*", "acme.io/x", false),
            ("*.acme.io/*", "a.notacme.io/x", false),
            ("*.acme.io", "finalizer.acme.io", true),
            ("*.acme.io", "kubernetes.io/for.acme.io", false),
        ] {
            assert_eq!((fault(pattern), matches(pattern, key)), (None, expected), "{pattern} on {key}");
        }
    }

    #[test]
    fn a_pattern_that_is_wide_or_reaches_into_kubernetes_is_refused() {
        let wide = ["*", "*/*", "*.io/*", "io/*", "*acme.io/*", "acme.*/x", "*.*.io/*", "*/cleanup", "acme.io/?*"];
        let reserved = ["kubernetes.io/*", "*.k8s.io/*", "node.kubernetes.io/*", "*.node.kubernetes.io/*"];
        for pattern in wide.into_iter().chain(reserved) {
            assert!(fault(pattern).is_some(), "{pattern}");
        }
        for pattern in ["feature.node.kubernetes.io/*", "*.cluster.x-k8s.io/*", "kubernetes.io/pvc-protection"] {
            assert_eq!(fault(pattern), None, "{pattern}");
        }
    }
}
