//! The stages that stop the operator and release users' objects.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use super::{
    evidence::Evidence,
    finalizers::Finalizers,
    guards::whole_group,
    kinds::Crd,
    names::Namer,
    operator::Workload,
    rights::CHANGE,
    sharing::{RELEASE_NAME, RELEASE_NAMESPACE, Sharing, constant_labels, peers, unless_anothers},
};
use crate::{
    attribution::{
        domains::is_reserved,
        identity::{brand, has_brand, has_word},
    },
    cluster::{Api, Object},
    helm::release::Source,
    inventory::reader::API_SERVICES,
    plan::{Resource, Scope, Verb, known},
    plan_writer::{Entry, NO_CONVERSION, Pick, Stage, list, scalar},
    report::{ObjectRef, words},
};

pub struct Stages<'a> {
    pub evidence: &'a Evidence,
    pub finalizers: &'a Finalizers<'a>,
    pub namer: &'a Namer<'a>,
}

impl Stages<'_> {
    /// Selects by Helm's annotations, which take in the objects that other values render, and no user's.
    pub fn chart_objects(&self) -> Stage {
        let is_finalized = |object: &Object| object.finalizers().iter().any(|it| self.finalizers.ours.contains_key(it));
        let objects = self.evidence.census.tallies.values().flat_map(|tally| &tally.chart_objects);
        let mut entries = Vec::new();
        for object in objects.filter(|object| is_finalized(object)) {
            let namespaces = self.namer.namespaces(object.namespace()).unwrap_or_else(|| vec![scalar("*")]);
            let pick = Pick { namespaces, ..Pick::all(&object.api.resource, object.api.scope, Vec::new()) };
            let entry = Entry::sure("", self.deleted_by_helm(pick));
            entries.extend((!entries.contains(&entry)).then_some(entry));
        }
        let note = "The chart's own objects. Helm would delete them after the operator, with nobody left to finalize \
                    them. `force` gives up on a clean-up that takes longer than `after`.";
        Stage::new("chart-objects", Verb::Delete, note, entries)
            .set(format!("force: {{after: 60s, finalizers: {}}}", list(self.finalizers.ours.keys())))
    }

    /// Whether objects cannot be read or written without it, and it puts no finalizer back.
    fn is_only_a_server(&self, workload: &Workload) -> bool {
        let Evidence { kinds, registrations, census, .. } = self.evidence;
        let aggregated = registrations.iter().filter(|it| it.object.resource == API_SERVICES).map(|it| &it.service);
        let mut needed = kinds.crds.iter().filter_map(|crd| crd.converter.as_ref()).chain(aggregated);
        let mut finalized =
            census.tallies.keys().filter(|it| self.evidence.is_own_kind(it) || !self.seen_on(it).is_empty());
        needed.any(|service| workload.services.contains(service))
            && finalized.all(|resource| workload.rights.reach(CHANGE, resource).is_empty())
    }

    /// Selects a workload by the chart's expression for its name, or else as a part of the release.
    fn workload(&self, workload: &Workload) -> Pick {
        let (object, release) = (&workload.object, &self.evidence.release);
        let namespaces = self.namer.namespaces(object.namespace.as_deref());
        let namespaces = namespaces.unwrap_or_else(|| object.namespace.iter().map(|it| scalar(it)).collect());
        let pick = Pick { namespaces, ..Pick::all(&object.resource, Scope::Namespaced, Vec::new()) };
        let is_copied = release.find(object).is_some_and(|it| self.namer.of_shipped(it).is_some());
        let labels = constant_labels(self.evidence, self.namer, workload, |_| true);
        let is_alike = |other: &&Workload| {
            other.object.resource == object.resource
                && labels.iter().all(|(key, value)| other.labels.get(*key).is_some_and(|it| it == value))
        };
        let mut alike = self.evidence.operator.workloads.iter().filter(is_alike);
        // A wider selector must not stop another chart of the same release, nor a server ahead of its turn, or a controller after it.
        if is_copied
            || labels.is_empty()
            || alike.any(|other| self.is_only_a_server(other) != self.is_only_a_server(workload))
        {
            let pick = Pick { names: self.namer.of(object), ..pick };
            let follows_release = has_word(&object.name, &release.name) && !self.namer.is_ambiguous(&release.name);
            return if follows_release { pick } else { unless_anothers(pick, self.namer) };
        }
        let instance = "app.kubernetes.io/instance";
        let has_instance = workload.labels.get(instance) == Some(&release.name);
        let path = if has_instance { format!("metadata.labels['{instance}']") } else { RELEASE_NAME.to_owned() };
        pick.labelled(labels).with(path, self.namer.release_name()).with("metadata.ownerReferences", "null")
    }

    /// The controllers, which stop first, and the servers. Any other workload is left to Helm.
    pub fn stops(&self) -> (Stage, Stage) {
        let (mut first, mut last) = (Vec::<Entry>::new(), Vec::new());
        for workload in &self.evidence.operator.workloads {
            let serves = self.evidence.registrations.iter().any(|it| workload.services.contains(&it.service));
            let (stage, note) = match () {
                () if self.is_only_a_server(workload) => (&mut last, ""),
                () if !workload.rights.is_known() => (&mut first, "Its rights could not be read."),
                () if workload.rights.writes() => (&mut first, "Its ServiceAccount may write to the cluster."),
                () if serves => (&mut first, "It serves the API server."),
                // It would renew the Lease that a later stage deletes.
                () if !workload.rights.reach(CHANGE, &Resource::known(known::LEASES)).is_empty() => {
                    (&mut first, "It may hold a Lease.")
                }
                () => continue,
            };
            let pick = self.workload(workload);
            if !stage.iter().any(|entry| entry.pick == pick) {
                stage.push(Entry::sure(note, pick));
            }
        }
        (
            Stage::new("operator", Verb::Stop, "From here on, nothing puts back what the later stages remove.", first),
            Stage::new("servers", Verb::Stop, "These convert or serve the objects above, so they stop late.", last),
        )
    }

    pub fn conversion(&self) -> Stage {
        let entry = |crd: &Crd| {
            let converter = crd.converter.as_ref()?;
            let mut servers = self.evidence.operator.workloads.iter().filter(|it| it.services.contains(converter));
            let pick = Pick::named(&Resource::known(known::CRDS), None, vec![crd.resource.to_string()]);
            match crd.source {
                // With other values the CRD may be kept, or be another release's.
                Some(Source::Template) => {
                    Some(Entry::sure("The release converts it, and Helm deletes it next.", self.deleted_by_helm(pick)))
                }
                _ if servers.any(|it| self.is_only_a_server(it)) => None,
                _ => Some(Entry::unsure(
                    "UNSURE: the release converts it, and it stays. Its objects may not be released without this. With \
                     it, a write through another version than the stored one can drop users' fields.",
                    pick,
                )),
            }
        };
        let note = "A CRD whose conversion webhook is gone cannot be read at every version.";
        let entries = self.evidence.kinds.crds.iter().filter_map(entry).collect();
        Stage::new("conversion", Verb::Patch, note, entries).set(NO_CONVERSION)
    }

    /// Kubernetes applies an aggregated role whenever one of its parts goes. If Helm has just deleted the
    /// role, that creates it again. Deleting it while its parts stand still avoids the race.
    pub fn aggregated_roles(&self) -> Stage {
        let release = &self.evidence.release;
        let resource = Resource::known("clusterroles.rbac.authorization.k8s.io");
        let roles = release.aggregated_roles.iter();
        let roles =
            roles.map(|role| ObjectRef { resource: resource.clone(), namespace: None, name: role.name.clone() });
        let pick = Pick {
            names: roles.flat_map(|role| self.namer.of(&role)).collect(),
            ..Pick::all(&resource, Scope::Cluster, Vec::new())
        };
        let entry = match release.pre_delete_weight {
            Some(1..) => {
                Entry::unsure("UNSURE: a pre-delete hook that runs later may need them.", self.deleted_by_helm(pick))
            }
            _ => Entry::sure("", self.deleted_by_helm(pick)),
        };
        let note =
            "Kubernetes may make these again while Helm deletes the roles that they aggregate, so they go first.";
        Stage::new(
            "aggregated-roles",
            Verb::Delete,
            note,
            Vec::from_iter((!entry.pick.names.is_empty()).then_some(entry)),
        )
    }

    /// Narrows a selector to what Helm is about to delete anyway.
    fn deleted_by_helm(&self, pick: Pick) -> Pick {
        pick.with(RELEASE_NAME, self.namer.release_name())
            .with(RELEASE_NAMESPACE, self.namer.release_namespace())
            .with("metadata.annotations['helm.sh/resource-policy']", "null")
    }

    /// The operator's finalizers that are on a kind now, in words.
    fn seen_on(&self, resource: &Resource) -> Vec<String> {
        let finalizers = self.evidence.tally(resource).into_iter().flat_map(|tally| &tally.finalizers);
        let ours = finalizers.filter(|(name, _)| self.finalizers.ours.contains_key(name.as_str()));
        let describe = |(name, managers): (&String, &BTreeSet<String>)| match managers.is_empty() {
            true => format!("{name} is on {}.", resource.plural()),
            false => format!("{name} is on {}, set by {}.", resource.plural(), words::few(managers)),
        };
        ours.map(describe).collect()
    }

    /// Selects a kind wherever the operator may write it. Anywhere else, a finalizer is another installation's.
    fn within_reach(&self, api: &Api) -> Option<(Pick, Sharing)> {
        let reach = self.evidence.operator.rights.reach(CHANGE, &api.resource);
        let everywhere = Pick::all(&api.resource, api.scope, vec!["*".into()]);
        let is_home = |namespace: &Option<String>| namespace.as_ref().is_some_and(|it| self.namer.is_home(it));
        match &reach[..] {
            [] => None,
            _ if api.scope == Scope::Cluster => reach.contains(&None).then_some((everywhere, Sharing::Cluster)),
            [only] if is_home(only) => {
                Some((Pick { namespaces: self.namer.namespaces(only.as_deref())?, ..everywhere }, Sharing::Namespace))
            }
            // The namespaces that it watches here are not those that the next user will give it.
            _ => Some((everywhere, Sharing::Cluster)),
        }
    }

    fn release(&self, name: &str, note: &str, entries: Vec<(Entry, Sharing)>, finalizers: &[String]) -> Stage {
        let sharing = entries.iter().map(|(_, sharing)| *sharing).max().unwrap_or(Sharing::Nobody);
        let entries = entries.into_iter().map(|(entry, _)| entry).filter(|_| !finalizers.is_empty()).collect();
        Stage::new(name, Verb::Release, note, entries).set(format!("finalizers: {}", list(finalizers))).skip_if(peers(
            self.evidence,
            self.namer,
            sharing,
        ))
    }

    fn entry(&self, api: &Api) -> Option<(Entry, Sharing)> {
        let (pick, sharing) = self.within_reach(api)?;
        Some((Entry::sure(self.seen_on(&api.resource).join(" "), pick), sharing))
    }

    /// Takes in the kinds that have no objects yet, since users will make some.
    pub fn release_own_kinds(&self) -> Stage {
        let mut by_group = BTreeMap::<_, Vec<_>>::new();
        for api in self.evidence.census.apis.iter().filter(|api| self.evidence.is_own_kind(&api.resource)) {
            by_group.entry(api.resource.group()).or_default().push(api);
        }
        let of_group = |(group, mut apis): (&str, Vec<&Rc<Api>>)| {
            apis.sort_by_key(|api| &api.resource);
            let entries: Vec<_> = apis.iter().filter_map(|api| self.entry(api)).collect();
            let is_whole = entries.len() == apis.len() && entries.iter().all(|(_, it)| *it == Sharing::Cluster);
            // In another cluster, a vendor's group may also hold the kinds of its other products.
            let Evidence { release, operator, .. } = self.evidence;
            let is_exclusive = brand(&release.chart_name).is_some_and(|brand| has_brand(group, brand))
                || operator.rights.has_whole_group(group);
            if !is_whole || !is_exclusive || is_reserved(group) || apis.len() == 1 {
                return entries;
            }
            let notes: Vec<_> = apis.iter().flat_map(|api| self.seen_on(&api.resource)).collect();
            vec![(Entry::sure(notes.join(" "), whole_group(group)), Sharing::Cluster)]
        };
        let note = "Users' objects stay, without the operator's finalizers. Another release of the chart still needs \
                    those, so this waits for the last one.";
        self.release(
            "finalizers",
            note,
            by_group.into_iter().flat_map(of_group).collect(),
            &self.finalizers.for_own_kinds,
        )
    }

    pub fn release_other_kinds(&self) -> Stage {
        let Evidence { operator, census, registrations, .. } = self.evidence;
        let is_served_by_it = |api: &Api| {
            let aggregated = registrations.iter().filter(|it| it.object.resource == API_SERVICES);
            aggregated.filter_map(|it| it.object.name.split_once('.')).any(|(_, group)| group == api.resource.group())
        };
        let may_be_finalized = |api: &Api| {
            !self.seen_on(&api.resource).is_empty()
                || (operator.rights.may_finalize(&api.resource) && !is_served_by_it(api))
        };
        let mut apis: Vec<_> = census.apis.iter().filter(|api| !self.evidence.is_own_kind(&api.resource)).collect();
        apis.sort_by_key(|api| &api.resource);
        let entries = apis.into_iter().filter(|api| may_be_finalized(api)).filter_map(|api| self.entry(api)).collect();
        let note = "The operator's RBAC lets it put a finalizer on these too. The hook gets the right to patch each, so \
                    remove the kinds that you know it leaves alone.";
        self.release("other-finalizers", note, entries, &self.finalizers.for_other_kinds)
    }
}
