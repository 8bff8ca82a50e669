//! What this run has made, on a cluster where others may be at work. Nothing here reads the cluster.
//!
//! Only an object that the first snapshot shows to be new can be the run's, and it is then known by its UID.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::names::Names;
use crate::{
    attribution::{
        managers::{is_distinctive, is_one_of, is_program},
        origin::{Origin, Origins, is_replica, is_system_object},
        users::Users,
    },
    cluster::{FIELD_MANAGER, Object},
    helm::records,
    inventory::snapshot::{KeyField, Snapshot, SnapshotEntry, Uid},
    kubernetes::{
        finalizers,
        lease::LeaseSpec,
        metadata,
        rbac::{BINDINGS, Binding, Subject},
        webhooks,
        workload::{self, Workload},
    },
    plan::{
        Scope,
        installers::{is_helm, is_kubernetes, is_user_tool},
        known,
        names::PLAN_NAMESPACE_LABEL,
    },
    report::ObjectRef,
};

/// Who has made a new object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Maker {
    /// It is proven, so the clean-up deletes the object.
    Run,
    /// It is none of the chart's fault.
    Others,
    /// It counts against the chart as in `verify`, and is not deleted.
    Unknown,
}

/// What some workloads run.
#[derive(Default)]
pub struct Programs {
    images: BTreeSet<String>,
    /// The names that they may write under.
    names: BTreeSet<String>,
}

impl Programs {
    pub fn add(&mut self, workload: &Object) {
        let workload = Workload::of(workload);
        self.images.extend(workload.containers.iter().map(|it| workload::base_name(&it.image).to_owned()));
        self.names.extend(workload.binaries());
    }
}

pub struct Ledger {
    pub first: Snapshot,
    names: Names,
    /// What Helm and the chart's plans are going to create.
    claimed: BTreeSet<ObjectRef>,
    made: HashSet<Uid>,
    others: HashSet<Uid>,
    /// The field managers that alone have written one of the run's objects. A person's script may be among them.
    authors: BTreeSet<String>,
    /// Those that have done to the run's objects what only a controller does.
    controllers: BTreeSet<String>,
    /// For an object of the run, another's that would be lost or broken without it.
    dependents: HashMap<Uid, Uid>,
    /// For the name of a CRD, the record of another release that has it too.
    pub shared_crds: HashMap<String, ObjectRef>,
    /// What the chart's workloads and Jobs run.
    pub own: Programs,
    /// What everyone else's workloads run.
    pub neighbours: Programs,
    /// The field managers that were at work before the run, or have been beside another's workload since.
    shared: HashSet<String>,
    /// Whether someone else has started a workload, which may write under any common name.
    is_busy: bool,
    /// The names of the run's pods, past ones too.
    pods: BTreeSet<String>,
}

/// Everyone who has written to the object, but for its status.
fn managers(entry: &SnapshotEntry) -> impl Iterator<Item = &String> {
    // The list of taints is atomic, so its manager says nothing of any one taint.
    let fields = [KeyField::Label, KeyField::Annotation, KeyField::Finalizer];
    entry.traits.authors.iter().chain(fields.into_iter().flat_map(|field| entry.traits.keys(field).values().flatten()))
}

/// Its authors besides Kubernetes.
fn authors(entry: &SnapshotEntry) -> impl Iterator<Item = &str> {
    entry.traits.authors.iter().map(String::as_str).filter(|author| !is_kubernetes(author))
}

fn is_workload(entry: &SnapshotEntry) -> bool {
    entry.resource().is_one_of(&known::WITH_ROLLOUTS) || entry.resource().is_one_of(&[known::JOBS, known::PODS])
}

pub fn namespace_of<'a>(now: &'a Snapshot, entry: &SnapshotEntry) -> Option<&'a SnapshotEntry> {
    now.get(known::NAMESPACES, None, entry.namespace()?)
}

pub fn crd_of<'a>(now: &'a Snapshot, entry: &SnapshotEntry) -> Option<&'a SnapshotEntry> {
    now.get(known::CRDS, None, entry.resource().as_str())
}

