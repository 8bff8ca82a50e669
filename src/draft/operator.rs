//! The release's workloads, and the Services and ServiceAccounts that go with them.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use serde_json::Value;

use super::rights::Rights;
use crate::{
    cluster::{Key, Object},
    helm::release::{Release, Source},
    inventory::reader::{BestEffortReader, items, text},
    plan::{Resource, contains},
    report::ObjectRef,
};

pub struct Workload {
    pub object: ObjectRef,
    pub labels: BTreeMap<String, String>,
    pub containers: Vec<Value>,
    pub rights: Rights,
    /// The Services that lead to its pods and no other release's.
    pub services: Vec<Key>,
}

#[derive(Default)]
pub struct Operator {
    pub workloads: Vec<Workload>,
    /// The rights of all the workloads together.
    pub rights: Rights,
    /// The ServiceAccounts that will be gone after the uninstall.
    pub accounts: BTreeSet<Key>,
    /// The Services that will be gone after the uninstall, whatever is behind them.
    services: BTreeSet<Key>,
}

fn account(workload: &Object) -> Key {
    let name = workload.value["spec"]["template"]["spec"]["serviceAccountName"].as_str();
    Key::new(workload.namespace(), name.unwrap_or("default"))
}

/// The Service that a webhook's `clientConfig`, or an APIService's `spec`, refers to.
pub fn service_in(config: &Value) -> Option<Key> {
    Some(Key::new(config["service"]["namespace"].as_str(), config["service"]["name"].as_str()?))
}

/// An image or a command without its directories, tag or digest.
pub fn base_name(path: &str) -> &str {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.split([':', '@']).next().unwrap_or(name)
}

impl Operator {
    pub async fn find(reader: &BestEffortReader, release: &Release) -> Self {
        let shipped = ["Deployment", "StatefulSet", "DaemonSet"].into_iter().flat_map(|it| release.of_kind("apps", it));
        let live = shipped.map(async |(it, _)| {
            reader.get(Resource::guess("apps", &it.kind).as_str(), Some(&it.namespace), &it.name).await
        });
        let mut live: Vec<_> = join_all(live).await.into_iter().flatten().collect();
        live.retain(|workload| release.source_of(workload) == Some(Source::Template));

        let rights = Rights::of(reader, &live.iter().map(account).collect()).await;
        let namespaces = live.iter().filter_map(Object::namespace).collect();
        let accounts = going_with(reader, release, "ServiceAccount", &namespaces).await;
        let mut services = going_with(reader, release, "Service", &namespaces).await;
        let mut workloads = Vec::new();
        for workload in &live {
            let own = services_of(reader, release, workload).await;
            services.extend(own.iter().cloned());
            let labels = workload.metadata()["labels"].as_object().into_iter().flatten();
            workloads.push(Workload {
                object: workload.reference(),
                labels: labels.map(|(key, value)| (key.clone(), text(value).to_owned())).collect(),
                containers: items(&workload.value["spec"]["template"]["spec"]["containers"]).to_vec(),
                rights: rights.only(&account(workload)),
                services: own,
            });
        }
        Self { workloads, rights, accounts, services }
    }

    pub fn serves(&self, service: &Key) -> bool {
        self.services.contains(service)
    }

    /// The workload that stands for the whole operator: the one with the most rules in its roles.
    pub fn main(&self) -> Option<&Workload> {
        self.workloads.iter().rev().max_by_key(|workload| workload.rights.len())
    }

    /// Whether one of its pods holds the Lease. A holder's identity begins with the pod's name.
    pub fn holds(&self, lease: &Object) -> bool {
        let holder = text(&lease.value["spec"]["holderIdentity"]);
        let pod = holder.split('_').next().unwrap_or(holder);
        self.workloads.iter().any(|Workload { object, .. }| {
            // A pod's name adds a hash and a suffix. A longer rest is that of another workload's pod.
            let rest = pod.strip_prefix(&object.name).filter(|rest| rest.is_empty() || rest.starts_with('-'));
            let is_near = [object.namespace.as_deref(), Some("kube-system")].contains(&lease.namespace());
            is_near && rest.is_some_and(|rest| rest.matches('-').count() <= 2)
        })
    }

    /// The names of its workloads, commands and images.
    pub fn programs(&self) -> BTreeSet<String> {
        let containers = self.workloads.iter().flat_map(|workload| &workload.containers);
        let paths = containers.flat_map(|it| [&it["command"][0], &it["image"]]).filter_map(Value::as_str);
        let names = self.workloads.iter().map(|workload| workload.object.name.as_str());
        paths.map(base_name).chain(names).map(str::to_owned).collect()
    }
}

/// The objects of a core kind that Helm deletes, or that the garbage collector deletes along with one of Helm's.
async fn going_with(
    reader: &BestEffortReader,
    release: &Release,
    kind: &str,
    namespaces: &BTreeSet<&str>,
) -> BTreeSet<Key> {
    let deleted = || release.objects.iter().filter(|(_, source)| **source == Source::Template).map(|(it, _)| it);
    let shipped = deleted().filter(|it| it.group.is_empty() && it.kind == kind);
    let mut found: BTreeSet<_> = shipped.map(|it| Key::new(Some(&it.namespace), &it.name)).collect();
    for namespace in namespaces {
        let is_deleted = |owner: &Value| {
            deleted().any(|it| owner["kind"] == *it.kind && owner["name"] == *it.name && it.namespace == *namespace)
        };
        let owned = |it: Object| (it.owners().next().is_some() && it.owners().all(is_deleted)).then(|| it.key());
        found.extend(
            reader.gather(Resource::guess("", kind).as_str(), Some(namespace), owned).await.unwrap_or_default(),
        );
    }
    found
}

/// A Service that the operator made for itself counts too, unless it also leads to others' pods.
async fn services_of(reader: &BestEffortReader, release: &Release, workload: &Object) -> Vec<Key> {
    let spec = &workload.value["spec"];
    let leads_to_it = |service: Object| {
        let selector = &service.value["spec"]["selector"];
        let selects = selector.as_object().is_some_and(|labels| !labels.is_empty())
            && contains(&spec["template"]["metadata"]["labels"], selector);
        let is_narrow =
            spec["selector"]["matchLabels"].is_object() && contains(selector, &spec["selector"]["matchLabels"]);
        let is_owned = service.owners().any(|owner| text(&owner["uid"]) == workload.uid());
        let is_ours =
            release.source_of(&service).is_some() || (!release.is_anothers(&service) && (is_narrow || is_owned));
        (selects && is_ours).then(|| service.key())
    };
    reader.gather("services", workload.namespace(), leads_to_it).await.unwrap_or_default()
}
