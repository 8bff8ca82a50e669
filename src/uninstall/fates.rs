//! Which objects go with a release, and which of them must not. All of it is pure.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::{
    attribution::{operator::survey::Survey, origin::is_system_object},
    helm::{
        installers::is_user_tool,
        records,
        release::{Shipped, Source},
    },
    inventory::snapshot::{Snapshot, SnapshotEntry, Uid},
    plan::{Resource, Scope, known},
    report::ObjectRef,
};

/// Helm would take users' data along with these, so it never deletes one.
const DATA_HOLDERS: [&str; 4] = [known::CRDS, known::NAMESPACES, known::CLAIMS, known::VOLUMES];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spared {
    TakenOver,
    HoldsData,
    /// It holds this many objects that stay.
    HasContents(usize),
    /// What it holds could not be listed.
    Unseen,
}

#[derive(Default)]
pub struct Fates<'a> {
    /// The templates that Helm deletes.
    pub deleted: Vec<&'a SnapshotEntry>,
    /// The templates that Helm is told to leave.
    pub kept_from_helm: BTreeSet<Shipped>,
    /// Those of them that stay, and why.
    pub spared: Vec<(ObjectRef, Spared)>,
    /// The rest: CRDs and namespaces that bookend deletes last, if they are still empty then.
    pub emptied: Vec<&'a SnapshotEntry>,
    /// Users' data that the garbage collector would take along with its owners.
    pub orphaned: Vec<&'a SnapshotEntry>,
    /// The StatefulSets among those owners.
    pub retaining: BTreeSet<ObjectRef>,
}

/// Whether the object has to outlast its owners.
fn is_data(entry: &SnapshotEntry, owner: &SnapshotEntry) -> bool {
    let is_users = entry.traits.release.is_none() && entry.traits.authors.iter().any(|author| is_user_tool(author));
    match entry.resource().as_str() {
        // A pod's claim is scratch space, and a ServiceAccount's Secret is its token.
        known::CLAIMS | known::VOLUMES => *owner.resource() != known::PODS,
        known::SECRETS => *owner.resource() != "serviceaccounts",
        _ => is_users && !entry.traits.is_hook(),
    }
}

impl<'a> Fates<'a> {
    /// `also_going` are the objects that the uninstall's own stages delete, and `purged` the kinds that they do.
    pub fn of(survey: &Survey, now: &'a Snapshot, also_going: &BTreeSet<ObjectRef>, purged: &[&str]) -> Self {
        let ours = survey.release.id();
        let apis: HashMap<_, _> =
            survey.census.apis.iter().map(|api| ((api.resource.group(), &*api.kind), api)).collect();
        let mut fates = Self::default();
        let mut holders = Vec::new();
        for (shipped, _) in survey.release.objects.iter().filter(|(_, source)| **source == Source::Template) {
            let Some(api) = apis.get(&(&*shipped.group, &*shipped.kind)) else { continue };
            let namespace = Some(&*shipped.namespace).filter(|_| api.scope == Scope::Namespaced);
            let is_holder = api.resource.is_one_of(&DATA_HOLDERS);
            let live = now.get(api.resource.as_str(), namespace, &shipped.name);
            let is_taken_over = live.and_then(|it| it.traits.release.as_ref()).is_some_and(|release| *release != ours);
            if is_holder || is_taken_over {
                fates.kept_from_helm.insert(shipped.clone());
            }
            match live {
                Some(live) if is_taken_over => fates.spared.push((live.reference(), Spared::TakenOver)),
                Some(live) if is_holder => holders.push(live),
                Some(live) => fates.deleted.push(live),
                None => {}
            }
        }
        let named = also_going.iter().filter_map(|it| now.get(it.resource.as_str(), it.namespace.as_deref(), &it.name));
        let mut going = fates.collect_garbage(now, fates.deleted.iter().copied().chain(named).collect());
        going.extend(purged.iter().flat_map(|resource| now.of_resource(resource)).map(|entry| entry.uid));
        for holder in holders {
            match contents(survey, now, holder, &going) {
                Some(spared) => fates.spared.push((holder.reference(), spared)),
                None => fates.emptied.push(holder),
            }
        }
        fates
    }

    /// Returns `roots` and all that goes with them, and notes the data that has to be taken out of that.
    fn collect_garbage(&mut self, now: &'a Snapshot, mut roots: Vec<&'a SnapshotEntry>) -> HashSet<Uid> {
        let mut dependents = HashMap::<_, Vec<_>>::new();
        for entry in now.entries() {
            for owner in &entry.owners {
                dependents.entry(*owner).or_default().push(entry);
            }
        }
        let mut going: HashSet<_> = roots.iter().map(|entry| entry.uid).collect();
        let mut orphaned = HashSet::new();
        while let Some(owner) = roots.pop() {
            for entry in dependents.remove(&owner.uid).unwrap_or_default() {
                if going.contains(&entry.uid) || !entry.owners.iter().all(|uid| going.contains(uid)) {
                    continue;
                }
                if !is_data(entry, owner) {
                    going.insert(entry.uid);
                    roots.push(entry);
                } else if orphaned.insert(entry.uid) {
                    self.orphaned.push(entry);
                    if *owner.resource() == known::STATEFUL_SETS {
                        self.retaining.insert(owner.reference());
                    }
                }
            }
        }
        going
    }
}

/// Why a CRD, a namespace, a claim or a volume of the chart has to stay, if it does.
fn contents(survey: &Survey, now: &Snapshot, holder: &SnapshotEntry, going: &HashSet<Uid>) -> Option<Spared> {
    let stays = |entry: &&SnapshotEntry| {
        let is_its_record = records::release_of(&entry.name) == Some(&survey.release.name);
        !going.contains(&entry.uid) && entry.traits.deleting.is_none() && !is_system_object(entry) && !is_its_record
    };
    let count = match holder.resource().as_str() {
        known::CRDS => {
            if !survey.has_seen_all(&Resource::known(&holder.name)) {
                return Some(Spared::Unseen);
            }
            now.of_resource(&holder.name).filter(|entry| !going.contains(&entry.uid)).count()
        }
        known::NAMESPACES => {
            now.entries().iter().filter(|it| it.namespace() == Some(&holder.name)).filter(stays).count()
        }
        _ => return Some(Spared::HoldsData),
    };
    (count > 0).then_some(Spared::HasContents(count))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn data_is_taken_out_of_what_the_garbage_collector_would_delete() {
        let now = Snapshot::sketch(
            "statefulsets.apps/n/db
            pods/n/pod {owners: [db]}
            persistentvolumeclaims/n/data {owners: [db]}
            persistentvolumeclaims/n/scratch {owners: [pod]}
            configmaps/n/config {owners: [db], authors: [manager]}
            secrets/n/key {owners: [config], authors: [manager]}
            configmaps/n/users {owners: [db], authors: [kubectl]}
            secrets/n/shared {owners: [db, another]}",
        );
        let mut fates = Fates::default();
        let going = fates.collect_garbage(&now, now.of_resource(known::STATEFUL_SETS).collect());
        assert_eq!(going, ["db", "pod", "scratch", "config"].map(Uid::of).into());
        let orphaned: BTreeSet<_> = fates.orphaned.iter().map(|entry| &*entry.name).collect();
        assert_eq!(Vec::from_iter(orphaned), ["data", "key", "users"]);
        assert_eq!(fates.retaining.len(), 1);
    }
}