/// One snapshot, with what is looked up in it for every object.
struct View<'a> {
    now: &'a Snapshot,
    by_uid: HashMap<Uid, &'a SnapshotEntry>,
    /// The new objects that an older program puts into every namespace.
    copies: HashSet<Uid>,
}

impl Ledger {
    pub fn new(first: Snapshot, names: Names, claimed: BTreeSet<ObjectRef>) -> Self {
        let mut shared: HashSet<_> = first.entries().iter().flat_map(managers).cloned().collect();
        shared.insert(FIELD_MANAGER.into());
        Self {
            first,
            names,
            claimed,
            made: HashSet::new(),
            others: HashSet::new(),
            authors: BTreeSet::new(),
            controllers: BTreeSet::new(),
            dependents: HashMap::new(),
            shared_crds: HashMap::new(),
            own: Programs::default(),
            neighbours: Programs::default(),
            shared,
            is_busy: false,
            pods: BTreeSet::new(),
        }
    }

    /// For an object that the run has created itself, or that [`Self::is_tied`].
    pub fn add(&mut self, uid: Uid) {
        self.others.remove(&uid);
        self.made.insert(uid);
    }

    pub fn has_made(&self, entry: &SnapshotEntry) -> bool {
        self.made.contains(&entry.uid)
    }

    pub fn made<'a>(&'a self, now: &'a Snapshot) -> impl Iterator<Item = &'a SnapshotEntry> {
        now.entries().iter().filter(|entry| self.has_made(entry))
    }

    /// Everything that others have been seen to make.
    pub fn others(&self) -> impl Iterator<Item = Uid> {
        self.others.iter().copied()
    }

    /// Whether it is older than the run, or has been seen to be someone else's.
    pub fn is_anothers(&self, entry: &SnapshotEntry) -> bool {
        self.first.same(entry).is_some() || self.others.contains(&entry.uid)
    }

    /// For what Helm is going to create besides that.
    pub fn claim(&mut self, more: BTreeSet<ObjectRef>) {
        self.claimed.extend(more);
    }

    pub fn had_pod(&self, name: &str) -> bool {
        self.pods.contains(name)
    }

    fn is_new(&self, entry: &SnapshotEntry) -> bool {
        self.first.same(entry).is_none() && self.first.is_complete(entry.resource())
    }

    /// The new objects whose maker is not known.
    pub fn unknown<'a>(&'a self, now: &'a Snapshot) -> impl Iterator<Item = &'a SnapshotEntry> {
        now.entries().iter().filter(|it| self.is_new(it) && !self.has_made(it) && !self.others.contains(&it.uid))
    }

    /// Whether the field manager is one that the operator or a hook writes as. Others may do so too.
    pub fn is_operators(&self, manager: &str) -> bool {
        self.is_controller(manager) || (is_program(manager) && self.authors.contains(manager))
    }

    fn is_controller(&self, manager: &str) -> bool {
        is_program(manager) && (self.controllers.contains(manager) || is_one_of(manager, &self.own.names))
    }

    /// Whether the operator is seen to write under that name, and nothing else in the cluster shows a sign of it.
    pub fn is_only_operators(&self, manager: &str) -> bool {
        let has_twin = !self.own.images.is_disjoint(&self.neighbours.images);
        let is_shared = has_twin || self.shared.contains(manager) || is_one_of(manager, &self.neighbours.names);
        self.is_controller(manager) && !is_shared && (is_distinctive(manager) || !self.is_busy)
    }

    /// Whether it is a workload that someone else has started since the run began.
    pub fn is_new_neighbour(&self, entry: &SnapshotEntry) -> bool {
        let is_the_runs = self.has_made(entry)
            || entry.namespace() == Some(&self.names.namespace)
            || entry.traits.release == Some(self.names.id());
        entry.resource().is_one_of(&known::WITH_ROLLOUTS)
            && self.is_new(entry)
            && !is_the_runs
            && authors(entry).any(is_user_tool)
    }

