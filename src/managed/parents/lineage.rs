//! The UIDs that a parent has had.
//!
//! A backup tool gives an object a new UID and keeps its annotations. A user who makes a parent
//! again starts with none. So a list of UIDs in an annotation tells the two apart.

use serde::{Deserialize, Serialize};

use crate::{
    cluster::{FIELD_MANAGER, Object},
    kubernetes::managed_fields,
};

const PREFIX: &str = "bookend.dev/lineage-";
/// Stands for the UIDs of a parent that was claimed before lineages were written.
const UNKNOWN: &str = "*";
const LONGEST: usize = 10;

#[derive(Default, Deserialize, Serialize)]
pub struct Lineage {
    /// A copy under another name is a new parent.
    name: String,
    /// Oldest first.
    uids: Vec<String>,
    #[serde(skip)]
    is_unwritten_original: bool,
}

impl Lineage {
    pub fn key(rule: &str) -> String {
        format!("{PREFIX}{rule}")
    }

    /// For a `parent` that has the annotation `claim` of `rule`.
    pub fn of(parent: &Object, rule: &str, claim: &str) -> Self {
        match parent.annotation(&Self::key(rule)).and_then(|text| serde_json::from_str::<Self>(text).ok()) {
            Some(lineage) if lineage.name == parent.name() => lineage,
            Some(_) => Self::default(),
            None => Self {
                name: parent.name().into(),
                uids: vec![UNKNOWN.into()],
                is_unwritten_original: managed_fields::has_annotated_in_place(parent, FIELD_MANAGER, claim),
            },
        }
    }

    pub fn includes(&self, uid: &str) -> bool {
        self.uids.iter().any(|known| known == uid || known == UNKNOWN)
    }

    /// Whether it was written for another object than `parent`.
    pub fn is_behind(&self, parent: &Object) -> bool {
        !self.is_unwritten_original && self.uids.last().is_none_or(|last| last != parent.uid())
    }

    /// Whether `parent` has had another UID.
    pub fn shows_restore(&self, parent: &Object) -> bool {
        !self.is_unwritten_original && self.uids.iter().any(|uid| uid != parent.uid())
    }

    /// The annotation's value, with `parent` as the latest.
    pub fn continued_by(mut self, parent: &Object) -> String {
        self.uids.retain(|uid| uid != parent.uid() && !self.is_unwritten_original);
        self.uids.push(parent.uid().into());
        self.uids.drain(..self.uids.len().saturating_sub(LONGEST));
        serde_json::json!({"name": parent.name(), "uids": self.uids}).to_string()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parent(name: &str, uid: &str, lineage: Option<&str>) -> (Object, Lineage) {
        let metadata = json!({"name": name, "uid": uid, "annotations": {Lineage::key("rule"): lineage}});
        let parent = Object::example("pods", &json!({"metadata": metadata}).to_string());
        let lineage = Lineage::of(&parent, "rule", "claim");
        (parent, lineage)
    }

    #[test]
    fn a_new_uid_is_a_restore_only_under_the_same_name() {
        let written = r#"{"name": "p", "uids": ["old"]}"#;
        for (name, uid, lineage, is_behind, is_restored) in [
            ("p", "old", Some(written), false, false),
            ("p", "new", Some(written), true, true),
            ("p", "new", Some(r#"{"name": "p", "uids": ["old", "new"]}"#), false, true),
            ("copy", "new", Some(written), true, false),
            ("p", "new", None, true, true),
        ] {
            let (parent, found) = parent(name, uid, lineage);
            assert_eq!(
                (found.is_behind(&parent), found.shows_restore(&parent)),
                (is_behind, is_restored),
                "{name} {uid} {lineage:?}"
            );
        }
    }

    #[test]
    fn only_the_latest_uids_are_kept() {
        let uids: Vec<_> = (0..LONGEST).map(|uid| uid.to_string()).collect();
        let (restored, lineage) = parent("p", "new", Some(&json!({"name": "p", "uids": uids}).to_string()));
        let (_, continued) = parent("p", "new", Some(&lineage.continued_by(&restored)));
        assert_eq!(["0", "1", "new"].map(|uid| continued.includes(uid)), [false, true, true]);
    }
}
