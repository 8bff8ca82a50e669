//! Reads and edits `managedFields`, the API server's record of who owns which field. All of it is pure.

use serde_json::{Map, Value, json};

use super::{FIELD_MANAGER, Object};

fn entries(object: &Object) -> Vec<Value> {
    object.metadata()["managedFields"].as_array().cloned().unwrap_or_default()
}

fn is_our_apply(entry: &Value) -> bool {
    entry["manager"] == FIELD_MANAGER && entry["operation"] == "Apply"
}

/// Of two such entries, the API server would keep one.
fn is_same_owner(one: &Value, other: &Value) -> bool {
    ["manager", "operation", "subresource", "apiVersion"].iter().all(|key| one[key] == other[key])
}

/// The entries of `object`, with those of a version that `is_old` put under `api_version`. An entry
/// of a version that its CRD has dropped fails every server-side apply. `None` if there is none.
pub fn moved(object: &Object, is_old: impl Fn(&str) -> bool, api_version: &str) -> Option<Vec<Value>> {
    let mut moved = Vec::<Value>::new();
    let mut is_changed = false;
    for mut entry in entries(object) {
        if let Some(version) = entry.get_mut("apiVersion").filter(|it| it.as_str().is_some_and(&is_old)) {
            *version = api_version.into();
            is_changed = true;
        }
        match moved.iter_mut().find(|other| is_same_owner(other, &entry)) {
            Some(other) => json_patch::merge(other, &entry),
            None => moved.push(entry),
        }
    }
    is_changed.then_some(moved)
}

/// Takes the fields of `ours` out of `theirs`, and says whether nothing of `theirs` is left.
fn subtract(theirs: &mut Value, ours: &Value) -> bool {
    let Some(fields) = theirs.as_object_mut() else { return false };
    // A leaf, or `.`, is the field itself. The rest are the fields below it.
    let is_leaf = |fields: &Value| fields.as_object().is_some_and(|fields| fields.is_empty());
    if fields.is_empty() {
        return is_leaf(ours);
    }
    fields.retain(|key, below| ours.get(key).is_none_or(|ours| !subtract(below, ours)));
    fields.is_empty()
}

/// The entries of `object`, with the fields that bookend applies taken from the others that
/// `gives_way`. A field that another manager co-owns stays when the plan drops it. `None` if none is shared.
pub fn unshared(object: &Object, gives_way: impl Fn(&Value) -> bool) -> Option<Vec<Value>> {
    let before = entries(object);
    let ours = &before.iter().find(|entry| is_our_apply(entry))?["fieldsV1"];
    let mut after = before.clone();
    after.retain_mut(|entry| {
        let is_rival = !is_our_apply(entry) && gives_way(entry);
        !(is_rival && entry.get_mut("fieldsV1").is_some_and(|theirs| subtract(theirs, ours)))
    });
    (after != before).then_some(after)
}

fn is_our_patch(entry: &Value) -> bool {
    entry["manager"] == FIELD_MANAGER && entry["operation"] == "Update" && entry["subresource"].is_null()
}

/// Whether a patch of bookend's owns anything outside the metadata of `object`.
pub fn has_patched_fields(object: &Object) -> bool {
    let has_body =
        |entry: &Value| entry["fieldsV1"].as_object().is_some_and(|it| it.keys().any(|key| key != "f:metadata"));
    entries(object).iter().any(|entry| is_our_patch(entry) && has_body(entry))
}

/// The entries of an object `after` a patch of bookend's, with each field that the patch took given
/// back to whoever had it `before`, or to nobody. `None` if it took none.
pub fn handed_back(before: &Object, after: &Object) -> Option<Vec<Value>> {
    let earlier = entries(before);
    let mut all = entries(after);
    let mut ours = all.remove(all.iter().position(is_our_patch)?);
    let mut taken = ours["fieldsV1"].clone();
    // The finalizers and the marks that bookend has put there at other times stay its own.
    if let Some(marks) = earlier.iter().find(|it| is_our_patch(it)).and_then(|it| it["fieldsV1"].get("f:metadata")) {
        let marks = json!({"f:metadata": marks});
        if subtract(&mut taken, &marks) {
            return None;
        }
        json_patch::merge(&mut ours, &json!({"fieldsV1": null}));
        json_patch::merge(&mut ours, &json!({"fieldsV1": marks}));
        all.push(ours);
    }
    for entry in earlier.iter().filter(|entry| !is_our_patch(entry)) {
        let Some(fields) = common(&entry["fieldsV1"], &taken) else { continue };
        let fields = json!({"fieldsV1": fields});
        match all.iter_mut().find(|other| is_same_owner(entry, other)) {
            Some(other) => json_patch::merge(other, &fields),
            None => all.push(entry.clone()),
        }
    }
    Some(all)
}

