//! What to write on an object, given the ConfigMaps that concern it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{cluster::Object, plan::names::digest};

const HASH_ANNOTATION: &str = "bookend.dev/config-hash";
/// On a workload itself, where it rolls nothing: what its pods are taken to have read.
const SEEN_ANNOTATION: &str = "bookend.dev/config-seen";

/// A digest for each ConfigMap by `namespace/name`, or `None` for one that is missing.
pub type ConfigMapDigests = BTreeMap<String, Option<String>>;

pub fn of_data(config_map: &Value) -> String {
    digest(&json!([config_map["data"], config_map["binaryData"]]).to_string())
}

/// The annotation in which an object of this sort holds what was last written.
pub fn last_written(object: &Object, is_workload: bool) -> Option<String> {
    object.annotation(if is_workload { SEEN_ANNOTATION } else { HASH_ANNOTATION }).map(str::to_owned)
}

#[derive(Debug, PartialEq)]
pub struct HashPatch {
    pub patch: Value,
    pub last_written: String,
}

pub fn next(last_written: Option<&str>, sources: &ConfigMapDigests, is_workload: bool) -> Option<HashPatch> {
    if last_written.is_none() && sources.is_empty() {
        return None;
    }
    let write = if is_workload {
        for_workload(
            last_written.and_then(|last_written| serde_json::from_str(last_written).ok()).unwrap_or_default(),
            sources,
        )
    } else {
        let hash = digest(&json!(sources).to_string());
        HashPatch { patch: json!({"metadata": {"annotations": {HASH_ANNOTATION: hash}}}), last_written: hash }
    };
    (last_written != Some(&write.last_written)).then_some(write)
}

/// Pods roll only for data that differs from what was seen. A ConfigMap met for the first time is
/// what they already have, and new pods could not start without one that has gone.
fn for_workload(seen: ConfigMapDigests, sources: &ConfigMapDigests) -> HashPatch {
    let rolls = sources.iter().any(|(name, now)| now.is_some() && seen.get(name).is_some_and(|before| before != now));
    let latest = |(name, now): (&String, &Option<String>)| {
        (name.clone(), now.clone().or_else(|| seen.get(name).cloned().flatten()))
    };
    let last_written = json!(sources.iter().map(latest).collect::<ConfigMapDigests>()).to_string();
    let mut patch = json!({"metadata": {"annotations": {SEEN_ANNOTATION: last_written}}});
    if rolls {
        patch["spec"] = json!({"template": {"metadata": {"annotations": {HASH_ANNOTATION: digest(&last_written)}}}});
    }
    HashPatch { patch, last_written }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the pods roll at each state of two ConfigMaps, where `-` is a missing one.
    fn rolls(states: &[&str]) -> Vec<bool> {
        let mut last_written: Option<String> = None;
        let step = |state: &&str| {
            let sources =
                state.char_indices().map(|(name, c)| (name.to_string(), (c != '-').then(|| c.to_string()))).collect();
            let write = next(last_written.as_deref(), &sources, true);
            last_written = write.as_ref().map(|write| write.last_written.clone()).or(last_written.take());
            write.is_some_and(|write| write.patch.get("spec").is_some())
        };
        states.iter().map(step).collect()
    }

    #[test]
    fn pods_roll_for_new_data_and_for_nothing_else() {
        assert_eq!(rolls(&["a", "a", "b"]), [false, false, true]);
        assert_eq!(rolls(&["a", "-", "a", "-", "b"]), [false, false, false, false, true]);
        assert_eq!(rolls(&["-", "a"]), [false, true]);
        assert_eq!(rolls(&["a-", "b-"]), [false, true]);
        assert_eq!(rolls(&["a", "ab"]), [false, false]);
    }

    /// Were this to change, upgrading bookend would wake every object in a cluster.
    #[test]
    fn the_hash_is_stable() {
        let sources = [("ns/images".to_owned(), Some(of_data(&json!({"data": {"a": "1"}}))))].into();
        assert_eq!(next(None, &sources, false).unwrap().last_written, "2a0a563f29623ac7aba97fd5b301bab2");
    }
}
