//! The controller for `sidecar.references`.
//!
//! ConfigMaps are watched as metadata and not kept. Only one that is referred to is ever read, and
//! then only its digest stays.

mod hash;
mod index;

use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
    convert::Infallible,
    time::Duration,
};

use futures::FutureExt;

use self::index::ReferenceIndex;
use super::{
    forever::{Forever, together},
    gate::Gate,
    queue::Queue,
};
use crate::{
    cluster::{Cluster, ErrorKind, Key, Kind, MirrorEvent, Notice, Object, Patch, Query, Result},
    plan::{Plan, Reference, Resource, Selector, known, names},
    report::{Action, ObjectRef},
};

/// A burst of edits is over after this much quiet, or when it has gone on this long.
const QUIET: Duration = Duration::from_secs(1);
const LONGEST_BURST: Duration = Duration::from_secs(15);
const WIDTH: usize = 16;

/// What a watch keeps of an object that refers or is woken.
struct SeenObject {
    /// Enough of it to patch it or leave an Event on it.
    stub: Object,
    config_maps: Vec<Key>,
    last_written: Option<String>,
}

/// A changed value of the annotation does not count as a change. If another controller rewrites it,
/// writing it back would make the two overwrite each other without end.
impl PartialEq for SeenObject {
    fn eq(&self, other: &Self) -> bool {
        (self.stub.uid(), &self.config_maps, self.last_written.is_some())
            == (other.stub.uid(), &other.config_maps, other.last_written.is_some())
    }
}

struct Tracked {
    stub: Object,
    /// What was found on it, or written since.
    last_written: Option<String>,
    watches: usize,
}

#[derive(Default)]
struct Content {
    /// `None` for a ConfigMap that is missing.
    digest: Option<String>,
    /// The objects that have been told that it is.
    told: HashSet<ObjectRef>,
}

struct ReferenceCache {
    index: ReferenceIndex,
    objects: HashMap<ObjectRef, Tracked>,
    contents: HashMap<Key, Content>,
    /// For each resource to wake, the watches that have yet to list. A hash of only some of an
    /// object's ConfigMaps would wake it at every start.
    unsynced: HashMap<Resource, usize>,
}

struct ReferenceController<'a> {
    cluster: &'a Cluster,
    plan: &'a Plan,
    gate: &'a Gate<'a>,
    state: RefCell<ReferenceCache>,
    to_read: Queue<Key>,
    to_wake: Queue<ObjectRef>,
}

pub async fn run(cluster: &Cluster, plan: &Plan, gate: &Gate<'_>) -> Infallible {
    let rules = &plan.sidecar.references;

    let state = RefCell::new(ReferenceCache {
        index: ReferenceIndex::new(rules),
        objects: HashMap::new(),
        contents: HashMap::new(),
        unsynced: HashMap::new(),
    });
    let this = &ReferenceController { cluster, plan, gate, state, to_read: Queue::new(), to_wake: Queue::new() };

    let mut config_maps: Vec<_> =
        rules.iter().flat_map(|rule| Query::covering(&rule.config_maps(), &plan.namespace)).collect();
    config_maps.sort_by(|a, b| a.namespace.cmp(&b.namespace));
    // The whole cluster sorts first, and covers every namespace after it.
    config_maps.dedup_by(|later, earlier| earlier.namespace.is_none() || earlier.namespace == later.namespace);

    let mut loops: Vec<_> =
        rules.iter().enumerate().flat_map(|(position, rule)| this.watches(position, rule)).collect();
    loops.extend(config_maps.iter().map(|query| this.watch_config_maps(query).boxed_local()));
    let succeeded = |outcome: Result<()>| outcome.map_err(|error| cluster.reporter().warn_of(&error.into())).is_ok();
    loops.push(this.to_read.run(WIDTH, async move |key| succeeded(this.read(key).await)).boxed_local());
    loops.push(this.to_wake.run(WIDTH, async move |object| succeeded(this.wake(object).await)).boxed_local());
    together(loops).await
}

fn is_workload(resource: &Resource) -> bool {
    resource.is_one_of(&known::WORKLOADS)
}

