//! The release's workloads, and the Services and ServiceAccounts that go with them.

use std::collections::BTreeSet;

use futures::future::join_all;
use kube::core::{Selector, SelectorExt};

use super::rights::Rights;
use crate::{
    cluster::{Key, Object},
    helm::release::{Release, Source},
    inventory::reader::BestEffortReader,
    kubernetes::{
        lease::LeaseSpec,
        metadata::{self, LabelMap, OwnerReference},
        service,
        workload::{self, Workload},
    },
    plan::{Resource, known},
    report::ObjectRef,
};

/// One of the release's workloads.
pub struct Component {
    pub workload: Workload,
    pub labels: LabelMap,
    pub has_ready_pod: bool,
    pub rights: Rights,
    /// The Services that lead to its pods and no other release's.
    pub services: Vec<Key>,
}

impl Component {
    pub fn object(&self) -> &ObjectRef {
        &self.workload.object
    }
}

#[derive(Default)]
pub struct Operator {
    pub components: Vec<Component>,
    /// The rights of all the components together.
    pub rights: Rights,
    /// The ServiceAccounts that will be gone after the uninstall.
    pub accounts: BTreeSet<Key>,
    /// The Services that will be gone after the uninstall, whatever is behind them.
    services: BTreeSet<Key>,
}

impl Operator {
    pub async fn find(reader: &BestEffortReader, release: &Release) -> Self {
        let shipped = ["Deployment", "StatefulSet", "DaemonSet"].into_iter().flat_map(|it| release.of_kind("apps", it));
        let live = shipped.map(async |(it, _)| {
            reader.get(Resource::guess("apps", &it.kind).as_str(), Some(&it.namespace), &it.name).await
        });
        let (live, rbac) = tokio::join!(join_all(live), reader.rbac());
        let has_lost_one = live.iter().any(Option::is_none);
        let mut live: Vec<_> = live.into_iter().flatten().collect();
        live.retain(|workload| release.source_of(workload) == Some(Source::Template));

        let namespaces = live.iter().filter_map(Object::namespace).collect();
        let accounts = going_with(reader, release, "ServiceAccount", &namespaces).await;
        let mut services = going_with(reader, release, "Service", &namespaces).await;
        let mut components = Vec::new();
        for object in &live {
            let workload = Workload::of(object);
            let own = services_of(reader, release, object, &workload.selector).await;
            services.extend(own.iter().cloned());
            let rights = Rights::of(rbac.as_ref(), [&workload.account]);
            components.push(Component {
                workload,
                labels: metadata::label_map(object),
                has_ready_pod: workload::has_ready_pod(object),
                rights,
                services: own,
            });
        }
        let mut in_use: BTreeSet<_> = components.iter().map(|component| &component.workload.account).collect();
        // A workload that is gone may have run as any of the accounts, and its roles may be gone too.
        in_use.extend(accounts.iter().filter(|_| has_lost_one));
        let rights = Rights::of(rbac.as_ref(), in_use);
        let rights = if has_lost_one && !rights.writes() { Rights::default() } else { rights };
        Self { components, rights, accounts, services }
    }

    pub fn serves(&self, service: &Key) -> bool {
        self.services.contains(service)
    }

    pub fn runs_in(&self, namespace: Option<&str>) -> bool {
        self.components.iter().any(|component| component.object().namespace.as_deref() == namespace)
    }

    /// The component that stands for the whole operator: the one with the most rules in its roles.
    pub fn main(&self) -> Option<&Component> {
        self.components.iter().rev().max_by_key(|component| component.rights.rule_count())
    }

    /// Whether one of its pods holds the Lease.
    pub fn holds(&self, lease: &Object) -> bool {
        let spec = LeaseSpec::of(lease);
        self.components.iter().map(Component::object).any(|object| {
            let is_near = [object.namespace.as_deref(), Some("kube-system")].contains(&lease.namespace());
            // A pod's name adds a hash and a suffix. A longer rest is that of another workload's pod.
            is_near && spec.suffix_after(&object.name).is_some_and(|rest| rest.matches('-').count() <= 2)
        })
    }

    /// The names of its workloads, commands and images.
    pub fn programs(&self) -> BTreeSet<String> {
        self.components.iter().flat_map(|component| component.workload.binaries()).collect()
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
        let is_deleted = |owner: OwnerReference| {
            deleted().any(|it| owner.kind == it.kind && owner.name == it.name && it.namespace == *namespace)
        };
        let owned =
            |it: Object| (it.owners().next().is_some() && metadata::owners(&it).all(is_deleted)).then(|| it.key());
        found.extend(
            reader.gather(Resource::guess("", kind).as_str(), Some(namespace), owned).await.unwrap_or_default(),
        );
    }
    found
}

/// A Service that the operator made for itself counts too, unless it also leads to others' pods.
async fn services_of(reader: &BestEffortReader, release: &Release, workload: &Object, pods: &Selector) -> Vec<Key> {
    let pod_labels = workload::pod_labels(workload);
    let leads_to_it = |service: Object| {
        let wanted = service::selector(&service);
        let selects = !wanted.is_empty() && wanted.iter().all(|(key, value)| pod_labels.get(key) == Some(value));
        let is_narrow = !pods.selects_all() && pods.matches(&wanted);
        let is_owned = metadata::owners(&service).any(|owner| owner.uid == workload.uid());
        let is_ours =
            release.source_of(&service).is_some() || (!release.is_anothers(&service) && (is_narrow || is_owned));
        (selects && is_ours).then(|| service.key())
    };
    reader.gather(known::SERVICES, workload.namespace(), leads_to_it).await.unwrap_or_default()
}
