//! One pass over everything that the operator could have touched. It gathers facts and judges nothing.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use super::workloads::Operator;
use crate::{
    attribution::managers::is_program,
    cluster::{Api, Kind, Object, Query},
    helm::release::{Release, Source},
    inventory::{
        reader::{BestEffortReader, Scanned},
        snapshot::{Builder, KeyField, Line, Snapshot, StoredObject, Traits},
    },
    kubernetes::{
        managed_fields,
        metadata::{self, OwnerReference},
        rbac::{BINDINGS, CHANGE, CREATE},
        storage::STORAGE_CLASSES,
    },
    plan::{Resource, Scope, installers::is_user_tool, known, names},
    report::ObjectRef,
};

/// At most this many objects of one kind are kept, so that memory does not grow with the cluster.
const KEPT: usize = 200;
/// These tell whose they are outside their metadata, so they are read whole.
const READ_WHOLE: [&str; 6] = [
    known::LEASES,
    STORAGE_CLASSES,
    BINDINGS[0],
    BINDINGS[1],
    known::WEBHOOK_CONFIGURATIONS[0],
    known::WEBHOOK_CONFIGURATIONS[1],
];

/// What was seen of one resource.
#[derive(Default)]
pub struct Usage {
    /// The finalizers in use, with the field managers that set them.
    pub finalizers: BTreeMap<String, BTreeSet<String>>,
    /// The programs that write the objects' status.
    pub status_writers: BTreeSet<String>,
    /// The objects of a custom kind that are in the chart's templates.
    pub chart_objects: Vec<Object>,
    /// The chart's hooks that are still there.
    pub hooks: Vec<Object>,
    /// Objects that no user, release or owner accounts for, and that the operator has the right to create.
    pub unowned: Vec<Object>,
    /// Whether there were more of those than are kept.
    pub has_more_unowned: bool,
    /// The names of some of the objects, if the kind is a custom one.
    pub names: BTreeSet<String>,
    /// The authors of those objects.
    pub authors: BTreeSet<String>,
    /// Some of the objects that users have made: any of a custom kind, and others if they are new.
    pub samples: Vec<ObjectRef>,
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
    pub usages: BTreeMap<Resource, Usage>,
    /// The whole cluster, if there is an earlier snapshot to compare it with.
    pub snapshot: Option<Snapshot>,
    /// The kinds for which a list failed.
    pub unlisted: BTreeSet<Resource>,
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
        let counter = Counter { release, operator, before, apis: &apis };
        let reach: BTreeMap<_, _> =
            apis.iter().map(|api| (&api.resource, places(api, release, operator, crds))).collect();
        let queries = reach.iter().flat_map(|(resource, places)| {
            // A node's taints are in its spec.
            let whole = **resource == known::NODES || (resource.is_one_of(&READ_WHOLE) && !places.is_empty());
            let is_comparable = before.is_some_and(|before| before.is_complete(resource));
            let places = if is_comparable { &[None] } else { &places[..] };
            places
                .iter()
                .map(move |it| Query { whole, ..Query::all(Kind::Resource((*resource).clone()), it.as_deref()) })
        });
        let usages: BTreeMap<_, _> = apis.iter().map(|api| (api.resource.clone(), Usage::default())).collect();
        let usages = RefCell::new(usages);
        let builder = RefCell::new(Builder::default());
        let visit = |(): &mut (), object: Object| {
            let record = StoredObject::of(&object);
            let is_there = |place: &Option<String>| place.is_none() || place.as_deref() == object.namespace();
            if reach.get(&object.api.resource).is_some_and(|places| places.iter().any(is_there))
                && let Some(usage) = usages.borrow_mut().get_mut(&object.api.resource)
            {
                counter.count(usage, object, &record.traits);
            }
            if before.is_some() {
                builder.borrow_mut().add(Line::Object(record.into()));
            }
        };
        let mut unlisted = BTreeSet::new();
        for Scanned { query, found } in reader.scan(queries, visit).await {
            if reader.seen(found).is_none() {
                unlisted.insert(query.kind.resource());
            }
        }
        let snapshot = before.map(|_| builder.take().finish(Default::default()));
        Self { usages: usages.take(), snapshot, unlisted, apis: apis.clone() }
    }

    pub fn unowned(&self, resource: &str) -> &[Object] {
        self.usages.get(&Resource::known(resource)).map_or(&[], |usage| &usage.unowned)
    }
}

