//! The annotations that a CRD gets before anything else is done: that Helm is to keep it, and the
//! fields that a user has agreed to lose. Later steps, and the install, read those from the CRD.

use std::{fmt, str::FromStr};

use serde_json::{Value, json};

use crate::{
    cluster::{Cluster, Kind, Patch, Result},
    plan::{
        FieldPath, known,
        names::{self, DROPPED_FIELDS_ANNOTATION, HELM_POLICY_ANNOTATION},
    },
    report::Action,
};

/// `CRD:PATH`
#[derive(Clone, Debug)]
pub struct DroppedField {
    pub crd: String,
    pub path: FieldPath,
}

impl FromStr for DroppedField {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let parts = text.split_once(':').filter(|(crd, _)| names::is_dns_name(crd) && crd.contains('.'));
        let field = parts.and_then(|(crd, path)| Some(Self { crd: crd.to_owned(), path: path.parse().ok()? }));
        field.ok_or("it takes the name of a CRD and a field, as in networks.acme.io:spec.vault")
    }
}

impl fmt::Display for DroppedField {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.crd, self.path)
    }
}

impl DroppedField {
    /// Has `crd` accept the loss of those of `dropped` that are its own.
    pub fn accept(dropped: &[Self], crd: &mut Value) {
        let name = crd["metadata"]["name"].as_str().unwrap_or_default();
        if dropped.iter().any(|field| field.crd == name) {
            json_patch::merge(crd, &marks(name, dropped, false));
        }
    }
}

/// The merge patch for the CRD `name`. Helm deletes a CRD that has left its templates, and every
/// object with it, so one that bookend applies `is_kept`.
pub fn marks(name: &str, dropped: &[DroppedField], is_kept: bool) -> Value {
    let fields: Vec<_> = dropped.iter().filter(|field| field.crd == name).map(|field| field.path.to_string()).collect();
    let mut annotations = json!({DROPPED_FIELDS_ANNOTATION: (!fields.is_empty()).then(|| fields.join(","))});
    if is_kept {
        annotations[HELM_POLICY_ANNOTATION] = "keep".into();
    }
    json!({"metadata": {"annotations": annotations}})
}

/// The same for a rollback. That takes no values, so a loss can be accepted for it only on the CRD,
/// and the CRD's own list has to stay.
pub fn marks_for_rollback(is_kept: bool) -> Value {
    let annotations = if is_kept { json!({HELM_POLICY_ANNOTATION: "keep"}) } else { json!({}) };
    json!({"metadata": {"annotations": annotations}})
}

/// Puts `marks` on the CRD, and says whether it is there.
pub async fn put(cluster: &Cluster, name: &str, marks: &Value) -> Result<bool> {
    let Some(live) = cluster.get(&Kind::known(known::CRDS), None, name).await? else { return Ok(false) };
    let wanted = marks["metadata"]["annotations"].as_object().into_iter().flatten();
    let differing = wanted.filter(|(key, value)| live.annotation(key) != value.as_str());
    let keys: Vec<_> = differing.map(|(key, _)| key.as_str()).collect();
    if !keys.is_empty() {
        cluster.patch(&live, "annotate", Patch::Merge(marks.clone())).await?;
        cluster.report(Action::Patched, live.reference(), Some(keys.join(", ")));
    }
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crd_gets_only_its_own_dropped_fields_and_a_rollback_leaves_them() {
        let dropped =
            ["a.acme.io:spec.one", "b.acme.io:spec.two", "a.acme.io:spec.three"].map(|it| it.parse().unwrap());
        for (marks, expected) in [
            (marks("a.acme.io", &dropped, false), json!({DROPPED_FIELDS_ANNOTATION: "spec.one,spec.three"})),
            (marks("c.acme.io", &dropped, true), json!({HELM_POLICY_ANNOTATION: "keep"})),
            (marks_for_rollback(true), json!({DROPPED_FIELDS_ANNOTATION: "spec.old", HELM_POLICY_ANNOTATION: "keep"})),
            (marks_for_rollback(false), json!({DROPPED_FIELDS_ANNOTATION: "spec.old"})),
        ] {
            let mut crd = json!({"metadata": {"annotations": {DROPPED_FIELDS_ANNOTATION: "spec.old"}}});
            json_patch::merge(&mut crd, &marks);
            assert_eq!(crd["metadata"]["annotations"], expected);
        }
    }

    #[test]
    fn a_dropped_field_needs_a_crd_and_a_path() {
        for text in ["spec.vault", "networks:spec.vault", "networks.acme.io:", "Networks.acme.io:spec.vault"] {
            assert!(text.parse::<DroppedField>().is_err(), "{text}");
        }
    }
}