fn seen_object(object: &Object, referring: Option<&Reference>) -> Option<SeenObject> {
    let named =
        referring.into_iter().flat_map(|rule| rule.config_map.find(&object.value)).filter_map(|name| name.as_str());
    let config_maps = named
        .filter(|name| name.len() <= 253 && names::is_object_name(name))
        .map(|name| Key::new(object.namespace(), name))
        .collect();
    let last_written = hash::last_written(object, is_workload(&object.api.resource));
    (!object.is_deleting()).then(|| SeenObject { stub: object.stub(), config_maps, last_written })
}

impl ReferenceCache {
    fn track(&mut self, object: &ObjectRef, old: Option<&SeenObject>, new: Option<&SeenObject>) {
        let tracked = self.objects.remove(object);
        let watches = tracked.as_ref().map_or(0, |tracked| tracked.watches) + usize::from(new.is_some());
        let watches = watches.saturating_sub(old.is_some().into());
        let lost_its_annotation =
            old.is_some_and(|old| old.last_written.is_some()) && new.is_some_and(|new| new.last_written.is_none());
        let tracked = match (tracked, new) {
            // What this process wrote is newer than what a watch shows.
            (Some(tracked), Some(new)) if tracked.stub.uid() == new.stub.uid() && !lost_its_annotation => Some(tracked),
            (_, Some(new)) => Some(Tracked { stub: new.stub.clone(), last_written: new.last_written.clone(), watches }),
            (tracked, None) => tracked,
        };
        if let Some(tracked) = tracked
            && watches > 0
        {
            self.objects.insert(object.clone(), Tracked { watches, ..tracked });
        }
    }

    /// `None` where nothing is to be written, or not all is known yet.
    fn pending(&self, object: &ObjectRef) -> Option<(Object, hash::HashPatch)> {
        let tracked = self.objects.get(object).filter(|_| self.unsynced.get(&object.resource) == Some(&0))?;
        let source = |key: &Key| {
            let name = format!("{}/{}", key.namespace.as_deref().unwrap_or_default(), key.name);
            Some((name, self.contents.get(key)?.digest.clone()))
        };
        let sources = self.index.sources(object).into_iter().map(source).collect::<Option<_>>()?;
        Some((
            tracked.stub.clone(),
            hash::next(tracked.last_written.as_deref(), &sources, is_workload(&object.resource))?,
        ))
    }
}

