//! The stages that stop the operator and release users' objects.

use std::{collections::BTreeMap, rc::Rc};

use super::{
    finalizers::Finalizers,
    guards::whole_group,
    names::Namer,
    sharing::{constant_labels, unless_anothers},
    words,
};
use crate::{
    attribution::{
        domains::is_reserved,
        identity::{brand, has_brand, has_word},
        operator::{kinds::CustomKind, survey::Survey, workloads::Component},
    },
    cluster::{Api, Object},
    helm::release::Source,
    kubernetes::rbac::CHANGE,
    plan::{
        Duration, Force, LastInstallation, Resource, Scope, Selector, Stage, Verb, known,
        names::{HELM_NAMESPACE_ANNOTATION, HELM_POLICY_ANNOTATION, HELM_RELEASE_ANNOTATION, INSTANCE_LABEL},
    },
    plan_writer::{Entry, Is, NotedStage, no_conversion},
    report::ObjectRef,
};

pub struct Stages<'a> {
    pub survey: &'a Survey,
    pub finalizers: &'a Finalizers<'a>,
    pub namer: &'a Namer<'a>,
}

impl Stages<'_> {
    /// Selects by Helm's annotations, which take in the objects that other values render, and no user's.
    pub fn chart_objects(&self) -> NotedStage {
        let is_finalized = |object: &Object| object.finalizers().iter().any(|it| self.finalizers.has(it));
        let objects = self.survey.census.usages.values().flat_map(|usage| &usage.chart_objects);
        let mut entries = Vec::new();
        for object in objects.filter(|object| is_finalized(object)) {
            let namespaces = self.namer.namespaces(object.namespace()).unwrap_or_else(|| vec!["*".into()]);
            let selector = Selector::of_kind(&object.api.resource, object.api.scope, namespaces);
            let entry = Entry::sure("", self.deleted_by_helm(selector));
            if !entries.contains(&entry) {
                entries.push(entry);
            }
        }
        let finalizers = [&self.finalizers.for_other_kinds[..], &self.finalizers.of_its_framework].concat();
        let settings = Stage { force: Some(Force { after: Duration::seconds(60), finalizers }), ..Stage::default() };
        NotedStage::new("chart-objects", Verb::Delete, words::CHART_OBJECTS, entries).set(settings)
    }

    /// Whether objects cannot be read or written without it, and it puts no finalizer back.
    fn is_only_a_server(&self, workload: &Component) -> bool {
        let Survey { kinds, registrations, census, .. } = self.survey;
        let aggregated =
            registrations.iter().filter(|it| it.object.resource == known::API_SERVICES).map(|it| &it.service);
        let mut needed = kinds.crds.iter().filter_map(|crd| crd.converter.as_ref()).chain(aggregated);
        let mut finalized = census.usages.keys().filter(|it| self.survey.is_own_kind(it) || self.is_seen_on(it));
        needed.any(|service| workload.services.contains(service))
            && finalized.all(|resource| !workload.rights.may_change_some(resource))
    }

    /// Selects a workload by the chart's expression for its name, or else as a part of the release.
    fn workload(&self, workload: &Component) -> Selector {
        let object = workload.object();
        let release = &self.survey.release;
        let namespaces = self.namer.namespaces_or_literal(object.namespace.as_deref());
        let selector = Selector::of_kind(&object.resource, Scope::Namespaced, namespaces);
        let is_copied = release.entry_for(object).is_some_and(|it| self.namer.of_shipped(it).is_some());
        let labels = constant_labels(self.survey, self.namer, workload, |_| true);
        let is_alike = |other: &&Component| {
            other.object().resource == object.resource
                && labels.iter().all(|(key, value)| other.labels.get(*key).is_some_and(|it| it == value))
        };
        let mut alike = self.survey.operator.components.iter().filter(is_alike);
        // A wider selector must not stop another chart of the same release, nor a server ahead of its turn, or a controller after it.
        if is_copied
            || labels.is_empty()
            || alike.any(|other| self.is_only_a_server(other) != self.is_only_a_server(workload))
        {
            let selector = Selector { names: self.namer.of(object), ..selector };
            let follows_release = has_word(&object.name, &release.name) && !self.namer.is_ambiguous(&release.name);
            return if follows_release { selector } else { unless_anothers(selector, self.namer) };
        }
        let selector = selector.labelled(labels);
        let is_release = Is::equal(self.namer.release_name());
        let selector = if workload.labels.get(INSTANCE_LABEL) == Some(&release.name) {
            selector.with_label(INSTANCE_LABEL, is_release)
        } else {
            selector.with_annotation(HELM_RELEASE_ANNOTATION, is_release)
        };
        selector.with("metadata.ownerReferences", Is::absent())
    }

    /// Why a workload has to stop before the later stages, if it does.
    fn reason_to_stop(&self, workload: &Component) -> Option<&'static str> {
        let serves = self.survey.registrations.iter().any(|it| workload.services.contains(&it.service));
        let reasons = [
            (!workload.rights.is_known(), words::RIGHTS_UNKNOWN),
            (workload.rights.writes() || serves, ""),
            // It would renew the Lease that a later stage deletes.
            (workload.rights.may_change_some(&Resource::known(known::LEASES)), words::MAY_HOLD_A_LEASE),
        ];
        reasons.into_iter().find(|(holds, _)| *holds).map(|(_, reason)| reason)
    }

    /// The controllers, which stop first, and the servers. Any other workload is left to Helm.
    pub fn stops(&self) -> (NotedStage, NotedStage) {
        let mut controllers = NotedStage::new("operator", Verb::Stop, words::CONTROLLERS, Vec::new());
        let mut servers = NotedStage::new("servers", Verb::Stop, words::SERVERS, Vec::new());
        for workload in &self.survey.operator.components {
            let (stage, note) = match self.reason_to_stop(workload) {
                _ if self.is_only_a_server(workload) => (&mut servers, ""),
                Some(reason) => (&mut controllers, reason),
                None => continue,
            };
            let selector = self.workload(workload);
            if !stage.entries.iter().any(|entry| entry.selector == selector) {
                stage.entries.push(Entry::sure(note, selector));
            }
        }
        (controllers.merged(), servers.merged())
    }

    pub fn conversion(&self) -> NotedStage {
        let entry = |crd: &CustomKind| {
            let converter = crd.converter.as_ref()?;
            let mut servers = self.survey.operator.components.iter().filter(|it| it.services.contains(converter));
            let selector = Selector::by_names(&Resource::known(known::CRDS), None, vec![crd.resource.to_string()]);
            match crd.source {
                // With other values the CRD may be kept, or be another release's.
                Some(Source::Template) => {
                    Some(Entry::sure(words::CONVERTED_AND_DELETED, self.deleted_by_helm(selector)))
                }
                _ if servers.any(|it| self.is_only_a_server(it)) => None,
                _ => Some(Entry::unsure(words::CONVERTED_AND_KEPT, selector)),
            }
        };
        let entries = self.survey.kinds.crds.iter().filter_map(entry).collect();
        let settings = Stage { with: no_conversion(), ..Stage::default() };
        NotedStage::new("conversion", Verb::Patch, words::CONVERSION, entries).set(settings).merged()
    }

    /// Kubernetes applies an aggregated role whenever one of its parts goes. If Helm has just deleted the
    /// role, that creates it again. Deleting it while its parts stand still avoids the race.
    pub fn aggregated_roles(&self) -> NotedStage {
        let release = &self.survey.release;
        let resource = Resource::known(known::CLUSTER_ROLES);
        let roles = release.aggregated_roles.iter();
        let roles =
            roles.map(|role| ObjectRef { resource: resource.clone(), namespace: None, name: role.name.clone() });
        let selector = Selector {
            names: roles.flat_map(|role| self.namer.of(&role)).collect(),
            ..Selector::of_kind(&resource, Scope::Cluster, Vec::new())
        };
        let entries = (!selector.names.is_empty()).then(|| Entry::sure("", self.deleted_by_helm(selector)));
        let entries = Vec::from_iter(entries);
        NotedStage::new("aggregated-roles", Verb::Delete, words::AGGREGATED_ROLES, entries)
    }

    /// Narrows a selector to what Helm is about to delete anyway.
    fn deleted_by_helm(&self, selector: Selector) -> Selector {
        selector
            .with_annotation(HELM_RELEASE_ANNOTATION, Is::equal(self.namer.release_name()))
            .with_annotation(HELM_NAMESPACE_ANNOTATION, Is::equal(self.namer.release_namespace()))
            .with_annotation(HELM_POLICY_ANNOTATION, Is::absent())
    }

    /// Whether one of the operator's finalizers is on an object of the kind now.
    fn is_seen_on(&self, resource: &Resource) -> bool {
        let mut finalizers = self.survey.usage(resource).into_iter().flat_map(|usage| &usage.finalizers);
        finalizers.any(|(name, _)| self.finalizers.ours.contains_key(name.as_str()))
    }

    /// Selects a kind wherever the operator may write it. Anywhere else, a finalizer is another installation's.
    fn within_reach(&self, api: &Api) -> Option<(Selector, LastInstallation)> {
        let reach = self.survey.operator.rights.reach(CHANGE, &api.resource);
        let everywhere = Selector::everywhere(&api.resource, api.scope);
        let is_home = |namespace: &Option<String>| namespace.as_ref().is_some_and(|it| self.namer.is_home(it));
        match &reach[..] {
            [] => None,
            _ if api.scope == Scope::Cluster => {
                reach.contains(&None).then_some((everywhere, LastInstallation::InCluster))
            }
            [only] if is_home(only) => Some((
                Selector { namespaces: self.namer.namespaces(only.as_deref())?, ..everywhere },
                LastInstallation::InNamespace,
            )),
            // The namespaces that it watches here are not those that the next user will give it.
            _ => Some((everywhere, LastInstallation::InCluster)),
        }
    }

    fn release(
        &self,
        name: &str,
        note: &str,
        entries: Vec<(Entry, LastInstallation)>,
        finalizers: &[String],
    ) -> NotedStage {
        let sharing = entries.iter().map(|(_, sharing)| *sharing).max().unwrap_or_default();
        let entries = entries.into_iter().map(|(entry, _)| entry).filter(|_| !finalizers.is_empty()).collect();
        let settings = Stage { finalizers: finalizers.to_vec(), ..Stage::default() };
        NotedStage::new(name, Verb::Release, note, entries).set(settings).shared(sharing)
    }

    fn entry(&self, api: &Api) -> Option<(Entry, LastInstallation)> {
        let (selector, sharing) = self.within_reach(api)?;
        Some((Entry::sure("", selector), sharing))
    }

    /// Takes in the kinds that have no objects yet, since users will make some.
    pub fn release_own_kinds(&self) -> NotedStage {
        let mut by_group = BTreeMap::<_, Vec<_>>::new();
        for api in self.survey.census.apis.iter().filter(|api| self.survey.is_own_kind(&api.resource)) {
            by_group.entry(api.resource.group()).or_default().push(api);
        }
        let of_group = |(group, mut apis): (&str, Vec<&Rc<Api>>)| {
            apis.sort_by_key(|api| &api.resource);
            let unshared = apis.iter().filter(|api| !self.survey.shared_with_operands.contains(&api.resource));
            let entries: Vec<_> = unshared.filter_map(|api| self.entry(api)).collect();
            let is_whole =
                entries.len() == apis.len() && entries.iter().all(|(_, it)| *it == LastInstallation::InCluster);
            // In another cluster, a vendor's group may also hold the kinds of its other products.
            let Survey { release, operator, .. } = self.survey;
            let is_exclusive = brand(&release.chart_name).is_some_and(|brand| has_brand(group, brand))
                || operator.rights.has_whole_group(group);
            // An operator may define a kind for each of a user's objects.
            let is_local = |resource: &Resource| self.namer.locals.glob(resource.plural()).is_some();
            let is_made_up = apis.iter().all(|api| self.survey.kinds.source_of(&api.resource).is_none())
                && apis.iter().any(|api| is_local(&api.resource));
            if is_whole && !is_reserved(group) && (is_made_up || (is_exclusive && apis.len() > 1)) {
                return vec![(Entry::sure("", whole_group(group)), LastInstallation::InCluster)];
            }
            entries
        };
        let mut entries: Vec<_> = by_group.into_iter().flat_map(of_group).collect();
        // With an object of every kind and no finalizer on any, the operator has none.
        if !self.namer.is_literal && self.finalizers.is_empty() && self.survey.unused_kinds().next().is_none() {
            entries.clear();
        }
        self.release(
            "finalizers",
            if self.finalizers.is_empty() { words::NO_FINALIZER_YET } else { words::OWN_KINDS },
            entries,
            &self.finalizers.for_own_kinds,
        )
    }

    /// A pod that runs on for a user may put its own finalizer back, and that must not fail the uninstall.
    pub fn release_shared_kinds(&self) -> NotedStage {
        let apis =
            self.survey.census.apis.iter().filter(|api| self.survey.shared_with_operands.contains(&api.resource));
        let entries = apis.filter(|_| !self.finalizers.is_empty()).filter_map(|api| self.entry(api)).collect();
        let mut noted = self.release("shared-finalizers", words::SHARED_KINDS, entries, &self.finalizers.for_own_kinds);
        noted.stage.optional = true;
        noted
    }

    /// Each kind costs the hook a right, so a plan for a chart takes only those with evidence, and proposes the rest.
    pub fn release_other_kinds(&self) -> NotedStage {
        let Survey { operator, census, registrations, .. } = self.survey;
        let is_served_by_it = |api: &Api| {
            let aggregated = registrations.iter().filter(|it| it.object.resource == known::API_SERVICES);
            aggregated.filter_map(|it| it.object.name.split_once('.')).any(|(_, group)| group == api.resource.group())
        };
        let may_be_finalized = |api: &Api| {
            self.is_seen_on(&api.resource) || (operator.rights.may_finalize(&api.resource) && !is_served_by_it(api))
        };
        let mut apis: Vec<_> = census.apis.iter().filter(|api| !self.survey.is_own_kind(&api.resource)).collect();
        apis.sort_by_key(|api| &api.resource);
        let has_evidence = |api: &&Rc<Api>| {
            self.namer.is_literal
                || self.is_seen_on(&api.resource)
                || self.survey.kinds.source_of(&api.resource).is_some()
        };
        let (seen, unseen): (Vec<_>, Vec<_>) =
            apis.into_iter().filter(|api| may_be_finalized(api)).partition(has_evidence);
        let mut entries: Vec<_> = seen.into_iter().filter_map(|api| self.entry(api)).collect();
        let example = unseen.iter().find_map(|api| self.entry(api)).filter(|_| !self.finalizers.ours.is_empty());
        if let Some((Entry { selector, .. }, sharing)) = example {
            let note = words::kinds_with_no_evidence(unseen.iter().map(|api| &api.resource));
            entries.push((Entry::unsure(note, selector), sharing));
        }
        self.release("other-finalizers", "", entries, &self.finalizers.for_other_kinds)
    }
}
