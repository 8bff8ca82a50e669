//! One pass over everything that the operator could have touched. It gathers facts and judges nothing.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use futures::{StreamExt, stream};

use super::{
    operator::Operator,
    rights::{BINDINGS, CHANGE, CREATE},
};
use crate::{
    attribution::{identity::is_program, managers, managers::is_user_tool},
    cluster::{Api, Kind, Object, Query},
    helm::release::{Release, Source},
    inventory::{
        reader::{BestEffortReader, text},
        snapshot::{Field, NODES, Snapshot, Traits},
    },
    plan::{Resource, Scope, known, names},
};

pub const STORAGE_CLASSES: &str = "storageclasses.storage.k8s.io";
/// Each list in progress holds a page in memory.
const LISTS_AT_ONCE: usize = 8;
/// At most this many objects of one list are kept, so that memory does not grow with the cluster.
const KEPT: usize = 200;
/// These tell whose they are outside their metadata, so they are read whole.
const READ_WHOLE: [&str; 7] = [
    known::LEASES,
    NODES,
    STORAGE_CLASSES,
    BINDINGS[0],
    BINDINGS[1],
    known::WEBHOOK_CONFIGURATIONS[0],
    known::WEBHOOK_CONFIGURATIONS[1],
];

/// What was seen of one resource.
#[derive(Default)]
pub struct Tally {
    /// The finalizers in use, with the field managers that set them.
    pub finalizers: BTreeMap<String, BTreeSet<String>>,
    /// The programs that write the objects' status.
    pub status_writers: BTreeSet<String>,
    /// The objects of a custom kind that are in the chart's templates.
    pub chart_objects: Vec<Object>,
    /// The chart's hooks that are still there.
    pub hooks: Vec<Object>,
    /// Objects that no user, release or owner accounts for, and that the operator has the right to create.
    pub strays: Vec<Object>,
    /// Whether there were more strays than are kept.
    pub has_more_strays: bool,
    /// The names of some of the objects, if the kind is a custom one.
    pub names: BTreeSet<String>,
    /// The authors of the objects that have an owner.
    pub authors_of_dependents: BTreeSet<String>,
    /// The API groups of those owners.
    pub groups_of_owners: BTreeSet<String>,
    /// The labels, annotations and taints that objects have gained since the snapshot, with their managers.
    pub new_keys: BTreeMap<String, BTreeSet<String>>,
    /// Those of them that are taints.
    pub new_taints: BTreeSet<String>,
    /// The keys that those objects had in the snapshot.
    pub old_keys: BTreeSet<String>,
}

#[derive(Default)]
pub struct Census {
    pub apis: Vec<Rc<Api>>,
    pub tallies: BTreeMap<Resource, Tally>,
}

/// What an object is compared with as it is counted.
struct Counter<'a> {
    release: &'a Release,
    operator: &'a Operator,
    before: Option<&'a Snapshot>,
    apis: &'a [Rc<Api>],
}

impl Census {
    pub async fn take(
        reader: &BestEffortReader,
        release: &Release,
        operator: &Operator,
        crds: &[&Resource],
        before: Option<&Snapshot>,
    ) -> Self {
        let apis = reader.stored_apis().await;
        let counter = &Counter { release, operator, before, apis: &apis };
        let tallies = stream::iter(&apis).map(async |api| {
            let mut tally = Tally::default();
            for namespace in places(api, release, operator, crds) {
                let query = Query::all(Kind::Resource(api.resource.clone()), namespace.as_deref());
                let query = Query { whole: api.resource.is_one_of(&READ_WHOLE), ..query };
                reader.seen(reader.cluster.fold(&query, |(), object| counter.count(&mut tally, object)).await);
            }
            (api.resource.clone(), tally)
        });
        let tallies = tallies.buffer_unordered(LISTS_AT_ONCE).collect().await;
        Self { apis, tallies }
    }

    pub fn strays(&self, resource: &str) -> &[Object] {
        self.tallies.get(&Resource::known(resource)).map_or(&[], |tally| &tally.strays)
    }
}