impl ReferenceController<'_> {
    fn watches<'a>(&'a self, position: usize, rule: &'a Reference) -> Vec<Forever<'a>> {
        let covering = |selector: &Selector| Query::covering(selector, &self.plan.namespace);
        let woken = if rule.touch.is_empty() { std::slice::from_ref(&rule.select) } else { &rule.touch };
        let referring = covering(&rule.select).into_iter().map(|query| {
            self.watch(position, Query { whole: !rule.config_map.is_in_metadata(), ..query }, Some(rule), woken)
        });
        let touched = rule.touch.iter().flat_map(|selector| {
            covering(selector)
                .into_iter()
                .map(move |query| self.watch(position, query, None, std::slice::from_ref(selector)))
        });
        referring.chain(touched).collect()
    }

    /// No object of the resources in `woken` is written until this watch has listed.
    fn watch<'a>(
        &'a self,
        rule: usize,
        query: Query,
        referring: Option<&'a Reference>,
        mut woken: &'a [Selector],
    ) -> Forever<'a> {
        for selector in woken {
            *self.state.borrow_mut().unsynced.entry(selector.resource.clone()).or_default() += 1;
        }
        let update = move |update: MirrorEvent<'_, SeenObject>| match update {
            MirrorEvent::Changed { old, new, .. } => self.changed(rule, referring.is_some(), old, new),
            MirrorEvent::Synced { .. } => {
                for selector in std::mem::take(&mut woken) {
                    self.synced(&selector.resource);
                }
            }
        };
        async move { self.cluster.mirror(&query, |object| seen_object(object, referring), update).await }.boxed_local()
    }

    fn changed(&self, rule: usize, refers: bool, old: Option<&SeenObject>, new: Option<&SeenObject>) {
        let Some(object) = new.or(old).map(|seen| seen.stub.reference()) else { return };
        let state = &mut *self.state.borrow_mut();
        state.track(&object, old, new);
        let [before, now] = [old, new].map(|seen| seen.map_or(&[][..], |seen| &seen.config_maps));
        if !refers && old.is_some() != new.is_some() {
            state.index.touch(rule, &object, new.is_some());
        }
        if before != now {
            for object in state.index.refer(rule, &object, now) {
                self.wake_soon(object);
            }
            for key in now {
                self.to_read.add(key.clone());
            }
            for key in before {
                if !state.index.is_referenced(key) {
                    state.contents.remove(key);
                }
            }
        }
        self.wake_soon(object);
    }

    /// Not at once: an object that two watches show should be written when both have shown it.
    fn wake_soon(&self, object: ObjectRef) {
        self.to_wake.debounce(object, QUIET / 5, QUIET);
    }

    fn synced(&self, resource: &Resource) {
        let ReferenceCache { unsynced, objects, .. } = &mut *self.state.borrow_mut();
        unsynced.entry(resource.clone()).and_modify(|count| *count = count.saturating_sub(1));
        for object in objects.keys().filter(|object| object.resource == *resource) {
            self.wake_soon(object.clone());
        }
    }

    async fn watch_config_maps(&self, query: &Query) -> Infallible {
        let changed = |key: Option<Key>| {
            let index = &self.state.borrow().index;
            match key {
                Some(key) if index.is_referenced(&key) => self.to_read.debounce(key, QUIET, LONGEST_BURST),
                Some(_) => {}
                None => {
                    for key in index.config_maps() {
                        self.to_read.add(key.clone());
                    }
                }
            }
        };
        self.cluster.notify(query, changed).await
    }

    /// A read that fails leaves the old digest standing. It is never taken for a missing ConfigMap.
    async fn read(&self, key: &Key) -> Result<()> {
        let config_map =
            self.cluster.get(&Kind::known(known::CONFIG_MAPS), key.namespace.as_deref(), &key.name).await?;
        for referrer in self.note(key, config_map.map(|config_map| hash::of_data(&config_map.value))) {
            let message = format!("The ConfigMap {} that it names is not there", key.name);
            self.cluster.reporter().warn(format!("{}: {message}", referrer.reference()));
            self.cluster.announce(&referrer, Notice::Warning, "ConfigMapMissing", &message).await;
        }
        Ok(())
    }

    /// Returns the objects that have yet to be told that the ConfigMap is missing.
    fn note(&self, key: &Key, digest: Option<String>) -> Vec<Object> {
        let ReferenceCache { index, contents, objects, .. } = &mut *self.state.borrow_mut();
        if !index.is_referenced(key) {
            return Vec::new();
        }
        if contents.get(key).is_none_or(|content| content.digest != digest) {
            contents.insert(key.clone(), Content { digest, told: HashSet::new() });
            for object in index.woken_by(key) {
                self.wake_soon(object);
            }
        }
        let Some(missing) = contents.get_mut(key).filter(|content| content.digest.is_none()) else { return Vec::new() };
        let referrers = index.referrers(key);
        let untold =
            referrers.iter().filter(|object| !missing.told.contains(object)).filter_map(|object| objects.get(object));
        let untold = untold.map(|tracked| tracked.stub.clone()).collect();
        missing.told = referrers.into_iter().collect();
        untold
    }

    async fn wake(&self, object: &ObjectRef) -> Result<()> {
        let Some((stub, write)) = self.state.borrow().pending(object) else { return Ok(()) };
        if !self.gate.is_open().await? {
            return Ok(());
        }
        match self.cluster.patch(&stub, "write the config hash on", Patch::Merge(write.patch)).await {
            Err(error) if error.kind == ErrorKind::NotFound => return Ok(()),
            outcome => outcome?,
        }
        self.cluster.report(Action::Touched, object.clone(), None);
        if let Some(tracked) =
            self.state.borrow_mut().objects.get_mut(object).filter(|tracked| tracked.stub.uid() == stub.uid())
        {
            tracked.last_written = Some(write.last_written);
        }
        Ok(())
    }
}
