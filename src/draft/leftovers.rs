//! The stages that delete what the operator made at run time, and what Helm leaves of the chart.

use std::collections::{BTreeMap, BTreeSet};

use wildmatch::WildMatch;

use super::{
    doubts::Objection,
    names::{Name, Namer},
    proof::{Judgement, judge},
    webhooks, words,
};
use crate::{
    attribution::{
        identity::{has_brand, has_word},
        managers::{is_distinctive, is_program},
        operator::{
            census::Usage,
            survey::Survey,
            ties::{Mark, Tie, Ties},
        },
    },
    cluster::Object,
    helm::marks,
    kubernetes::{
        managed_fields::{authors, writes},
        metadata,
        storage::{CSI_DRIVERS, STORAGE_CLASSES},
    },
    plan::{
        LastInstallation, Resource, Scope, Selector, Verb, WrittenBy, known,
        names::{HELM_HOOK, is_object_name},
    },
    plan_writer::{Entry, Is, NotedStage},
    report::ObjectRef,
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
    (CSI_DRIVERS, known::VOLUMES, "spec.csi.driver"),
    (STORAGE_CLASSES, known::CLAIMS, "spec.storageClassName"),
    ("ingressclasses.networking.k8s.io", "ingresses.networking.k8s.io", "spec.ingressClassName"),
    ("priorityclasses.scheduling.k8s.io", known::PODS, "spec.priorityClassName"),
    ("runtimeclasses.node.k8s.io", known::PODS, "spec.runtimeClassName"),
];
/// Namespaced kinds that are the operator's own plumbing in its namespace or in `kube-system`.
/// In any other namespace they may be what a user asked the operator for.
const PLUMBING: [&str; 2] = [known::LEASES, known::CONFIG_MAPS];
/// The same, unless a user's object is in that namespace too.
const FOR_PODS: [&str; 4] = [
    "serviceaccounts",
    "roles.rbac.authorization.k8s.io",
    "rolebindings.rbac.authorization.k8s.io",
    "poddisruptionbudgets.policy",
];
/// Kinds that are deleted only by their exact name, since others like them may serve a user.
const WORKLOADS: [&str; 4] = [known::DEPLOYMENTS, known::DAEMON_SETS, known::JOBS, known::SERVICES];
/// A proposal names this many objects.
const NAMED: usize = 10;

/// The entries of the stages, by who else may need what they delete.
pub struct Leftovers<'a> {
    survey: &'a Survey,
    ties: &'a Ties<'a>,
    namer: &'a Namer<'a>,
    entries: BTreeMap<LastInstallation, Vec<Entry>>,
    /// These have a stage for each kind, which is skipped while a user's object refers to one.
    referenced: BTreeMap<Resource, Vec<Entry>>,
    /// The selectors for those objects of users.
    references: BTreeMap<Resource, Vec<Entry>>,
    /// The objects that the entries are for, each with whether its entry is sure.
    mentioned: BTreeMap<ObjectRef, bool>,
    /// Those that would be proposed, if the next cluster had them too.
    pub local: BTreeSet<ObjectRef>,
}

/// The kind whose objects refer to those of `resource` by name, and the field in which they do.
fn reference(resource: &Resource) -> Option<(Resource, &'static str)> {
    REFERENCED.iter().find(|(it, ..)| resource == it).map(|(_, kind, path)| (Resource::known(kind), *path))
}

