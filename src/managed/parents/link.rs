//! The marks that tie a dependent to its parent, and what follows from them. All of it is pure.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::ParentRule;
use crate::{
    cluster::{FIELD_MANAGER, Key, Object},
    kubernetes::managed_fields,
    plan::{Manifest, Plan, known, template},
    report::ObjectRef,
};

/// The labels find dependents. The annotation says whose they are.
pub const RULE_LABEL: &str = "bookend.dev/rule";
pub const PARENT_UID_LABEL: &str = "bookend.dev/parent-uid";
const LINK_ANNOTATION: &str = "bookend.dev/parent";
/// The dependent's own UID. A restored copy carries the original's.
pub const UID_ANNOTATION: &str = "bookend.dev/uid";

/// Ties a dependent to its parent, where an owner reference could not reach or keep the order.
#[derive(Clone, Debug, Deserialize, Serialize, PartialEq, Eq)]
pub struct Link {
    rule: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    name: String,
    pub uid: String,
    /// The dependent's own address, so that a copy of it under another name is not taken for it.
    dependent: String,
    /// It came back from a backup, perhaps under a name made of the parent's old UID. It then stays
    /// until the parent goes, though the parent no longer gives that name.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub restored: bool,
}

fn address(object: &ObjectRef) -> String {
    format!("{}/{}/{}", object.resource, object.namespace.as_deref().unwrap_or_default(), object.name)
}

impl Link {
    pub fn new(rule: &ParentRule, parent: &Object, dependent: &ObjectRef) -> Self {
        let Key { namespace, name } = parent.key();
        let rule = rule.id.clone();
        let uid = parent.uid().to_owned();
        Self { rule, namespace, name, uid, dependent: address(dependent), restored: false }
    }

    fn written_on(object: &Object) -> Option<Self> {
        serde_json::from_str(object.annotation(LINK_ANNOTATION)?).ok()
    }

    pub fn read(object: &Object) -> Option<Self> {
        Self::written_on(object).filter(|link| link.dependent == address(&object.reference()))
    }

    /// `None` unless `object` is a dependent under `rule`.
    pub fn of(rule: &ParentRule, object: &Object) -> Option<Self> {
        Self::read(object).filter(|link| link.rule == rule.id)
    }

    pub fn parent(&self) -> Key {
        Key::new(self.namespace.as_deref(), &self.name)
    }

    /// The labels and annotations of a dependent with this link.
    pub fn metadata(&self) -> Value {
        json!({
            "labels": {RULE_LABEL: self.rule, PARENT_UID_LABEL: self.uid},
            "annotations": {LINK_ANNOTATION: json!(self).to_string()},
        })
    }
}

pub fn belongs(rule: &ParentRule, uid: &str, object: &Object) -> bool {
    Link::of(rule, object).is_some_and(|link| link.uid == uid)
}

/// Whether `manifest` stands for `object` under `parent`.
pub fn stands_for(plan: &Plan, manifest: &Manifest, parent: &Object, object: &Object) -> bool {
    (manifest.group(), manifest.kind()) == (object.api.resource.group(), &object.api.kind)
        && template::address(manifest, &parent.value, &plan.namespace).is_some_and(|(namespace, name)| {
            name == object.name() && object.namespace().is_none_or(|own| own == namespace)
        })
}

pub fn has_own_uid(dependent: &Object) -> bool {
    dependent.annotation(UID_ANNOTATION) == Some(dependent.uid())
}

/// Whether there is proof that bookend linked this very object, and not one that it is a copy of.
fn is_original(dependent: &Object) -> bool {
    if dependent.annotation(UID_ANNOTATION).is_some() {
        return has_own_uid(dependent);
    }
    // An earlier release made it, or a sidecar that was killed before it wrote the UID.
    managed_fields::has_annotated_in_place(dependent, FIELD_MANAGER, LINK_ANNOTATION)
}

/// Whether it came back from a backup, so that its parent may never have given its name.
fn is_restored(dependent: &Object) -> bool {
    !is_original(dependent) || Link::read(dependent).is_some_and(|link| link.restored)
}

/// Whether it may hold something that the plan and its parent would not give again.
fn may_hold_data(dependent: &Object) -> bool {
    let resource = &dependent.api.resource;
    if resource.is_one_of(&[known::CONFIG_MAPS, known::SECRETS]) || resource.is_custom() {
        // A write to the status counts: it may be all that shows that a controller has provisioned something.
        let mut writes = managed_fields::writes(dependent).peekable();
        return writes.peek().is_none() || writes.any(|write| write.manager() != FIELD_MANAGER);
    }
    resource.is_one_of(&known::DATA_HOLDERS)
}

/// Whether `dependent` stays until `parent` goes, though that no longer gives its name.
///
/// An edit of a parent is no request to delete data. Retiring the entry is.
pub fn outlives_its_name(plan: &Plan, rule: &ParentRule, parent: &Object, dependent: &Object) -> bool {
    let retired = rule.parent.dependents.iter().filter(|entry| entry.retired);
    let is_retired =
        retired.filter_map(|entry| entry.object.as_ref()).any(|it| stands_for(plan, it, parent, dependent));
    is_restored(dependent) || (may_hold_data(dependent) && !is_retired)
}

