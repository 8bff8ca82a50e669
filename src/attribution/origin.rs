//! Decides who a new object belongs to, and so whether it may outlast an uninstall.

use std::{
    cell::OnceCell,
    collections::{HashMap, HashSet},
};

use super::users::Users;
use crate::{
    cluster::FIELD_MANAGER,
    helm::records,
    inventory::snapshot::{Snapshot, SnapshotEntry, Uid},
    plan::{
        Scope,
        installers::{is_helm, is_kubernetes},
        known::{self, CLAIMS, NODES, VOLUMES},
        names,
    },
};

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
    /// A program that is older than the install puts one like it into every namespace.
    OlderProgram,
    /// It is meant to outlast the installation.
    Kept(KeptBecause),
    /// Its owners are gone, so the garbage collector may yet remove it.
    Orphan,
    /// It came with the chart or its operator, and should go with them.
    Installation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeptBecause {
    ReleaseHistory,
    ResourcePolicy,
    CrdOutsideTemplates,
    ReleaseNamespace,
    /// It has `bookend.dev/keep`.
    Marked,
    HoldsUsersObjects,
    /// It is a claim or a volume. Who wrote it says nothing of whose data is on it.
    MayHoldData,
}

fn is_written_by_kubernetes(entry: &SnapshotEntry) -> bool {
    let authors = &entry.traits.authors;
    !authors.is_empty() && authors.iter().all(|author| is_kubernetes(author))
}

/// Whether Kubernetes creates and removes this object by itself, with nothing of anyone's in it.
pub fn is_system_object(entry: &SnapshotEntry) -> bool {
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

fn is_storage(entry: &SnapshotEntry) -> bool {
    entry.resource().is_one_of(&[CLAIMS, VOLUMES])
}

/// Whether a workload has this object, and may replace it at any time.
pub fn is_replica(entry: &SnapshotEntry) -> bool {
    entry.resource().is_one_of(&REPLICAS) && !entry.owners.is_empty()
}

/// A resource, a name and the authors.
type Likeness<'a> = (&'a str, &'a str, &'a [String]);

fn likeness(entry: &SnapshotEntry) -> Likeness<'_> {
    (entry.resource().as_str(), &entry.name, &entry.traits.authors)
}

/// Whether a namespace is one that a program would put its object into.
fn is_ordinary(namespace: &SnapshotEntry) -> bool {
    !namespace.name.starts_with("kube-") && namespace.traits.deleting.is_none()
}

/// Judges the objects of one snapshot that were not in the first.
pub struct Origins<'a> {
    first: &'a Snapshot,
    snapshot: &'a Snapshot,
    users: &'a Users,
    /// The objects that own others. Volumes are named after the UID of their claim, so claims are here too.
    owners: HashMap<Uid, Option<&'a SnapshotEntry>>,
    /// The custom objects that users have made since the first snapshot, by name.
    requests: OnceCell<HashMap<&'a str, &'a SnapshotEntry>>,
    /// What most namespaces of the first snapshot have a copy of.
    copies: OnceCell<HashSet<Likeness<'a>>>,
}

impl<'a> Origins<'a> {
    pub fn new(first: &'a Snapshot, snapshot: &'a Snapshot, users: &'a Users) -> Self {
        let named = snapshot.entries().iter().flat_map(|entry| &entry.owners).copied();
        let claims = snapshot.of_resource(CLAIMS).map(|claim| claim.uid);
        let mut owners: HashMap<_, _> = named.chain(claims).map(|uid| (uid, None)).collect();
        for entry in snapshot.entries() {
            owners.entry(entry.uid).and_modify(|owner| *owner = Some(entry));
        }
        Self { first, snapshot, users, owners, requests: OnceCell::new(), copies: OnceCell::new() }
    }

    pub fn of(&self, entry: &SnapshotEntry) -> Origin {
        self.within(entry, MAX_DEPTH)
    }

