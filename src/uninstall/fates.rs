//! Which objects go with a release, and which of them must not. All of it is pure.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::{anchor::ANCHOR, evidence::Evidence, leftovers::Leftovers, purge};
use crate::{
    attribution::origin::is_system_object,
    helm::{
        records,
        release::{Shipped, Source},
    },
    inventory::snapshot::{Snapshot, SnapshotEntry, Uid},
    kubernetes::rbac,
    plan::{Resource, installers::is_user_tool, known, names},
    report::ObjectRef,
};

/// Helm would take users' data along with these, so it never deletes one.
const DATA_HOLDERS: [&str; 4] = [known::CRDS, known::NAMESPACES, known::CLAIMS, known::VOLUMES];

#[derive(Clone, Debug, PartialEq)]
pub enum Spared {
    TakenOver,
    /// Someone has annotated the live object, where Helm does not look.
    Marked,
    HoldsData,
    /// It holds this many objects that stay.
    HasContents(usize),
    /// That workload follows its kind.
    Followed(ObjectRef),
    /// What it holds could not be listed.
    Unseen,
}

#[derive(Default)]
pub struct Fates<'a> {
    /// The templates that go, by Helm or after it.
    pub deleted: Vec<&'a SnapshotEntry>,
    /// The templates that Helm is told to leave.
    pub kept_from_helm: BTreeSet<Shipped>,
    /// The templates that stay, and why.
    pub spared: Vec<(&'a SnapshotEntry, Spared)>,
    /// The CRDs and namespaces that bookend deletes last, if they are still empty then.
    pub emptied: Vec<&'a SnapshotEntry>,
    /// The users' objects that are being deleted already, and go once they are released.
    pub terminating: Vec<&'a SnapshotEntry>,
    /// What the garbage collector takes along with the chart's objects.
    pub collected: Vec<&'a SnapshotEntry>,
    /// What it takes along with the objects of `--purge`.
    pub purged_along: Vec<&'a SnapshotEntry>,
    /// Users' data that it would take too, and that has to be anchored.
    pub rescued: Vec<&'a SnapshotEntry>,
    anchor: Option<Uid>,
    going: HashSet<Uid>,
}

fn is_users(entry: &SnapshotEntry) -> bool {
    let authors = &entry.traits.authors;
    // A pod that someone has labelled is still its workload's. A custom object may have been adopted.
    let may_be_adopted = entry.resource().is_custom() || *entry.resource() == known::CONFIG_MAPS;
    !entry.traits.is_hook()
        && authors.iter().any(|author| is_user_tool(author))
        && (may_be_adopted || authors.iter().all(|author| is_user_tool(author)))
}

fn is_marked(entry: &SnapshotEntry) -> bool {
    entry.traits.is_kept_by_mark() || entry.traits.is_kept_by_policy()
}

/// Whether the object has to outlast `owner`. A purge takes all that is owned, but nothing else that this holds.
fn is_data(now: &Snapshot, entry: &SnapshotEntry, owner: &SnapshotEntry, is_purge: bool) -> bool {
    let is_precious = |it: &SnapshotEntry| {
        let may_be_data = it.resource().is_one_of(&[known::CLAIMS, known::SECRETS]) || is_users(it);
        is_marked(it) || (may_be_data && (!is_purge || it.owners.is_empty()))
    };
    match entry.resource().as_str() {
        known::CRDS => now.of_resource(&entry.name).any(is_precious),
        known::NAMESPACES => inside(now, entry).any(is_precious),
        _ if is_purge => false,
        // A pod's claim is scratch space, and a ServiceAccount's Secret is its token.
        known::CLAIMS | known::VOLUMES => *owner.resource() != known::PODS,
        known::SECRETS => *owner.resource() != "serviceaccounts",
        _ => is_users(entry),
    }
}

fn inside<'a>(now: &'a Snapshot, namespace: &'a SnapshotEntry) -> impl Iterator<Item = &'a SnapshotEntry> {
    now.entries().iter().filter(|entry| entry.namespace() == Some(&namespace.name))
}

/// The chart's templates, each with its live object if it has one.
fn templates<'e, 'a>(
    evidence: &'e Evidence,
    now: &'a Snapshot,
) -> impl Iterator<Item = (&'e Shipped, ObjectRef, Option<&'a SnapshotEntry>)> {
    let survey = &evidence.survey;
    let apis: HashMap<_, _> = survey.census.apis.iter().map(|api| ((api.resource.group(), &*api.kind), api)).collect();
    survey.release.objects.iter().filter(|(_, source)| **source == Source::Template).filter_map(move |(shipped, _)| {
        let api = apis.get(&(&*shipped.group, &*shipped.kind))?;
        let namespace = api.namespace(Some(&shipped.namespace));
        let live = now.get(api.resource.as_str(), namespace, &shipped.name);
        Some((shipped, api.reference(namespace, &shipped.name), live))
    })
}

