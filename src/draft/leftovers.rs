//! The stages that delete what the operator made at run time, and what Helm leaves of the chart.

use std::collections::BTreeMap;

use super::{
    census::{STORAGE_CLASSES, Tally},
    evidence::Evidence,
    names::{Name, Namer},
    proof::{CSI_DRIVERS, Judge, Judgement, Mark},
    sharing::{Sharing, peers},
};
use crate::{
    attribution::{
        identity::{has_brand, has_word, is_program},
        managers::authors,
    },
    cluster::Object,
    inventory::reader::{API_SERVICES, items},
    plan::{Resource, Scope, Verb, known, names::is_object_name},
    plan_writer::{Entry, Pick, Stage, list, scalar},
    report::words,
};

/// Cluster-scoped kinds that hold only configuration.
const CLUSTER_CONFIGURATION: [&str; 8] = [
    "clusterroles.rbac.authorization.k8s.io",
    "clusterrolebindings.rbac.authorization.k8s.io",
    "validatingadmissionpolicies.admissionregistration.k8s.io",
    "validatingadmissionpolicybindings.admissionregistration.k8s.io",
    known::WEBHOOK_CONFIGURATIONS[0],
    known::WEBHOOK_CONFIGURATIONS[1],
    "flowschemas.flowcontrol.apiserver.k8s.io",
    "prioritylevelconfigurations.flowcontrol.apiserver.k8s.io",
];
/// Cluster-scoped kinds that users' objects refer to by name: each with the referring kind and its field.
const REFERENCED: [(&str, &str, &str); 5] = [
    (CSI_DRIVERS, "persistentvolumes", "spec.csi.driver"),
    (STORAGE_CLASSES, "persistentvolumeclaims", "spec.storageClassName"),
    ("ingressclasses.networking.k8s.io", "ingresses.networking.k8s.io", "spec.ingressClassName"),
    ("priorityclasses.scheduling.k8s.io", known::PODS, "spec.priorityClassName"),
    ("runtimeclasses.node.k8s.io", known::PODS, "spec.runtimeClassName"),
];
/// Namespaced kinds that are the operator's own plumbing in its namespace or in `kube-system`.
/// In any other namespace they may be what a user asked the operator for.
const PLUMBING: [&str; 6] = [
    known::LEASES,
    known::CONFIG_MAPS,
    "serviceaccounts",
    "roles.rbac.authorization.k8s.io",
    "rolebindings.rbac.authorization.k8s.io",
    "poddisruptionbudgets.policy",
];
/// Kinds that are deleted only by their exact name, since others like them may serve a user.
const WORKLOADS: [&str; 4] = [known::DEPLOYMENTS, known::DAEMON_SETS, known::JOBS, "services"];
/// A proposal names this many objects.
const NAMED: usize = 10;

/// The entries of the stages, by who else may need what they delete.
pub struct Leftovers<'a> {
    evidence: &'a Evidence,
    judge: &'a Judge<'a>,
    namer: &'a Namer<'a>,
    entries: BTreeMap<Sharing, Vec<Entry>>,
    /// These have a stage for each kind, which is skipped while a user's object refers to one.
    referenced: BTreeMap<Resource, Vec<Entry>>,
    /// The selectors for those objects of users.
    references: BTreeMap<Resource, Vec<Entry>>,
}

/// The kind whose objects refer to those of `resource` by name, and the field in which they do.
fn reference(resource: &Resource) -> Option<(Resource, &'static str)> {
    REFERENCED.iter().find(|(it, ..)| resource == it).map(|(_, kind, path)| (Resource::known(kind), *path))
}

/// The field manager of an object that nobody else has ever written to.
fn sole_manager(object: &Object) -> Option<&str> {
    match items(&object.metadata()["managedFields"]) {
        [entry] => entry["manager"].as_str(),
        _ => None,
    }
}

/// Whether it is a ConfigMap with anything in it. That the operator wrote it does not show that it could again.
fn has_data(object: &Object) -> bool {
    let is_written = |field: &&str| !object.writes_of(field).is_empty();
    object.api.resource == known::CONFIG_MAPS && ["/f:data", "/f:binaryData"].iter().any(is_written)
}

impl<'a> Leftovers<'a> {
    pub fn find(judge: &'a Judge<'a>, namer: &'a Namer<'a>) -> Self {
        let (entries, referenced, references) = Default::default();
        let mut found = Self { evidence: judge.evidence, judge, namer, entries, referenced, references };
        for (resource, tally) in &judge.evidence.census.tallies {
            tally.hooks.iter().for_each(|hook| found.add_hook(hook));
            found.add_strays(resource, tally);
        }
        found
    }

