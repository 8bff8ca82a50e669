//! Keeps the trails of deleting tasks on the record, so that a run which resumes them follows the same objects.

use std::{collections::BTreeMap, time::Duration};

use super::{Task, converge, followed::Trail};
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
    names::digest(&format!("{query} {} {}", query.labels, query.filter))
}

/// As [`converge`]. What is about to be deleted is written down first.
pub async fn converge_on_record(cluster: &Cluster, store: &Store, tasks: &[Task<'_>]) -> Outcome {
    let trails: Vec<(&Task<'_>, &Trail)> =
        tasks.iter().filter_map(|task| Some((task, task.trail.as_deref()?))).collect();
    if trails.is_empty() {
        return converge(cluster, tasks).await.map(drop);
    }
    let store = &store.on(cluster);
    let record = cluster.retry(async || store.read_or_do_without().await).await?;
    for (task, trail) in &trails {
        trail.resume(record.deleting.get(&key(task)).map_or("", String::as_str));
        let note = |_: &mut (), object: Object| _ = task.removes(cluster, &object) && trail.add(&object);
        // Converging meets the same trouble, and knows what to do about it.
        let _ = cluster.fold(&task.query, note).await;
    }
    let count = || trails.iter().map(|(_, trail)| trail.len()).sum::<usize>();
    let save = async || {
        if count() > MOST_ON_RECORD {
            cluster
                .reporter()
                .warn("too many objects to note on the record, so a resumed run follows only those that still match");
        } else if count() > 0 {
            let all: BTreeMap<_, _> = trails.iter().map(|(task, trail)| (key(task), trail.encode())).collect();
            cluster.retry(async || store.try_update(|record| record.deleting.extend(all.clone())).await).await?;
        }
        Outcome::Ok(())
    };
    save().await?;
    let keep_saving = async {
        let mut saved = count();
        loop {
            tokio::time::sleep(SAVING_INTERVAL).await;
            if std::mem::replace(&mut saved, count()) != saved {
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
        let forget = |record: &mut Record| trails.iter().for_each(|(task, _)| _ = record.deleting.remove(&key(task)));
        cluster.retry(async || store.try_update(forget).await).await?;
    }
    Ok(())
}
