//! `update: replace`: deletes a default whose immutable fields differ, and gives its successor the
//! labels and annotations that users had put on it. The record holds those in between.

use serde_json::{Map, Value, json};

use super::wanted::Wanted;
use crate::{
    cluster::{Cluster, Error, ErrorKind, Object, Patch, Result, owners},
    plan::names::KEEP_ANNOTATION,
    record::{Carried, Record, Store},
    report::Action,
};

const MAPS: [&str; 2] = ["labels", "annotations"];
/// These describe the old object, and would mislead on the new one.
const STALE: [&str; 2] = ["kubectl.kubernetes.io/last-applied-configuration", "deployment.kubernetes.io/revision"];

/// The labels and annotations of `metadata` that pass `keep`.
fn picked(metadata: &Value, keep: impl Fn(&str, &str) -> bool) -> Value {
    let pick = |map| {
        let entries = metadata[map].as_object().into_iter().flatten().filter(|(key, _)| keep(map, key));
        (map, Map::from_iter(entries.map(|(key, value)| (key.clone(), value.clone()))))
    };
    MAPS.into_iter().map(pick).collect()
}

/// Puts on the record what users have added to `live`, and the rest of it for [`undo`].
fn note_carried(record: &mut Record, live: &Object) {
    let key = live.reference().to_string();
    // An earlier attempt's are kept, if something put an object back before they were handed on.
    let earlier = record.carried.remove(&key).filter(|earlier| earlier.uid != live.uid());
    let mut metadata = earlier.map_or(json!({}), |earlier| earlier.metadata);
    let users = picked(live.metadata(), |map, key| !owners::is_applied(live, map, key) && !STALE.contains(&key));
    json_patch::merge(&mut metadata, &users);

    let mut ours = picked(live.metadata(), |map, key| owners::is_applied(live, map, key));
    json_patch::merge(&mut ours, &json!({"name": live.name(), "namespace": live.namespace()}));
    let mut body = live.value.clone();
    json_patch::merge(&mut body, &json!({"metadata": null, "status": null}));
    json_patch::merge(&mut body, &json!({"metadata": ours}));
    record.carried.insert(key, Carried { uid: live.uid().to_owned(), metadata, body });
}

/// Deletes `live`, which `refusal` says cannot be updated. Returns whether it did.
pub async fn begin(cluster: &Cluster, store: &Store, wanted: &Wanted, live: &Object, refusal: Error) -> Result<bool> {
    let key = live.reference().to_string();
    if live.is_kept() {
        cluster.reporter().warn(format!("{key} is not replaced: it has the annotation {KEEP_ANNOTATION}"));
        return Ok(false);
    }
    if let Some(finalizer) = live.finalizers().first() {
        let message = format!("its finalizer {finalizer} may clean up what it stands for ({})", refusal.message);
        return Err(Error::new(ErrorKind::Invalid, format!("replace {key}"), message));
    }
    match wanted.try_create(cluster).await {
        Err(error) if error.kind == ErrorKind::Forbidden => {
            cluster.reporter().warn(format!("{key} is deleted with no proof that its successor is admitted: {error}"));
        }
        outcome => outcome?,
    }
    store.update(|record| note_carried(record, live)).await?;
    // What a custom object owns is unknown, and may hold data.
    if live.api.resource.is_custom() {
        cluster.delete_alone(live).await?
    } else {
        cluster.delete(live).await?
    };
    cluster.report(Action::Deleted, live.reference(), Some("to replace it".into()));
    Ok(true)
}

pub fn is_under_way(record: &Record, key: &str) -> bool {
    record.carried.contains_key(key)
}

/// Hands on what the record holds for `object`. A patch does so, since the next apply would drop
/// what an earlier apply had set.
pub async fn finish(cluster: &Cluster, store: &Store, record: &Record, object: &Object) -> Result<()> {
    let key = object.reference().to_string();
    let Some(carried) = record.carried.get(&key) else { return Ok(()) };
    if carried.uid != object.uid() {
        let missing = picked(&carried.metadata, |map, key| object.metadata()[map].get(key).is_none());
        cluster.patch(object, "update", Patch::Merge(json!({"metadata": missing}))).await?;
    }
    let forget = |record: &mut Record| {
        record.carried.remove(&key);
    };
    store.update(forget).await.map(drop)
}

/// Creates the deleted object again, since admission has refused its successor.
pub async fn undo(cluster: &Cluster, store: &Store, wanted: &Wanted) -> Result<()> {
    let record = store.read().await?.unwrap_or_default();
    let Some(carried) = record.carried.get(&wanted.reference().to_string()) else { return Ok(()) };
    if wanted.live(cluster).await?.is_none() {
        let restored = cluster.create(&wanted.api, carried.body.clone()).await?;
        cluster.report(Action::Restored, restored.reference(), None);
        finish(cluster, store, &record, &restored).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn live(uid: &str, users_label: &str) -> Object {
        let applied = json!({"manager": "bookend", "operation": "Apply", "fieldsV1": {"f:metadata": {"f:labels": {"f:ours": {}}}}});
        let metadata = json!({"name": "a", "uid": uid, "labels": {"ours": "1", users_label: "2"}, "annotations": {STALE[0]: "3"}, "managedFields": [applied]});
        Object::example("classes", &json!({"metadata": metadata, "spec": {"tier": 1}, "status": {}}).to_string())
    }

    #[test]
    fn users_keys_are_handed_on_and_the_rest_is_kept_to_be_put_back() {
        let mut record = Record::default();
        note_carried(&mut record, &live("old", "team"));
        let carried = &record.carried["classes/a"];
        assert_eq!(carried.metadata, json!({"labels": {"team": "2"}, "annotations": {}}));
        assert_eq!(
            carried.body,
            json!({"metadata": {"name": "a", "labels": {"ours": "1"}, "annotations": {}}, "spec": {"tier": 1}})
        );
    }

    #[test]
    fn an_earlier_attempts_keys_count_only_if_they_are_of_an_object_that_has_gone() {
        for (uid, expected) in [("old", json!({"cost": "2"})), ("new", json!({"cost": "2", "team": "2"}))] {
            let mut record = Record::default();
            note_carried(&mut record, &live("old", "team"));
            note_carried(&mut record, &live(uid, "cost"));
            assert_eq!(record.carried["classes/a"].metadata["labels"], expected, "{uid}");
        }
    }
}