/// Whether `dependent` was made for an object that `parent` is the restored copy of.
pub fn is_inherited(rule: &ParentRule, parent: &Object, dependent: &Object) -> bool {
    let (Some(link), Some(lineage)) = (Link::written_on(dependent), rule.lineage(parent)) else { return false };
    // A restore may put both into another namespace, which leaves both addresses in the link stale.
    let has_moved = Link::read(dependent).is_none() && link.name == parent.name() && !is_original(dependent);
    link.rule == rule.id
        && link.uid != parent.uid()
        && lineage.includes(&link.uid)
        && (link.parent() == parent.key() || has_moved)
}

/// What becomes of a dependent.
#[derive(Debug, PartialEq)]
pub enum Disposition {
    /// Its parent is there.
    Own,
    /// Its parent is back from a backup, and takes it.
    Inherit,
    /// Its parent is proven gone, so it goes too.
    Orphan,
    /// It is back from a backup and its parent is not, or not yet. It may hold the only copy of its data.
    RestoredAlone,
}

/// `parent` is what has the name in the dependent's link now, if that is or should be a parent.
pub fn disposition(rule: &ParentRule, parent: Option<&Object>, dependent: &Object) -> Disposition {
    match parent {
        Some(parent) if belongs(rule, parent.uid(), dependent) => Disposition::Own,
        Some(parent) if is_inherited(rule, parent, dependent) => Disposition::Inherit,
        _ if is_original(dependent) => Disposition::Orphan,
        _ => Disposition::RestoredAlone,
    }
}

#[cfg(test)]
mod tests {
    use super::{Disposition::*, *};
    use crate::managed::parents::lineage::Lineage;

    #[test]
    fn a_custom_object_holds_no_data_only_if_bookend_alone_is_known_to_have_written_it() {
        for (metadata, expected) in [
            ("managedFields: [{manager: bookend}]", false),
            ("managedFields: [{manager: bookend}, {manager: provisioner, subresource: status}]", true),
            ("name: a", true),
        ] {
            let bucket = Object::example("buckets.acme.io", &format!("{{metadata: {{{metadata}}}}}"));
            assert_eq!(may_hold_data(&bucket), expected, "{metadata}");
        }
    }

    /// As the first release left them in a cluster. This file must never change.
    const FIRST_MARKS: &str = include_str!("../../../tests/fixtures/marks-v1.json");

    #[test]
    fn the_marks_of_the_first_release_still_mean_the_same() {
        let saved: Value = serde_json::from_str(FIRST_MARKS).unwrap();
        let parent = Object::example("configmaps", &saved["parent"].to_string());
        let dependent = Object::example("secrets", &saved["dependent"].to_string());
        let plan = Plan { name: "acme".into(), namespace: "fixture".into(), ..Plan::default() };
        let entry = json!({"select": {"resource": "configmaps"}, "finalizer": "acme.io/parent"});
        let rule = ParentRule::new(&plan, &serde_json::from_value(entry).unwrap());
        assert!(rule.protects(&parent) && !is_restored(&dependent));
        assert_eq!([Some(&parent), None].map(|parent| disposition(&rule, parent, &dependent)), [Own, Orphan]);
    }

    #[test]
    fn only_an_original_whose_parent_is_gone_or_new_is_an_orphan() {
        let entry = serde_json::from_value(json!({"select": {"resource": "pods"}, "finalizer": "a.io/b"})).unwrap();
        let rule = ParentRule::new(&Plan::default(), &entry);
        let (claim, lineage) = (format!("bookend.dev/parent-{}", rule.id), Lineage::key(&rule.id));
        let parent = |uid: &str, marks: Value| {
            Object::example("pods", &json!({"metadata": {"name": "p", "uid": uid, "annotations": marks}}).to_string())
        };
        let marks =
            |name: &str| json!({&claim: "a.io/b", &lineage: json!({"name": name, "uids": ["old"]}).to_string()});
        let dependent = |stamp: Option<&str>, written: &str| {
            let mut object = Object::example("secrets", "metadata: {name: d, uid: d2}");
            let link = Link::new(&rule, &parent("old", json!({})), &object.reference());
            let fields = json!({"f:metadata": {"f:annotations": {"f:bookend.dev/parent": {}}}});
            let more = json!({
                "annotations": {UID_ANNOTATION: stamp},
                "creationTimestamp": "2026-01-02T00:00:00Z",
                "managedFields": [{"manager": "bookend", "time": written, "fieldsV1": fields}],
            });
            [link.metadata(), more].iter().for_each(|marks| json_patch::merge(&mut object.value["metadata"], marks));
            object
        };
        let (before, since) = ("2026-01-01T00:00:00Z", "2026-01-02T00:00:00Z");
        let originals = [dependent(Some("d2"), before), dependent(None, since)];
        let copies = [dependent(Some("d1"), since), dependent(None, before)];
        for (scene, parent, of_original, of_copy) in [
            ("the same", Some(parent("old", marks("p"))), Own, Own),
            ("gone", None, Orphan, RestoredAlone),
            ("made again", Some(parent("new", json!({}))), Orphan, RestoredAlone),
            ("copied from another", Some(parent("new", marks("q"))), Orphan, RestoredAlone),
            ("restored", Some(parent("new", marks("p"))), Inherit, Inherit),
            ("restored, with no lineage", Some(parent("new", json!({&claim: "a.io/b"}))), Inherit, Inherit),
        ] {
            for (original, copy) in originals.iter().zip(&copies) {
                assert_eq!(disposition(&rule, parent.as_ref(), original), of_original, "{scene}");
                assert_eq!(disposition(&rule, parent.as_ref(), copy), of_copy, "{scene}");
            }
        }
    }
}
