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
const SAMPLE: usize = 10;
/// One list is told apart into this many cohorts, and the rest only counted.
const COHORTS: usize = 20;
const OWNERS: &str = "metadata.ownerReferences[*].uid";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Fate {
    Deleting,
    /// Not deleted yet, but its namespace, its CRD or its only owner is.
    Doomed,
    Live,
}

impl Fate {
    pub fn of(object: &Object, is_doomed: bool) -> Self {
        match (object.is_deleting(), is_doomed) {
            (true, _) => Self::Deleting,
            (false, true) => Self::Doomed,
            (false, false) => Self::Live,
        }
    }
}

pub struct Cohort {
    pub api: Rc<Api>,
    pub fate: Fate,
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
pub struct Cohorts {
    by_likeness: BTreeMap<(Fate, BTreeSet<String>, Vec<usize>), Cohort>,
    pub uncounted: usize,
}

impl Cohorts {
    pub fn add(&mut self, object: &Object, fate: Fate, owner: Option<&str>, webhooks: &[Webhook]) {
        let finalizers: BTreeSet<_> = object.finalizers().into_iter().map(str::to_owned).collect();
        let covering = webhooks.iter().enumerate().filter(|(_, webhook)| webhook.covers(object));
        let webhooks: Vec<_> = covering.map(|(at, _)| at).collect();
        let likeness = (fate, finalizers, webhooks.clone());
        if self.by_likeness.len() >= COHORTS && !self.by_likeness.contains_key(&likeness) {
            self.uncounted += 1;
            return;
        }
        let cohort = self.by_likeness.entry(likeness).or_insert_with(|| {
            let (finalizers, sample, namespaces, members, owners) = Default::default();
            let api = object.api.clone();
            Cohort { api, fate, finalizers, webhooks, count: 0, sample, namespaces, since: None, members, owners }
        });
        cohort.add(object, owner);
    }

    pub fn into_vec(self) -> Vec<Cohort> {
        self.by_likeness.into_values().collect()
    }
}

impl Cohort {
    fn add(&mut self, object: &Object, owner: Option<&str>) {
        self.count += 1;
        self.sample.extend((self.sample.len() < SAMPLE).then(|| object.key()));
        self.namespaces.extend(object.namespace().map(str::to_owned));
        self.since = self.since.into_iter().chain(object.deletion_began()).min();
        self.owners.extend(owner.map(str::to_owned));
        for finalizer in object.finalizers() {
            let managers = self.finalizers.entry(finalizer.to_owned()).or_default();
            let room = SAMPLE.saturating_sub(managers.len());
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
        let owned = |pick: Pick| match (self.owners.is_empty(), self.fate) {
            (true, _) => pick,
            (false, Fate::Doomed) => pick.with(OWNERS, list(&self.owners)).with("metadata.ownerReferences[1]", "null"),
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
        let few = self.namespaces.len() <= SAMPLE;
        let namespaces = if few { self.namespaces.iter().cloned().collect() } else { vec!["*".to_owned()] };
        vec![owned(Pick::all(resource, self.api.scope, namespaces))]
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::plan::{Resource, Scope};

    fn cohorts(count: usize, finalizer: impl Fn(usize) -> String) -> Cohorts {
        let (resource, api_version, kind) = (Resource::known("configmaps"), "v1".into(), "ConfigMap".into());
        let api =
            Rc::new(Api { resource, api_version, kind, scope: Scope::Namespaced, aliases: vec![], verbs: vec![] });
        let mut cohorts = Cohorts::default();
        for n in 0..count {
            let metadata = json!({"name": format!("c{n}"), "namespace": "a", "finalizers": [finalizer(n)]});
            cohorts.add(&Object { api: api.clone(), value: json!({"metadata": metadata}) }, Fate::Doomed, None, &[]);
        }
        cohorts
    }

    #[test]
    fn thousands_of_like_objects_are_a_count_and_a_sample() {
        let [cohort] = &cohorts(5000, |_| "a.io/x".into()).into_vec()[..] else { panic!("not one cohort") };
        assert_eq!((cohort.count, cohort.sample.len(), cohort.members.len()), (5000, SAMPLE, 0));
    }

    #[test]
    fn objects_that_are_all_unlike_take_no_more_room() {
        let cohorts = cohorts(5000, |n| format!("a.io/x{n}"));
        assert_eq!((cohorts.uncounted, cohorts.into_vec().len()), (5000 - COHORTS, COHORTS));
    }
}
