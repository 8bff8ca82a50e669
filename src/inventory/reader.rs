//! Best-effort reads. A read that fails is recorded and reported later, and the command goes on.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc, time::Duration};

use serde_json::Value;
use tokio::sync::OnceCell;

use crate::{
    cluster::{Api, Cluster, Error, ErrorKind, Kind, Object, Query, Result},
    report::{Unseen, truncate, words},
};

/// Retries are short, because a person is waiting and an API that does not answer is itself a finding.
const RETRY_BUDGET: Duration = Duration::from_secs(1);

pub struct BestEffortReader {
    pub cluster: Cluster,
    apis: OnceCell<(Vec<Rc<Api>>, Vec<Error>)>,
    /// The operations that failed, by the reason.
    missed: RefCell<BTreeMap<String, Vec<String>>>,
}

impl BestEffortReader {
    pub fn new(cluster: &Cluster) -> Self {
        Self { cluster: cluster.with_retry_budget(RETRY_BUDGET), apis: OnceCell::new(), missed: RefCell::default() }
    }

    pub fn miss(&self, operation: String, reason: &str) {
        self.missed.borrow_mut().entry(reason.to_owned()).or_default().push(operation);
    }

    /// Returns the value, or records the error and returns `None`.
    pub fn seen<T>(&self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.miss(error.operation.clone(), reason(&error))).ok()
    }

    pub fn unseen(&self) -> Vec<Unseen> {
        let describe = |(reason, mut operations): (String, Vec<String>)| {
            operations.sort();
            operations.dedup();
            Unseen { message: format!("could not {}: {reason}", words::few(&operations)), operations }
        };
        self.missed.borrow().clone().into_iter().map(describe).collect()
    }

    pub fn was_forbidden(&self) -> bool {
        self.missed.borrow().contains_key(FORBIDDEN)
    }

    /// Every kind that can be listed, in the server's order of priority, and the groups that failed.
    pub async fn apis(&self) -> &(Vec<Rc<Api>>, Vec<Error>) {
        let discover = async || self.cluster.all_apis().await.unwrap_or_else(|error| (Vec::new(), vec![error]));
        self.apis.get_or_init(discover).await
    }

    /// Every kind that [holds objects](is_stored).
    pub async fn stored_apis(&self) -> Vec<Rc<Api>> {
        let (apis, failures) = self.apis().await;
        failures.iter().for_each(|error| _ = self.seen::<()>(Err(error.clone())));
        apis.iter().filter(|api| is_stored(api)).cloned().collect()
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
}

/// Whether a kind holds objects. Events expire, and views such as pod metrics are not stored.
pub fn is_stored(api: &Api) -> bool {
    api.offers("delete") && !api.resource.is_one_of(&EVENTS)
}

/// Why a read failed, in words that are the same for every read that failed that way.
pub fn reason(error: &Error) -> &str {
    match error.kind {
        ErrorKind::Forbidden => FORBIDDEN,
        ErrorKind::GroupDown(_) => "the API group is down",
        ErrorKind::ConversionDown => "the conversion webhook fails",
        ErrorKind::OutOfTime => "time ran out (see --timeout)",
        _ => truncate(&error.message, 200),
    }
}

const FORBIDDEN: &str = "forbidden";
const EVENTS: [&str; 2] = ["events", "events.events.k8s.io"];
pub const API_SERVICES: &str = "apiservices.apiregistration.k8s.io";

/// The items of a JSON list, or none for anything else.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Whether a list in an RBAC or a webhook rule has `word`, or the wildcard.
pub fn admits(list: &Value, word: &str) -> bool {
    items(list).iter().any(|item| item == word || item == "*")
}