impl<'a> Fates<'a> {
    pub fn of(evidence: &Evidence, now: &'a Snapshot, purge: bool) -> Self {
        let ours = evidence.survey.release.id();
        let mut fates = Self { anchor: now.get(known::NAMESPACES, None, ANCHOR).map(|it| it.uid), ..Self::default() };
        let (aggregated, mut holders) = (&evidence.survey.release.aggregated_roles, Vec::new());
        for (shipped, object, live) in templates(evidence, now) {
            let is_holder = object.resource.is_one_of(&DATA_HOLDERS);
            let spared = live.and_then(|live| match &live.traits {
                traits if traits.release.as_ref().is_some_and(|it| *it != ours) => Some(Spared::TakenOver),
                _ => is_marked(live).then_some(Spared::Marked),
            });
            // Kubernetes applies an aggregated role when one of its parts goes, even if that makes it anew.
            let may_be_a_part =
                object.resource == known::CLUSTER_ROLES && !aggregated.is_empty() && !aggregated.contains(shipped);
            if is_holder || may_be_a_part || spared.is_some() {
                fates.kept_from_helm.insert(shipped.clone());
            }
            match (live, spared) {
                (Some(live), Some(spared)) => fates.spared.push((live, spared)),
                (Some(live), None) if is_holder => holders.push(live),
                (Some(live), None) => fates.deleted.push(live),
                (None, _) => {}
            }
        }
        let leftovers = Leftovers::of(evidence, purge);
        let hooks = leftovers.delete_hooks();
        let leftovers = leftovers.deleted().cloned().chain(hooks);
        let leftovers = leftovers.filter_map(|it| now.get(it.resource.as_str(), it.namespace.as_deref(), &it.name));
        let kinds: Vec<_> = purge::kinds(evidence).filter(|_| purge).map(|crd| crd.resource.as_str()).collect();
        let purged = now.entries().iter().filter(|it| it.resource().is_one_of(&kinds) && !is_marked(it));
        let others = evidence.survey.own_crds().map(|crd| &crd.resource);
        let others = others.filter(|it| !it.is_one_of(&kinds) && evidence.writers_of(it).next().is_none());
        let others: Vec<_> = others.map(Resource::as_str).collect();
        let objects = now.entries().iter().filter(|it| it.resource().is_one_of(&others));
        fates.terminating =
            objects.filter(|it| it.traits.deleting.is_some() && it.traits.release.as_ref() != Some(&ours)).collect();
        let roots = fates.deleted.iter().chain(&fates.terminating).copied().chain(leftovers).collect();

        let mut going = fates.collect_garbage(now, roots, purged.collect());
        for holder in holders {
            match contents(evidence, now, holder, &going) {
                Some(spared) => fates.spared.push((holder, spared)),
                None => fates.emptied.push(holder),
            }
        }
        // An empty CRD or namespace may still own something.
        let emptied = fates.emptied.clone();
        fates.follow(now, emptied, &mut going, false);
        Self { going, ..fates }
    }

    /// Returns all that goes with `roots` and with `purged`. Only what goes with the former is spared for being data.
    fn collect_garbage(
        &mut self,
        now: &'a Snapshot,
        roots: Vec<&'a SnapshotEntry>,
        purged: Vec<&'a SnapshotEntry>,
    ) -> HashSet<Uid> {
        let mut going = HashSet::new();
        let own: HashSet<_> = roots.iter().map(|entry| entry.uid).collect();
        let (charts, users): (Vec<_>, _) = purged.into_iter().partition(|entry| own.contains(&entry.uid));
        going.extend(charts.iter().map(|entry| entry.uid));
        self.purged_along = self.follow(now, users, &mut going, true);
        self.collected = self.follow(now, roots, &mut going, false);
        going
    }

    /// Adds `owners` to `going`, and then what the garbage collector would delete. It returns the latter.
    fn follow(
        &mut self,
        now: &'a Snapshot,
        mut owners: Vec<&'a SnapshotEntry>,
        going: &mut HashSet<Uid>,
        is_purge: bool,
    ) -> Vec<&'a SnapshotEntry> {
        let mut dependents = HashMap::<_, Vec<_>>::new();
        for entry in now.entries() {
            for owner in &entry.owners {
                dependents.entry(*owner).or_default().push(entry);
            }
        }
        going.extend(owners.iter().map(|entry| entry.uid));
        let mut rescued: HashSet<_> = self.rescued.iter().map(|entry| entry.uid).collect();
        let mut collected = Vec::new();
        while let Some(owner) = owners.pop() {
            for entry in dependents.remove(&owner.uid).unwrap_or_default() {
                let is_gone = |uid: &Uid| going.contains(uid) || Some(*uid) == self.anchor;
                if going.contains(&entry.uid) || !entry.owners.iter().all(is_gone) {
                    continue;
                }
                let is_spared = self.is_anchored(entry) || is_marked(entry) || is_data(now, entry, owner, is_purge);
                if is_spared && entry.traits.deleting.is_none() {
                    self.rescued.extend(rescued.insert(entry.uid).then_some(entry));
                } else {
                    going.insert(entry.uid);
                    owners.push(entry);
                    collected.push(entry);
                }
            }
        }
        collected
    }

    /// How many of the templates are there that show what the operator is, and that only Helm deletes.
    pub fn witnesses(&self) -> usize {
        let kinds = [&known::WORKLOADS[..], &rbac::BINDINGS, &[known::SERVICES, "serviceaccounts"]].concat();
        self.deleted.iter().filter(|entry| entry.resource().is_one_of(&kinds)).count()
    }

    fn is_anchored(&self, entry: &SnapshotEntry) -> bool {
        self.anchor.is_some_and(|anchor| entry.owners.contains(&anchor))
    }

    /// An owner that has one itself may be on its way out.
    pub fn has_an_owner_that_stays(&self, now: &Snapshot, object: &ObjectRef) -> bool {
        let Some(entry) = now.get(object.resource.as_str(), object.namespace.as_deref(), &object.name) else {
            return false;
        };
        let mut others = entry.owners.iter().filter(|uid| Some(**uid) != self.anchor && !self.going.contains(uid));
        others.any(|uid| {
            now.entries().iter().any(|it| it.uid == *uid && it.owners.is_empty() && it.traits.deleting.is_none())
        })
    }

    pub fn unanchored(&self) -> impl Iterator<Item = ObjectRef> {
        self.rescued.iter().filter(|entry| !self.is_anchored(entry)).map(|entry| entry.reference())
    }
}

