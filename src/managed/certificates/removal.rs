//! The Secrets that a teardown deletes.

use super::secret::{Ownership, Secret};
use crate::{
    cluster::{Cluster, Kind, Object, Result},
    plan::{Certificate, Plan, known},
    report::{Action, Exit, Failure, Outcome, Problem},
};

/// The Secret of `entry`, if it is the plan's own and no user has asked to keep it.
async fn removable(cluster: &Cluster, plan: &Plan, entry: &Certificate) -> Result<Option<Object>> {
    let secret = cluster.get(&Kind::known(known::SECRETS), Some(&plan.namespace), &entry.secret).await?;
    Ok(secret.filter(|secret| {
        let is_own = Secret::new(secret, plan, entry).ownership() == Ownership::Own;
        if !is_own || secret.is_kept() {
            let why = if is_own { "it is marked to be kept" } else { "its certificate is not this plan's" };
            cluster.reporter().note(format!("{} stays: {why}", secret.reference()));
        }
        is_own && !secret.is_kept()
    }))
}

/// Deletes the plan's own Secrets. A dry run only says so.
pub async fn remove(cluster: &Cluster, plan: &Plan) -> Outcome {
    for entry in &plan.certificates {
        let delete = async || {
            if let Some(secret) = removable(cluster, plan, entry).await?.filter(|secret| !secret.is_deleting()) {
                cluster.delete(&secret).await?;
                cluster.report(Action::Deleted, secret.reference(), None);
            }
            Ok(())
        };
        cluster.retry(delete).await?;
    }
    Ok(())
}

/// Fails with each Secret that [`remove`] would delete.
pub async fn verify(cluster: &Cluster, plan: &Plan) -> Outcome {
    let mut left = Failure::none(Exit::NotDone);
    for entry in &plan.certificates {
        if let Some(secret) = cluster.retry(async || removable(cluster, plan, entry).await).await? {
            left.push(Problem::about(secret.reference(), "is still there"));
        }
    }
    left.into_outcome()
}
