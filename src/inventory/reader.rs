//! Best-effort reads. A read that fails is noted as a gap and reported later, and the command goes on.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    time::Duration,
};

use futures::{StreamExt, stream};
use tokio::sync::OnceCell;

use super::gap::{GapReason, GroupGap};
use crate::{
    cluster::{Api, Cluster, Error, Kind, Object, Query, Result},
    kubernetes::rbac::{self, Binding, Rbac, Role},
    report::{Unseen, words},
};

/// Retries are short, because a person is waiting and an API that does not answer is itself a finding.
const RETRY_BUDGET: Duration = Duration::from_secs(1);
/// Each list in progress holds a page in memory.
const LISTS_AT_ONCE: usize = 8;
const EVENTS: [&str; 2] = ["events", "events.events.k8s.io"];

pub struct BestEffortReader {
    pub cluster: Cluster,
    discovery: OnceCell<Discovery>,
    /// The operations that failed, by the reason.
    gaps: RefCell<BTreeMap<GapReason, BTreeSet<String>>>,
}

pub struct Discovery {
    /// Every kind that can be listed, in the server's order of priority.
    pub apis: Vec<Rc<Api>>,
    pub gaps: Vec<GroupGap>,
}

impl Discovery {
    pub fn errors(&self) -> Vec<Error> {
        self.gaps.iter().map(|gap| gap.error.clone()).collect()
    }

    /// The kinds that hold objects. Events expire, and views such as pod metrics are not stored.
    pub fn stored(&self) -> impl Iterator<Item = &Rc<Api>> {
        self.apis.iter().filter(|api| api.offers("delete") && !api.resource.is_one_of(&EVENTS))
    }
}

/// What a scan made of one query.
pub struct Scanned<T> {
    pub query: Query,
    pub found: Result<T>,
}

impl BestEffortReader {
    pub fn new(cluster: &Cluster) -> Self {
        Self::with_retry_budget(cluster, RETRY_BUDGET)
    }

    pub fn with_retry_budget(cluster: &Cluster, budget: Duration) -> Self {
        Self { cluster: cluster.with_retry_budget(budget), discovery: OnceCell::new(), gaps: RefCell::default() }
    }

    /// `operation` completes "could not ...".
    pub fn miss(&self, operation: String, reason: GapReason) {
        self.gaps.borrow_mut().entry(reason).or_default().insert(operation);
    }

    /// Returns the value, or notes the gap and returns `None`.
    pub fn seen<T>(&self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.miss(error.operation.clone(), GapReason::of(&error))).ok()
    }

    pub fn unseen(&self) -> Vec<Unseen> {
        let describe = |(reason, operations): (&GapReason, &BTreeSet<String>)| Unseen {
            message: format!("could not {}: {reason}", words::few(operations)),
            operations: operations.iter().cloned().collect(),
        };
        self.gaps.borrow().iter().map(describe).collect()
    }

    pub fn was_forbidden(&self) -> bool {
        self.gaps.borrow().contains_key(&GapReason::Forbidden)
    }

    pub async fn discovery(&self) -> &Discovery {
        let discover = async || match self.cluster.all_apis().await {
            Ok((apis, failures)) => {
                let gaps = failures.into_iter().map(|(group, error)| GroupGap { group: Some(group), error });
                Discovery { apis, gaps: gaps.collect() }
            }
            Err(error) => Discovery { apis: Vec::new(), gaps: vec![GroupGap { group: None, error }] },
        };
        self.discovery.get_or_init(discover).await
    }

    /// Every kind that holds objects. It notes the groups that could not be read.
    pub async fn stored_apis(&self) -> Vec<Rc<Api>> {
        let discovery = self.discovery().await;
        for GroupGap { error, .. } in &discovery.gaps {
            self.miss(error.operation.clone(), GapReason::of(error));
        }
        discovery.stored().cloned().collect()
    }

    /// Lists a few of `queries` at a time, and folds the objects of each into a value. The results are in their order.
    ///
    /// A list that expires starts over with a new value, so `visit` may be shown an object twice. No gap
    /// is noted, since the caller may have another way to the objects.
    pub async fn scan<T: Default>(
        &self,
        queries: impl IntoIterator<Item = Query>,
        visit: impl Fn(&mut T, Object),
    ) -> Vec<Scanned<T>> {
        let list = async |(position, query): (usize, Query)| {
            let found = self.cluster.fold(&query, &visit).await;
            (position, Scanned { query, found })
        };
        let lists = stream::iter(queries).enumerate().map(list).buffer_unordered(LISTS_AT_ONCE);
        lists.collect::<BTreeMap<_, _>>().await.into_values().collect()
    }

    /// Returns `None` both where the object is absent and where it could not be read.
    pub async fn get(&self, resource: &str, namespace: Option<&str>, name: &str) -> Option<Object> {
        self.seen(self.cluster.get(&Kind::known(resource), namespace, name).await).flatten()
    }

    /// Lists whole objects and collects what `pick` returns for each. Returns `None` if the list fails.
    pub async fn gather<T, I: IntoIterator<Item = T>>(
        &self,
        resource: &str,
        namespace: Option<&str>,
        pick: impl Fn(Object) -> I,
    ) -> Option<Vec<T>> {
        let query = Query::all(Kind::known(resource), namespace).whole();
        self.seen(self.cluster.fold(&query, |all: &mut Vec<T>, object| all.extend(pick(object))).await)
    }

    /// Returns `None` unless every role and binding could be read.
    pub async fn rbac(&self) -> Option<Rbac> {
        let roles = |resource| self.gather(resource, None, |role| [Role::of(&role)]);
        let bindings = |resource| self.gather(resource, None, |binding| [Binding::of(&binding)]);
        let (cluster_roles, roles, cluster_bindings, bindings) = tokio::join!(
            roles(rbac::ROLES[0]),
            roles(rbac::ROLES[1]),
            bindings(rbac::BINDINGS[0]),
            bindings(rbac::BINDINGS[1])
        );
        Some(Rbac::new(cluster_roles?.into_iter().chain(roles?), cluster_bindings?.into_iter().chain(bindings?)))
    }
}
