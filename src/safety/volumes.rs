//! Refuses to scale down a StatefulSet that would delete its volumes for it.

use serde_json::{Value, json};

use crate::{
    cluster::{Cluster, Object},
    engine::StageTasks,
    plan::{Stage, Verb, known},
    report::{Action, Exit, Failure, Outcome, Problem},
};

/// Whether `set` loses claims when `change` is merged into it.
pub fn loses_claims(set: &Object, change: &Value) -> bool {
    let mut changed = set.value.clone();
    json_patch::merge(&mut changed, change);
    let ordinals = |set: &Value| {
        let first = set["spec"]["ordinals"]["start"].as_i64().unwrap_or(0);
        first..first.saturating_add(set["spec"]["replicas"].as_i64().unwrap_or(1))
    };
    let before = ordinals(&set.value);
    let after = ordinals(&changed);
    changed["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"] == "Delete"
        && !before.is_empty()
        && (after.start > before.start || after.end < before.end)
}

/// A rollback brings the replicas back, but it could not bring back their data.
pub async fn check(cluster: &Cluster, stages: &[&StageTasks<'_>], may_refuse: fn(&Stage) -> bool) -> Outcome {
    for work in stages {
        let change = match work.stage.verb() {
            Verb::Stop => json!({"spec": {"replicas": 0}}),
            Verb::Patch => work.stage.with.clone().into(),
            _ => continue,
        };
        let tasks: Vec<_> = work.iter().filter(|task| task.query.kind.resource() == known::STATEFUL_SETS).collect();
        let mut refusal = Failure::none(Exit::Refused).in_stage(&work.stage.name);
        for task in &tasks {
            for set in cluster.retry(async || cluster.collect(&task.query).await).await? {
                let is_taken = task.takes(&set) && cluster.spares(Action::Stopped, &set).is_none();
                if may_refuse(work.stage) && is_taken && loses_claims(&set, &change) {
                    refusal.push(Problem::about(set.reference(), "deletes its volumes when it is scaled down").advise(
                        "Set spec.persistentVolumeClaimRetentionPolicy.whenScaled to Retain, by hand or in a `patch` \
                         stage before this one, or use `delete` in place of `stop`.",
                    ));
                }
            }
        }
        refusal.into_outcome()?;
        // This patch may be the cure. Each later stage is checked again just before it runs.
        if work.stage.verb() == Verb::Patch && !tasks.is_empty() {
            break;
        }
    }
    Ok(())
}
