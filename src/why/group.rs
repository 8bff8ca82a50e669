//! Objects that are held in the same way. They are counted as they stream past, so that thousands
//! take the room of a few.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use jiff::Timestamp;
use serde::Serialize;

use super::link::Link;
use crate::{
    cluster::{Api, Key, Object},
    kubernetes::{
        admission::Operation,
        finalizers::{CLAIM_PROTECTION, FOREGROUND, VOLUME_PROTECTION},
        managed_fields,
    },
    plan::{Selector, installers::is_user_tool, known},
    plan_writer::Is,
    report::ObjectRef,
};

/// Up to this many objects, or namespaces, are selected by name.
const SAMPLE_SIZE: usize = 10;
/// One list is split into at most this many groups. Objects that fit none of them are only counted.
const MAX_GROUPS: usize = 50;
const OWNERS: &str = "metadata.ownerReferences[*].uid";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum DeletionState {
    Deleting,
    /// It has not been deleted yet, but its namespace, its CRD or its only owner has.
    #[serde(rename = "doomed")]
    Pending,
    Live,
}

impl DeletionState {
    pub fn of(object: &Object, is_due: bool) -> Self {
        match (object.is_deleting(), is_due) {
            (true, _) => Self::Deleting,
            (false, true) => Self::Pending,
            (false, false) => Self::Live,
        }
    }
}

/// How an object came to be looked at, which decides how a plan can select it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Via {
    /// It was asked about, or its own deletion has begun.
    Itself,
    /// It was listed with everything else in its namespace.
    Namespace,
    /// It was listed with every other object of its CRD.
    Crd,
    /// It blocks the deletion of an owner.
    Owner,
    /// A finalizer waits for it, as for the user of a claim or a volume. No selector can express that.
    Holder,
}

/// Why an object belongs in the answer.
pub struct Membership {
    pub state: DeletionState,
    pub via: Via,
    /// The uid of the stuck owner that it blocks, if it was found through one.
    pub owner: Option<String>,
    /// What may be waiting for it. A tree shows that by its shape, so only a scan fills this in.
    pub blocks: Vec<Link>,
}

impl Membership {
    pub fn new(state: DeletionState, via: Via) -> Self {
        Self { state, via, owner: None, blocks: Vec::new() }
    }
}

/// The operations on an object that one admission webhook or policy sees.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Interception {
    /// Its position among the cluster's webhooks and policies.
    pub position: usize,
    pub operations: Vec<Operation>,
}

/// What may hold an object apart from its finalizers.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Circumstances {
    /// The webhooks and policies that see a write which the deletion still needs.
    pub interceptions: Vec<Interception>,
    pub in_missing_namespace: bool,
    /// The node of a pod whose grace period is over.
    pub overdue_on: Option<String>,
    /// Whether it is a pod that has finished, and is not being deleted. Metadata alone does not show that.
    pub has_finished: bool,
}

pub struct ObjectGroup {
    pub api: Rc<Api>,
    pub state: DeletionState,
    pub via: Via,
    /// Each finalizer maps to the field managers that set it.
    pub finalizers: BTreeMap<String, BTreeSet<String>>,
    /// For each finalizer, when a program that set it last wrote to an object that was being deleted.
    pub last_writes: BTreeMap<String, Timestamp>,
    pub circumstances: Circumstances,
    pub count: usize,
    pub sample: Vec<Key>,
    /// The uid of each object of the sample.
    pub sample_uids: Vec<String>,
    pub namespaces: BTreeSet<String>,
    /// When the first of their deletions began.
    pub since: Option<Timestamp>,
    /// The members by uid. They are kept only for namespaces, CRDs, owners and storage, which wait for others.
    pub members: BTreeMap<String, Key>,
    pub blocks: BTreeSet<Link>,
    /// The uids of the stuck owners through which these objects were found.
    owners: BTreeSet<String>,
}

/// What the objects of one group have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct GroupKey {
    state: DeletionState,
    via: Via,
    finalizers: BTreeSet<String>,
    circumstances: Circumstances,
}

/// The groups that the objects of one list fall into.
#[derive(Default)]
pub struct ObjectGroups {
    by_key: BTreeMap<GroupKey, ObjectGroup>,
    /// How many objects were left out because there were too many groups.
    pub uncounted: usize,
}

impl ObjectGroups {
    pub fn add(&mut self, object: &Object, membership: Membership, circumstances: Circumstances) {
        let Membership { state, via, owner, blocks } = membership;
        let finalizers = object.finalizers().into_iter().map(str::to_owned).collect();
        let key = GroupKey { state, via, finalizers, circumstances };
        if self.by_key.len() >= MAX_GROUPS && !self.by_key.contains_key(&key) {
            self.uncounted += 1;
            return;
        }
        let group = self.by_key.entry(key).or_insert_with_key(|key| ObjectGroup::empty(object.api.clone(), key));
        group.blocks.extend(blocks);
        group.add(object, owner);
    }

    pub fn has_overdue_pods(&self) -> bool {
        self.by_key.keys().any(|key| key.circumstances.overdue_on.is_some())
    }

    pub fn into_vec(self) -> Vec<ObjectGroup> {
        self.by_key.into_values().collect()
    }
}

impl ObjectGroup {
    fn empty(api: Rc<Api>, key: &GroupKey) -> Self {
        Self {
            api,
            state: key.state,
            via: key.via,
            circumstances: key.circumstances.clone(),
            finalizers: BTreeMap::new(),
            last_writes: BTreeMap::new(),
            count: 0,
            sample: Vec::new(),
            sample_uids: Vec::new(),
            namespaces: BTreeSet::new(),
            since: None,
            members: BTreeMap::new(),
            blocks: BTreeSet::new(),
            owners: BTreeSet::new(),
        }
    }