    /// Adds an entry, or its names to an entry that is the same in all else.
    pub fn add(&mut self, sharing: Sharing, entry: Entry) {
        let entries = match reference(&entry.pick.resource).filter(|_| entry.sure) {
            Some(_) => self.referenced.entry(entry.pick.resource.clone()).or_default(),
            None => self.entries.entry(sharing).or_default(),
        };
        let unnamed = |it: &Entry| (it.sure, it.pick.names.is_empty(), Pick { names: Vec::new(), ..it.pick.clone() });
        let is_alike =
            |it: &&mut Entry| unnamed(it) == unnamed(&entry) && (it.note == entry.note || entry.pick.names.is_empty());
        let Some(alike) = entries.iter_mut().find(is_alike) else { return entries.push(entry) };
        for name in entry.pick.names {
            if !alike.pick.names.contains(&name) && (alike.sure || alike.pick.names.len() < NAMED) {
                alike.pick.names.push(name);
            }
        }
    }

    /// Why a draft never deletes this object, if it never does.
    fn objection(&self, object: &Object) -> Option<&'static str> {
        let resource = &object.api.resource;
        match object.namespace() {
            _ if !is_object_name(object.name()) => Some("its name cannot be selected"),
            None if resource.is_one_of(&CLUSTER_CONFIGURATION) || reference(resource).is_some() => None,
            Some(_) if resource.is_one_of(&WORKLOADS) && self.is_named_after_users_object(object) => {
                Some("it may serve the user's object that it is named after")
            }
            Some(_) if *resource == known::CONFIG_MAPS && self.is_named_after_users_object(object) => {
                Some("it may hold the state of the user's object that it is named after")
            }
            Some(namespace) if resource.is_one_of(&PLUMBING) || resource.is_one_of(&WORKLOADS) => {
                let is_near = self.namer.is_home(namespace) || namespace == "kube-system";
                (!is_near).then_some("it is in a user's namespace")
            }
            _ => Some("objects of its kind may hold users' data or serve their workloads"),
        }
    }

    fn is_named_after_users_object(&self, object: &Object) -> bool {
        let tallies = self.evidence.own_crds().filter_map(|crd| self.evidence.tally(&crd.resource));
        let mut names = tallies.flat_map(|tally| {
            tally.names.iter().filter(|name| !tally.chart_objects.iter().any(|it| it.name() == *name))
        });
        let labels = || object.metadata()["labels"].as_object().into_iter().flat_map(|labels| labels.values());
        names.any(|name| has_word(object.name(), name) || labels().any(|value| value == name))
    }

    /// A selector for the object's kind and namespace. The namespace is this cluster's if it has to be.
    fn place(&self, object: &Object) -> Pick {
        let namespaces = self.namer.namespaces(object.namespace());
        let namespaces = namespaces.unwrap_or_else(|| object.namespace().map(scalar).into_iter().collect());
        Pick { namespaces, ..Pick::all(&object.api.resource, object.api.scope, Vec::new()) }
    }

    fn propose(&mut self, object: &Object, note: String) {
        if is_object_name(object.name()) {
            let pick = Pick { names: self.namer.of(&object.reference()), ..self.place(object) };
            self.add(Sharing::Nobody, Entry::unsure(format!("UNSURE: {note}."), pick));
        }
    }

    fn add_hook(&mut self, hook: &Object) {
        let release = &self.evidence.release;
        let is_registration = self.evidence.registrations.iter().any(|it| it.object == hook.reference());
        if hook.annotation("helm.sh/resource-policy").is_some() || hook.api.resource == known::CRDS || is_registration {
            return;
        }
        let needed = release.has_post_delete_hooks.then_some("a post-delete hook may need it");
        let name = release.find(&hook.reference()).and_then(|it| self.namer.of_shipped(it));
        match (self.objection(hook).or(needed), name) {
            (None, Some(name)) => {
                self.guard_references(hook, &[&name], false);
                let pick = Pick { names: vec![name], ..self.place(hook) };
                let mut pick = pick.with("metadata.annotations['helm.sh/hook']", "{not: null}");
                // A chart may make it a hook so that no upgrade undoes what others put into it.
                if hook.api.resource == known::CONFIG_MAPS {
                    pick = pick.with("metadata.managedFields[1]", "null");
                }
                let sharing = self.namer.guess(hook.name()).iter().map(|name| self.sharing(hook, Some(name))).max();
                self.add(
                    sharing.unwrap_or(Sharing::Cluster),
                    Entry::sure("Hooks of the chart, which Helm leaves.", pick),
                );
            }
            (objection, _) => {
                let objection = objection.unwrap_or("its name in another release is not known");
                self.propose(hook, format!("a hook of the chart, which Helm leaves, but {objection}"));
            }
        }
    }

    fn sharing(&self, object: &Object, name: Option<&Name>) -> Sharing {
        let is_at_home = object.namespace().is_some_and(|namespace| self.namer.is_home(namespace));
        let is_ambiguous = self.namer.is_ambiguous(&self.evidence.release.name);
        match name {
            Some(name) if name.has_release && !is_ambiguous && (is_at_home || name.has_namespace) => Sharing::Nobody,
            // Helm lets two releases in different namespaces have one name, but then their ClusterRoles clash.
            Some(name) if name.has_release && !is_ambiguous && object.namespace().is_none() => Sharing::Nobody,
            Some(name) if name.has_namespace && !self.namer.is_ambiguous(&self.evidence.release.namespace) => {
                Sharing::Namespace
            }
            _ if is_at_home => Sharing::Namespace,
            _ => Sharing::Cluster,
        }
    }

    fn add_strays(&mut self, resource: &Resource, tally: &Tally) {
        if resource.is_one_of(&[API_SERVICES, known::NAMESPACES, known::CRDS, known::NODES]) {
            return;
        }
        // One that calls the release is judged by that.
        let is_registration =
            |object: &Object| self.evidence.registrations.iter().any(|it| it.object == object.reference());
        let strays = tally.strays.iter().filter(|object| !is_registration(object));
        let judged: Vec<_> = strays.map(|object| (object, self.judge.judge(object))).collect();
        for (object, judgement) in &judged {
            let state = has_data(object).then_some("it may hold state that users' objects depend on");
            match (judgement, self.objection(object).or(state)) {
                (Judgement::Unrelated, _) => {}
                (Judgement::Possible(ties, missing), objection) => {
                    self.propose(object, format!("{}, but {}", ties.join(", "), objection.unwrap_or(missing)));
                }
                (Judgement::Proven(ties), Some(objection)) => {
                    self.propose(object, format!("new, {}, but {objection}", ties.join(", ")));
                }
                (Judgement::Proven(ties), None) => {
                    // A selector that is wider than a name is safe only if all that it would take is proven.
                    let unproven =
                        judged.iter().filter(|(_, it)| !matches!(it, Judgement::Proven(_))).map(|(it, _)| *it);
                    let rivals = unproven
                        .filter(|it| it.namespace() == object.namespace() && sole_manager(it) == sole_manager(object));
                    let rivals: Vec<_> = rivals.collect();
                    self.add_proven(object, ties, (!tally.has_more_strays).then_some(&rivals));
                }
            }
        }
    }

    /// The selector repeats the proof, so that it takes nothing of a user's in the next cluster.
    fn add_proven(&mut self, object: &Object, ties: &[String], rivals: Option<&Vec<&Object>>) {
        let managers: Vec<_> = authors(object).into_iter().filter(|author| is_program(author)).collect();
        let note = format!(
            "New since the snapshot, written by {}, and {}.",
            words::few(&managers),
            ties[..ties.len().min(2)].join(" and ")
        );
        let mut pick = match sole_manager(object) {
            Some(manager) => {
                let pick = self.place(object).with("metadata.managedFields[0].manager", scalar(manager));
                pick.with("metadata.managedFields[1]", "null")
            }
            None => self.place(object).with("metadata.managedFields[*].manager", list(&managers)),
        };
        if object.api.resource == known::CONFIG_MAPS {
            pick = pick.with("data", "null").with("binaryData", "null");
        }
        let names = self.namer.guess(object.name());
        let is_own_name = names.iter().all(|name| self.sharing(object, Some(name)) == Sharing::Nobody);
        // What refers to a later object can be found only for a driver, whose name has the operator's in it.
        let is_findable = reference(&object.api.resource).is_none()
            || (object.api.resource == CSI_DRIVERS && self.evidence.identity.is_named_in(object.name()));
        let may_be_users = object.api.resource.is_one_of(&WORKLOADS) || object.api.resource == known::CONFIG_MAPS;
        let may_widen = sole_manager(object).is_some() && !may_be_users && !is_own_name && is_findable;
        let wide = rivals.filter(|_| may_widen).and_then(|rivals| self.widen(object, &pick, rivals));
        self.guard_references(object, &names.iter().map(|name| name.yaml.as_str()).collect::<Vec<_>>(), wide.is_some());
        match wide {
            Some(pick) => self.add(self.sharing(object, None), Entry::sure(note, pick)),
            None => {
                for name in names {
                    let pick = Pick { names: vec![name.yaml.clone()], ..pick.clone() };
                    self.add(self.sharing(object, Some(&name)), Entry::sure(&note, pick));
                }
            }
        }
    }

    /// A selector that also takes what the operator makes for objects that users create later.
    fn widen(&self, object: &Object, pick: &Pick, rivals: &[&Object]) -> Option<Pick> {
        let Evidence { release, identity, census, .. } = self.evidence;
        let is_constant = |mark: &Mark| {
            mark.value
                .as_ref()
                .is_none_or(|value| !has_word(value, &release.name) || self.namer.is_ambiguous(&release.name))
        };
        let mut marks = self.judge.marks(object).into_iter().filter(is_constant);
        if let Some(mark) = marks.find(|mark| !rivals.iter().any(|rival| mark.is_on(rival))) {
            let condition = mark.value.as_deref().map_or("{not: null}".into(), scalar);
            return Some(pick.clone().with(format!("metadata.{}['{}']", mark.field, mark.key), condition));
        }
        // A name such as `acme-operator-agent-NAME` ends in that of one of the operator's objects.
        let own_kinds = census.tallies.iter().filter(|(resource, _)| self.evidence.is_own_kind(resource));
        let prefixes =
            own_kinds.flat_map(|(_, tally)| &tally.names).filter_map(|name| object.name().strip_suffix(name));
        let prefix =
            prefixes.filter(|it| it.ends_with('-') && it.matches('-').count() >= 2).min_by_key(|it| it.len())?;
        let chart = format!("{}-", release.chart_name);
        let prefix = if release.chart_name.contains('-') && prefix.starts_with(&chart) { &chart } else { prefix };
        let is_telling = identity.is_named_in(prefix) && !rivals.iter().any(|rival| rival.name().starts_with(prefix));
        let pattern = self.namer.guess(&format!("{prefix}*")).pop().filter(|_| is_telling)?;
        Some(pick.clone().with("metadata.name", format!("{{like: {}}}", pattern.yaml)))
    }

    /// Keeps `object` while something refers to it. A volume, for one, cannot be mounted without its CSIDriver.
    fn guard_references(&mut self, object: &Object, names: &[&str], is_wide: bool) {
        let Some((kind, path)) = reference(&object.api.resource) else { return };
        let all = Pick::all(&kind, kind.builtin_scope().unwrap_or(Scope::Namespaced), vec!["*".into()]);
        let brands = self.evidence.identity.brands.iter().filter(|brand| has_brand(object.name(), brand));
        let conditions = match is_wide {
            true => brands.map(|brand| format!("{{like: {}}}", scalar(&format!("*{brand}*")))).collect(),
            false => vec![format!("[{}]", names.join(", "))],
        };
        let known = self.references.entry(object.api.resource.clone()).or_default();
        for entry in conditions.into_iter().map(|condition| Entry::sure("", all.clone().with(path, condition))) {
            known.extend((!known.contains(&entry)).then_some(entry));
        }
    }

    pub fn stages(mut self) -> Vec<Stage> {
        let mut stage = |name, sharing, note: &str| {
            let stage = Stage::new(name, Verb::Delete, note, self.entries.remove(&sharing).unwrap_or_default());
            stage.skip_if(peers(self.evidence, self.namer, sharing))
        };
        let mut stages = vec![
            stage("leftovers", Sharing::Nobody, "Helm will not remove these."),
            stage(
                "namespace-leftovers",
                Sharing::Namespace,
                "Helm will not remove these. They stay while another release of the chart is in the namespace.",
            ),
            stage(
                "cluster-leftovers",
                Sharing::Cluster,
                "Helm will not remove these. They go with the last release of the chart in the cluster.",
            ),
        ];
        for (resource, entries) in self.referenced {
            let note = "These go with the last release of the chart, and only if nothing refers to them.";
            let references = self.references.remove(&resource).unwrap_or_default();
            let skip_if = [peers(self.evidence, self.namer, Sharing::Cluster), references].concat();
            stages.push(Stage::new(resource.plural(), Verb::Delete, note, entries).skip_if(skip_if));
        }
        stages
    }
}