impl Counter<'_> {
    fn count(&self, usage: &mut Usage, object: Object, traits: &Traits) {
        let resource = &object.api.resource;
        for (name, managers) in &traits.finalizers {
            usage.finalizers.entry(name.clone()).or_default().extend(managers.iter().cloned());
        }
        if resource.is_one_of(&[known::NODES, known::NAMESPACES]) {
            self.count_keys(usage, &object, traits);
        }
        let is_custom = resource.builtin_scope().is_none();
        let source = self.release.source_of(&object);
        if is_custom {
            let status_writers = managed_fields::managers_of(&object, &["f:status"]);
            usage.status_writers.extend(status_writers.into_iter().filter(|it| is_program(it)));
            if usage.names.len() < KEPT {
                usage.names.insert(object.name().to_owned());
            }
            usage.authors.extend(traits.authors.iter().cloned());
            if source.is_none() && object.owners().next().is_some() {
                usage.authors_of_dependents.extend(traits.authors.iter().cloned());
                usage.groups_of_owners.extend(metadata::owners(&object).map(|owner| owner.group().to_owned()));
            }
        }
        let is_users = traits.authors.iter().any(|it| is_user_tool(it)) || (is_custom && traits.authors.is_empty());
        let is_sample = source.is_none() && is_users && (is_custom || self.before.is_some_and(|it| it.lacks(&object)));
        if is_sample && usage.samples.len() < KEPT {
            usage.samples.push(object.reference());
        }
        match source {
            Some(Source::Template) if is_custom => usage.chart_objects.push(object),
            Some(Source::Hook) => usage.hooks.push(object),
            None if self.is_unowned(&object, traits) => {
                if usage.unowned.len() < KEPT {
                    usage.unowned.push(object);
                } else {
                    usage.has_more_unowned = true;
                }
            }
            _ => {}
        }
    }

    fn is_unowned(&self, object: &Object, traits: &Traits) -> bool {
        // The garbage collector never follows a cluster-scoped object to an owner in a namespace.
        let is_out_of_reach = |owner: OwnerReference| {
            let is_its_kind = |api: &&Rc<Api>| owner.kind == api.kind && api.resource.group() == owner.group();
            object.namespace().is_none()
                && self.apis.iter().find(is_its_kind).is_some_and(|it| it.scope == Scope::Namespaced)
        };
        traits.release.is_none()
            && !traits.authors.iter().any(|author| is_user_tool(author))
            && (traits.authors.is_empty() || traits.authors.iter().any(|author| is_program(author)))
            && metadata::owners(object).all(is_out_of_reach)
            && object.label(names::PLAN_LABEL).is_none()
            && self.operator.rights.allows(CREATE, &object.api.resource, object.namespace())
    }

    fn count_keys(&self, usage: &mut Usage, object: &Object, traits: &Traits) {
        let Some(before) = self.before else { return };
        // An object that is new has only new keys, but Helm's and users' are told by their managers.
        let old = before.get(object.api.resource.as_str(), None, object.name());
        if old.is_none() && !before.lacks(object) {
            return;
        }
        for field in [KeyField::Label, KeyField::Annotation, KeyField::Taint] {
            for (key, managers) in traits.keys(field) {
                if old.is_some_and(|old| old.traits.keys(field).contains_key(key)) {
                    usage.old_keys.insert(key.clone());
                    continue;
                }
                usage.new_keys.entry(key.clone()).or_default().extend(managers.iter().cloned());
                if field == KeyField::Taint {
                    usage.new_taints.insert(key.clone());
                }
            }
        }
    }
}

/// The namespaces in which the operator or the chart may have touched a kind. `None` is all of them.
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