fn add_missing(list: &mut Vec<String>, more: Vec<String>) {
    for item in more {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}

fn programs(object: &Object) -> WrittenBy {
    WrittenBy::only(authors(object).into_iter().filter(|author| is_program(author)))
}

/// Whether it is a ConfigMap with anything in it. That the operator wrote it does not show that it could again.
fn has_data(object: &Object) -> bool {
    object.api.resource == known::CONFIG_MAPS
        && writes(object).any(|it| it.has(&["f:data"]) || it.has(&["f:binaryData"]))
}

impl<'a> Leftovers<'a> {
    /// `taken` are the objects that another stage deletes.
    pub fn find(ties: &'a Ties<'a>, namer: &'a Namer<'a>, taken: Vec<ObjectRef>) -> Self {
        let survey = ties.survey;
        let mut found = Self {
            survey,
            ties,
            namer,
            entries: BTreeMap::new(),
            referenced: BTreeMap::new(),
            references: BTreeMap::new(),
            mentioned: taken.into_iter().map(|object| (object, true)).collect(),
            local: BTreeSet::new(),
        };
        for (resource, usage) in &survey.census.usages {
            for hook in &usage.hooks {
                found.add_hook(hook);
            }
            found.add_unowned(resource, usage);
        }
        for registration in &survey.registrations {
            if let Some((sharing, entry)) = webhooks::leftover(ties, namer, registration) {
                found.add(registration.object.clone(), sharing, entry);
            }
        }
        found
    }

    /// Adds an entry for `object`, or its names to an entry that is the same in all else.
    fn add(&mut self, object: ObjectRef, sharing: LastInstallation, entry: Entry) {
        let entries = match reference(&entry.selector.resource).filter(|_| entry.sure) {
            Some(_) => self.referenced.entry(entry.selector.resource.clone()).or_default(),
            None => self.entries.entry(sharing).or_default(),
        };
        // Under exact names, one list of the operator's field managers does for all of them.
        let unnamed = |it: &Entry| {
            let mut selector = it.selector.clone();
            let (is_named, has_writers) = (!selector.names.is_empty(), !selector.written_by.is_empty());
            if is_named {
                (selector.names, selector.written_by) = Default::default();
            }
            (it.sure, is_named, has_writers, selector)
        };
        let is_sure = entry.sure;
        let wanted = unnamed(&entry);
        let is_alike =
            |it: &&mut Entry| (it.note == entry.note || entry.selector.names.is_empty()) && unnamed(it) == wanted;
        match entries.iter_mut().find(is_alike) {
            Some(alike) if !alike.sure && alike.selector.names.len() >= NAMED => return,
            Some(alike) => {
                add_missing(&mut alike.selector.names, entry.selector.names);
                add_missing(&mut alike.selector.written_by.managers, entry.selector.written_by.managers);
            }
            None => entries.push(entry),
        }
        self.mentioned.insert(object, is_sure);
    }

    /// Why a draft never deletes this object, if it never does.
    fn objection(&self, object: &Object) -> Option<Objection> {
        let resource = &object.api.resource;
        match object.namespace() {
            _ if !is_object_name(object.name()) => Some(Objection::Unselectable),
            None if resource.is_one_of(&CLUSTER_CONFIGURATION) || reference(resource).is_some() => None,
            Some(_) if resource.is_one_of(&WORKLOADS) && self.is_named_after_users_object(object) => {
                Some(Objection::MayServeUsersObject)
            }
            Some(_) if *resource == known::CONFIG_MAPS && self.is_named_after_users_object(object) => {
                Some(Objection::MayHoldStateOfUsersObject)
            }
            // Its pods may need such an object, and an operator often gives it a fixed name and no owner.
            Some(namespace)
                if resource.is_one_of(&FOR_PODS)
                    && self.survey.release.entry_for(&object.reference()).is_none()
                    && (self.is_named_after_users_object(object) || self.has_users_object_in(namespace)) =>
            {
                Some(Objection::MayServeUsersObject)
            }
            Some(namespace) if resource.is_one_of(&[&PLUMBING[..], &FOR_PODS, &WORKLOADS].concat()) => {
                let is_near = self.namer.is_home(namespace) || namespace == "kube-system";
                (!is_near).then_some(Objection::InUsersNamespace)
            }
            _ => Some(Objection::KindMayHoldData),
        }
    }

    fn is_named_after_users_object(&self, object: &Object) -> bool {
        let usages = self.survey.own_crds().filter_map(|crd| self.survey.usage(&crd.resource));
        let mut names = usages.flat_map(|usage| {
            usage.names.iter().filter(|name| !usage.chart_objects.iter().any(|it| it.name() == *name))
        });
        names.any(|name| has_word(object.name(), name) || metadata::labels(object).any(|(_, value)| value == name))
    }

    fn has_users_object_in(&self, namespace: &str) -> bool {
        let usages = self.survey.own_crds().filter_map(|crd| self.survey.usage(&crd.resource));
        usages.flat_map(|usage| &usage.samples).any(|sample| sample.namespace.as_deref() == Some(namespace))
    }

    /// A selector for the object's kind and namespace. The namespace is this cluster's if it has to be.
    fn place(&self, object: &Object) -> Selector {
        Selector::of_kind(&object.api.resource, object.api.scope, self.namer.namespaces_or_literal(object.namespace()))
    }

    fn propose(&mut self, object: &Object, note: String) {
        // No line of a draft deletes users' data, even as a comment.
        if !is_object_name(object.name()) || object.api.resource.is_one_of(&[known::CLAIMS, known::VOLUMES]) {
            return;
        }
        if self.namer.is_local(&object.reference()) {
            self.local.insert(object.reference());
        } else {
            let selector = Selector { names: self.namer.of(&object.reference()), ..self.place(object) };
            self.add(object.reference(), LastInstallation::No, Entry::unsure(note, selector));
        }
    }

    fn add_hook(&mut self, hook: &Object) {
        let release = &self.survey.release;
        if marks::is_kept(hook) || hook.api.resource == known::CRDS || self.is_registration(hook) {
            return;
        }
        let needed = release.has_post_delete_hooks.then_some(Objection::NeededAfterDelete);
        let name = release.entry_for(&hook.reference()).and_then(|it| self.namer.of_shipped(it));
        match (self.objection(hook).or(needed), name) {
            (None, Some(name)) => {
                self.guard_references(hook, &[&name], false);
                let mut selector =
                    Selector { names: vec![name], ..self.place(hook) }.with_annotation(HELM_HOOK, Is::present());
                // A chart may make it a hook so that no upgrade undoes what others put into it.
                if hook.api.resource == known::CONFIG_MAPS {
                    selector = selector.with("metadata.managedFields[1]", Is::absent());
                }
                let sharing = self.namer.guess(hook.name()).iter().map(|name| self.sharing(hook, Some(name))).max();
                self.add(
                    hook.reference(),
                    sharing.unwrap_or(LastInstallation::InCluster),
                    Entry::sure(words::HOOKS, selector),
                );
            }
            (objection, _) => self.propose(hook, words::doubtful_hook(objection.unwrap_or(Objection::NameUnknown))),
        }
    }

    /// One that calls the release is judged by that.
    fn is_registration(&self, object: &Object) -> bool {
        self.survey.registrations.iter().any(|it| it.object == object.reference())
    }

    fn sharing(&self, object: &Object, name: Option<&Name>) -> LastInstallation {
        let is_at_home = object.namespace().is_some_and(|namespace| self.namer.is_home(namespace));
        let is_ambiguous = self.namer.is_ambiguous(&self.survey.release.name);
        match name {
            Some(name) if name.has_release && !is_ambiguous && (is_at_home || name.has_namespace) => {
                LastInstallation::No
            }
            // Helm lets two releases in different namespaces have one name, but then their ClusterRoles clash.
            Some(name) if name.has_release && !is_ambiguous && object.namespace().is_none() => LastInstallation::No,
            Some(name) if name.has_namespace && !self.namer.is_ambiguous(&self.survey.release.namespace) => {
                LastInstallation::InNamespace
            }
            _ if is_at_home => LastInstallation::InNamespace,
            _ => LastInstallation::InCluster,
        }
    }

    fn add_unowned(&mut self, resource: &Resource, usage: &Usage) {
        if resource.is_one_of(&[known::API_SERVICES, known::NAMESPACES, known::CRDS, known::NODES]) {
            return;
        }
        let is_open =
            |object: &&Object| !self.is_registration(object) && !self.mentioned.contains_key(&object.reference());
        let unowned = usage.unowned.iter().filter(is_open);
        let judged: Vec<_> = unowned.map(|object| (object, judge(self.ties, object))).collect();
        for (object, judgement) in &judged {
            let state = has_data(object).then_some(Objection::MayHoldState);
            match (judgement, self.objection(object).or(state)) {
                (Judgement::Unrelated, _) => {}
                (Judgement::Possible(ties, doubt), objection) => {
                    self.propose(object, words::possible(ties, *doubt, objection))
                }
                (Judgement::Proven(ties), Some(objection)) => self.propose(object, words::proven_but(ties, objection)),
                (Judgement::Proven(ties), None) => {
                    // A selector that is wider than a name is safe only if all that it would take is proven.
                    let unproven =
                        judged.iter().filter(|(_, it)| !matches!(it, Judgement::Proven(_))).map(|(it, _)| *it);
                    let written_by = programs(object);
                    let rivals =
                        unproven.filter(|it| it.namespace() == object.namespace() && written_by.matches(&it.value));
                    let rivals: Vec<_> = rivals.collect();
                    self.add_proven(object, ties, (!usage.has_more_unowned).then_some(&rivals));
                }
            }
        }
    }

    /// The selector repeats the proof, so that it takes nothing of a user's in the next cluster.
    fn add_proven(&mut self, object: &Object, ties: &[Tie], rivals: Option<&Vec<&Object>>) {
        let written_by = programs(object);
        if written_by.managers.iter().any(|manager| self.namer.locals.glob(manager).is_some()) {
            return self.propose(object, words::proven_but(ties, Objection::NameUnknown));
        }
        let note = words::proven(ties);
        let mut selector = self.place(object).written_by(written_by);
        if object.api.resource == known::CONFIG_MAPS {
            selector = selector.with("data", Is::absent()).with("binaryData", Is::absent());
        }
        let names = self.namer.guess(object.name());
        let is_own_name = names.iter().all(|name| self.sharing(object, Some(name)) == LastInstallation::No);
        // What refers to a later object can be found only for a driver, whose name has the operator's in it.
        let is_findable = reference(&object.api.resource).is_none()
            || (object.api.resource == CSI_DRIVERS && self.survey.identity.is_named_in(object.name()));
        let may_be_users = object.api.resource.is_one_of(&WORKLOADS) || object.api.resource == known::CONFIG_MAPS;
        let may_widen = selector.written_by.managers.len() == 1 && !may_be_users && !is_own_name && is_findable;
        let wide = rivals.filter(|_| may_widen).and_then(|rivals| self.widen(object, &selector, rivals));
        if wide.is_none() {
            if let Some((sharing, selector)) = rivals.and_then(|rivals| self.by_glob(object, &selector, rivals)) {
                return self.add(object.reference(), sharing, Entry::sure(note, selector));
            }
            if self.namer.is_local(&object.reference()) {
                return self.propose(object, note);
            }
        }
        self.guard_references(object, &names.iter().map(|name| name.text.as_str()).collect::<Vec<_>>(), wide.is_some());
        match wide {
            Some(selector) => self.add(object.reference(), self.sharing(object, None), Entry::sure(note, selector)),
            None => {
                for name in names {
                    let selector = Selector { names: vec![name.text.clone()], ..selector.clone() };
                    self.add(object.reference(), self.sharing(object, Some(&name)), Entry::sure(&note, selector));
                }
            }
        }
    }

    /// A selector for an object that is named after a node, a pod or a sample, whatever those are called elsewhere.
    fn by_glob(
        &self,
        object: &Object,
        selector: &Selector,
        rivals: &[&Object],
    ) -> Option<(LastInstallation, Selector)> {
        let (locals, resource) = (&self.namer.locals, &object.api.resource);
        let glob =
            if resource.is_one_of(&WORKLOADS) { locals.glob(object.name()) } else { locals.loose_glob(object.name()) }?;
        let name = self.namer.guess(&glob).into_iter().next()?;
        // A vendor's other operators may have the brand in their objects' names, and write as `manager` too.
        let fixed_words = glob.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).count();
        let is_signed = selector.written_by.managers.iter().all(|manager| is_distinctive(manager));
        let is_telling = (self.survey.identity.is_named_in(&glob) || name.has_release)
            && (is_signed || fixed_words >= 2)
            && !rivals.iter().any(|rival| WildMatch::new(&glob).matches(rival.name()));
        // The glob may also match the objects of a release whose name begins like this one's.
        let sharing = self.sharing(object, None);
        let mut selector = selector.clone().with("metadata.name", Is::like([name.text]));
        if object.owners().next().is_none() {
            selector = selector.with("metadata.ownerReferences", Is::absent());
        }
        (is_telling && reference(resource).is_none()).then_some((sharing, selector))
    }

    /// A selector that also takes what the operator makes for objects that users create later.
    fn widen(&self, object: &Object, selector: &Selector, rivals: &[&Object]) -> Option<Selector> {
        let Survey { release, identity, census, .. } = self.survey;
        let is_constant = |mark: &Mark| match mark {
            Mark::Label(_, Some(value)) => !has_word(value, &release.name) || self.namer.is_ambiguous(&release.name),
            _ => true,
        };
        let is_general = |mark: &Mark| match mark {
            Mark::Label(_, Some(value)) => self.namer.locals.glob(value).is_none(),
            _ => self.namer.locals.pattern(mark.key()).is_none(),
        };
        let mut marks = self.ties.marks(object).into_iter().filter(is_constant).filter(is_general);
        if let Some(mark) = marks.find(|mark| !rivals.iter().any(|rival| mark.is_on(rival))) {
            return Some(match mark {
                Mark::Label(key, value) => selector.clone().with_label(&key, value.map_or(Is::present(), Is::equal)),
                Mark::Annotation(key) => selector.clone().with_annotation(&key, Is::present()),
            });
        }
        // A name such as `acme-operator-agent-NAME` ends in that of one of the operator's objects.
        let own_kinds = census.usages.iter().filter(|(resource, _)| self.survey.is_own_kind(resource));
        let prefixes =
            own_kinds.flat_map(|(_, usage)| &usage.names).filter_map(|name| object.name().strip_suffix(name));
        let prefix =
            prefixes.filter(|it| it.ends_with('-') && it.matches('-').count() >= 2).min_by_key(|it| it.len())?;
        let chart = format!("{}-", release.chart_name);
        let prefix = if release.chart_name.contains('-') && prefix.starts_with(&chart) { &chart } else { prefix };
        let is_telling = identity.is_named_in(prefix)
            && self.namer.locals.glob(prefix).is_none()
            && !rivals.iter().any(|rival| rival.name().starts_with(prefix));
        let pattern = self.namer.guess(&format!("{prefix}*")).pop().filter(|_| is_telling)?;
        Some(selector.clone().with("metadata.name", Is::like([pattern.text])))
    }

    /// Keeps `object` while something refers to it. A volume, for one, cannot be mounted without its CSIDriver.
    fn guard_references(&mut self, object: &Object, names: &[&str], is_wide: bool) {
        let Some((kind, path)) = reference(&object.api.resource) else { return };
        let all = Selector::everywhere(&kind, kind.builtin_scope().unwrap_or(Scope::Namespaced));
        let brands = self.survey.identity.brands.iter().filter(|brand| has_brand(object.name(), brand));
        let conditions = if is_wide {
            brands.map(|brand| Is::like([format!("*{brand}*")])).collect()
        } else {
            vec![Is::any_of(names)]
        };
        let known = self.references.entry(object.api.resource.clone()).or_default();
        for entry in conditions.into_iter().map(|condition| Entry::sure("", all.clone().with(path, condition))) {
            if !known.contains(&entry) {
                known.push(entry);
            }
        }
    }

    /// Returns the stages, and the objects that they delete or propose to.
    pub fn stages(mut self) -> (Vec<NotedStage>, BTreeMap<ObjectRef, bool>) {
        let mut stage = |name, sharing| {
            let stage = NotedStage::new(name, Verb::Delete, "", self.entries.remove(&sharing).unwrap_or_default());
            stage.shared(sharing)
        };
        let mut stages = vec![
            stage("leftovers", LastInstallation::No),
            stage("namespace-leftovers", LastInstallation::InNamespace),
            stage("cluster-leftovers", LastInstallation::InCluster),
        ];
        for (resource, entries) in self.referenced {
            let note = words::REFERENCED_LEFTOVERS;
            let references = self.references.remove(&resource).unwrap_or_default();
            let stage = NotedStage::new(resource.plural(), Verb::Delete, note, entries);
            stages.push(stage.shared(LastInstallation::InCluster).skip_if(references));
        }
        (stages, self.mentioned)
    }
}