    /// Whether a finalizer on an object of the run has no controller once the operator is gone.
    pub fn is_abandoned(&self, now: &Snapshot, entry: &SnapshotEntry, finalizer: &str) -> bool {
        let is_of_its_kind = crd_of(now, entry).is_some_and(|crd| self.has_made(crd));
        let is_anothers = |manager: &String| {
            let is_older = self.shared.contains(manager) && manager != FIELD_MANAGER;
            is_program(manager) && is_older && !is_one_of(manager, &self.own.names)
        };
        let is_in_release = entry.namespace() == Some(&self.names.namespace);
        let mut setters = entry.traits.finalizers.get(finalizer).into_iter().flatten();
        finalizers::built_in(finalizer).is_none()
            && (is_of_its_kind || !setters.any(|it| is_anothers(it) && (is_distinctive(it) || !is_in_release)))
    }

    /// Takes in a new snapshot.
    pub fn observe(&mut self, now: &Snapshot) {
        let new: Vec<_> = now.entries().iter().filter(|entry| self.is_new(entry)).collect();
        let users = Users::default();
        let origins = Origins::new(&self.first, now, &users);
        let copies = new.iter().filter(|it| origins.of(it) == Origin::OlderProgram).map(|it| it.uid).collect();
        let view = View { now, by_uid: now.entries().iter().map(|entry| (entry.uid, entry)).collect(), copies };
        // A field manager is the weakest proof, so it counts only once all that others are doing is known.
        self.spread(&view, &new, false);
        self.note_others(&view, &new);
        self.note_neighbours(&new);
        self.spread(&view, &new, true);
        self.note_others(&view, &new);

        // A StatefulSet, for one, adopts an older claim that has the right name.
        let older = now.entries().iter().filter(|entry| self.first.same(entry).is_some());
        let adopted = older.filter(|entry| entry.owners.iter().all(|owner| self.made.contains(owner)));
        self.dependents = adopted.flat_map(|entry| entry.owners.iter().map(|owner| (*owner, entry.uid))).collect();
    }

    fn note_others(&mut self, view: &View, new: &[&SnapshotEntry]) {
        for entry in new {
            match self.judge(view, entry, false) {
                Maker::Others => self.others.insert(entry.uid),
                Maker::Run | Maker::Unknown => self.others.remove(&entry.uid),
            };
        }
    }

    /// Adds what is proven, until that proves nothing more.
    fn spread(&mut self, view: &View, new: &[&SnapshotEntry], trusts_managers: bool) {
        loop {
            let known = (self.made.len(), self.authors.len(), self.controllers.len());
            for entry in new {
                if self.judge(view, entry, trusts_managers) == Maker::Run {
                    self.add(entry.uid);
                    self.note_managers(entry);
                    if *entry.resource() == known::PODS {
                        self.pods.insert(entry.name.to_string());
                    }
                }
            }
            if known == (self.made.len(), self.authors.len(), self.controllers.len()) {
                return;
            }
        }
    }

    /// Anyone may label or edit one of the run's objects, so that shows nothing.
    fn note_managers(&mut self, entry: &SnapshotEntry) {
        self.controllers.extend(entry.traits.finalizers.values().flatten().cloned());
        if let [author] = &entry.traits.authors[..] {
            self.authors.insert(author.clone());
            if !entry.owners.is_empty() || *entry.resource() == known::LEASES {
                self.controllers.insert(author.clone());
            }
        }
    }

    /// Notes the workloads that others have started, and the field managers that write beside them.
    fn note_neighbours(&mut self, new: &[&SnapshotEntry]) {
        let foreign = || new.iter().filter(|entry| !self.made.contains(&entry.uid));
        let started = foreign().filter(|it| is_workload(it) && !is_replica(it) && authors(it).any(is_user_tool));
        let namespaces: HashSet<_> = started.filter_map(|entry| entry.namespace()).collect();
        let beside = foreign().filter(|entry| entry.namespace().is_some_and(|it| namespaces.contains(it)));
        self.shared.extend(beside.flat_map(|entry| managers(entry)).cloned());
        self.is_busy |= !namespaces.is_empty();
    }

