//! Notices that something else has taken fields out of a CRD, as Helm 4 does when it installs an
//! older `crds/`. A read no longer shows their values, but each is stored until its object's next
//! write, and `managedFields` still name it.

use super::lineage::{CrdRelease, RELEASE_ANNOTATION};
use crate::{
    cluster::{
        Cluster, Object,
        crd::Crd,
        schema::{self, Fields},
    },
    engine::pruning::{self, Losses},
    kubernetes::managed_fields,
    report::{Exit, Failure, Outcome, Problem},
};

/// The fields that `object` was written with, and that neither `live` nor `new` has.
fn hidden(object: &Object, live: Crd<'_>, new: Crd<'_>) -> Fields {
    let mut found = Fields::new();
    for write in managed_fields::writes(object) {
        let [now, then] = [live, new].map(|crd| schema::hidden(write.fields(), crd.schema(write.version())));
        found.extend(then.into_iter().filter(|field| now.iter().any(|outer| outer.covers(field))));
    }
    found
}

/// Refuses to go on from `live` to `new` while an object may hold a field that the CRD has lost.
/// `overwritten` is the later release whose CRD is known to have been replaced by this one's.
pub async fn check(cluster: &Cluster, live: Crd<'_>, new: Crd<'_>, overwritten: Option<CrdRelease>) -> Outcome {
    let accepted = new.accepted_losses();
    let note = |(losses, is_in_use): &mut (Losses, bool), object: Object| {
        let explain = |fields| format!("loses {fields} at its next write, since its CRD was replaced by one without");
        losses.note(object.reference(), hidden(&object, live, new), &accepted, explain);
        *is_in_use = true;
    };
    let source = overwritten.as_ref().map_or("that had them".into(), |release| format!("of {release}"));
    let way_back = format!(
        "Apply the CRD {source} again at once, with `kubectl apply --server-side --force-conflicts`. Helm 4 applies \
         crds/ at every install, so install with --skip-crds."
    );
    let doubt = match cluster.fold(&pruning::objects_at(cluster, live, live.storage()), note).await {
        Ok((losses, is_in_use)) => {
            losses.refuse(cluster, live, &way_back)?;
            // An object need not have managedFields.
            if !is_in_use || !accepted.is_empty() || overwritten.is_none() {
                return Ok(());
            }
            "its objects may hold fields that it no longer has".to_owned()
        }
        Err(error) => format!("its objects cannot be checked for fields that it no longer has: {error}"),
    };
    let Some(release) = overwritten else {
        cluster.reporter().warn(format!("something else has changed the fields of {}, and {doubt}", live.name()));
        return Ok(());
    };
    let message = format!("came from {release} and was replaced by this older one, and {doubt}");
    let advice = format!("{way_back} If the older CRD is meant, remove its annotation {RELEASE_ANNOTATION}.");
    Err(Failure::new(Exit::Refused, Problem::about(live.reference(), message).advise(advice)))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn crd(fields: &[&str]) -> Value {
        let properties: Value = fields.iter().map(|field| (*field, json!({"type": "string"}))).collect();
        let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": properties}}});
        json!({"spec": {"versions": [{"name": "v1", "schema": {"openAPIV3Schema": schema}}]}})
    }

    #[test]
    fn a_written_field_is_hidden_only_if_neither_crd_has_it() {
        let write = "{apiVersion: a.io/v1, fieldsV1: {'f:spec': {'f:size': {}, 'f:vault': {}}}}";
        let object = Object::example("networks.a.io", &format!("metadata: {{managedFields: [{write}]}}"));
        let (with, without) = (crd(&["size", "vault"]), crd(&["size"]));
        for (live, new, expected) in
            [(&without, &without, &["spec.vault"][..]), (&without, &with, &[]), (&with, &without, &[])]
        {
            let found = hidden(&object, Crd(live), Crd(new));
            assert_eq!(Vec::from_iter(found.iter().map(ToString::to_string)), expected, "{live} to {new}");
        }
    }
}
