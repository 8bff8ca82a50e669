//! Keeps the objects that deleting tasks follow on the record, so that a resumed run follows the same ones.

use std::{collections::BTreeMap, time::Duration};

use super::{Task, converge, followed::FollowedObjects};
use crate::{
    cluster::{Cluster, Object},
    plan::names,
    record::{Record, Store},
    report::Outcome,
};

/// At 12 bytes each, these take half of a ConfigMap.
const MOST_ON_RECORD: usize = 40_000;
/// How soon an object that appeared after the stage began is put on the record.
const SAVING_INTERVAL: Duration = Duration::from_millis(250);

fn key(task: &Task<'_>) -> String {
    let query = &task.query;
    names::digest(&format!("{query} {} {}{}", query.labels, query.filter, query.written_by.managers.concat()))
}

/// As [`converge`]. What is about to be deleted is written down first.
pub async fn converge_on_record(cluster: &Cluster, store: &Store, tasks: &[Task<'_>]) -> Outcome {
    let followed_by_task: Vec<(&Task<'_>, &FollowedObjects)> =
        tasks.iter().filter_map(|task| Some((task, task.followed.as_deref()?))).collect();
    if followed_by_task.is_empty() {
        return converge(cluster, tasks).await.map(drop);
    }
    let store = &store.on(cluster);
    let record = cluster.retry(async || store.read_or_do_without().await).await?;
    for (task, followed) in &followed_by_task {
        followed.resume(record.deleting.get(&key(task)).map_or("", String::as_str));
        let note = |_: &mut (), object: Object| {
            if task.removes(cluster, &object) {
                followed.add(&object);
            }
        };
        // An error is ignored, since `converge` lists the same objects next, and retries or reports it.
        let _ = cluster.fold(&task.query, note).await;
    }
    let count = || followed_by_task.iter().map(|(_, followed)| followed.len()).sum::<usize>();
    let save = async || {
        if count() > MOST_ON_RECORD {
            cluster
                .reporter()
                .warn("too many objects to note on the record, so a resumed run follows only those that still match");
        } else if count() > 0 {
            let all: BTreeMap<_, _> =
                followed_by_task.iter().map(|(task, followed)| (key(task), followed.encode())).collect();
            cluster.retry(async || store.try_update(|record| record.deleting.extend(all.clone())).await).await?;
        }
        Outcome::Ok(())
    };
    save().await?;
    let keep_saving = async {
        let mut saved = count();
        loop {
            tokio::time::sleep(SAVING_INTERVAL).await;
            if count() != saved {
                saved = count();
                let _ = save().await;
            }
        }
    };
    tokio::select! {
        biased;
        outcome = cluster.settling(converge(cluster, tasks)) => outcome?,
        never = keep_saving => never,
    };
    if count() > 0 {
        let forget = |record: &mut Record| {
            for (task, _) in &followed_by_task {
                record.deleting.remove(&key(task));
            }
        };
        cluster.retry(async || store.try_update(forget).await).await?;
    }
    Ok(())
}
