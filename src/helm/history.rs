//! The two revisions that Helm goes by in an upgrade: the latest, and the one that it compares with.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    records::{self, Revision},
    release::{self, Release},
};
use crate::{
    cluster::{Cluster, Kind, Object, Query},
    plan::{Labels, known},
    report::{Exit, Failure, Outcome, Problem},
};

/// It is serialized with no more than a rendering needs. Has no `Debug`, since it has the values.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct StoredRevision {
    name: String,
    /// The one that it is installed to.
    pub namespace: String,
    pub version: u64,
    pub info: Status,
    chart: StoredChart,
    config: Value,
    apply_method: String,
    #[serde(skip_serializing)]
    pub manifest: String,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Status {
    pub status: String,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
struct StoredChart {
    metadata: Value,
    values: Value,
}

impl StoredRevision {
    pub fn is_pending(&self) -> bool {
        self.info.status.starts_with("pending")
    }

    pub fn is_deployed(&self) -> bool {
        self.info.status == "deployed"
    }

    pub fn is_applied_on_the_server(&self) -> bool {
        self.apply_method == "ssa"
    }

    /// The chart's name and version.
    pub fn chart(&self) -> (&str, &str) {
        let text = |key: &str| self.chart.metadata[key].as_str().unwrap_or_default();
        (text("name"), text("version"))
    }
}

pub struct History {
    pub latest: StoredRevision,
    /// The last one that is deployed, where that is not the latest.
    deployed: Option<StoredRevision>,
    /// The latest one's, as metadata alone.
    pub record: Object,
    /// The same for [`Self::current`].
    pub current_record: Object,
}

async fn open(cluster: &Cluster, revision: &Revision) -> Outcome<StoredRevision> {
    let fail = |why: &str| Failure::new(Exit::NotDone, Problem::about(revision.record.reference(), why));
    let record = cluster.refresh(&revision.record).await?.ok_or_else(|| fail("it has just been deleted"))?;
    release::open(&record).map_err(fail)
}

impl History {
    /// `None` where no such release is stored in `namespace`.
    pub async fn read(cluster: &Cluster, name: &str, namespace: &str) -> Outcome<Option<Self>> {
        let mut revisions = records::revisions(cluster, name, Some(namespace)).await?;
        revisions.sort_by_key(|revision| revision.number);
        let Some(newest) = revisions.pop() else { return Ok(None) };
        let latest = open(cluster, &newest).await?;
        let (deployed, current) = match revisions.iter().rfind(|it| it.record.label("status") == Some("deployed")) {
            Some(revision) if !latest.is_deployed() => (Some(open(cluster, revision).await?), revision),
            _ => (None, &newest),
        };
        Ok(Some(Self { latest, deployed, current_record: current.record.clone(), record: newest.record }))
    }

    /// The revision whose manifest Helm takes for the present one, and whose values it reuses.
    pub fn current(&self) -> &StoredRevision {
        self.deployed.as_ref().unwrap_or(&self.latest)
    }

    pub fn is_uninstalled(&self) -> bool {
        self.latest.info.status == "uninstalled"
    }

    pub fn storage_namespace(&self) -> &str {
        self.record.namespace().unwrap_or_default()
    }

    /// The `HELM_DRIVER` that has the records.
    pub fn driver(&self) -> &'static str {
        if self.record.api.resource == known::SECRETS { "secret" } else { "configmap" }
    }

    /// As much of the release as says where it is.
    pub fn release(&self) -> Release {
        Release {
            name: self.latest.name.clone(),
            namespace: self.latest.namespace.clone(),
            storage_namespace: self.storage_namespace().to_owned(),
            ..Release::default()
        }
    }

    /// The revisions as they will be once the release is unlocked, without their manifests.
    pub fn unlocked(&self) -> Vec<Value> {
        let unlock = |revision: &StoredRevision| {
            let mut value = serde_json::to_value(revision).unwrap_or_default();
            if revision.is_pending() {
                json_patch::merge(&mut value, &serde_json::json!({"info": {"status": "failed"}}));
            }
            value
        };
        self.deployed.iter().chain([&self.latest]).map(unlock).collect()
    }
}

/// Another release that has a later version of this chart, as far as this user can see, in words.
pub async fn later_installation(cluster: &Cluster, own: (&str, &str), chart: (&str, &str)) -> Option<String> {
    let parse = |version: &str| semver::Version::parse(version.trim_start_matches('v')).ok();
    let ours = parse(chart.1)?;
    let note = |found: &mut Option<String>, record: Object| {
        let Ok(other) = release::open::<StoredRevision>(&record) else { return };
        let (name, version) = other.chart();
        let is_later = name == chart.0 && parse(version).is_some_and(|theirs| theirs.cmp_precedence(&ours).is_gt());
        if is_later && (&*other.namespace, &*other.name) != own {
            *found = Some(format!("the release {} in {} has {name} {version}", other.name, other.namespace));
        }
    };
    for driver in [known::SECRETS, known::CONFIG_MAPS] {
        let labels = Labels::equal_to([("owner", "helm"), ("status", "deployed")]);
        let query = Query { labels, ..Query::all(Kind::known(driver), None).whole() };
        if let Ok(Some(found)) = cluster.fold(&query, note).await {
            return Some(found);
        }
    }
    None
}
