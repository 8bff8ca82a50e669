//! Takes a version away from a CRD only after an upgrade that does without it has finished.
//!
//! Helm can neither upgrade, roll back nor uninstall a release whose manifest has a version that is
//! not served. The old manifest counts until Helm's last hook has succeeded, so no hook of that
//! upgrade may drop the version. The next upgrade's `prepare` does.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{lineage, serving};
use crate::{
    cluster::{Cluster, ErrorKind, Object, Result, crd::Crd},
    engine::pruning,
    plan::Plan,
    record::Retirement,
    report::{Exit, Failure, Outcome, Problem},
};

/// What a `prepare` hook knows of the Helm release that it is about to upgrade.
pub struct ReleaseHistory {
    /// The plan's ConfigMap.
    pub config_map: Object,
    pub retiring: BTreeMap<String, Retirement>,
    /// The latest revision that was installed, if it is known to have finished.
    pub finished: Option<String>,
}

/// The versions that `live` serves and `new` does not.
pub fn leaving(live: Crd<'_>, new: Crd<'_>) -> Vec<String> {
    live.served().filter(|version| !new.serves(version)).map(str::to_owned).collect()
}

impl ReleaseHistory {
    /// Whether an earlier upgrade has settled that the release may still need one of `leaving`.
    fn needs_by_record(&self, crd: &str, leaving: &[String]) -> Option<bool> {
        let entry = self.retiring.get(crd)?;
        let has_finished = self.finished.is_some() && entry.revision == self.finished;
        Some(!has_finished || leaving.iter().any(|version| !entry.versions.contains(version)))
    }

    /// Whether the release's manifest, or a default that a rollback would apply, may be at one of `leaving`.
    ///
    /// No hook can read the manifest, so any object of the kind that is the release's counts. A failed
    /// upgrade may have deleted that, and the record then remembers it.
    pub async fn may_need(&self, cluster: &Cluster, plan: &Plan, crd: Crd<'_>, leaving: &[String]) -> Result<bool> {
        if leaving.is_empty() {
            return Ok(false);
        }
        if let Some(is_needed) = self.needs_by_record(crd.name(), leaving) {
            return Ok(is_needed);
        }
        let is_ours = |object: &Object| {
            plan.has_labelled(&object.value) || object.helm_release() == self.config_map.helm_release()
        };
        let query = pruning::objects_at(cluster, crd, crd.storage());
        match cluster.fold(&query, |found: &mut bool, object| *found |= is_ours(&object)).await {
            // To serve a version for one more upgrade costs nothing.
            Err(error) if matches!(error.kind, ErrorKind::Forbidden | ErrorKind::ConversionDown) => Ok(true),
            found => found,
        }
    }
}

/// Returns `new`, still serving the versions of `live` that it drops, and with the webhook that they need.
pub fn postponed(live: Crd<'_>, new: Crd<'_>) -> Outcome<Value> {
    let leaving = leaving(live, new);
    let loses_webhook = live.has_webhook() && !new.has_webhook();
    if loses_webhook && !new.served().eq([live.storage()]) {
        let message = format!(
            "would stop serving {}, which this release may have an object of, and Helm could then do nothing with it \
             if the upgrade failed",
            leaving.join(", ")
        );
        let advice = "Drop the version in one upgrade, and the conversion webhook in a later one.";
        return Err(Failure::new(Exit::Refused, Problem::about(live.reference(), message).advise(advice)));
    }
    let removed = leaving.iter().filter(|version| new.entry(version).is_none());
    let mut versions: Vec<_> = removed.filter_map(|version| live.entry(version)).cloned().collect();
    versions.extend(new.versions().filter_map(|version| new.entry(version)).cloned());
    let mut interim = new.0.clone();
    interim["spec"]["versions"] = versions.into();

    let mut meanwhile = serving::of(new);
    meanwhile.served.extend(leaving);
    if loses_webhook {
        interim["spec"]["conversion"] = live.0["spec"]["conversion"].clone();
        meanwhile.conversion = serving::of(live).conversion;
    }
    interim["spec"] = serving::spec(Crd(&interim), &meanwhile);
    Ok(stamped(interim))
}

fn stamped(mut crd: Value) -> Value {
    let annotations = lineage::stamp(Crd(&crd), None);
    json_patch::merge(&mut crd, &json!({"metadata": {"annotations": annotations}}));
    crd
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A minus marks a version that is not served, and a star the storage version.
    fn crd((versions, webhook): (&str, &str)) -> Value {
        let version = |text: &str| json!({"name": text.trim_matches(['-', '*']), "served": !text.contains('-'), "storage": text.contains('*')});
        let conversion = match webhook {
            "" => json!({"strategy": "None"}),
            url => json!({"strategy": "Webhook", "webhook": {"clientConfig": {"url": url}}}),
        };
        json!({"spec": {"versions": versions.split(' ').map(version).collect::<Value>(), "conversion": conversion}})
    }

    #[test]
    fn a_version_stays_with_its_webhook_unless_that_would_be_asked_for_a_new_one() {
        for (live, new, meanwhile) in [
            (("v1 *v2", ""), ("*v2", ""), Some(("v1 *v2", ""))),
            (("v1 *v2", ""), ("-v1 *v2", ""), Some(("v1 *v2", ""))),
            (("v1 *v2", "a"), ("*v2", ""), Some(("v1 *v2", "a"))),
            (("v1 *v2", "a"), ("*v2 v3", "b"), Some(("v1 *v2 v3", "b"))),
            (("v1 *v2", "a"), ("*v2 v3", ""), None),
        ] {
            assert_eq!(postponed(Crd(&crd(live)), Crd(&crd(new))).ok(), meanwhile.map(crd).map(stamped), "{new:?}");
        }
    }

    #[test]
    fn a_version_goes_only_once_the_very_revision_that_did_without_it_has_finished() {
        for (finished, leaving, is_needed) in
            [(Some("3"), "v1", false), (None, "v1", true), (Some("4"), "v1", true), (Some("3"), "v2", true)]
        {
            let entry = Retirement { versions: vec!["v1".into()], revision: Some("3".into()) };
            let history = ReleaseHistory {
                config_map: Object::example("configmaps", "{}"),
                retiring: [("a".into(), entry)].into(),
                finished: finished.map(str::to_owned),
            };
            assert_eq!(history.needs_by_record("a", &[leaving.into()]), Some(is_needed), "{finished:?} {leaving}");
            assert_eq!(history.needs_by_record("b", &[leaving.into()]), None);
        }
    }
}
