//! Keeps data from the garbage collector, by giving it one more owner that never goes.
//!
//! Its other owners stay until the end. So a controller finds nothing to adopt again, and a release that is
//! rolled back works as before.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::words;
use crate::{
    cluster::{Cluster, Kind, Object, Patch},
    plan::known,
    report::{Action, Failure, ObjectRef, Outcome},
};

/// The namespace that stands as the owner. It cannot be deleted.
pub const ANCHOR: &str = "kube-system";

/// Those of `unanchored` that have not been `tried`. It fails if a controller has taken the anchor off a volume.
///
/// One that does so to a Secret writes that anew from its own sources, so nothing is lost with it.
pub fn still_loose(
    unanchored: impl Iterator<Item = ObjectRef>,
    tried: &mut BTreeSet<ObjectRef>,
) -> Outcome<Vec<ObjectRef>> {
    let (loose, undone): (Vec<_>, Vec<_>) = unanchored.partition(|object| tried.insert(object.clone()));
    let undone = undone.into_iter().filter(|object| object.resource != known::SECRETS);
    Failure::gather(undone.map(|object| Err(words::anchor_undone(object)))).map(|()| loose)
}

/// Gives each of `objects` the owners that `change` returns for it. Returns those that are gone.
async fn set_owners<'a>(
    cluster: &Cluster,
    objects: impl IntoIterator<Item = &'a ObjectRef>,
    detail: &str,
    change: impl Fn(&Object) -> Option<Vec<Value>>,
) -> Outcome<Vec<&'a ObjectRef>> {
    let attempt = async |ObjectRef { resource, namespace, name }: &ObjectRef| {
        let live = cluster.get(&Kind::Resource(resource.clone()), namespace.as_deref(), name).await?;
        let Some(live) = live.filter(|live| !live.is_deleting()) else { return Ok(false) };
        if let Some(owners) = change(&live) {
            let patch = Patch::Exact(json!({"metadata": {"ownerReferences": owners}}));
            cluster.patch(&live, "keep", patch).await?;
            cluster.report(Action::Patched, live.reference(), Some(detail.into()));
        }
        Ok(true)
    };
    let set = async |object: &'a ObjectRef| {
        cluster.retry(async || attempt(object).await).await.map(|is_there| (!is_there).then_some(object))
    };
    let gone: Vec<_> = stream::iter(objects).map(set).buffered(cluster.concurrency()).try_collect().await?;
    Ok(gone.into_iter().flatten().collect())
}

fn is_anchor(owner: &Value) -> bool {
    owner["kind"] == "Namespace" && owner["name"] == ANCHOR
}

fn is_anchored(object: &Object) -> bool {
    object.owners().any(is_anchor)
}

pub async fn set(cluster: &Cluster, objects: &[ObjectRef]) -> Outcome {
    let anchor = cluster.retry(async || cluster.get(&Kind::known(known::NAMESPACES), None, ANCHOR).await).await?;
    let anchor = anchor.ok_or_else(|| words::unseen(known::NAMESPACES))?;
    let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": ANCHOR, "uid": anchor.uid()});
    let add = |live: &Object| (!is_anchored(live)).then(|| live.owners().chain([&owner]).cloned().collect());
    set_owners(cluster, objects, words::ANCHORED, add).await.map(drop)
}

/// Takes back what an earlier run has set, from objects that no longer go with the release.
pub async fn remove(cluster: &Cluster, objects: &[ObjectRef]) -> Outcome {
    let others =
        |live: &Object| is_anchored(live).then(|| live.owners().filter(|it| !is_anchor(it)).cloned().collect());
    set_owners(cluster, objects, words::UNANCHORED, others).await.map(drop)
}

/// Leaves `objects` with no owner. One of their old owners may still be on its way out. Returns those that are gone.
pub async fn lift<'a>(cluster: &Cluster, objects: &'a BTreeSet<ObjectRef>) -> Outcome<Vec<&'a ObjectRef>> {
    set_owners(cluster, objects, words::ORPHANED, |live| is_anchored(live).then(Vec::new)).await
}
