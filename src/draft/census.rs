//! One pass over the metadata of everything that the operator could have touched.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};

use super::{
    kinds::Crd,
    leftovers::{self, Candidates, GroupKey},
    operator::Operator,
    rights::{CHANGE, CREATE},
};
use crate::{
    cluster::{Api, Kind, Object, Query},
    inspect::{
        reader::BestEffortReader,
        release::{Release, Source},
    },
    plan::{Resource, Scope, known},
    report::ObjectRef,
};

/// Each list in progress holds a page.
const LISTS_AT_ONCE: usize = 8;

/// An object of a custom kind that is in the chart's templates.
pub struct ChartObject {
    pub object: ObjectRef,
    pub finalizers: Vec<String>,
}

/// One finalizer on one resource.
pub struct Usage {
    pub scope: Scope,
    pub count: usize,
    pub managers: BTreeSet<String>,
}

impl Usage {
    pub fn new(scope: Scope) -> Self {
        Self { scope, count: 0, managers: BTreeSet::new() }
    }

    pub fn add(&mut self, object: &Object, finalizer: &str) {
        self.count += 1;
        self.managers.extend(object.managers_of_finalizer(finalizer).into_iter().map(str::to_owned));
    }

    pub fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.managers.extend(other.managers);
    }
}

#[derive(Default)]
pub struct Census {
    /// By resource and finalizer.
    pub finalizers: BTreeMap<(Resource, String), Usage>,
    pub chart_objects: Vec<ChartObject>,
    pub candidates: BTreeMap<GroupKey, Candidates>,
}

impl Census {
    pub async fn take(reader: &BestEffortReader, release: &Release, operator: &Operator, crds: &[Crd]) -> Self {
        let apis = reader.stored_apis().await;
        let queries = apis.iter().flat_map(|api| {
            // A Lease tells whose it is only in its spec.
            let query = |namespace: Option<String>| Query {
                whole: api.resource == known::LEASES,
                ..Query::all(Kind::Resource(api.resource.clone()), namespace.as_deref())
            };
            places(api, release, operator, crds).into_iter().map(query)
        });
        let count = |census: &mut Self, object: Object| census.count(&object, release, operator, crds);
        let parts = stream::iter(queries).map(async |query| reader.seen(reader.cluster.fold(&query, count).await));
        let merge = async |all: Self, part: Option<Self>| all.merge(part.unwrap_or_default());
        parts.buffered(LISTS_AT_ONCE).fold(Self::default(), merge).await
    }

    fn count(&mut self, object: &Object, release: &Release, operator: &Operator, crds: &[Crd]) {
        let resource = &object.api.resource;
        for finalizer in object.finalizers() {
            let usage = self.finalizers.entry((resource.clone(), finalizer.to_owned()));
            usage.or_insert_with(|| Usage::new(object.api.scope)).add(object, finalizer);
        }
        if resource.builtin_scope().is_none() && release.source_of(object) == Some(Source::Template) {
            let finalizers = object.finalizers().into_iter().map(str::to_owned).collect();
            self.chart_objects.push(ChartObject { object: object.reference(), finalizers });
        }
        if let Some(group) = leftovers::candidate(object, release, operator, crds) {
            self.candidates.entry(group).or_default().add(object);
        }
    }

    /// No two parts cover the same resource in the same namespace.
    fn merge(mut self, part: Self) -> Self {
        for (key, usage) in part.finalizers {
            self.finalizers.entry(key).or_insert_with(|| Usage::new(usage.scope)).merge(usage);
        }
        for (group, batch) in part.candidates {
            self.candidates.entry(group).or_default().merge(batch);
        }
        self.chart_objects.extend(part.chart_objects);
        self
    }
}

/// The namespaces in which to look at a kind. `None` is all of them.
fn places(api: &Api, release: &Release, operator: &Operator, crds: &[Crd]) -> Vec<Option<String>> {
    let mut places = operator.rights.reach(&[CHANGE, CREATE].concat(), &api.resource);
    let shipped = release.of_kind(api.resource.group(), &api.kind);
    let wanted = shipped.filter(|(_, source)| *source == Source::Hook || api.resource.builtin_scope().is_none());
    places.extend(wanted.map(|(it, _)| Some(it.namespace.clone())));
    let is_own_kind = crds.iter().any(|crd| crd.resource == api.resource);
    if is_own_kind || places.contains(&None) || (api.scope == Scope::Cluster && !places.is_empty()) {
        return vec![None];
    }
    places.sort();
    places.dedup();
    places
}
