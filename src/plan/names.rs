//! The names, labels and annotations that bookend uses in a cluster, and the syntax of names.

use std::fmt::Write;

/// What bookend writes as.
pub const FIELD_MANAGER: &str = "bookend";
pub const PLAN_LABEL: &str = "bookend.dev/plan";
pub const PLAN_NAMESPACE_LABEL: &str = "bookend.dev/plan-namespace";
pub const ROLE_LABEL: &str = "bookend.dev/role";
pub const RELEASE_LABEL: &str = "bookend.dev/release";
pub const SKIP_ANNOTATION: &str = "bookend.dev/skip";
pub const KEEP_ANNOTATION: &str = "bookend.dev/keep";
/// On a CRD: the fields that a user has agreed to lose, with commas between.
pub const DROPPED_FIELDS_ANNOTATION: &str = "bookend.dev/dropped-fields";
/// With `keep`, Helm does not delete the object.
pub const HELM_POLICY_ANNOTATION: &str = "helm.sh/resource-policy";
pub const HELM_NAMESPACE_ANNOTATION: &str = "meta.helm.sh/release-namespace";
pub const HELM_HOOK: &str = "helm.sh/hook";
/// Helm writes this on each ordinary object as it applies it. `helm template` does not render it.
pub const HELM_RELEASE_ANNOTATION: &str = "meta.helm.sh/release-name";
/// In a stored manifest: that `uninstall` gave the object its resource policy, and the chart did not.
pub const SPARED_ANNOTATION: &str = "bookend.dev/spared";
pub const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";
/// The role of the copies that `sidecar.keepAccess` makes, and the end of their names.
pub const KEPT: &str = "kept";
/// The key of the plan in its ConfigMap.
pub const PLAN_KEY: &str = "plan.yaml";

/// The first 128 bits of the SHA-256 of `text`, in hexadecimal.
///
/// These are stored in clusters, so neither the function nor what it is given may change.
pub fn digest(text: &str) -> String {
    let hash = ring::digest::digest(&ring::digest::SHA256, text.as_bytes());
    hash.as_ref().iter().take(16).fold(String::new(), |mut hex, byte| {
        let _ = write!(hex, "{byte:02x}");
        hex
    })
}

/// The candidate that `word` is most likely a misspelling of.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<(&'a str, usize)> {
    let word = word.to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| (candidate, strsim::damerau_levenshtein(&word, &candidate.to_lowercase())))
        .min_by_key(|(_, distance)| *distance)
}

fn is_word(text: &str, edge: fn(char) -> bool, inner: &str) -> bool {
    text.len() <= 63
        && text.starts_with(edge)
        && text.ends_with(edge)
        && text.chars().all(|c| edge(c) || inner.contains(c))
}

pub fn is_dns_label(text: &str) -> bool {
    is_word(text, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-")
}

pub fn is_dns_name(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_label)
}

pub fn is_label_value(text: &str) -> bool {
    text.is_empty() || is_word(text, |c| c.is_ascii_alphanumeric(), "-_.")
}

/// The syntax of label keys and finalizers.
pub fn is_qualified_name(text: &str) -> bool {
    let (prefix, name) = text.split_once('/').unwrap_or(("x", text));
    is_dns_name(prefix) && !name.is_empty() && is_label_value(name)
}

/// The loosest syntax that any kind accepts (RBAC's), less the `*` that would read as a pattern.
pub fn is_object_name(text: &str) -> bool {
    !matches!(text, "" | "." | "..") && !text.contains(|c: char| "/%*".contains(c) || c.is_control())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_digest_is_the_start_of_sha_256() {
        assert_eq!(digest("abc"), "ba7816bf8f01cfea414140de5dae2223");
    }

    #[test]
    fn a_name_cannot_leave_its_path_segment() {
        for name in ["", "..", "a/b", "a%2fb", "*", "a\n"] {
            assert!(!is_object_name(name), "{name:?}");
        }
        assert!(is_object_name("system:controller:job"));
    }
}
