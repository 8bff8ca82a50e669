//! `lastInstallation`: whether another installation of the operator is in the cluster.

use super::argo_cd;
use crate::{
    cluster::{Cluster, Kind, Object, Query, Result},
    plan::{LastInstallation, Plan, Selector, Stage, Verb, known, names::INSTANCE_LABEL},
    record::Store,
};

/// What tells this installation's workloads from those of another.
struct Own<'a> {
    plan: &'a Plan,
    /// The plan's, which the same installer has marked.
    config_map: Option<&'a Object>,
    release: Option<&'a str>,
}

impl Own<'_> {
    /// The selectors by which the teardown ends `workload`, whoever else is there.
    fn ending(&self, workload: &Object) -> impl Iterator<Item = &Selector> {
        let stages = self.plan.teardown.stages.iter().filter(|it| it.last_installation == LastInstallation::No);
        let ending = stages.filter(|stage| matches!(stage.verb(), Verb::Stop | Verb::Delete));
        ending
            .flat_map(Stage::selectors)
            .filter(|it| it.resource == workload.api.resource && it.matches(&workload.value, &self.plan.namespace))
    }

    fn has(&self, workload: &Object) -> bool {
        let namespace = self.plan.namespace.as_str();
        let ours = self.config_map.and_then(Object::helm_release).or(self.release.map(|name| (name, namespace)));
        if let Some((ours, theirs)) = ours.zip(workload.helm_release()) {
            // A companion's operator is of another release. A label may fit a second one too, but a name cannot.
            return ours == theirs || self.ending(workload).any(|selector| !selector.names.is_empty());
        }
        let application = self.config_map.and_then(argo_cd::application);
        let is_marked = (application.is_some() && application == argo_cd::application(workload))
            || (self.release.is_some() && self.release == workload.label(INSTANCE_LABEL));
        (is_marked && workload.namespace() == Some(namespace)) || self.ending(workload).next().is_some()
    }

    /// Whether `stage` has to leave its objects to the installation of `workload`.
    fn shares_with(&self, stage: &Stage, workload: &Object) -> bool {
        let mut near = stage.selectors().iter().flat_map(|selector| &selector.namespaces).chain([&self.plan.namespace]);
        let is_near = near.any(|namespace| workload.namespace() == Some(namespace));
        (is_near || stage.last_installation == LastInstallation::InCluster) && !self.has(workload)
    }
}

/// Why the `lastInstallation` of `stage` skips it, if it does.
pub async fn reason_to_skip(
    cluster: &Cluster,
    store: &Store,
    plan: &Plan,
    release: Option<&str>,
    stage: &Stage,
) -> Result<Option<String>> {
    let mut workloads = Vec::new();
    for query in stage.installations.iter().flat_map(|selector| Query::covering(selector, &plan.namespace)) {
        // A stage's `where` may ask for any field.
        let query = query.whole().proving_absence();
        workloads.extend(cluster.retry(async || cluster.collect(&query).await).await?);
    }
    // Two installations that go with one namespace must not each leave the work to the other.
    let is_near = |workload: &Object| workload.namespace() == Some(&plan.namespace);
    if workloads.iter().any(is_near)
        && let Ok(Some(namespace)) = cluster.get(&Kind::known(known::NAMESPACES), None, &plan.namespace).await
        && namespace.is_deleting()
    {
        workloads.retain(|workload| !is_near(workload));
    }
    if workloads.is_empty() {
        return Ok(None);
    }
    let config_map = cluster.retry(async || store.on(cluster).plan_config_map().await).await?;
    let own = Own { plan, config_map: config_map.as_ref(), release };
    let other = workloads.iter().find(|workload| own.shares_with(stage, workload));
    Ok(other.map(|workload| format!("another installation is there: {}", workload.reference())))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marked(resource: &str, address: &str, marks: &str) -> Object {
        let (namespace, name) = address.split_once('/').unwrap();
        let marks = match marks.split_once(' ') {
            Some(("helm", release)) => {
                format!(
                    "annotations: {{meta.helm.sh/release-name: {release}, meta.helm.sh/release-namespace: {namespace}}}"
                )
            }
            Some(("argo", application)) => {
                format!("annotations: {{argocd.argoproj.io/tracking-id: '{application}:x'}}")
            }
            Some((_, instance)) => format!("labels: {{{INSTANCE_LABEL}: {instance}, app: acme}}"),
            None => String::new(),
        };
        Object::example(resource, &format!("metadata: {{name: {name}, namespace: {namespace}, {marks}}}"))
    }

    #[test]
    fn a_workload_is_this_installations_only_on_evidence() {
        let plan = Plan::example(
            "teardown: {stages: [
               {name: operator, stop: [{resource: deployments.apps, names: [stopped]}]},
               {name: shared, lastInstallation: true, delete: [{resource: deployments.apps, names: [shared]}]}]}",
        );
        for (installer, release, address, marks, expected) in [
            (Some("helm blue"), Some("blue"), "ops/a", "helm blue", true),
            (None, Some("blue"), "ops/a", "helm blue", true),
            (Some("helm blue"), Some("blue"), "ops/a", "helm green", false),
            (Some("helm blue"), Some("blue"), "elsewhere/a", "helm blue", false),
            (Some("helm blue"), Some("blue"), "ops/a", "", false),
            (Some("helm companion"), Some("companion"), "ops/stopped", "helm blue", true),
            (Some("helm blue"), Some("blue"), "ops/shared", "helm green", false),
            (Some("argo one"), Some("blue"), "ops/a", "argo one", true),
            (Some("argo one"), Some("blue"), "ops/a", "argo two", false),
            (Some(""), Some("blue"), "ops/a", "label blue", true),
            (Some(""), Some("blue"), "elsewhere/a", "label blue", false),
            (None, None, "ops/stopped", "helm blue", true),
            (None, None, "ops/a", "", false),
        ] {
            let config_map = installer.map(|marks| marked(known::CONFIG_MAPS, "ops/plan", marks));
            let own = Own { plan: &plan, config_map: config_map.as_ref(), release };
            assert_eq!(
                own.has(&marked(known::DEPLOYMENTS, address, marks)),
                expected,
                "{installer:?} {address} {marks}"
            );
        }
    }
}
