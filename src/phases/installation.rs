//! Leaves and reads the evidence of how far a release has come.
//!
//! Only Helm knows whether an install has finished, and only after the last hook. So the install
//! hook leaves a marker, and the chart has a last hook of that name, for which Helm deletes it.

use futures::future::try_join_all;
use serde_json::json;

use super::Context;
use crate::{
    cluster::{ErrorKind, Kind, Object, Query, Result},
    kubernetes::metadata,
    plan::{known, names::HELM_HOOK},
    record::{Installed, Record},
    safety::installation::{self, FINISHED_BEFORE_KEY, Installation},
};

const ABOUT: &str = "Helm deletes this ConfigMap once an install, an upgrade or a rollback has finished.";

/// `account` names the install hook's ServiceAccount, for a release that has got no further.
pub async fn read(cx: &Context, plan: Option<&Object>, account: Option<&str>) -> Result<Installation> {
    let Context { cluster, store, .. } = cx;
    let mut found = Installation { plan: plan.cloned(), ..Installation::default() };
    let Some(plan) = plan else {
        if let Some(name) = account {
            found.account = permitted(store.neighbour("serviceaccounts", name).await)?.flatten();
        }
        return Ok(found);
    };
    if installation::is_tracked(plan)
        && let Some(marker) = permitted(store.neighbour(known::CONFIG_MAPS, &cx.plan.marker_name()).await)?
    {
        found.marker = marker;
        found.installed = store.config_map().await?.and_then(|record| Record::of(&record).ok()?.installed);
    }
    if installation::has_a_known_installer(plan) {
        let list = async |resource| {
            permitted(cluster.collect(&Query::all(Kind::known(resource), Some(&cx.plan.namespace))).await)
        };
        let lists = try_join_all(known::WITH_ROLLOUTS.map(list)).await?;
        found.workloads = lists.into_iter().flatten().flatten().collect();
    }
    Ok(found)
}

/// `None` where there is no right to look.
fn permitted<T>(answer: Result<T>) -> Result<Option<T>> {
    match answer {
        Err(error) if error.kind == ErrorKind::Forbidden => Ok(None),
        answer => answer.map(Some),
    }
}

/// Notes that the Job `job` has begun to install the release of `plan`, if it is the hook.
pub async fn note_install(cx: &Context, plan: &Object, job: &str) -> Result<()> {
    match try_note_install(cx, plan, job).await {
        Err(error) if error.kind == ErrorKind::Forbidden => {
            let effect = "Without that right, the teardown leaves whatever is older than this release";
            cx.reporter().warn(format!("{error}. {effect}"));
            Ok(())
        }
        outcome => outcome,
    }
}

async fn try_note_install(cx: &Context, plan: &Object, job: &str) -> Result<()> {
    let Context { cluster, store, launch, .. } = cx;
    if !installation::is_tracked(plan)
        || store.neighbour(known::JOBS, job).await?.is_none_or(|job| job.annotation(HELM_HOOK).is_none())
    {
        return Ok(());
    }
    let found = read(cx, Some(plan), None).await?;
    if !found.marker.as_ref().is_some_and(|marker| metadata::is_owned_by(marker, plan)) {
        if let Some(stale) = &found.marker {
            cluster.delete(stale).await?;
        }
        let metadata = store.new_metadata(cx.plan.marker_name(), "unfinished").await?;
        let data = json!({"about": ABOUT, FINISHED_BEFORE_KEY: found.has_ever_finished().to_string()});
        let marker = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
        cluster.create(&cluster.builtin(known::CONFIG_MAPS).await?, marker).await?;
    }
    let installed = Installed {
        config_map: plan.uid().into(),
        revision: launch.revision.clone(),
        workloads: found.workloads_to_remember(),
    };
    store.update(|record| record.installed = Some(installed.clone())).await.map(drop)
}
