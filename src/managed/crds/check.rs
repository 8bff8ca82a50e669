//! Refuses a change of a CRD if a stored object would be the worse for it.

use serde_json::json;

use super::{
    decision::{self, CrdDecision},
    lineage::{self, CrdRelease},
    overwrite, update,
};
use crate::{
    cluster::{Cluster, Object, crd::Crd},
    engine::pruning::{self, Audience, Forecast},
    report::{Exit, Failure, Outcome, Problem},
};

#[derive(Clone, Copy)]
pub struct Check<'a> {
    pub audience: Audience,
    /// The one that the CRD comes from.
    pub release: Option<&'a CrdRelease>,
    pub is_rollback: bool,
    /// Whether the objects are about to be migrated to the present storage version.
    pub is_migrating: bool,
    pub forecast: Forecast<'a>,
}

fn refuse(crd: Crd<'_>, problem: Problem) -> Failure {
    Failure::new(Exit::Refused, Problem { object: Some(crd.reference()), ..problem })
}

impl<'a> Check<'a> {
    /// For an upgrade that a user runs, where nothing is about to happen to the objects.
    pub fn for_user() -> Self {
        Self { audience: Audience::User, release: None, is_rollback: false, is_migrating: false, forecast: &Some }
    }

    /// For turning `live` into `new`, whoever does that.
    pub async fn change(&self, cluster: &Cluster, live: Crd<'_>, new: Crd<'_>) -> Outcome {
        if let Some(problem) = update::refusal(live, new, self.is_migrating) {
            return Err(refuse(live, problem));
        }
        let mut migrated = self.is_migrating.then(|| live.0.clone());
        if let Some(migrated) = &mut migrated {
            json_patch::merge(migrated, &json!({"status": {"storedVersions": [live.storage()]}}));
        }
        let old = migrated.as_ref().map_or(live, Crd);
        pruning::check_change_for(self.audience, cluster, old, new, self.forecast).await
    }

    pub(super) async fn decision(
        &self,
        cluster: &Cluster,
        live: &Object,
        wanted: Crd<'_>,
        decision: &CrdDecision,
    ) -> Outcome {
        let old = Crd(&live.value);
        if lineage::is_changed(old) && !self.is_rollback {
            let left = json!({"metadata": wanted.0["metadata"], "spec": old.0["spec"]});
            let new = if let CrdDecision::Leave { .. } = decision { Crd(&left) } else { wanted };
            overwrite::check(cluster, old, new, decision::overwritten_release(old, wanted, self.release)).await?;
        }
        let CrdDecision::Update { new: Some(new), conversion } = decision else { return Ok(()) };
        // The way on names the version that the file stores, which `new` may have put off.
        if let Some(problem) = update::refusal(old, wanted, self.is_migrating) {
            return Err(refuse(old, problem));
        }
        self.change(cluster, old, Crd(new)).await?;
        if conversion.is_some()
            && wanted.storage() != old.storage()
            && let Err(error) = pruning::has_objects(cluster, old).await
        {
            let message = format!("would be stored through a conversion webhook that cannot be tried: {error}");
            return Err(refuse(old, Problem::new(message).advise(pruning::way_to_look(old, error)?)));
        }
        Ok(())
    }
}
