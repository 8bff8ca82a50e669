//! Decides who a new object belongs to, and so whether it may outlast an uninstall.

use std::{
    cell::OnceCell,
    collections::{BTreeSet, HashMap},
};

use super::managers::{is_kubernetes, is_user_tool};
use crate::{
    inventory::snapshot::{Entry, NODES, RELEASE_RECORD, Snapshot, Uid},
    plan::{Scope, known, names},
};

const CLAIMS: &str = "persistentvolumeclaims";
const VOLUMES: &str = "persistentvolumes";
/// Kubernetes makes these on behalf of a workload, and replaces them as it sees fit.
const REPLICAS: [&str; 3] = [known::PODS, known::REPLICA_SETS, known::JOBS];
/// A chain of owners is never this long, unless it is a circle.
const MAX_DEPTH: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// Kubernetes creates and removes it by itself.
    Kubernetes,
    /// A user made it, directly or with a Helm release of their own.
    User,
    /// It was made for a user's object, which owns it.
    Dependent,
    /// The chart leaves it on purpose, for this reason.
    Kept(&'static str),
    /// Its owners are gone, so the garbage collector may yet remove it.
    Orphan,
    /// It came with the chart or its operator, and should go with them.
    Installation,
}

/// What is known of the cluster's users.
#[derive(Default)]
pub struct Users {
    /// Field managers that are theirs, besides the well-known tools.
    pub managers: Vec<String>,
    /// The Helm releases that are not the one under test, as `NAMESPACE/NAME`.
    pub releases: BTreeSet<String>,
}

impl Users {
    pub fn write_as(&self, manager: &str) -> bool {
        is_user_tool(manager) || self.managers.iter().any(|theirs| theirs == manager)
    }

    pub fn have_release_of(&self, entry: &Entry) -> bool {
        entry.traits.release.as_ref().is_some_and(|release| self.releases.contains(release))
    }
}

/// The Helm releases that are installed in `snapshot`.
pub fn releases(snapshot: &Snapshot) -> BTreeSet<String> {
    let records = snapshot.entries().iter().filter(|entry| entry.name.starts_with(RELEASE_RECORD));
    records.filter_map(|entry| entry.traits.release.clone()).collect()
}

fn is_written_by_kubernetes(entry: &Entry) -> bool {
    let authors = &entry.traits.authors;
    !authors.is_empty() && authors.iter().all(|author| is_kubernetes(author))
}

/// Whether Kubernetes creates and removes this object by itself, with nothing of anyone's in it.
pub fn is_system_object(entry: &Entry) -> bool {
    match (entry.resource().as_str(), &*entry.name) {
        ("serviceaccounts", "default") | (known::CONFIG_MAPS, "kube-root-ca.crt" | "openshift-service-ca.crt") => true,
        (NODES | "csinodes.storage.k8s.io" | "certificatesigningrequests.certificates.k8s.io", _) => true,
        (CLAIMS | VOLUMES, _) => false,
        _ if entry.resource().is_one_of(&REPLICAS) => false,
        _ => {
            is_written_by_kubernetes(entry)
                || entry.traits.labels.contains_key("kube-aggregator.kubernetes.io/automanaged")
        }
    }
}

/// Whether a workload has this object, and may replace it at any time.
pub fn is_replica(entry: &Entry) -> bool {
    entry.resource().is_one_of(&REPLICAS) && !entry.owners.is_empty()
}

/// Judges the objects of one snapshot that were not in the first.
pub struct Origins<'a> {
    first: &'a Snapshot,
    snapshot: &'a Snapshot,
    users: &'a Users,
    /// The objects that own others. Volumes are named after the UID of their claim, so claims are here too.
    owners: HashMap<Uid, Option<&'a Entry>>,
    /// The custom objects that users have made since the first snapshot, by name.
    requests: OnceCell<HashMap<&'a str, &'a Entry>>,
}

impl<'a> Origins<'a> {
    pub fn new(first: &'a Snapshot, snapshot: &'a Snapshot, users: &'a Users) -> Self {
        let named = snapshot.entries().iter().flat_map(|entry| &entry.owners).copied();
        let claims = snapshot.of_resource(CLAIMS).map(|claim| claim.uid);
        let mut owners: HashMap<_, _> = named.chain(claims).map(|uid| (uid, None)).collect();
        for entry in snapshot.entries() {
            owners.entry(entry.uid).and_modify(|owner| *owner = Some(entry));
        }
        Self { first, snapshot, users, owners, requests: OnceCell::new() }
    }

    pub fn of(&self, entry: &Entry) -> Origin {
        self.within(entry, MAX_DEPTH)
    }

