//! Finds the objects that one of Kubernetes' own finalizers waits for. It looks at a group's sample.

use futures::future::join_all;

use crate::{
    cluster::{Kind, Object, Query},
    inventory::reader::BestEffortReader,
    kubernetes::{
        finalizers, metadata,
        waits::{Until, Wait},
    },
    plan::Scope,
    why::{
        causes::holders::Holders,
        group::{DeletionState, ObjectGroup},
    },
};

/// Returns the holders of the first sort that has any.
pub async fn of_finalizer(reader: &BestEffortReader, group: &ObjectGroup, finalizer: &str) -> Option<(Holders, Until)> {
    let resource = group.api.resource.as_str();
    let waits = finalizers::waits(finalizer, resource);
    if waits.is_empty() || group.state != DeletionState::Deleting {
        return None;
    }
    let held = join_all(group.sample.iter().map(|key| reader.get(resource, key.namespace.as_deref(), &key.name))).await;
    let held: Vec<_> = held.into_iter().flatten().collect();
    for wait in waits {
        if let Some(holders) = find(reader, wait, &held, group.namespace()).await {
            return Some((holders, wait.until));
        }
    }
    None
}

async fn find(reader: &BestEffortReader, wait: &Wait, held: &[Object], namespace: Option<&str>) -> Option<Holders> {
    let mut substitutes = Vec::new();
    if wait.until == Until::DeletedOrCovered {
        substitutes = reader.gather(wait.held, namespace, |other| (!other.is_deleting()).then_some(other)).await?;
    }
    let note = |holders: &mut Holders, candidate: Object| {
        let applies_to = |objects: &[Object]| objects.iter().any(|object| (wait.applies)(object, &candidate));
        if applies_to(held) && !applies_to(&substitutes) {
            holders.add(&candidate);
        }
    };
    let query = Query::all(Kind::known(wait.holder), namespace).whole();
    reader.seen(reader.cluster.fold(&query, note).await).filter(|holders| holders.count > 0)
}

/// Finds the dependents that still name one of these owners, which are to orphan them.
pub async fn attached(reader: &BestEffortReader, owners: &ObjectGroup) -> Option<Holders> {
    let apis = reader.stored_apis().await;
    let in_scope = apis.iter().filter(|api| owners.api.scope == Scope::Cluster || api.scope == Scope::Namespaced);
    let queries = in_scope.map(|api| Query::all(Kind::Resource(api.resource.clone()), owners.namespace()));
    let keep = |found: &mut Vec<Object>, object: Object| {
        if metadata::owners(&object).any(|owner| owners.sample_uids.iter().any(|uid| uid == owner.uid)) {
            found.push(object);
        }
    };
    let mut holders = Holders::default();
    for scanned in reader.scan(queries, keep).await {
        for dependent in reader.seen(scanned.found).unwrap_or_default() {
            holders.add(&dependent);
        }
    }
    (holders.count > 0).then_some(holders)
}
