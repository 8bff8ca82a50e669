//! What field managers say about who wrote an object.
//!
//! A field manager is the name that the API server records with each write. It is usually the name
//! of the program, which anyone may choose, so it is evidence and never proof.

use std::collections::BTreeSet;

use crate::plan::installers::{is_kubernetes, is_user_tool};

/// Whether the name tells one program from another. Scaffolds and client libraries have defaults that do not.
pub fn is_distinctive(manager: &str) -> bool {
    const DEFAULTS: [&str; 10] = [
        "manager",
        "controller-manager",
        "unknown",
        "controller",
        "operator",
        "main",
        "app",
        "kopf",
        "go-http-client",
        "fabric8-kubernetes-client",
    ];
    !DEFAULTS.contains(&&*manager.to_lowercase())
}

/// A name as charts and images spell it: `lookout-operator` for `LookoutOperator`.
pub fn in_kebab_case(name: &str) -> String {
    let mut kebab = String::with_capacity(name.len());
    let mut is_in_word = false;
    for c in name.chars() {
        if c.is_ascii_uppercase() && is_in_word {
            kebab.push('-');
        }
        is_in_word = c.is_ascii_lowercase();
        kebab.push(if c == '_' { '-' } else { c.to_ascii_lowercase() });
    }
    kebab
}

/// Whether `manager` is one of `programs`, which are in lower case.
pub fn is_one_of(manager: &str, programs: &BTreeSet<String>) -> bool {
    programs.contains(&manager.to_lowercase()) || programs.contains(&in_kebab_case(manager))
}

/// Whether a field manager is neither a person's tool nor Kubernetes.
pub fn is_program(manager: &str) -> bool {
    !is_user_tool(manager) && !is_kubernetes(manager)
}
