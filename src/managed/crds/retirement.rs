//! Takes a version away from a CRD only once the release that does without it is installed.
//!
//! Helm can neither upgrade, roll back nor uninstall a release whose manifest has a version that is
//! not served. If the upgrade fails after `prepare`, the old manifest is still the one that counts.

use serde_json::{Value, json};

use super::{lineage, served, serving, update};
use crate::{
    cluster::{Cluster, ErrorKind, Kind, Object, Patch, Result, crd::Crd},
    engine::{converge, pruning, verbs::migrate},
    plan::{Plan, known},
    record::{Record, Retirement, Store},
    report::{Action, Outcome},
};

/// Returns `new` with the versions that `live` serves and it does not, and what is then left to do.
///
/// Returns `None` if there are none, or if their webhook would stand in the way of the new release.
pub fn postpone(live: Crd<'_>, new: Crd<'_>) -> Option<(Value, Retirement)> {
    let leaving: Vec<_> = live.served().filter(|version| !new.serves(version)).collect();
    let loses_webhook = live.has_webhook() && !new.has_webhook();
    if leaving.is_empty() || (loses_webhook && !new.served().eq([live.storage()])) {
        return None;
    }
    let removed: Vec<_> = leaving.iter().copied().filter(|version| new.entry(version).is_none()).collect();
    let mut versions: Vec<_> = removed.iter().filter_map(|version| live.entry(version)).cloned().collect();
    versions.extend(new.versions().filter_map(|version| new.entry(version)).cloned());
    let mut interim = new.0.clone();
    interim["spec"]["versions"] = versions.into();

    let after = serving::of(new);
    let mut meanwhile = after.clone();
    meanwhile.served.extend(leaving.into_iter().map(str::to_owned));
    if loses_webhook {
        interim["spec"]["conversion"] = live.0["spec"]["conversion"].clone();
        meanwhile.conversion = serving::of(live).conversion;
    }
    interim["spec"] = serving::spec(Crd(&interim), &meanwhile);
    let shape = lineage::shape(Crd(&interim));
    let interim = stamped(interim);
    let removed = removed.into_iter().map(str::to_owned).collect();
    Some((interim, Retirement { shape, removed, served: after.served, conversion: after.conversion, revision: None }))
}

/// The metadata and the spec that `live` is to have in the end, unless something else has changed it meanwhile.
fn completed(live: Crd<'_>, entry: &Retirement) -> Option<Value> {
    if lineage::shape(live) != entry.shape {
        return None;
    }
    let mut after = serving::of(live);
    after.served.clone_from(&entry.served);
    after.conversion.clone_from(&entry.conversion);
    let mut spec = serving::spec(live, &after);
    spec["versions"].as_array_mut()?.retain(|version| entry.removed.iter().all(|name| version["name"] != **name));
    Some(stamped(json!({"spec": spec})))
}

fn stamped(mut crd: Value) -> Value {
    let annotations = lineage::stamp(Crd(&crd), None);
    json_patch::merge(&mut crd, &json!({"metadata": {"annotations": annotations}}));
    crd
}

/// Whether a template or a default of this release is an object of `crd`.
///
/// A run that cannot list the objects says no, since it could not hand on the rights to finish either.
pub async fn is_used_by_release(cluster: &Cluster, plan: &Plan, store: &Store, crd: Crd<'_>) -> Result<bool> {
    let Some(config_map) = store.plan_config_map().await? else { return Ok(false) };
    let is_ours = |object: &Object| {
        plan.has_labelled(&object.value)
            || object.helm_release().is_some_and(|release| config_map.helm_release() == Some(release))
    };
    let query = pruning::objects_at(cluster, crd, crd.storage());
    match cluster.fold(&query, |found: &mut bool, object| *found |= is_ours(&object)).await {
        Err(error) if matches!(error.kind, ErrorKind::Forbidden | ErrorKind::ConversionDown) => Ok(false),
        found => found,
    }
}

/// Takes the versions of `entry` away.
pub async fn finish(cluster: &Cluster, store: &Store, name: &str, entry: &Retirement) -> Outcome {
    let attempt = async || {
        let Some(live) = cluster.get(&Kind::known(known::CRDS), None, name).await? else { return Ok(Ok(false)) };
        let Some(mut new) = completed(Crd(&live.value), entry) else { return Ok(Ok(false)) };
        let whole = json!({"metadata": live.metadata(), "spec": new["spec"]});
        if let Err(refusal) = pruning::check_change(cluster, Crd(&live.value), Crd(&whole), &Some).await {
            return Ok(Err(refusal));
        }
        new["spec"] = update::replacing(&live.value["spec"], new["spec"].take());
        cluster.update(&live, "update", Patch::Exact(new)).await?;
        cluster.report(Action::Updated, live.reference(), Some(format!("serves {}", entry.served.join(", "))));
        Ok(Ok(true))
    };
    if cluster.retry(attempt).await?? {
        served::wait(cluster, name).await?;
        if !entry.removed.is_empty() {
            // An object that was written through one of them meanwhile takes no server-side apply until then.
            converge(cluster, &[migrate::task(name)]).await?;
        }
    }
    forget(cluster, store, name).await
}

/// Leaves the CRD as it is, for a release that goes on using the old versions.
pub async fn forget(cluster: &Cluster, store: &Store, name: &str) -> Outcome {
    let change = |record: &mut Record| {
        record.retiring.remove(name);
    };
    Ok(cluster.retry(async || store.on(cluster).update_for_install(change).await).await?)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A minus marks a version that is not served, and a star the storage version.
    fn crd(versions: &str, webhook: &str) -> Value {
        let version = |text: &str| json!({"name": text.trim_matches(['-', '*']), "served": !text.contains('-'), "storage": text.contains('*')});
        let conversion = match webhook {
            "" => json!({"strategy": "None"}),
            url => json!({"strategy": "Webhook", "webhook": {"clientConfig": {"url": url}}}),
        };
        json!({"spec": {"versions": versions.split(' ').map(version).collect::<Value>(), "conversion": conversion}})
    }

    #[test]
    fn a_version_stays_with_its_webhook_until_the_crd_is_completed() {
        for (live, new, meanwhile) in [
            (("v1 *v2", ""), ("*v2", ""), ("v1 *v2", "")),
            (("v1 *v2", ""), ("-v1 *v2", ""), ("v1 *v2", "")),
            (("v1 *v2", "a"), ("*v2", ""), ("v1 *v2", "a")),
            (("v1 *v2", "a"), ("*v2 v3", "b"), ("v1 *v2 v3", "b")),
        ] {
            let (live, new) = (crd(live.0, live.1), crd(new.0, new.1));
            let (interim, entry) = postpone(Crd(&live), Crd(&new)).unwrap();
            assert_eq!(interim, stamped(crd(meanwhile.0, meanwhile.1)));
            assert_eq!(completed(Crd(&interim), &entry), Some(stamped(new)));
        }
    }

    #[test]
    fn nothing_is_postponed_if_no_version_leaves_or_the_old_webhook_would_be_asked_for_a_new_one() {
        let live = crd("v1 *v2", "a");
        for new in [crd("v1 *v2 v3", "a"), crd("*v2 v3", "")] {
            assert!(postpone(Crd(&live), Crd(&new)).is_none());
        }
    }

    #[test]
    fn a_crd_that_another_release_has_changed_is_left_alone() {
        let (_, entry) = postpone(Crd(&crd("v1 *v2", "")), Crd(&crd("*v2", ""))).unwrap();
        assert_eq!(completed(Crd(&crd("v1 *v2 v3", "")), &entry), None);
    }
}