    fn judge(&self, view: &View, entry: &SnapshotEntry, trusts_managers: bool) -> Maker {
        let namespace = namespace_of(view.now, entry);
        let is_in_its_namespace = namespace.is_some_and(|namespace| self.has_made(namespace));
        if self.has_made(entry) || self.is_remade_role(entry) {
            return Maker::Run;
        }
        if is_in_its_namespace && entry.namespace() == Some(&self.names.namespace) {
            // With a name that the user chose, the namespace may get a second release.
            let owners = entry.owners.iter().filter_map(|uid| view.by_uid.get(uid));
            let mut open = owners.filter(|owner| owner.namespace().is_some() && !self.has_made(owner)).peekable();
            let is_undecided = open.peek().is_some();
            let is_anothers = entry.traits.release.as_ref().is_some_and(|release| *release != self.names.id())
                || records::release_of(&entry.name).is_some_and(|release| release != self.names.release)
                || open.any(|owner| self.others.contains(&owner.uid));
            return match (is_anothers, is_undecided) {
                (true, _) => Maker::Others,
                (_, true) => Maker::Unknown,
                _ => Maker::Run,
            };
        }
        if is_system_object(entry) || view.copies.contains(&entry.uid) {
            return if is_in_its_namespace { Maker::Run } else { Maker::Others };
        }
        let is_a_persons = authors(entry).any(|author| is_user_tool(author) && !is_helm(author));
        match &entry.traits.release {
            // A person may have copied one of the release's objects, with its marks.
            Some(release) if *release == self.names.id() && (!is_a_persons || self.is_claimed(entry)) => {
                return Maker::Run;
            }
            Some(_) => return Maker::Others,
            None => {}
        }
        if self.is_claimed(entry) && authors(entry).any(|it| is_helm(it) || it == FIELD_MANAGER) {
            return Maker::Run;
        }
        if is_a_persons || authors(entry).any(is_helm) {
            return Maker::Others;
        }
        if let Some(maker) = self.by_owners(view, entry) {
            return maker;
        }
        let crd = crd_of(view.now, entry);
        let is_of_its_kind = crd.is_some_and(|crd| self.has_made(crd));
        let has_author = authors(entry).next().is_some();
        // An object with nothing but a name has no field manager. Operators make such accounts, which hold no data.
        let is_traceable = !entry.traits.authors.is_empty() || *entry.resource() == "serviceaccounts";
        if is_in_its_namespace && is_traceable && authors(entry).all(|it| self.is_operators(it)) {
            return Maker::Run;
        }
        let is_in_others = [namespace, crd].into_iter().flatten().any(|it| self.others.contains(&it.uid));
        let holds_data = entry.resource().is_one_of(&[known::CLAIMS, known::VOLUMES]);
        let is_signed = has_author && authors(entry).all(|author| self.is_only_operators(author));
        if trusts_managers && is_signed && !holds_data && !is_in_others {
            return Maker::Run;
        }
        // Every chart that has a plan writes as bookend.
        let may_be_operators = |author: &str| self.is_operators(author) && !(is_in_others && author == FIELD_MANAGER);
        if is_in_its_namespace || is_of_its_kind || authors(entry).any(may_be_operators) {
            return Maker::Unknown;
        }
        let is_known_program = |author: &str| is_distinctive(author) && self.shared.contains(author);
        // A provisioner that is older than the run also makes the volumes for the run's claims.
        if is_in_others || (has_author && authors(entry).all(is_known_program) && *entry.resource() != known::VOLUMES) {
            Maker::Others
        } else {
            Maker::Unknown
        }
    }

    /// Kubernetes may make an aggregated role of the chart's again, just as Helm deletes it.
    fn is_remade_role(&self, entry: &SnapshotEntry) -> bool {
        *entry.resource() == known::CLUSTER_ROLES && authors(entry).next().is_none() && self.is_claimed(entry)
    }

    /// Whether Kubernetes removes it by itself.
    pub fn needs_no_removal(&self, entry: &SnapshotEntry) -> bool {
        is_system_object(entry) && !self.is_remade_role(entry)
    }

