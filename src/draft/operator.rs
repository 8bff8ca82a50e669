//! The release's workloads, and the Services in front of them.

use std::collections::BTreeSet;

use futures::future::join_all;
use serde_json::Value;

use super::rights::Rights;
use crate::{
    cluster::{Key, Object},
    inspect::{
        reader::{BestEffortReader, text},
        release::{Release, Source},
    },
    plan::{Resource, contains},
    report::ObjectRef,
};

pub struct Workload {
    pub object: ObjectRef,
    pub account: Key,
    pub rights: Rights,
    /// The Services that lead to its pods and no other release's.
    pub services: Vec<Key>,
}

#[derive(Default)]
pub struct Operator {
    pub workloads: Vec<Workload>,
    /// Those of all the workloads together.
    pub rights: Rights,
    /// The Services that go with the release, whatever is behind them.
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

impl Operator {
    pub async fn find(reader: &BestEffortReader, release: &Release) -> Self {
        let shipped = ["Deployment", "StatefulSet", "DaemonSet"].into_iter().flat_map(|it| release.of_kind("apps", it));
        let live = shipped.map(async |(it, _)| {
            reader.get(Resource::guess("apps", &it.kind).as_str(), Some(&it.namespace), &it.name).await
        });
        let mut live: Vec<_> = join_all(live).await.into_iter().flatten().collect();
        live.retain(|workload| release.source_of(workload) == Some(Source::Template));

        let rights = Rights::of(reader, &live.iter().map(account).collect()).await;
        let shipped = release.of_kind("", "Service").filter(|(_, source)| *source == Source::Template);
        let mut services: BTreeSet<_> = shipped.map(|(it, _)| Key::new(Some(&it.namespace), &it.name)).collect();
        let mut workloads = Vec::new();
        for workload in &live {
            let own = services_of(reader, release, workload).await;
            services.extend(own.iter().cloned());
            let account = account(workload);
            workloads.push(Workload {
                object: workload.reference(),
                rights: rights.only(&account),
                account,
                services: own,
            });
        }
        Self { workloads, rights, services }
    }

    pub fn serves(&self, service: &Key) -> bool {
        self.services.contains(service)
    }
}

/// One that the operator made for itself counts too, unless it also leads to others' pods.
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
