//! The CRDs that the chart ships or the operator reconciles.

use std::collections::BTreeSet;

use futures::future::join_all;
use jiff::SignedDuration;

use super::{rights::Rights, workloads::Operator};
use crate::{
    attribution::{
        domains::{is_under, project},
        identity::{brand, has_brand},
        managers::{is_distinctive, is_one_of, is_program},
    },
    cluster::{Key, Kind, Object, Query, crd::Crd},
    helm::{
        release::{Release, Source},
        templates,
    },
    inventory::{reader::BestEffortReader, snapshot::Snapshot},
    kubernetes::{managed_fields::authors, rbac::CREATE, webhooks},
    plan::{
        Resource, Scope,
        installers::{is_helm, is_user_tool},
        known,
    },
};

/// How long Helm waits for the CRDs of `crds/`, with some time to send them and to render the chart.
const HELMS_WAIT: SignedDuration = SignedDuration::from_secs(90);

pub struct CustomKind {
    pub resource: Resource,
    pub scope: Scope,
    /// This is `None` for one that came another way, such as a subchart's `crds/` or a chart of its own.
    pub source: Option<Source>,
    /// Whether an uninstall deletes it: in this release, or in one whose values turn its template on.
    pub may_be_deleted: bool,
    /// Whether it is seen to have come with the install.
    pub is_new: bool,
    /// Whether another release has it.
    pub is_anothers: bool,
    /// The release's Service that converts between its versions.
    pub converter: Option<Key>,
}

#[derive(Default)]
pub struct Kinds {
    pub crds: Vec<CustomKind>,
    /// The resource of every CRD in the cluster.
    pub all: Vec<Resource>,
}

/// Whether Helm or the operator has made `crd` for this release. Where others are at work, being new is not enough.
fn is_made_by(release: &Release, operator: &Operator, crd: &Object) -> bool {
    let Some(age) = crd.created().map(|created| created.duration_since(release.installed)) else { return false };
    let authors = authors(crd);
    let may_be_its = |author: &String| {
        let is_named_after_it = brand(&release.chart_name).is_some_and(|brand| has_brand(author, brand));
        is_program(author) && (!is_distinctive(author) || is_named_after_it || is_one_of(author, &operator.programs()))
    };
    // Helm creates the CRDs of `crds/`, and waits for them, before it takes the time of the install.
    let by_helm = (release.has_subcharts || release.source_of(crd).is_some())
        && (-HELMS_WAIT..=SignedDuration::ZERO).contains(&age)
        && authors.iter().any(|author| is_helm(author));
    let by_operator =
        !age.is_negative() && operator.rights.allows(CREATE, &crd.api.resource, None) && authors.iter().any(may_be_its);
    (by_helm || by_operator) && !release.is_anothers(crd) && authors.iter().all(|it| is_helm(it) || !is_user_tool(it))
}

impl Kinds {
    pub async fn find(
        reader: &BestEffortReader,
        release: &Release,
        operator: &Operator,
        before: Option<&Snapshot>,
        is_busy: bool,
    ) -> Self {
        let name = |all: &mut Vec<_>, crd: Object| all.push(Resource::known(crd.name()));
        let query = Query::all(Kind::known(known::CRDS), None);
        let all = reader.seen(reader.cluster.fold(&query, name).await).unwrap_or_default();
        let shipped = release.of_kind("apiextensions.k8s.io", "CustomResourceDefinition").map(|(it, _)| &*it.name);
        let reconciled = all.iter().filter(|resource| operator.rights.reconciles(resource)).map(Resource::as_str);
        let templated: BTreeSet<_> =
            release.templates.values().flat_map(|it| templates::deleted_crds(&it.text)).collect();
        let optional = all.iter().map(Resource::as_str).filter(|name| templated.contains(name));
        let read = shipped.chain(reconciled).chain(optional).collect::<BTreeSet<_>>().into_iter().map(async |name| {
            let crd = reader.get(known::CRDS, None, name).await?;
            let definition = Crd(&crd.value);
            let converter = webhooks::conversion_webhook(&crd).and_then(|webhook| webhook.service_key());
            let converter = converter.filter(|service| operator.serves(service) && definition.versions().count() > 1);
            if converter.is_some() {
                // The release may be down.
                reader.cluster.read_as_stored(definition);
            }
            let source = release.source_of(&crd);
            Some(CustomKind {
                resource: Resource::known(name),
                scope: definition.scope(),
                source,
                may_be_deleted: source == Some(Source::Template) || (source.is_none() && templated.contains(name)),
                is_anothers: release.is_anothers(&crd),
                is_new: if is_busy {
                    is_made_by(release, operator, &crd)
                } else {
                    before.is_some_and(|before| before.lacks(&crd))
                },
                converter,
            })
        });
        let crds = join_all(read).await.into_iter().flatten().collect();
        Self { crds, all }
    }

