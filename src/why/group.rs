//! Like objects, counted as they stream past so that thousands take the room of a few.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use jiff::Timestamp;
use serde::Serialize;

use super::causes::{admission::Webhook, dependents::FOREGROUND, volumes::CLAIM_PROTECTION};
use crate::{
    cluster::{Api, Key, Object},
    inspect::plan_writer::{Pick, list},
};

/// Up to this many objects, or namespaces, are picked by name.
const SAMPLE_SIZE: usize = 10;
/// One list is told apart into this many groups, and the rest only counted.
const MAX_GROUPS: usize = 20;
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

pub struct ObjectGroup {
    pub api: Rc<Api>,
    pub state: DeletionState,
    /// Each with the field managers that set it.
    pub finalizers: BTreeMap<String, BTreeSet<String>>,
    /// The positions of the webhooks whose rules and object selector cover these.
    pub webhooks: Vec<usize>,
    pub count: usize,
    pub sample: Vec<Key>,
    pub namespaces: BTreeSet<String>,
    /// When the first of their deletions began.
    pub since: Option<Timestamp>,
    /// By uid, and only where other objects have to be traced back to these.
    pub members: BTreeMap<String, Key>,
    /// The uids of the stuck owners through which these were found.
    pub owners: BTreeSet<String>,
}

#[derive(Default)]
pub struct ObjectGroups {
    by_traits: BTreeMap<(DeletionState, BTreeSet<String>, Vec<usize>), ObjectGroup>,
    pub uncounted: usize,
}

impl ObjectGroups {
    pub fn add(&mut self, object: &Object, state: DeletionState, owner: Option<&str>, webhooks: &[Webhook]) {
        let finalizers: BTreeSet<_> = object.finalizers().into_iter().map(str::to_owned).collect();
        let covering = webhooks.iter().enumerate().filter(|(_, webhook)| webhook.covers(object));
        let webhooks: Vec<_> = covering.map(|(at, _)| at).collect();
        let traits = (state, finalizers, webhooks.clone());
        if self.by_traits.len() >= MAX_GROUPS && !self.by_traits.contains_key(&traits) {
            self.uncounted += 1;
            return;
        }
        let group = self.by_traits.entry(traits).or_insert_with(|| {
            let (finalizers, sample, namespaces, members, owners) = Default::default();
            let api = object.api.clone();
            ObjectGroup { api, state, finalizers, webhooks, count: 0, sample, namespaces, since: None, members, owners }
        });
        group.add(object, owner);
    }

    pub fn into_vec(self) -> Vec<ObjectGroup> {
        self.by_traits.into_values().collect()
    }
}

impl ObjectGroup {
    fn add(&mut self, object: &Object, owner: Option<&str>) {
        self.count += 1;
        self.sample.extend((self.sample.len() < SAMPLE_SIZE).then(|| object.key()));
        self.namespaces.extend(object.namespace().map(str::to_owned));
        self.since = self.since.into_iter().chain(object.deletion_began()).min();
        self.owners.extend(owner.map(str::to_owned));
        for finalizer in object.finalizers() {
            let managers = self.finalizers.entry(finalizer.to_owned()).or_default();
            let room = SAMPLE_SIZE.saturating_sub(managers.len());
            managers.extend(object.managers_of_finalizer(finalizer).into_iter().take(room).map(str::to_owned));
            if [FOREGROUND, CLAIM_PROTECTION].contains(&finalizer) {
                self.members.insert(object.uid().to_owned(), object.key());
            }
        }
    }

    /// The one namespace that they are all in.
    pub fn namespace(&self) -> Option<&str> {
        self.namespaces.first().filter(|_| self.namespaces.len() == 1).map(String::as_str)
    }

    /// The narrowest selectors that cover them. Whatever else one matches is in the same namespace,
    /// under the same CRD or of the same owner, and so on its way out too.
    pub fn picks(&self) -> Vec<Pick> {
        let resource = &self.api.resource;
        let owned = |pick: Pick| match (self.owners.is_empty(), self.state) {
            (true, _) => pick,
            (false, DeletionState::Pending) => {
                pick.with(OWNERS, list(&self.owners)).with("metadata.ownerReferences[1]", "null")
            }
            (false, _) => pick.with(OWNERS, list(&self.owners)),
        };
        if self.count == self.sample.len() {
            let mut names = BTreeMap::<_, Vec<_>>::new();
            for key in &self.sample {
                names.entry(key.namespace.as_deref()).or_default().push(key.name.clone());
            }
            return names
                .into_iter()
                .map(|(namespace, names)| owned(Pick::named(resource, namespace, names)))
                .collect();
        }
        let few = self.namespaces.len() <= SAMPLE_SIZE;
        let namespaces = if few { self.namespaces.iter().cloned().collect() } else { vec!["*".to_owned()] };
        vec![owned(Pick::all(resource, self.api.scope, namespaces))]
    }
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
                DeletionState::Pending,
                None,
                &[],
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