    pub fn owner(&self, entry: &SnapshotEntry) -> Option<&'a SnapshotEntry> {
        entry.owners.iter().find_map(|uid| *self.owners.get(uid)?)
    }

    fn within(&self, entry: &SnapshotEntry, depth: usize) -> Origin {
        if is_system_object(entry) {
            return Origin::Kubernetes;
        }
        // A ReplicaSet has a copy of its Deployment's annotations, which say nothing of who made it.
        let declared = if is_written_by_kubernetes(entry) { None } else { self.declared(entry) };
        let inherited = || self.inherited(entry, depth.checked_sub(1)?);
        let presumed = || self.presumed(entry, depth.checked_sub(1)?);
        match declared.or_else(inherited).or_else(presumed).unwrap_or(Origin::Installation) {
            Origin::Installation if is_storage(entry) && entry.traits.release.is_none() => {
                Origin::Kept(KeptBecause::MayHoldData)
            }
            origin => origin,
        }
    }

    /// The origin that Helm's marks or a field manager give it.
    fn declared(&self, entry: &SnapshotEntry) -> Option<Origin> {
        let traits = &entry.traits;
        let is_crd = *entry.resource() == known::CRDS;
        let is_plans_crd = is_crd && traits.authors.iter().any(|author| author == FIELD_MANAGER);
        let is_hook = traits.is_hook();
        let is_helms = traits.authors.iter().any(|author| is_helm(author));
        Some(if self.users.have_release_of(entry) {
            Origin::User
        } else if entry.name.starts_with(records::PREFIX) && traits.release.is_none() {
            Origin::Kept(KeptBecause::ReleaseHistory)
        } else if (traits.release.is_some() || is_hook || is_plans_crd) && traits.is_kept_by_policy() {
            Origin::Kept(KeptBecause::ResourcePolicy)
        } else if is_crd && traits.release.is_none() && (is_helms || is_hook) {
            Origin::Kept(KeptBecause::CrdOutsideTemplates)
        } else if traits.release.is_some() || is_hook {
            Origin::Installation
        } else if *entry.resource() == known::NAMESPACES && is_helms {
            Origin::Kept(KeptBecause::ReleaseNamespace)
        } else if traits.authors.iter().any(|author| self.users.write_as(author))
            && !traits.labels.contains_key(names::PLAN_LABEL)
        {
            Origin::User
        } else if traits.is_kept_by_mark() {
            Origin::Kept(KeptBecause::Marked)
        } else {
            return None;
        })
    }

    /// The origin that follows from its owner's.
    fn inherited(&self, entry: &SnapshotEntry, depth: usize) -> Option<Origin> {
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
            Origin::User | Origin::Dependent if is_storage(entry) => Origin::User,
            Origin::User | Origin::Dependent => Origin::Dependent,
            Origin::Kubernetes if !is_written_by_kubernetes(entry) => return None,
            origin => origin,
        })
    }

    /// The claim of a volume, or the StatefulSet of a claim. Only their names connect them.
    fn user_of(&self, entry: &SnapshotEntry) -> Option<&'a SnapshotEntry> {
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
    fn presumed(&self, entry: &SnapshotEntry, depth: usize) -> Option<Origin> {
        let is_users = |entry| self.within(entry, depth) == Origin::User;
        if *entry.resource() == known::CRDS {
            return self
                .snapshot
                .of_resource(&entry.name)
                .any(is_users)
                .then_some(Origin::Kept(KeptBecause::HoldsUsersObjects));
        }
        // An object with no fields has no field manager. `kubectl create serviceaccount` makes such a one.
        let namespace = || self.snapshot.get(known::NAMESPACES, None, entry.namespace()?);
        let is_in_users_namespace = || namespace().is_some_and(|it| self.first.same(it).is_none() && is_users(it));
        let is_custom = entry.resource().builtin_scope().is_none();
        if entry.traits.authors.is_empty() {
            return (is_custom || is_in_users_namespace()).then_some(Origin::User);
        }
        if self.was_in_every_namespace(entry) {
            return Some(Origin::OlderProgram);
        }
        (is_custom && self.answers_a_request(entry)).then_some(Origin::Dependent)
    }

    /// Whether the same programs had put an object of this name into the namespaces from before the install.
    ///
    /// Such a program may pass over a few, such as Kubernetes' own. One copy is no proof, since an earlier installation may have leaked it.
    fn was_in_every_namespace(&self, entry: &SnapshotEntry) -> bool {
        let copies = self.copies.get_or_init(|| {
            let mut copies = HashMap::<_, usize>::new();
            for old in self.first.entries().iter().filter(|old| old.namespace().is_some()) {
                *copies.entry(likeness(old)).or_default() += 1;
            }
            let namespaces = self.first.of_resource(known::NAMESPACES).filter(|it| is_ordinary(it)).count();
            copies.into_iter().filter(|(_, count)| *count >= 2 && count * 2 > namespaces).map(|(it, _)| it).collect()
        });
        entry.namespace().is_some() && copies.contains(&likeness(entry))
    }

    /// An owner reference cannot cross namespaces, so there an operator ties its work to a user's object by the name.
    fn answers_a_request(&self, entry: &SnapshotEntry) -> bool {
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