/// The fields that both sets have.
fn common(ours: &Value, theirs: &Value) -> Option<Value> {
    let (ours, theirs) = ours.as_object().zip(theirs.as_object())?;
    if ours.is_empty() && theirs.is_empty() {
        return Some(json!({}));
    }
    let shared: Map<_, _> =
        ours.iter().filter_map(|(key, below)| Some((key.clone(), common(below, theirs.get(key)?)?))).collect();
    (!shared.is_empty()).then(|| shared.into())
}

/// Whether bookend's server-side apply has set the label or annotation `key`. `map` says which.
pub fn is_applied(object: &Object, map: &str, key: &str) -> bool {
    let has = |entry: &Value| entry["fieldsV1"]["f:metadata"][format!("f:{map}")].get(format!("f:{key}")).is_some();
    object.writes_of("").into_iter().any(|entry| is_our_apply(entry) && has(entry))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(entries: &[(&str, &str, &str, Value)]) -> Object {
        let entry = |(manager, operation, version, fields): &(&str, &str, &str, Value)| json!({"manager": manager, "operation": operation, "apiVersion": version, "fieldsV1": fields});
        let metadata = json!({"managedFields": entries.iter().map(entry).collect::<Value>()});
        Object::example("any", &json!({"metadata": metadata}).to_string())
    }

    #[test]
    fn an_owner_keeps_its_fields_when_its_version_is_dropped() {
        let (a, b) = (json!({"f:a": {}}), json!({"f:b": {}}));
        let before =
            object(&[("x", "Update", "v1", a.clone()), ("x", "Update", "v2", b), ("y", "Apply", "v1", a.clone())]);
        let after = object(&[("x", "Update", "v2", json!({"f:a": {}, "f:b": {}})), ("y", "Apply", "v2", a)]);
        assert_eq!(moved(&before, |version| version == "v1", "v2"), Some(entries(&after)));
        assert_eq!(moved(&after, |version| version == "v1", "v2"), None);
    }

    #[test]
    fn a_patched_field_goes_back_to_its_owner_or_to_nobody() {
        let marks = json!({"f:metadata": {"f:finalizers": {"v:\"a\"": {}}}});
        let helm = |fields| ("helm", "Apply", "v1", json!({"f:spec": fields}));
        let before = object(&[helm(json!({"f:a": {}, "f:b": {}})), ("bookend", "Update", "v1", marks.clone())]);
        let mut ours = marks;
        ours["f:spec"] = json!({"f:a": {}, "f:new": {}});
        let after = object(&[helm(json!({"f:b": {}})), ("bookend", "Update", "v1", ours)]);
        assert!(has_patched_fields(&after) && !has_patched_fields(&before));
        assert_eq!(handed_back(&before, &after), Some(entries(&before)));
        assert_eq!(handed_back(&before, &before), None);
    }

    #[test]
    fn another_owner_loses_only_the_fields_that_bookend_applies() {
        let ours = ("bookend", "Apply", "v1", json!({"f:data": {"f:a": {}}}));
        let theirs = |fields| ("x", "Update", "v1", json!({"f:data": fields}));
        let before = object(&[theirs(json!({".": {}, "f:a": {}, "f:b": {}})), ours.clone()]);
        let after = object(&[theirs(json!({".": {}, "f:b": {}})), ours.clone()]);
        assert_eq!(unshared(&before, |_| true), Some(entries(&after)));
        assert_eq!((unshared(&before, |_| false), unshared(&after, |_| true)), (None, None));
        let alone = entries(&object(std::slice::from_ref(&ours)));
        assert_eq!(unshared(&object(&[theirs(json!({"f:a": {}})), ours]), |_| true), Some(alone));
    }
}
