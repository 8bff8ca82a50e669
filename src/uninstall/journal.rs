//! What an uninstall has decided. It is stored before Helm runs, since Helm removes the evidence.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::words;
use crate::{
    cluster::{Cluster, Kind, Object, Result},
    helm::release::Shipped,
    plan::{Plan, known, names},
    report::Outcome,
};

const KEY: &str = "uninstall.json";
pub const VERSION: u64 = 1;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Journal {
    pub version: u64,
    pub purge: bool,
    /// The templates that Helm is told to leave.
    pub kept: BTreeSet<Shipped>,
    /// The plan for after Helm's part, as YAML.
    pub plan: String,
    /// What stays, and why.
    pub notes: Vec<String>,
    /// What is likely to be the release's, and is left.
    pub proposals: Vec<Proposal>,
}

#[derive(Deserialize, Serialize)]
pub struct Proposal {
    pub why: String,
    pub resource: String,
    pub namespace: Option<String>,
    pub names: Vec<String>,
}

fn name(release: &str) -> String {
    format!("{release}-bookend-uninstall")
}

async fn config_map(cluster: &Cluster, release: &str) -> Result<Option<Object>> {
    cluster.get(&Kind::known(known::CONFIG_MAPS), Some(cluster.default_namespace()), &name(release)).await
}

impl Journal {
    pub async fn read(cluster: &Cluster, release: &str) -> Outcome<Option<Self>> {
        let Some(stored) = config_map(cluster, release).await? else { return Ok(None) };
        let text = stored.value.get("data").and_then(|data| data.get(KEY)?.as_str()).unwrap_or_default();
        let journal = serde_json::from_str::<Self>(text).ok().filter(|journal| journal.version == VERSION);
        journal.map(Some).ok_or_else(|| words::unreadable_journal(stored.reference()))
    }

    /// With the labels of `plan`, it does not count as something that its namespace holds.
    pub async fn write(&self, cluster: &Cluster, release: &str, plan: &Plan) -> Result<()> {
        let labels: serde_json::Value = plan.labels().into_iter().chain([(names::ROLE_LABEL, "uninstall")]).collect();
        let metadata = json!({"name": name(release), "namespace": cluster.default_namespace(), "labels": labels});
        let data = json!({KEY: json!(self).to_string()});
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
        let api = cluster.builtin(known::CONFIG_MAPS).await?;
        match config_map(cluster, release).await? {
            Some(stored) => cluster.apply(&api, &stored, object).await.map(drop),
            None => cluster.create(&api, object).await.map(drop),
        }
    }

    pub async fn remove(cluster: &Cluster, release: &str) -> Result<()> {
        match config_map(cluster, release).await? {
            Some(stored) => cluster.delete(&stored).await,
            None => Ok(()),
        }
    }
}
