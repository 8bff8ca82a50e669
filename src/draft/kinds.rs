//! The CRDs that the chart ships or the operator reconciles.

use futures::future::join_all;

use super::operator::{Operator, service_in};
use crate::{
    cluster::{Key, Kind, Object, Query},
    inspect::{
        reader::{BestEffortReader, items},
        release::{Release, Source},
    },
    plan::{Resource, Scope, known},
};

pub struct Crd {
    pub resource: Resource,
    pub scope: Scope,
    /// `None` for one that came another way, such as a subchart's `crds/` or a chart of its own.
    pub source: Option<Source>,
    /// The release's Service that converts between its versions.
    pub converter: Option<Key>,
}

pub async fn find(reader: &BestEffortReader, release: &Release, operator: &Operator) -> Vec<Crd> {
    let shipped = release.of_kind("apiextensions.k8s.io", "CustomResourceDefinition");
    let mut names: Vec<_> = shipped.map(|(it, _)| it.name.clone()).collect();
    let reconciled = |names: &mut Vec<_>, crd: Object| {
        names.extend(operator.rights.reconciles(&Resource::known(crd.name())).then(|| crd.name().to_owned()));
    };
    let all = Query::all(Kind::known(known::CRDS), None);
    names.extend(reader.seen(reader.cluster.fold(&all, reconciled).await).unwrap_or_default());
    names.sort();
    names.dedup();
    let read = names.iter().map(async |name| {
        let crd = reader.get(known::CRDS, None, name).await?;
        let spec = &crd.value["spec"];
        let converter = service_in(&spec["conversion"]["webhook"]["clientConfig"]);
        Some(Crd {
            resource: Resource::known(name),
            scope: if spec["scope"] == "Cluster" { Scope::Cluster } else { Scope::Namespaced },
            source: release.source_of(&crd),
            converter: converter.filter(|service| operator.serves(service) && items(&spec["versions"]).len() > 1),
        })
    });
    join_all(read).await.into_iter().flatten().collect()
}

/// Whether `name`, a finalizer or the key of a label, is under the domain of one of `crds`.
pub fn is_in_domain(name: &str, crds: &[Crd]) -> bool {
    let domain = name.split_once('/').map_or(name, |(domain, _)| domain);
    let is_under =
        |inner: &str, outer: &str| inner.strip_suffix(outer).is_some_and(|it| it.is_empty() || it.ends_with('.'));
    // Many projects have their groups under these.
    let is_commons = ["k8s.io", "x-k8s.io", "kubernetes.io", "openshift.io", "coreos.com"].contains(&domain);
    // And many controllers serve one of Kubernetes' own groups, such as the Gateway API.
    let mut groups = crds.iter().map(|crd| crd.resource.group()).filter(|group| !is_under(group, "k8s.io"));
    groups.any(|group| is_under(domain, group) || (domain.contains('.') && !is_commons && is_under(group, domain)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_the_operators_only_under_a_domain_of_its_own() {
        let crd = |name| Crd { resource: Resource::known(name), scope: Scope::Cluster, source: None, converter: None };
        let crds = [crd("nets.net.acme.io"), crd("queues.kueue.x-k8s.io"), crd("gateways.gateway.k8s.io")];
        for name in ["net.acme.io/a", "acme.io/a", "cleanup.net.acme.io", "kueue.x-k8s.io/a"] {
            assert!(is_in_domain(name, &crds), "{name}");
        }
        for name in [
            "cme.io/a",
            "subnet.acme.io/a",
            "x-k8s.io/a",
            "io/a",
            "gateway.k8s.io/a",
            "foregroundDeletion",
            "other.io/net.acme.io",
        ] {
            assert!(!is_in_domain(name, &crds), "{name}");
        }
    }
}
