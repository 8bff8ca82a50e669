//! Refuses to stop a StatefulSet that would delete its volumes for it.

use crate::{
    cluster::Kind,
    lifecycle::{Context, stage::Work},
    plan::{Verb, known},
    report::{Exit, Failure, Outcome, Problem},
};

/// A rollback brings the replicas back, but it could not bring back their data.
pub async fn check(cx: &Context, stages: &[&Work<'_>]) -> Outcome {
    let kind = Kind::known(known::STATEFUL_SETS);
    for work in stages {
        for task in work.tasks().filter(|task| task.query.kind == kind) {
            match work.stage.verb() {
                // It may be the cure. Each later stage is checked again just before it runs.
                Verb::Patch => return Ok(()),
                Verb::Stop => {}
                _ => continue,
            }
            let mut refusal = Failure::none(Exit::Refused).in_stage(&work.stage.name);
            for set in cx.retry(async || cx.cluster.collect(&task.query).await).await? {
                let spec = &set.value["spec"];
                if spec["persistentVolumeClaimRetentionPolicy"]["whenScaled"] == "Delete" && spec["replicas"] != 0 {
                    refusal.push(Problem::about(set.reference(), "deletes its volumes when it is scaled down").advise(
                        "Set spec.persistentVolumeClaimRetentionPolicy.whenScaled to Retain, by hand or in a `patch` \
                         stage before this one, or use `delete` in place of `stop`.",
                    ));
                }
            }
            refusal.into_outcome()?;
        }
    }
    Ok(())
}
