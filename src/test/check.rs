//! Finds out what the run would create, and refuses if any of it is there already. It changes nothing.

use std::collections::BTreeSet;

use super::{names::Names, samples::Samples, words};
use crate::{
    cluster::{Cluster, Kind, Object, crd::Crd},
    helm::{
        history::History,
        manifest::Rendered,
        upgrade::{HelmUpgrade, Rendering},
    },
    inventory::snapshot::Snapshot,
    plan::{Plan, PlanOrigin, Resource, known, names::PLAN_LABEL},
    report::{Exit, Failure, ObjectRef, Outcome},
    rules,
    upgrade::crds_of_plans,
};

/// One version of the chart, as Helm would install it.
pub struct Version<'a> {
    pub helm: &'a HelmUpgrade<'a>,
    pub rendering: Rendering,
    /// Its bookend plans.
    pub plans: Vec<Plan>,
}

/// The plan that a hook's Job is handed. One that is invalid fails that Job, which then says why.
fn plan_of(job: &Rendered) -> Option<Plan> {
    let value = job.value();
    value["metadata"]["labels"].get(PLAN_LABEL)?;
    let variables = value.pointer("/spec/template/spec/containers/0/env")?.as_array()?;
    let text = variables.iter().find(|variable| variable["name"] == "BOOKEND_PLAN")?["value"].as_str()?;
    let mut plan =
        rules::parse(text.replace("$$", "$").as_bytes(), PlanOrigin { label: "the plan", name: None }).ok()?;
    if plan.namespace.is_empty() {
        plan.namespace.clone_from(&job.namespace);
    }
    Some(plan)
}

/// `None` for a kind that is not served yet, of which no object can be in the way.
async fn locate(cluster: &Cluster, kind: &Kind, namespace: &str, name: &str) -> Outcome<Option<ObjectRef>> {
    Ok(cluster.api(kind).await?.map(|api| ObjectRef {
        resource: api.resource.clone(),
        namespace: api.namespace(Some(namespace)).map(str::to_owned),
        name: name.to_owned(),
    }))
}

impl<'a> Version<'a> {
    /// With a `history` it is rendered as an upgrade.
    pub async fn render(helm: &'a HelmUpgrade<'a>, history: Option<&History>) -> Outcome<Self> {
        let rendering = helm.render(history, helm.cluster.default_namespace()).await?;
        let plans = rendering.delete_hooks.iter().filter(|it| it.is("batch", "Job")).filter_map(plan_of).collect();
        Ok(Self { helm, rendering, plans })
    }

    fn objects(&self) -> impl Iterator<Item = &Rendered> {
        self.rendering.all().chain(&self.rendering.delete_hooks).chain(&self.rendering.crds_folder)
    }

    /// Whether one of its CRDs serves `kind`, at that very version.
    pub fn serves(&self, kind: &Kind) -> bool {
        self.objects().filter(|object| object.is_crd()).any(|object| {
            let value = object.value();
            Crd(&value).served().any(|version| Crd(&value).kind_at(version) == *kind)
        })
    }

    /// Its workloads and Jobs, as they are rendered.
    pub async fn workloads(&self, cluster: &Cluster) -> Outcome<Vec<Object>> {
        let mut workloads = Vec::new();
        for object in self.objects() {
            let resource = Resource::guess(object.group(), &object.kind);
            if resource.is_one_of(&known::WITH_ROLLOUTS) || resource == known::JOBS {
                workloads.push(Object { api: cluster.builtin(resource.as_str()).await?, value: object.value() });
            }
        }
        Ok(workloads)
    }

    /// The claims in `first` that one of its StatefulSets would take for its own.
    fn older_claims(&self, first: &Snapshot) -> Vec<ObjectRef> {
        let mut found = Vec::new();
        for set in self.objects().filter(|object| object.is("apps", "StatefulSet")) {
            for template in set.value()["spec"]["volumeClaimTemplates"].as_array().into_iter().flatten() {
                let prefix = format!("{}-{}-", template["metadata"]["name"].as_str().unwrap_or_default(), set.name);
                let is_its = |name: &str| name.strip_prefix(&prefix).is_some_and(|rest| rest.parse::<u32>().is_ok());
                let claims = first.of_resource(known::CLAIMS).filter(|it| it.namespace() == Some(&set.namespace));
                found.extend(claims.filter(|claim| is_its(&claim.name)).map(|claim| claim.reference()));
            }
        }
        found
    }

    /// Its templates, hooks and CRDs, and what its plans create.
    pub async fn claims(&self, cluster: &Cluster, first: &Snapshot) -> Outcome<BTreeSet<ObjectRef>> {
        let crds = crds_of_plans(cluster, self.helm.name, &self.rendering);
        let mut claims: BTreeSet<_> = crds.iter().map(|name| Crd::named(name)).collect();
        claims.extend(self.older_claims(first));
        for object in self.objects() {
            claims.extend(locate(cluster, &object.exact_kind(), &object.namespace, &object.name).await?);
        }
        for plan in &self.plans {
            for object in plan.defaults.iter().map(|default| &default.object) {
                let namespace = object.namespace().unwrap_or(&plan.namespace);
                claims.extend(locate(cluster, &Kind::of(object), namespace, object.name()).await?);
            }
        }
        Ok(claims)
    }
}

pub async fn refuse_what_is_taken(
    cluster: &Cluster,
    first: &Snapshot,
    names: &Names,
    claims: &BTreeSet<ObjectRef>,
    samples: &Samples,
) -> Outcome {
    let namespace =
        ObjectRef { resource: Resource::known(known::NAMESPACES), namespace: None, name: names.namespace.clone() };
    let mut wanted = vec![(namespace, "the namespace to create")];
    wanted.extend(claims.iter().map(|claim| (claim.clone(), words::CHARTS)));
    for sample in &samples.0 {
        let (namespace, name) = (sample.namespace().unwrap_or(&names.namespace), sample.name().unwrap_or_default());
        wanted.extend(locate(cluster, &sample.kind(), namespace, name).await?.map(|it| (it, words::SAMPLE)));
    }

    let mut unreadable = Failure::none(Exit::NoAccess);
    for unknown in &first.unknown {
        if unknown.forbidden || wanted.iter().any(|(object, _)| unknown.covers(object.resource.as_str())) {
            unreadable.push(words::unreadable(&unknown.resource, &unknown.reason));
        }
    }
    unreadable.into_outcome()?;
    refuse_any_in(first, wanted)
}

/// Each of `wanted` comes with what it is.
pub fn refuse_any_in(first: &Snapshot, wanted: Vec<(ObjectRef, &str)>) -> Outcome {
    let mut taken = Failure::none(Exit::Refused);
    for (object, what) in wanted {
        if let Some(live) = first.get(object.resource.as_str(), object.namespace.as_deref(), &object.name) {
            taken.push(words::taken(object, what, live.traits.release.as_deref()));
        }
    }
    taken.into_outcome()
}