/// Why a CRD, a namespace, a claim or a volume of the chart has to stay, if it does.
fn contents(evidence: &Evidence, now: &Snapshot, holder: &SnapshotEntry, going: &HashSet<Uid>) -> Option<Spared> {
    let survey = &evidence.survey;
    let stays = |entry: &&SnapshotEntry| {
        let is_its_record = records::release_of(&entry.name) == Some(&survey.release.name);
        let is_bookends = entry.traits.labels.contains_key(names::PLAN_LABEL);
        !(going.contains(&entry.uid) || is_system_object(entry) || is_its_record || is_bookends)
            && entry.traits.deleting.is_none()
    };
    let count = match holder.resource().as_str() {
        known::CRDS => {
            let kind = Resource::known(&holder.name);
            if let Some(follower) = evidence.follower_of(&kind) {
                return Some(Spared::Followed(follower.clone()));
            }
            if survey.census.unlisted.contains(&kind) {
                return Some(Spared::Unseen);
            }
            now.of_resource(&holder.name).filter(|entry| !going.contains(&entry.uid)).count()
        }
        known::NAMESPACES => inside(now, holder).filter(stays).count(),
        _ => return Some(Spared::HoldsData),
    };
    (count > 0).then_some(Spared::HasContents(count))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(entries: &[&SnapshotEntry]) -> String {
        Vec::from_iter(entries.iter().map(|entry| &*entry.name).collect::<BTreeSet<_>>()).join(" ")
    }

    #[test]
    fn data_is_taken_out_of_what_the_garbage_collector_would_delete() {
        let now = Snapshot::sketch(
            "statefulsets.apps/n/db
            pods/n/labelled {owners: [db], authors: [kube-controller-manager, kubectl-label]}
            persistentvolumeclaims/n/data {owners: [db]}
            persistentvolumeclaims/n/anchored {owners: [db, kube-system]}
            persistentvolumeclaims/n/scratch {owners: [labelled]}
            configmaps/n/config {owners: [db], authors: [manager]}
            secrets/n/key {owners: [config], authors: [manager]}
            configmaps/n/users {owners: [db], authors: [kubectl, manager]}
            secrets/n/shared {owners: [db, another]}
            namespaces/agents {owners: [db]}
            namespaces/vault {owners: [db]}
            secrets/vault/root {authors: [manager]}
            namespaces/n {owners: [db]}",
        );
        let mut fates = Fates { anchor: Some(Uid::of(ANCHOR)), ..Fates::default() };
        fates.collect_garbage(&now, now.of_resource(known::STATEFUL_SETS).collect(), Vec::new());
        assert_eq!(names(&fates.collected), "agents config labelled scratch");
        assert_eq!(names(&fates.rescued), "anchored data key n users vault");
        assert_eq!(fates.unanchored().count(), 5);
    }

    #[test]
    fn a_purge_takes_what_users_objects_own_and_not_what_the_charts_do() {
        let now = Snapshot::sketch(
            "dbs.acme.io/n/charts
            dbs.acme.io/n/users
            persistentvolumeclaims/n/of-chart {owners: [charts]}
            persistentvolumeclaims/n/of-user {owners: [users]}
            namespaces/own {owners: [users]}
            secrets/own/generated {owners: [users]}
            namespaces/team {owners: [users]}
            persistentvolumeclaims/team/theirs
            persistentvolumeclaims/n/marked {owners: [users], annotations: {helm.sh/resource-policy: []}}",
        );
        let mut fates = Fates::default();
        let all: Vec<_> = now.of_resource("dbs.acme.io").collect();
        fates.collect_garbage(&now, all[..1].to_vec(), all);
        assert_eq!(
            (names(&fates.purged_along), names(&fates.rescued)),
            ("generated of-user own".into(), "marked of-chart team".into())
        );
    }
}
