//! `bookend snapshot`: an inventory of the cluster, for `verify` and `draft` to compare it with later.

mod format;
mod memory;
mod record;

use std::{
    cell::RefCell,
    io::{BufWriter, stdout},
    time::Duration,
};

use futures::{StreamExt, stream};

use self::{
    format::{Header, Line, VERSION, Writer},
    memory::Builder,
    record::Record,
};
pub use self::{
    format::{ReadError, Unknown},
    memory::{Entry, Snapshot, Uid},
    record::{Field, NODES, RELEASE_RECORD, Traits},
};
use super::reader::{is_stored, reason};
use crate::{
    cluster::{Cluster, Error, ErrorKind, Kind, Query},
    plan::known,
    report::{Exit, Failure, Outcome, Problem},
};

/// Each list in progress holds a page in memory.
const LISTS_AT_ONCE: usize = 8;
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
    scan(cluster, write).await?;
    let unwritten = |error| Failure::new(Exit::NotDone, Problem::new(format!("cannot write the snapshot: {error}")));
    writer.finish().map_err(unwritten)
}

/// Takes a snapshot into memory.
pub async fn take(cluster: &Cluster) -> Outcome<Snapshot> {
    let (header, mut builder) = (header(cluster).await?, Builder::default());
    scan(cluster, |line| builder.add(line)).await?;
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
async fn scan(cluster: &Cluster, visit: impl FnMut(Line)) -> Outcome {
    let cluster = &cluster.with_retry_budget(RETRY_BUDGET);
    let visit = RefCell::new(visit);
    let emit = |line| visit.borrow_mut()(line);
    let (apis, failures) = cluster.all_apis().await?;
    for error in failures {
        let group = error.operation.strip_prefix("look up ").and_then(|version| version.split_once('/'));
        emit(unknown(group.map_or("*".into(), |(group, _)| format!("*.{group}")), &error));
    }
    let resources = apis.iter().filter(|api| is_stored(api)).map(|api| &api.resource);
    let lists = stream::iter(resources).for_each_concurrent(LISTS_AT_ONCE, async |resource| {
        // A node's taints are in its spec.
        let query = Query { whole: *resource == NODES, ..Query::all(Kind::Resource(resource.clone()), None) };
        match cluster.fold(&query, |(), object| emit(Line::Object(Record::of(&object).into()))).await {
            Ok(()) => emit(Line::Listed(resource.to_string())),
            Err(error) => emit(unknown(resource.to_string(), &error)),
        }
    });
    lists.await;
    if cluster.is_out_of_time() {
        let problem = Problem::new("time ran out before the whole cluster was read");
        return Err(Failure::new(Exit::NotDone, problem.advise("Raise --timeout.")));
    }
    Ok(())
}

fn unknown(resource: String, error: &Error) -> Line {
    Line::Unknown(Unknown { resource, forbidden: error.kind == ErrorKind::Forbidden, reason: reason(error).into() })
}
