//! Creating and updating an object that a plan writes down: what defaults and dependents share.

use std::rc::Rc;

use serde_json::{Value, json};

use crate::{
    cluster::{Api, Cluster, Error, ErrorKind, FIELD_MANAGER, Kind, Object, Patch, Result, crd::Crd, owners},
    engine::pruning,
    kubernetes::managed_fields::{self, Write},
    plan::{Manifest, Plan, contains, differs_in, known, names},
};

/// A digest of the fields last applied. It reveals a field that the plan has since dropped.
const APPLIED_ANNOTATION: &str = "bookend.dev/applied";

#[derive(PartialEq, Eq)]
pub enum Maker {
    ThisPlan,
    AnotherPlan,
    Unknown,
}

/// Going by its labels.
pub fn maker(plan: &Plan, object: &Object) -> Maker {
    if plan.has_labelled(&object.value) {
        Maker::ThisPlan
    } else if object.label(names::PLAN_LABEL).is_some() && object.label(names::PLAN_NAMESPACE_LABEL).is_some() {
        Maker::AnotherPlan
    } else {
        Maker::Unknown
    }
}

/// A manifest, placed in a cluster that serves it.
pub struct Wanted {
    pub api: Rc<Api>,
    pub namespace: Option<String>,
    pub name: String,
    value: Value,
}

impl Wanted {
    /// `None` where the kind is not served at the manifest's version.
    pub async fn place(cluster: &Cluster, plan: &Plan, manifest: &Manifest) -> Result<Option<Self>> {
        let kind = Kind::of(manifest);
        let api = cluster.api(&kind).await?;
        let Some(api) = api.filter(|api| api.api_version == manifest.api_version() && api.offers("create")) else {
            cluster.forget(&kind);
            return Ok(None);
        };
        let namespace = api.namespace(manifest.namespace().or(Some(&plan.namespace))).map(str::to_owned);
        let mut wanted = Self { api, namespace, name: manifest.name().to_owned(), value: manifest.value().clone() };
        let labels: Value = plan.labels().into_iter().collect();
        let annotations = json!({APPLIED_ANNOTATION: names::digest(&manifest.value().to_string())});
        wanted.stamp(json!({"namespace": wanted.namespace, "labels": labels, "annotations": annotations}));
        Ok(Some(wanted))
    }

    /// Merges `metadata` in. It wins over whatever the manifest says.
    pub fn stamp(&mut self, metadata: Value) {
        json_patch::merge(&mut self.value, &json!({"metadata": metadata}));
    }

    pub fn reference(&self) -> crate::report::ObjectRef {
        self.api.reference(self.namespace.as_deref(), &self.name)
    }

    pub async fn live(&self, cluster: &Cluster) -> Result<Option<Object>> {
        cluster.get(&self.api.exact_kind(), self.namespace.as_deref(), &self.name).await
    }

    pub fn is_met_by(&self, live: &Object) -> bool {
        contains(&live.value, &self.value)
    }

    /// Whether `live` was last given the same manifest, whatever else was stamped on it.
    pub fn was_applied_to(&self, live: &Object) -> bool {
        live.annotation(APPLIED_ANNOTATION) == self.value["metadata"]["annotations"][APPLIED_ANNOTATION].as_str()
    }

    pub async fn create(&self, cluster: &Cluster) -> Result<Object> {
        cluster.create(&self.api, self.value.clone()).await
    }

    /// Fails if admission would refuse to create it, were its name free.
    pub async fn try_create(&self, cluster: &Cluster) -> Result<()> {
        cluster.try_create(&self.api, &self.value).await
    }

    /// For a CRD: fails if the apply would take fields from its objects.
    async fn check_pruning(&self, cluster: &Cluster, live: &Object) -> Result<()> {
        let applied = cluster.dry_run().apply(&self.api, live, self.value.clone()).await?;
        pruning::check_change(cluster, Crd(&live.value), Crd(&applied.value), &Some).await.map_err(|failure| {
            let advice = failure.problems.first().and_then(|problem| problem.advice.as_deref()).unwrap_or_default();
            Error::new(ErrorKind::Invalid, format!("update {}", live.reference()), format!("{failure}. {advice}"))
        })
    }

    /// The updated object, or `None` if that changed nothing.
    pub async fn apply(&self, cluster: &Cluster, live: &Object) -> Result<Option<Object>> {
        if self.is_met_by(live) {
            return Ok(None);
        }
        // Whoever wrote the object before bookend did would keep the fields that the plan has dropped.
        let ours = managed_fields::history(live, &[]).into_iter().rfind(|write| write.manager() == FIELD_MANAGER);
        let gives_way = |entry: &Value| {
            let theirs = Write::of(entry);
            !theirs.is_apply() || ours.is_some_and(|ours| theirs.time() <= ours.time())
        };
        if let Some(entries) = owners::unshared(live, gives_way) {
            cluster.patch(live, "update", Patch::owners(entries)).await?;
        }
        if self.api.resource == known::CRDS {
            self.check_pruning(cluster, live).await?;
        }
        // The server may have rewritten a value, as 0.5 to 500m. Then this apply is a no-op.
        let applied = cluster.apply(&self.api, live, self.value.clone()).await?;
        Ok(Some(applied).filter(|applied| differs_in(&self.value, &live.value, &applied.value)))
    }
}