    /// The API groups that are the operator's own.
    ///
    /// A chart may ship CRDs that other controllers serve too, such as those of the Gateway API,
    /// and an operator may write the status of another project's kinds. Neither makes a group its own.
    pub fn own_groups(&self, chart: &str, rights: &Rights) -> BTreeSet<String> {
        let is_branded = |crd: &CustomKind| brand(chart).is_some_and(|brand| has_brand(crd.resource.group(), brand));
        let is_standard = |crd: &CustomKind| ["k8s.io", "cncf.io"].iter().any(|it| is_under(crd.resource.group(), it));
        let groups = |picks: &dyn Fn(&CustomKind) -> bool| -> BTreeSet<_> {
            self.crds.iter().filter(|crd| picks(crd)).map(|crd| crd.resource.group().to_owned()).collect()
        };
        let came_with_it = |crd: &CustomKind| (crd.source.is_some() || crd.is_new) && !is_standard(crd);
        let own = groups(&|crd| {
            (is_branded(crd) && !is_under(crd.resource.group(), "networking.k8s.io"))
                || (came_with_it(crd) && rights.reconciles(&crd.resource))
        });
        if !own.is_empty() {
            return own;
        }
        // Not every operator writes a status. Its groups are still clear if they are all of one project.
        let writable = groups(&|crd| came_with_it(crd) && rights.may_change_some(&crd.resource));
        let projects: BTreeSet<_> = writable.iter().map(|group| project(group)).collect();
        if projects.len() == 1 { writable } else { BTreeSet::new() }
    }

    /// Where the chart has the CRD of `resource`, if it has it.
    pub fn source_of(&self, resource: &Resource) -> Option<Source> {
        self.crds.iter().find(|crd| crd.resource == *resource)?.source
    }

    /// Takes the CRDs of these names to be marked as kept, as the chart's next revision will have them.
    pub fn keep(&mut self, names: &BTreeSet<String>) {
        for crd in self.crds.iter_mut().filter(|crd| names.contains(crd.resource.as_str())) {
            (crd.may_be_deleted, crd.source) = (false, crd.source.and(Some(Source::Kept)));
        }
    }

    /// Whether `crds` are all the kinds of their group in the cluster, and more than one.
    pub fn fill_a_group(&self, crds: &[&CustomKind]) -> bool {
        let group = crds.first().map(|crd| crd.resource.group());
        crds.len() > 1 && self.all.iter().filter(|it| Some(it.group()) == group).count() == crds.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_is_not_the_operators_for_being_shipped_or_reconciled() {
        let crd = |name, source| CustomKind {
            resource: Resource::known(name),
            scope: Scope::Cluster,
            source,
            may_be_deleted: false,
            is_new: false,
            is_anothers: false,
            converter: None,
        };
        let shipped = Some(Source::CrdsDirectory);
        let crds = vec![
            crd("nets.unrelated.io", shipped),
            crd("pools.acme.io", None),
            crd("gateways.gateway.networking.k8s.io", shipped),
            crd("monitors.monitoring.coreos.com", shipped),
            crd("machines.openshift.io", None),
        ];
        let rights = Rights::example(
            "[{apiGroups: [unrelated.io, acme.io, gateway.networking.k8s.io, openshift.io], resources: ['*'], verbs: ['*']},
              {apiGroups: [monitoring.coreos.com], resources: [monitors], verbs: [patch]}]",
        );
        let groups = Kinds { crds, all: Vec::new() }.own_groups("acme-operator", &rights);
        assert_eq!(Vec::from_iter(groups), ["acme.io", "unrelated.io"]);
    }
}
