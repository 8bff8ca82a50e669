//! `bookend snapshot`: an inventory of the cluster, for `verify` and `draft` to compare it with later.

mod format;
mod memory;
mod record;

use std::{
    cell::RefCell,
    io::{BufWriter, stdout},
    time::Duration,
};

use self::format::{Header, VERSION, Writer};
pub use self::{
    format::{Line, ReadError, Unknown},
    memory::{Builder, Snapshot, SnapshotEntry, Uid},
    record::{KeyField, StoredObject, Traits},
};
use super::{
    gap::{GapReason, GroupGap},
    reader::{BestEffortReader, Scanned},
};
use crate::{
    cluster::{Cluster, Error, ErrorKind, Kind, Object, Query},
    plan::known,
    report::{Exit, Failure, Outcome, Problem},
};
use jiff::Timestamp;

/// This gets past a busy API server, and does not wait long for a kind that is broken.
const RETRY_BUDGET: Duration = Duration::from_secs(5);

/// Prints a snapshot as it is taken, so that memory does not grow with the cluster.
pub async fn print(cluster: &Cluster) -> Outcome {
    let mut writer = Writer::new(BufWriter::with_capacity(1 << 16, stdout()), &header(cluster).await?);
    let write = |line: Line| {
        if let Line::Unknown(Unknown { resource, reason, .. }) = &line {
            cluster.reporter().warn(format!("{resource} is recorded as unknown: {reason}"));
        }
        writer.write(&line);
    };
    scan(cluster, |object| Some(StoredObject::of(object)), write).await?;
    let unwritten = |error| Failure::new(Exit::NotDone, Problem::new(format!("cannot write the snapshot: {error}")));
    writer.finish().map_err(unwritten)
}

/// Takes a snapshot into memory.
pub async fn take(cluster: &Cluster) -> Outcome<Snapshot> {
    collect(cluster, |object| Some(StoredObject::of(object))).await
}

/// Stands in for a snapshot that nobody took at `time`. It has the objects that are older, and are still there.
pub async fn as_of(cluster: &Cluster, time: Timestamp) -> Outcome<Snapshot> {
    collect(cluster, |object| StoredObject::as_of(object, time)).await
}

async fn collect(cluster: &Cluster, record: impl Fn(&Object) -> Option<StoredObject>) -> Outcome<Snapshot> {
    let header = header(cluster).await?;
    let mut builder = Builder::default();
    scan(cluster, record, |line| builder.add(line)).await?;
    Ok(builder.finish(header))
}

/// Fails if a snapshot is of another cluster, where every object would look new or lost.
pub async fn check_cluster(cluster: &Cluster, snapshot: &Snapshot, label: &str) -> Outcome {
    match (&snapshot.header.cluster, header(cluster).await?.cluster) {
        (Some(theirs), Some(ours)) if *theirs != ours => {
            let problem = Problem::new(format!("{label} is a snapshot of another cluster than {}", cluster.context()));
            return Err(Failure::new(Exit::BadInput, problem.advise("Check --context, or take a new snapshot.")));
        }
        (Some(_), Some(_)) => {}
        _ => {
            let warning =
                "cannot tell whether it is of this cluster without the right to get the namespace kube-system";
            cluster.reporter().warn(format!("{label}: {warning}"));
        }
    }
    Ok(())
}

async fn header(cluster: &Cluster) -> Outcome<Header> {
    let id = match cluster.get(&Kind::known(known::NAMESPACES), None, "kube-system").await {
        Ok(namespace) => namespace.map(|namespace| namespace.uid().to_owned()),
        Err(error) if error.kind == ErrorKind::Forbidden => None,
        Err(error) => return Err(error.into()),
    };
    Ok(Header { version: VERSION, cluster: id, taken: cluster.now() })
}

/// Lists the metadata of every object. It fails only if time runs out or the kinds cannot be found.
async fn scan(cluster: &Cluster, record: impl Fn(&Object) -> Option<StoredObject>, visit: impl FnMut(Line)) -> Outcome {
    let reader = BestEffortReader::with_retry_budget(cluster, RETRY_BUDGET);
    let visit = RefCell::new(visit);
    let emit = |line| visit.borrow_mut()(line);
    let discovery = reader.discovery().await;
    for GroupGap { group, error } in &discovery.gaps {
        match group.as_deref() {
            None => return Err(error.clone().into()),
            Some("") => emit(Line::unknown("*".into(), error)),
            Some(group) => emit(Line::unknown(format!("*.{group}"), error)),
        }
    }
    let emit_object = |(): &mut (), object: Object| {
        if let Some(stored) = record(&object) {
            emit(Line::Object(stored.into()));
        }
    };
    // A node's taints are in its spec.
    let queries = discovery.stored().map(|api| Query {
        whole: api.resource == known::NODES,
        ..Query::all(Kind::Resource(api.resource.clone()), None)
    });
    for Scanned { query, found } in reader.scan(queries, emit_object).await {
        let resource = query.kind.resource().to_string();
        emit(match found {
            Ok(()) => Line::Listed(resource),
            Err(error) => Line::unknown(resource, &error),
        });
    }
    if cluster.is_out_of_time() {
        let problem = Problem::new("time ran out before the whole cluster was read");
        return Err(Failure::new(Exit::NotDone, problem.advise("Raise --timeout.")));
    }
    Ok(())
}

impl Line {
    pub fn unknown(resource: String, error: &Error) -> Self {
        let reason = GapReason::of(error);
        Self::Unknown(Unknown { resource, forbidden: reason == GapReason::Forbidden, reason: reason.to_string() })
    }
}
