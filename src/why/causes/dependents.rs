//! An owner that the garbage collector holds until it has dealt with the dependents.

use std::{collections::HashSet, fmt};

use futures::future::join_all;
use serde::Serialize;

use super::{Cause, Node, Priority, Reason, Suggestion};
use crate::{
    cluster::{Kind, Object, Query},
    inspect::reader::text,
    plan::Scope,
    why::{
        diagnoser::{Diagnoser, Route},
        group::{DeletionState, ObjectGroup},
    },
};

pub const FOREGROUND: &str = "foregroundDeletion";
pub const ORPHAN: &str = "orphan";

#[derive(Serialize)]
pub struct Dependents {
    finalizer: &'static str,
    /// Whether they are shown under another branch already.
    repeated: bool,
}

pub async fn of(diagnoser: &Diagnoser<'_>, group: &ObjectGroup, route: Route) -> Option<Node> {
    let finalizer = [FOREGROUND, ORPHAN].into_iter().find(|name| group.finalizers.contains_key(*name))?;
    let node =
        |repeated, children| Some(Node { reason: Reason::Dependents(Dependents { finalizer, repeated }), children });
    if finalizer == ORPHAN || group.state != DeletionState::Deleting || route == Route::Namespace {
        return node(false, Vec::new());
    }
    let is_new = |uid: &&String| diagnoser.traced.borrow_mut().insert((*uid).clone());
    let owners: HashSet<_> = group.members.keys().filter(is_new).map(String::as_str).collect();
    if owners.is_empty() {
        return node(true, Vec::new());
    }
    let select = |object: &Object| {
        let blocked = object
            .owners()
            .find(|owner| owner["blockOwnerDeletion"] == true && owners.contains(text(&owner["uid"])))?;
        // One that has another owner may only lose the reference.
        Some((DeletionState::of(object, object.owners().count() == 1), Some(text(&blocked["uid"]).to_owned())))
    };
    let apis = diagnoser.reader.stored_apis().await;
    let possible = apis.iter().filter(|api| group.api.scope == Scope::Cluster || api.scope == Scope::Namespaced);
    let lists = possible.map(|api| {
        diagnoser.explain_list(
            api,
            Query::all(Kind::Resource(api.resource.clone()), group.namespace()),
            Route::Direct,
            select,
        )
    });
    // A kind that cannot be listed is not known to hold a dependent, and is nothing to act on.
    let found = join_all(lists).await.into_iter().flatten().filter(|node| matches!(node.reason, Reason::Objects(_)));
    node(false, found.collect())
}

impl fmt::Display for Dependents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let waits = match self.finalizer {
            ORPHAN => "waits for the garbage collector to detach its dependents",
            _ if self.repeated => "waits for the dependents shown elsewhere in this tree",
            _ => "waits for the dependents that block it",
        };
        write!(f, "finalizer {}: {waits}", self.finalizer)
    }
}

impl Cause for Dependents {
    fn suggestion(&self) -> Option<Suggestion> {
        let action = "Wait for the garbage collector. If nothing moves, read the log of kube-controller-manager: a \
                      broken conversion webhook anywhere in the cluster can stall it, and so can owners in a circle.";
        Some(Suggestion { priority: Priority::Idle, action: action.into(), risk: "None.", kubectl: Vec::new() })
    }
}
