//! Finds the dependents of many parents with one list, and not with one for each.
//!
//! The API server answers a list by label by reading every object of the kind, so a list for each
//! parent takes quadratic time. The index only supplies names. Each object is still read afresh.

use std::collections::HashMap;

use jiff::Timestamp;
use serde_json::Value;
use tokio::sync::Mutex;

use crate::{
    cluster::{Cluster, Key, Object, Query, Result},
    plan::{FieldPath, Filter, Labels, Segment},
};

/// The fields that these conditions require a value of, labels among them.
pub fn requirements<'a>(labels: &'a Labels, filter: &'a Filter) -> impl Iterator<Item = (FieldPath, &'a str)> {
    let label = |key: &str| FieldPath::from(["metadata", "labels", key].map(|it| Segment::Key(it.into())).to_vec());
    let labels = labels.required().map(move |(key, value)| (label(key), value.as_str()));
    labels.chain(filter.required().map(|(path, value)| (path.clone(), value)))
}

/// For one entry of `dependents`.
#[derive(Default)]
pub struct DependentIndex(Mutex<Table>);

#[derive(Default)]
struct Table {
    listed: Option<Timestamp>,
    /// By the value of the field that ties a dependent to its parent.
    keys: HashMap<String, Vec<Key>>,
}

impl DependentIndex {
    /// For when a dependent has changed parents since the last list.
    pub async fn forget(&self) {
        *self.0.lock().await = Table::default();
    }

    /// Queries by name that match what `queries` matched at some time after `since`. `extent` covers
    /// the dependents of every parent, and `tie` is the field that `queries` require a value of.
    pub async fn narrow(
        &self,
        cluster: &Cluster,
        extent: Vec<Query>,
        tie: &FieldPath,
        queries: Vec<Query>,
        since: Timestamp,
    ) -> Result<Vec<Query>> {
        let value = |query: &Query| {
            requirements(&query.labels, &query.filter).find(|(path, _)| path == tie).map(|(_, it)| it.to_owned())
        };
        let Some(value) = queries.first().filter(|query| query.name.is_none()).and_then(value) else {
            return Ok(queries);
        };
        let mut table = self.0.lock().await;
        if table.listed < Some(since) {
            // A list of all costs the API server little more than one by label, but it cannot be made early.
            if cluster.now() < since {
                return Ok(queries);
            }
            let fields = queries.first().map(|query| query.fields.clone()).unwrap_or_default();
            *table = list(cluster, extent, tie, fields).await?;
        }
        let named = |query: &Query| {
            let keys = table.keys.get(&value).into_iter().flatten();
            let within = keys
                .filter(|key| query.namespace.is_none() || key.namespace.is_none() || key.namespace == query.namespace);
            Vec::from_iter(within.map(|Key { namespace, name }| Query {
                namespace: namespace.clone(),
                name: Some(name.clone()),
                ..query.clone()
            }))
        };
        Ok(queries.iter().flat_map(named).collect())
    }
}

async fn list(cluster: &Cluster, extent: Vec<Query>, tie: &FieldPath, fields: Vec<FieldPath>) -> Result<Table> {
    let mut table = Table { listed: Some(cluster.now()), ..Table::default() };
    let note = |found: &mut Vec<_>, object: Object| {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        found.extend(tie.find(&object.value).into_iter().map(|value| (text(value), object.key())));
    };
    for query in extent {
        let query = Query { whole: !tie.is_in_metadata(), fields: fields.clone(), ..query };
        for (value, key) in cluster.fold(&query, note).await? {
            table.keys.entry(value).or_default().push(key);
        }
    }
    Ok(table)
}