    fn add(&mut self, object: &Object, owner: Option<String>) {
        self.count += 1;
        if self.sample.len() < SAMPLE_SIZE {
            self.sample.push(object.key());
            self.sample_uids.push(object.uid().to_owned());
        }
        self.namespaces.extend(object.namespace().map(str::to_owned));
        self.since = self.since.into_iter().chain(object.deletion_began()).min();
        self.owners.extend(owner);
        for finalizer in object.finalizers() {
            let managers = managed_fields::writers_of_finalizer(object, finalizer);
            if let Some(time) = last_write_while_deleting(object, &managers) {
                let latest = self.last_writes.entry(finalizer.to_owned()).or_insert(time);
                *latest = time.max(*latest);
            }
            let known_managers = self.finalizers.entry(finalizer.to_owned()).or_default();
            let room = SAMPLE_SIZE.saturating_sub(known_managers.len());
            known_managers.extend(managers.into_iter().take(room).map(str::to_owned));
        }
        let waits = |finalizer: &&str| [FOREGROUND, CLAIM_PROTECTION, VOLUME_PROTECTION].contains(finalizer);
        if object.api.resource.is_one_of(&known::CONTAINERS) || object.finalizers().iter().any(waits) {
            self.members.insert(object.uid().to_owned(), object.key());
        }
    }

    /// Returns the sample as references.
    pub fn references(&self) -> impl Iterator<Item = ObjectRef> {
        self.sample.iter().map(|key| self.api.reference(key.namespace.as_deref(), &key.name))
    }

    /// Returns the namespace that they are all in, if there is just one.
    pub fn namespace(&self) -> Option<&str> {
        self.namespaces.first().filter(|_| self.namespaces.len() == 1).map(String::as_str)
    }

    /// Returns the narrowest selectors that cover them, or none if no selector is safe. Whatever else
    /// a selector matches has the same namespace, CRD or owner, and so is on its way out too.
    pub fn selectors(&self) -> Vec<Selector> {
        let resource = &self.api.resource;
        let owned = |selector: Selector| match (self.owners.is_empty(), self.state) {
            (true, _) => selector,
            (false, DeletionState::Pending) => {
                selector.with(OWNERS, Is::any_of(&self.owners)).with("metadata.ownerReferences[1]", Is::absent())
            }
            (false, _) => selector.with(OWNERS, Is::any_of(&self.owners)),
        };
        if self.count == self.sample.len() {
            let mut by_namespace = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
            for (key, uid) in self.sample.iter().zip(&self.sample_uids) {
                let (names, uids) = by_namespace.entry(key.namespace.as_deref()).or_default();
                names.push(key.name.clone());
                uids.push(uid);
            }
            // The uids leave out a later object of the same name, which nobody has looked at.
            let selector = |(namespace, (names, uids))| {
                Selector::by_names(resource, namespace, names).with("metadata.uid", Is::any_of(uids))
            };
            return by_namespace.into_iter().map(selector).map(owned).collect();
        }
        if self.via == Via::Holder {
            return Vec::new();
        }
        // Only a CRD or an owner bounds a selector that names no namespace.
        let everywhere = self.namespaces.len() > SAMPLE_SIZE && matches!(self.via, Via::Crd | Via::Owner);
        let namespaces = if everywhere { vec!["*".to_owned()] } else { self.namespaces.iter().cloned().collect() };
        vec![owned(Selector::of_kind(resource, self.api.scope, namespaces))]
    }
}

/// When a program among `managers` last wrote to `object`, if that was after its deletion began.
fn last_write_while_deleting(object: &Object, managers: &[&str]) -> Option<Timestamp> {
    let began = object.deletion_began()?;
    managed_fields::writes(object)
        .filter(|write| managers.contains(&write.manager()))
        .filter_map(|write| write.time().filter(|time| *time > began && !is_user_tool(write.manager())))
        .max()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::plan::{Resource, Scope};

    fn groups(count: usize, finalizer: impl Fn(usize) -> String) -> ObjectGroups {
        let (resource, api_version, kind) = (Resource::known("configmaps"), "v1".into(), "ConfigMap".into());
        let api =
            Rc::new(Api { resource, api_version, kind, scope: Scope::Namespaced, aliases: vec![], verbs: vec![] });
        let mut groups = ObjectGroups::default();
        for n in 0..count {
            let metadata = json!({"name": format!("c{n}"), "namespace": "a", "finalizers": [finalizer(n)]});
            groups.add(
                &Object { api: api.clone(), value: json!({"metadata": metadata}) },
                Membership::new(DeletionState::Pending, Via::Namespace),
                Circumstances::default(),
            );
        }
        groups
    }

    #[test]
    fn thousands_of_like_objects_are_a_count_and_a_sample() {
        let [group] = &groups(5000, |_| "a.io/x".into()).into_vec()[..] else { panic!("not one group") };
        assert_eq!((group.count, group.sample.len(), group.members.len()), (5000, SAMPLE_SIZE, 0));
    }

    #[test]
    fn objects_that_are_all_unlike_take_no_more_room() {
        let groups = groups(5000, |n| format!("a.io/x{n}"));
        assert_eq!((groups.uncounted, groups.into_vec().len()), (5000 - MAX_GROUPS, MAX_GROUPS));
    }
}
