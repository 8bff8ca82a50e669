//! What an uninstall has decided. It is stored before Helm runs, since Helm removes the evidence.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::words;
use crate::{
    cluster::{Cluster, Kind, Object, Result},
    helm::release::Release,
    plan::{Plan, known, names},
    report::{ObjectRef, Outcome},
};

const KEY: &str = "uninstall.json";
pub const VERSION: u64 = 1;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Journal {
    pub version: u64,
    /// When the release was last installed, upgraded or rolled back.
    pub deployed: Option<Timestamp>,
    /// How many of its workloads, Services, accounts and bindings were there. With fewer, Helm has begun.
    pub witnesses: usize,
    /// The plan for after Helm's part, as YAML. It has the stages of a purge too.
    pub plan: String,
    /// The data that is kept from the garbage collector.
    pub anchored: BTreeSet<ObjectRef>,
    /// The CRDs that the release converts.
    pub converted: Vec<String>,
    /// The webhook configurations and APIServices that call the release, and may outlast it.
    pub callers: Vec<ObjectRef>,
    pub doubtful: Vec<Doubtful>,
    /// Some of the users' objects that were being deleted already.
    pub terminating: Vec<ObjectRef>,
    /// What is likely to be the release's, and is left.
    pub proposals: Vec<Proposal>,
    /// What `--purge` would take, in words.
    pub purged: Vec<String>,
    /// Whether the last run had that flag. It is for the command that `why` offers.
    pub purge: bool,
}

/// A finalizer that is likely to be the operator's, and is left.
#[derive(Deserialize, Serialize)]
pub struct Doubtful {
    pub resource: String,
    pub finalizer: String,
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
    /// A fresh look beats an `earlier` one, unless Helm has since deleted a part of what that one saw.
    pub fn in_view_of(self, earlier: Option<Self>, release: &Release) -> Self {
        let Some(earlier) = earlier else { return self };
        let has_begun = release.info.is_uninstalling() || release.info.is_uninstalled();
        if has_begun && earlier.deployed == self.deployed && self.witnesses < earlier.witnesses {
            Self { purge: self.purge, ..earlier }
        } else {
            Self { anchored: earlier.anchored, ..self }
        }
    }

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

#[cfg(test)]
mod tests {
    use super::*;

    const VERSION_1: &str = include_str!("../../tests/fixtures/journal-v1.json");

    fn first() -> Journal {
        serde_json::from_str(VERSION_1).unwrap()
    }

    #[test]
    fn version_1_opens_whole() {
        assert_eq!(json!(first()), serde_json::from_str::<serde_json::Value>(VERSION_1).unwrap());
        assert_eq!(Plan::example(&first().plan).teardown.stages.len(), 7);
    }

    #[test]
    fn an_earlier_look_counts_only_once_helm_has_deleted_a_part_of_the_same_deployment() {
        for (status, is_same, witnesses, expected) in [
            ("uninstalling", true, 2, true),
            ("uninstalled", true, 0, true),
            ("uninstalling", true, 3, false),
            ("uninstalling", false, 2, false),
            ("deployed", true, 2, false),
        ] {
            let mut release = Release::default();
            release.info.status = status.into();
            let deployed = first().deployed.filter(|_| is_same);
            let fresh = Journal { plan: String::new(), deployed, witnesses, anchored: BTreeSet::new(), ..first() };
            let chosen = fresh.in_view_of(Some(first()), &release);
            assert_eq!(
                (!chosen.plan.is_empty(), chosen.anchored.len()),
                (expected, 1),
                "{status} {is_same} {witnesses}"
            );
        }
    }
}