    fn is_claimed(&self, entry: &SnapshotEntry) -> bool {
        self.claimed.contains(&entry.reference())
    }

    fn by_owners(&self, view: &View, entry: &SnapshotEntry) -> Option<Maker> {
        if !entry.owners.is_empty() && entry.owners.iter().all(|owner| self.made.contains(owner)) {
            return Some(Maker::Run);
        }
        // An operator may hang its objects on a node or a namespace. That makes them nobody else's.
        let is_anothers = |uid: &Uid| match view.by_uid.get(uid) {
            Some(owner) if owner.resource().builtin_scope() == Some(Scope::Cluster) => false,
            Some(owner) => !self.is_new(owner) || self.others.contains(uid),
            None => self.others.contains(uid),
        };
        entry.owners.iter().any(is_anothers).then_some(Maker::Others)
    }

    /// Whether the whole object may prove what its entry does not.
    pub fn is_worth_reading(&self, now: &Snapshot, entry: &SnapshotEntry) -> bool {
        let resource = entry.resource();
        let refers = resource.is_one_of(&known::WEBHOOK_CONFIGURATIONS)
            || resource.is_one_of(&BINDINGS)
            || resource.is_one_of(&[known::API_SERVICES, known::LEASES]);
        self.is_new(entry)
            && !self.has_made(entry)
            && entry.traits.release.is_none()
            && !is_system_object(entry)
            && (refers || self.may_be_marked(now, entry))
    }

    /// Whether the run's names on it would be proof. Anyone may name an object after the release.
    fn may_be_marked(&self, now: &Snapshot, entry: &SnapshotEntry) -> bool {
        let is_its_tool = |author: &str| self.is_operators(author) || author == FIELD_MANAGER;
        let is_hook = entry.traits.is_hook() && authors(entry).all(is_helm);
        is_hook
            || (authors(entry).next().is_some() && authors(entry).all(is_its_tool))
            || crd_of(now, entry).is_some_and(|crd| self.has_made(crd))
    }

    /// Whether `object`, which is `entry`, leads to nothing but the run's namespace and pods, or has its marks.
    pub fn is_tied(&self, now: &Snapshot, entry: &SnapshotEntry, object: &Object) -> bool {
        let own = Some(self.names.namespace.as_str());
        let services = webhooks::services_called_by(object);
        let calls_it = !services.is_empty()
            && services.iter().all(|service| service.as_ref().is_some_and(|it| it.namespace.as_deref() == own));
        let subjects = Binding::of(object).subjects;
        let is_its_account = |it: &Subject| matches!(it, Subject::Account(key) if key.namespace.as_deref() == own);
        let binds_it = !subjects.is_empty() && subjects.iter().all(is_its_account) && !authors(entry).any(is_user_tool);
        let holder = LeaseSpec::of(object).holder_identity;
        let holds =
            |pod: &String| holder.strip_prefix(pod).is_some_and(|rest| !rest.starts_with(char::is_alphanumeric));
        let is_held = object.api.resource == known::LEASES && self.pods.iter().any(holds);
        let mut texts = metadata::labels(object).chain(metadata::annotations(object)).map(|(_, value)| value);
        let is_marked = self.names.are_in(object.name())
            || texts.any(|text| self.names.are_in(text))
            || object.label(PLAN_NAMESPACE_LABEL) == own;
        calls_it || binds_it || is_held || (is_marked && self.may_be_marked(now, entry))
    }

