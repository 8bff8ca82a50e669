//! A pod, or anything that has a template for pods.

use std::collections::BTreeSet;

use kube::core::Selector;
use serde::Deserialize;

use super::metadata::{self, LabelMap, view};
use crate::{
    cluster::{Key, Object},
    plan::known,
    report::ObjectRef,
};

/// It is small, since `why` keeps one for each workload in the cluster.
#[derive(Clone)]
pub struct Workload {
    pub object: ObjectRef,
    pub account: Key,
    pub containers: Vec<Container>,
    pub init_containers: Vec<Container>,
    pub replicas: Option<u64>,
    pub selector: Selector,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Container {
    pub name: String,
    pub image: String,
    #[serde(rename = "command", deserialize_with = "first")]
    pub program: String,
}

/// The rest of a command may be a whole script.
fn first<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Ok(Vec::deserialize(deserializer)?.into_iter().next().unwrap_or_default())
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    service_account_name: Option<String>,
    containers: Vec<Container>,
    init_containers: Vec<Container>,
}

/// The JSON pointer to the pod, or to the template for it.
fn template(object: &Object) -> &'static str {
    match object.api.resource.as_str() {
        known::PODS => "",
        known::CRON_JOBS => "/spec/jobTemplate/spec/template",
        _ => "/spec/template",
    }
}

/// An image or a command without its directories, tag or digest.
pub fn base_name(path: &str) -> &str {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.split([':', '@']).next().unwrap_or(name)
}

fn names<'a>(paths: impl Iterator<Item = &'a String>) -> BTreeSet<String> {
    paths.map(|path| base_name(path).to_lowercase()).filter(|name| !name.is_empty()).collect()
}

impl Workload {
    pub fn of(object: &Object) -> Self {
        let pod: PodSpec = view(object, &format!("{}/spec", template(object)));
        Self {
            object: object.reference(),
            account: Key::new(object.namespace(), pod.service_account_name.as_deref().unwrap_or("default")),
            containers: pod.containers,
            init_containers: pod.init_containers,
            replicas: view(object, "/spec/replicas"),
            selector: metadata::selector(view(object, "/spec/selector")),
        }
    }

    fn all_containers(&self) -> impl Iterator<Item = &Container> {
        self.containers.iter().chain(&self.init_containers)
    }

    /// The commands of its containers, in lower case. A client's default field manager is its program's name.
    pub fn commands(&self) -> BTreeSet<String> {
        names(self.all_containers().map(|container| &container.program))
    }

    /// Its name, and those of the commands and the images of its main containers, in lower case.
    pub fn binaries(&self) -> BTreeSet<String> {
        names(self.containers.iter().flat_map(|it| [&it.image, &it.program]).chain([&self.object.name]))
    }

    /// Every name that its program may go by, in lower case.
    pub fn programs(&self) -> BTreeSet<String> {
        let of_containers = self.all_containers().flat_map(|it| [&it.name, &it.image, &it.program]);
        names(of_containers.chain([&self.object.name]))
    }
}

pub fn has_ready_pod(workload: &Object) -> bool {
    ["/status/readyReplicas", "/status/numberReady"].into_iter().any(|count| view::<u64>(workload, count) > 0)
}

/// The labels that the pods of `workload` have.
pub fn pod_labels(workload: &Object) -> LabelMap {
    view(workload, &format!("{}/metadata/labels", template(workload)))
}

fn is_observed(workload: &Object) -> bool {
    Some(view::<i64>(workload, "/status/observedGeneration")) >= workload.generation()
}

/// Whether a Deployment, a StatefulSet or a DaemonSet has no pod left of an earlier template.
pub fn has_no_old_pod(object: &Object) -> bool {
    let count = |pointer| view::<i64>(object, pointer);
    let (updated, all) = match object.api.resource.as_str() {
        known::DAEMON_SETS => (count("/status/updatedNumberScheduled"), count("/status/desiredNumberScheduled")),
        _ => (count("/status/updatedReplicas"), count("/status/replicas")),
    };
    is_observed(object) && updated >= all
}