impl Counter<'_> {
    fn count(&self, tally: &mut Tally, object: Object) {
        let (resource, traits) = (&object.api.resource, Traits::of(&object));
        for (name, managers) in &traits.finalizers {
            tally.finalizers.entry(name.clone()).or_default().extend(managers.iter().cloned());
        }
        if resource.is_one_of(&[NODES, known::NAMESPACES]) {
            self.count_keys(tally, &object, &traits);
        }
        let (is_custom, source) = (resource.builtin_scope().is_none(), self.release.source_of(&object));
        let is_users = traits.authors.iter().any(|author| is_user_tool(author)) || traits.release.is_some();
        if is_custom {
            tally
                .status_writers
                .extend(managers::of_field(&object, &["f:status"]).into_iter().filter(|it| is_program(it)));
            tally.names.extend((tally.names.len() < KEPT).then(|| object.name().to_owned()));
            if source.is_none() && object.owners().next().is_some() {
                tally.authors_of_dependents.extend(traits.authors.iter().cloned());
                tally.groups_of_owners.extend(object.owners().map(|owner| group_of(owner).to_owned()));
            }
        }
        match source {
            Some(Source::Template) if is_custom => tally.chart_objects.push(object),
            Some(Source::Hook) => tally.hooks.push(object),
            None if !is_users && self.is_stray(&object, &traits) => {
                if tally.strays.len() < KEPT {
                    tally.strays.push(object);
                } else {
                    tally.has_more_strays = true;
                }
            }
            _ => {}
        }
    }

    fn is_stray(&self, object: &Object, traits: &Traits) -> bool {
        // The garbage collector never follows a cluster-scoped object to an owner in a namespace.
        let is_out_of_reach = |owner: &serde_json::Value| {
            let is_its_kind = |api: &&Rc<Api>| owner["kind"] == *api.kind && api.resource.group() == group_of(owner);
            object.namespace().is_none()
                && self.apis.iter().find(is_its_kind).is_some_and(|it| it.scope == Scope::Namespaced)
        };
        object.owners().all(is_out_of_reach)
            && object.label(names::PLAN_LABEL).is_none()
            && (traits.authors.is_empty() || traits.authors.iter().any(|author| is_program(author)))
            && self.operator.rights.allows(CREATE, &object.api.resource, object.namespace())
    }

    fn count_keys(&self, tally: &mut Tally, object: &Object, traits: &Traits) {
        let Some(before) = self.before else { return };
        // An object that is new has only new keys, but Helm's and users' are told by their managers.
        let old = before.get(object.api.resource.as_str(), None, object.name());
        if old.is_none() && !before.lacks(object) {
            return;
        }
        for field in [Field::Label, Field::Annotation, Field::Taint] {
            for (key, managers) in traits.keys(field) {
                if old.is_some_and(|old| old.traits.keys(field).contains_key(key)) {
                    tally.old_keys.insert(key.clone());
                } else {
                    tally.new_keys.entry(key.clone()).or_default().extend(managers.iter().cloned());
                    tally.new_taints.extend((field == Field::Taint).then(|| key.clone()));
                }
            }
        }
    }
}

fn group_of(owner: &serde_json::Value) -> &str {
    text(&owner["apiVersion"]).split_once('/').map_or("", |(group, _)| group)
}

/// The namespaces in which to look at a kind. `None` is all of them.
fn places(api: &Api, release: &Release, operator: &Operator, crds: &[&Resource]) -> Vec<Option<String>> {
    let mut places = operator.rights.reach(&[CHANGE, CREATE].concat(), &api.resource);
    let shipped = release.of_kind(api.resource.group(), &api.kind);
    let wanted = shipped.filter(|(_, source)| *source == Source::Hook || api.resource.builtin_scope().is_none());
    places.extend(wanted.map(|(it, _)| Some(it.namespace.clone())));
    if crds.contains(&&api.resource) || places.contains(&None) || (api.scope == Scope::Cluster && !places.is_empty()) {
        return vec![None];
    }
    places.sort();
    places.dedup();
    places
}