    pub fn owner(&self, entry: &Entry) -> Option<&'a Entry> {
        entry.owners.iter().find_map(|uid| *self.owners.get(uid)?)
    }

    fn within(&self, entry: &Entry, depth: usize) -> Origin {
        if is_system_object(entry) {
            return Origin::Kubernetes;
        }
        // A ReplicaSet has a copy of its Deployment's annotations, which say nothing of who made it.
        let declared = if is_written_by_kubernetes(entry) { None } else { self.declared(entry) };
        let inherited = || self.inherited(entry, depth.checked_sub(1)?);
        declared
            .or_else(inherited)
            .or_else(|| self.presumed(entry, depth.checked_sub(1)?))
            .unwrap_or(Origin::Installation)
    }

    /// The origin that Helm's marks or a field manager give it.
    fn declared(&self, entry: &Entry) -> Option<Origin> {
        let traits = &entry.traits;
        let has = |annotation: &str| traits.annotations.contains_key(annotation);
        let (is_crd, is_hook) = (*entry.resource() == known::CRDS, has("helm.sh/hook"));
        let is_helms = traits.authors.iter().any(|author| author.starts_with("helm"));
        Some(if self.users.have_release_of(entry) {
            Origin::User
        } else if entry.name.starts_with(RELEASE_RECORD) && traits.release.is_none() {
            Origin::Kept("it is the history of a Helm release")
        } else if (traits.release.is_some() || is_hook) && has("helm.sh/resource-policy") {
            Origin::Kept("the chart keeps it by its resource policy")
        } else if is_crd && traits.release.is_none() && (is_helms || is_hook) {
            Origin::Kept("Helm never deletes a CRD that is in crds/ or is a hook")
        } else if traits.release.is_some() || is_hook {
            Origin::Installation
        } else if *entry.resource() == known::NAMESPACES && is_helms {
            Origin::Kept("Helm never deletes the namespace that it creates for a release")
        } else if traits.authors.iter().any(|author| self.users.write_as(author))
            && !traits.labels.contains_key(names::PLAN_LABEL)
        {
            Origin::User
        } else if has("bookend.dev/keep") {
            Origin::Kept("it is marked bookend.dev/keep")
        } else {
            return None;
        })
    }

    /// The origin that follows from its owner's.
    fn inherited(&self, entry: &Entry, depth: usize) -> Option<Origin> {
        let Some(owner) = self.owner(entry).or_else(|| self.user_of(entry)) else {
            return (!entry.owners.is_empty()).then_some(Origin::Orphan);
        };
        let is_old = self.first.same(owner).is_some();
        if is_old && is_replica(entry) && is_written_by_kubernetes(entry) {
            return Some(Origin::Kubernetes);
        }
        // An operator may hang its objects on a node, a namespace or a CRD. That makes them nobody else's.
        if owner.resource().builtin_scope() == Some(Scope::Cluster) {
            return None;
        }
        Some(match if is_old { Origin::User } else { self.within(owner, depth) } {
            Origin::User | Origin::Dependent if entry.resource().is_one_of(&[CLAIMS, VOLUMES]) => Origin::User,
            Origin::User | Origin::Dependent => Origin::Dependent,
            Origin::Kubernetes if !is_written_by_kubernetes(entry) => return None,
            origin => origin,
        })
    }

    /// The claim of a volume, or the StatefulSet of a claim. Only their names connect them.
    fn user_of(&self, entry: &Entry) -> Option<&'a Entry> {
        match entry.resource().as_str() {
            VOLUMES => *self.owners.get(&Uid::of(entry.name.strip_prefix("pvc-")?))?,
            CLAIMS => {
                let (stem, _ordinal) = entry.name.rsplit_once('-')?;
                let mut names = stem.match_indices('-').filter_map(|(at, _)| stem.get(at + 1..));
                names.find_map(|name| self.snapshot.get(known::STATEFUL_SETS, entry.namespace(), name))
            }
            _ => None,
        }
    }

    /// The origin that its surroundings suggest, where the object itself says nothing.
    fn presumed(&self, entry: &Entry, depth: usize) -> Option<Origin> {
        let is_users = |entry| self.within(entry, depth) == Origin::User;
        if *entry.resource() == known::CRDS {
            return self
                .snapshot
                .of_resource(&entry.name)
                .any(is_users)
                .then_some(Origin::Kept("it holds users' objects"));
        }
        // An object with no fields has no field manager. `kubectl create serviceaccount` makes such a one.
        let namespace = || self.snapshot.get(known::NAMESPACES, None, entry.namespace()?);
        let is_in_users_namespace = || namespace().is_some_and(|it| self.first.same(it).is_none() && is_users(it));
        let is_custom = entry.resource().builtin_scope().is_none();
        if entry.traits.authors.is_empty() {
            return (is_custom || is_in_users_namespace()).then_some(Origin::User);
        }
        (is_custom && self.answers_a_request(entry)).then_some(Origin::Dependent)
    }

    /// An owner reference cannot cross namespaces, so there an operator ties its work to a user's object by the name.
    fn answers_a_request(&self, entry: &Entry) -> bool {
        let requests = self.requests.get_or_init(|| {
            let custom = self.snapshot.entries().iter().filter(|it| it.resource().builtin_scope().is_none());
            let users = custom.filter(|it| self.first.same(it).is_none() && self.declared(it) == Some(Origin::User));
            users.map(|it| (&*it.name, it)).collect()
        });
        requests.get(&*entry.name).is_some_and(|request| {
            let is_across = request.namespace().zip(entry.namespace()).is_some_and(|(from, to)| from != to);
            is_across && request.resource().group() != entry.resource().group()
        })
    }
}