    /// An object that the run is not known to have made, and that would go with `container` or needs it.
    pub fn stranger_in<'a>(&self, now: &'a Snapshot, container: &SnapshotEntry) -> Option<&'a SnapshotEntry> {
        if let Some(dependent) = self.dependents.get(&container.uid) {
            return now.entries().iter().find(|entry| entry.uid == *dependent);
        }
        let sharer = self.shared_crds.get(&*container.name).filter(|_| *container.resource() == known::CRDS);
        let record = sharer.and_then(|it| now.get(it.resource.as_str(), it.namespace.as_deref(), &it.name));
        let is_inside = |entry: &SnapshotEntry| match container.resource().as_str() {
            known::CRDS => *entry.resource() == &*container.name,
            _ => entry.namespace() == Some(&container.name),
        };
        if !container.resource().is_one_of(&known::CONTAINERS) {
            return None;
        }
        now.entries().iter().find(|entry| is_inside(entry) && !self.has_made(entry) && self.is_new(entry)).or(record)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::crd::Crd;

    const CRD: &str = "customresourcedefinitions.apiextensions.k8s.io/widgets.acme.io";
    const ROLES: &str = "clusterroles.rbac.authorization.k8s.io";

    /// The names of what is the run's, and of what is unknown. The run has made the namespaces `n` and `team`.
    fn judged(first: &str, new: &str) -> [Vec<String>; 2] {
        let claimed = [Crd::named("widgets.acme.io")].into();
        let mut ledger = Ledger::new(Snapshot::sketch(first), Names::of("n", "rel"), claimed);
        ["n", "team"].into_iter().for_each(|uid| ledger.add(Uid::of(uid)));
        let now = Snapshot::sketch(&format!("{first}\nnamespaces/n\nnamespaces/team\n{new}"));
        ledger.observe(&now);
        ledger.observe(&now);
        let names = |entries: Vec<&SnapshotEntry>| {
            let names = entries.iter().map(|it| it.name.to_string()).filter(|it| it != "n" && it != "team");
            names.collect::<BTreeSet<_>>().into_iter().collect()
        };
        [names(ledger.made(&now).collect()), names(ledger.unknown(&now).collect())]
    }

    #[test]
    fn the_release_its_namespace_and_what_they_own_are_the_runs_and_nothing_older() {
        let new = format!(
            "{CRD} {{authors: [helm]}}
            {ROLES}/template {{authors: [helm], release: n/rel}}
            {ROLES}/owned {{authors: [x], owners: [template]}}
            secrets/n/by-a-hook {{authors: [kubectl-create]}}
            {ROLES}/copy {{authors: [kubectl], release: n/rel}}
            {ROLES}/rel-named {{authors: [kubectl]}}
            {ROLES}/other-release {{authors: [helm], release: m/rel}}
            {CRD}2 {{authors: [helm]}}"
        );
        let [made, unknown] = judged(&format!("{ROLES}/adopted {{release: n/rel}}"), &new);
        assert_eq!(made, ["by-a-hook", "owned", "template", "widgets.acme.io"]);
        assert_eq!(unknown, [""; 0]);
    }

    #[test]
    fn a_second_release_in_its_namespace_is_not_the_runs() {
        let new = "pods/n/theirs-1 {owners: [theirs], authors: [kube-controller-manager]}
            deployments.apps/n/theirs {authors: [helm], release: n/other}
            secrets/n/sh.helm.release.v1.other.v1 {authors: [helm]}
            pods/n/ours-1 {owners: [ours], authors: [kube-controller-manager]}
            deployments.apps/n/ours {authors: [helm], release: n/rel}";
        assert_eq!(judged("nodes/a", new), [vec!["ours", "ours-1"], vec![]]);
    }

    #[test]
    fn a_crd_that_helm_has_created_is_the_runs_though_a_hook_has_applied_it_again() {
        assert_eq!(judged("nodes/a", &format!("{CRD} {{authors: [helm, kubectl]}}"))[0], ["widgets.acme.io"]);
    }

    #[test]
    fn a_name_that_the_chart_claims_is_not_enough() {
        for marks in ["{authors: [kubectl]}", "{authors: [helm], release: m/other}", "{authors: [olm]}"] {
            assert_eq!(judged("nodes/a", &format!("{CRD} {marks}"))[0], [""; 0], "{marks}");
        }
    }

    #[test]
    fn what_others_put_into_its_kinds_and_namespaces_is_theirs() {
        let new = format!(
            "{CRD} {{authors: [helm]}}
            leases.coordination.k8s.io/n/lock {{authors: [acme]}}
            widgets.acme.io/old/operators {{authors: [acme]}}
            widgets.acme.io/old/persons {{authors: [acme, kubectl]}}
            configmaps/old/for-a-person {{authors: [acme], owners: [persons]}}
            widgets.acme.io/old/by-script {{authors: [python]}}
            configmaps/team/guest {{authors: [kubectl]}}
            configmaps/team/bare
            serviceaccounts/team/default"
        );
        let [made, unknown] = judged("namespaces/old", &new);
        assert_eq!(made, ["default", "lock", "operators", "widgets.acme.io"]);
        assert_eq!(unknown, ["bare", "by-script"]);
    }

    #[test]
    fn a_field_manager_is_proof_only_while_nobody_else_writes_as_it() {
        let judge = |first: &str, manager: &str, more: &str| {
            let new = format!(
                "leases.coordination.k8s.io/n/own {{authors: [{manager}]}}\n{ROLES}/leak {{authors: [{manager}]}}{more}"
            );
            let [made, unknown] = judged(first, &new);
            (made.contains(&"leak".into()), unknown.contains(&"leak".into()))
        };
        let neighbour = "\ndeployments.apps/m/other {authors: [helm], release: m/other}";
        let twin = format!("{neighbour}\nsecrets/m/theirs {{authors: [acme]}}");
        assert_eq!(judge("nodes/a", "manager", ""), (true, false));
        assert_eq!(judge("nodes/a", "acme", neighbour), (true, false));
        assert_eq!(judge("nodes/a", "manager", neighbour), (false, true));
        assert_eq!(judge("nodes/a", "acme", &twin), (false, true));
        assert_eq!(judge("secrets/m/old {authors: [acme]}", "acme", ""), (false, true));
    }

    #[test]
    fn a_tool_that_has_only_written_to_the_runs_objects_is_not_taken_for_the_operator() {
        let new = format!(
            "{ROLES}/template {{authors: [helm, lens], release: n/rel, labels: {{a: [lens]}}}}
            secrets/n/copied {{authors: [curl]}}
            secrets/old/by-lens {{authors: [lens]}}
            {ROLES}/by-curl {{authors: [curl]}}"
        );
        assert_eq!(judged("namespaces/old", &new), [["copied", "template"], ["by-curl", "by-lens"]]);
    }

    #[test]
    fn an_object_of_its_kind_is_not_the_runs_if_another_controller_has_the_same_field_manager() {
        let new = format!(
            "{CRD} {{authors: [helm]}}
            leases.coordination.k8s.io/n/lock {{authors: [manager]}}
            widgets.acme.io/old/theirs {{authors: [manager]}}"
        );
        assert_eq!(judged("configmaps/old/a {authors: [manager]}", &new)[1], ["theirs"]);
    }

    #[test]
    fn no_field_manager_is_proof_beside_a_workload_with_the_same_image() {
        let mut ledger = Ledger::new(Snapshot::default(), Names::of("n", "rel"), BTreeSet::new());
        ledger.controllers.insert("acme".into());
        ledger.own.images.insert("operator".into());
        assert!(ledger.is_only_operators("acme"));
        ledger.neighbours.images.insert("operator".into());
        assert!(!ledger.is_only_operators("acme"));
    }

    #[test]
    fn what_an_older_program_makes_elsewhere_is_not_the_charts_fault() {
        let new = "secrets/m/renewed {authors: [cert-manager]}\nsecrets/m/by-anyone {authors: [manager]}";
        let [made, unknown] = judged("secrets/m/old {authors: [cert-manager, manager]}", new);
        assert_eq!((made, unknown), (vec![], vec!["by-anyone".to_owned()]));
    }

    #[test]
    fn nothing_is_the_runs_of_a_kind_that_could_not_be_listed_before() {
        let mut ledger = Ledger::new(Snapshot::sketch("? secrets"), Names::of("n", "rel"), BTreeSet::new());
        let now = Snapshot::sketch("secrets/m/a {authors: [helm], release: n/rel}");
        ledger.observe(&now);
        assert_eq!(ledger.made(&now).count(), 0);
    }
}
