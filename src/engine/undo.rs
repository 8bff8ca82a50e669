//! Puts back the values that `stop` and `disarm` replaced.

use futures::future::join_all;

use super::verbs::{self, disarm, stop};
use crate::{
    cluster::{Cluster, Kind, Patch, Result, owners},
    plan::{Right, Verb},
    record::{PreviousValue, Replaced, Store},
    report::{Action, Failure, Outcome},
};

pub fn rights(was: &PreviousValue) -> &'static [Right] {
    let verb = if matches!(was, PreviousValue::FailurePolicies(_)) { Verb::Disarm } else { Verb::Stop };
    verbs::definition(verb).undo_rights
}

/// Puts one value back, and leaves the record as it is.
pub async fn put_back(cluster: &Cluster, replaced: &Replaced) -> Result<()> {
    let Replaced { object, uid, was, .. } = replaced;
    let namespace = object.namespace.as_deref();
    let live = match was {
        PreviousValue::Replicas(_) => {
            cluster.get_scale(&cluster.builtin(object.resource().as_str()).await?, namespace, &object.name).await?
        }
        _ => cluster.get(&Kind::Resource(object.resource()), namespace, &object.name).await?,
    };
    let Some(live) = live.filter(|live| live.uid() == uid) else { return Ok(()) };
    let patch = match was {
        PreviousValue::FailurePolicies(policies) => disarm::undo(policies, &live),
        _ => stop::undo(was, &live),
    };
    let is_changed = patch.is_some();
    // A run that was killed may have put the value back, and not yet given up its field.
    if !cluster.is_dry_run() && (is_changed || owners::has_patched_fields(&live)) {
        cluster.update_unowned(&live, "restore", patch.unwrap_or(Patch::Json(Vec::new()))).await?;
    }
    if is_changed {
        cluster.report(Action::Restored, live.reference(), Some(was.to_string()));
    }
    Ok(())
}

/// Puts the values back, and takes each off the record. Workloads come first: a webhook that is
/// armed again while its server is still stopped could block them.
pub async fn restore(cluster: &Cluster, store: &Store, replaced: &[Replaced]) -> Outcome {
    let (webhooks, workloads): (Vec<_>, Vec<_>) =
        replaced.iter().partition(|entry| matches!(entry.was, PreviousValue::FailurePolicies(_)));
    let restore = async |entry: &Replaced| {
        cluster.retry(async || put_back(cluster, entry).await).await?;
        let forget = async || store.try_update(|record| record.replaced.retain(|other| other != entry)).await;
        cluster.retry(forget).await?;
        Ok(())
    };
    let mut outcomes: Vec<Outcome> = join_all(workloads.into_iter().map(restore)).await;
    outcomes.extend(join_all(webhooks.into_iter().map(restore)).await);
    Failure::gather(outcomes)
}
