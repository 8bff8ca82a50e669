//! Leaves the ConfigMap by which the teardown can recognise Helm under any name.
//!
//! The chart has a pre-delete hook of the same name, so Helm deletes this one to make room for it.
//! A tool that does not know hooks never does.

use serde_json::json;

use crate::{
    cluster::{Kind, Object, Result},
    lifecycle::Context,
    plan::{known, names::HELM_RELEASE_ANNOTATION},
    safety::proof::WITNESS_KEY,
};

const ABOUT: &str = "Helm replaces this ConfigMap when it uninstalls the release, which tells bookend that it does.";

/// Without a witness the teardown has other evidence for most cases, so a failure is a warning.
pub async fn leave(cx: &Context, plan_config_map: &Object) {
    if plan_config_map.annotation(HELM_RELEASE_ANNOTATION).is_some()
        && let Err(error) = try_leave(cx).await
    {
        cx.reporter().warn(format!(
            "{error}. Without get, create and patch on it, a Helm of another name than the one that installed \
             this release may not be recognised at uninstall"
        ));
    }
}

async fn try_leave(cx: &Context) -> Result<()> {
    let (name, api) = (cx.plan.witness_name(), cx.cluster.builtin(known::CONFIG_MAPS).await?);
    let live = cx.cluster.get(&Kind::known(known::CONFIG_MAPS), Some(&cx.plan.namespace), &name).await?;
    let metadata = cx.new_metadata(name, "witness").await?;
    let wanted = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {WITNESS_KEY: ABOUT}});
    let witness = match live {
        Some(live) => cx.cluster.apply(&api, &live, wanted).await?,
        None => cx.cluster.create(&api, wanted).await?,
    };
    cx.record().update(|record| record.witness = Some(witness.uid().to_owned())).await.map(drop)
}
