//! Leaves the ConfigMap by which the teardown can recognise Helm under any name.
//!
//! The chart has a pre-delete hook of the same name, so Helm deletes this one to make room for it.
//! A tool that does not know hooks never does.

use serde_json::json;

use crate::{
    cluster::{Cluster, Object, Result},
    plan::{Plan, known, names::HELM_RELEASE_ANNOTATION},
    record::Store,
    safety::proof::WITNESS_KEY,
};

const ABOUT: &str = "Helm replaces this ConfigMap when it uninstalls the release, which tells bookend that it does.";

/// Without a witness the teardown has other evidence for most cases, so a failure is a warning.
pub async fn leave(cluster: &Cluster, store: &Store, plan: &Plan, plan_config_map: &Object) {
    if plan_config_map.annotation(HELM_RELEASE_ANNOTATION).is_some()
        && let Err(error) = try_leave(cluster, store, plan).await
    {
        cluster.reporter().warn(format!(
            "{error}. Without get, create and patch on it, a Helm of another name than the one that installed \
             this release may not be recognised at uninstall"
        ));
    }
}

async fn try_leave(cluster: &Cluster, store: &Store, plan: &Plan) -> Result<()> {
    let name = plan.witness_name();
    let api = cluster.builtin(known::CONFIG_MAPS).await?;
    let live = store.neighbour(known::CONFIG_MAPS, &name).await?;
    let metadata = store.new_metadata(name, "witness").await?;
    let wanted = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {WITNESS_KEY: ABOUT}});
    let witness = match live {
        Some(live) => cluster.apply(&api, &live, wanted).await?,
        None => cluster.create(&api, wanted).await?,
    };
    store.update(|record| record.witness = Some(witness.uid().to_owned())).await.map(drop)
}