/// Whether all the pods of a Deployment, a StatefulSet or a DaemonSet are ready, and are of its latest spec.
pub fn is_rolled_out(object: &Object) -> bool {
    // With these, old pods stay until someone deletes them.
    let is_by_hand = view::<&str>(object, "/spec/updateStrategy/type") == "OnDelete"
        || view::<i64>(object, "/spec/updateStrategy/rollingUpdate/partition") > 0;
    (has_no_old_pod(object) || (is_by_hand && is_observed(object))) && is_ready(object)
}

pub fn pod_annotation<'a>(workload: &'a Object, key: &str) -> Option<&'a str> {
    workload.value.pointer(&format!("{}/metadata/annotations", template(workload)))?[key].as_str()
}

/// The Secrets in the volumes of its pods.
pub fn mounted_secrets(workload: &Object) -> Vec<String> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Volume {
        secret: Option<Source>,
        projected: Projection,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Projection {
        sources: Vec<Volume>,
    }
    #[derive(Deserialize)]
    struct Source {
        #[serde(default, alias = "secretName")]
        name: String,
    }
    let mut sources = Vec::new();
    for volume in view::<Vec<Volume>>(workload, &format!("{}/spec/volumes", template(workload))) {
        sources.extend(volume.secret);
        sources.extend(volume.projected.sources.into_iter().filter_map(|source| source.secret));
    }
    sources.into_iter().map(|source| source.name).collect()
}

/// Whether a Deployment, a StatefulSet or a DaemonSet has all its pods ready. Any other object counts as ready.
pub fn is_ready(object: &Object) -> bool {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Status {
        ready_replicas: u64,
        unavailable_replicas: u64,
        number_unavailable: u64,
    }
    let status = || view::<Status>(object, "/status");
    match object.api.resource.as_str() {
        known::DAEMON_SETS => status().number_unavailable == 0,
        known::DEPLOYMENTS | known::STATEFUL_SETS => {
            let status = status();
            status.ready_replicas >= view::<u64>(object, "/spec/replicas") && status.unavailable_replicas == 0
        }
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use kube::core::SelectorExt;

    use super::*;

    #[test]
    fn the_pod_is_found_in_each_kind_that_has_one() {
        let pod =
            "spec: {serviceAccountName: sa, containers: [{name: c, image: 'r:5000/o/Img:1', command: [/bin/run, x]}]}";
        for (resource, body) in [
            (known::PODS, pod.to_owned()),
            (known::DEPLOYMENTS, format!("spec: {{template: {{{pod}}}}}")),
            (known::CRON_JOBS, format!("spec: {{jobTemplate: {{spec: {{template: {{{pod}}}}}}}}}")),
        ] {
            let workload = Workload::of(&Object::example(resource, &format!("{{metadata: {{name: w}}, {body}}}")));
            assert_eq!(workload.account.name, "sa", "{resource}");
            assert_eq!(Vec::from_iter(workload.programs()), ["c", "img", "run", "w"], "{resource}");
            assert_eq!(Vec::from_iter(workload.commands()), ["run"], "{resource}");
        }
    }

    #[test]
    fn a_rollout_is_over_only_when_each_pod_is_of_the_latest_template() {
        for (status, expected) in [
            ("observedGeneration: 1, replicas: 2, updatedReplicas: 2", false),
            ("observedGeneration: 2, replicas: 2", false),
            ("observedGeneration: 2, replicas: 2, updatedReplicas: 2", true),
            ("observedGeneration: 2, desiredNumberScheduled: 3, updatedNumberScheduled: 2", false),
            ("observedGeneration: 2, desiredNumberScheduled: 3, updatedNumberScheduled: 3", true),
        ] {
            let yaml = format!("{{metadata: {{generation: 2}}, status: {{{status}}}}}");
            let resource = if status.contains("Scheduled") { known::DAEMON_SETS } else { known::DEPLOYMENTS };
            assert_eq!(has_no_old_pod(&Object::example(resource, &yaml)), expected, "{status}");
        }
    }

    #[test]
    fn a_selector_has_its_expressions() {
        let yaml = "spec: {selector: {matchLabels: {a: b}, matchExpressions: [{key: c, operator: Exists}]}}";
        let selector = Workload::of(&Object::example(known::DEPLOYMENTS, yaml)).selector;
        let labels = |keys: &[&str]| keys.iter().map(|key| (key.to_string(), "b".to_owned())).collect();
        assert!(selector.matches(&labels(&["a", "c"])) && !selector.matches(&labels(&["a"])));
    }
}
