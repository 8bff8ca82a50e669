//! What is left in a namespace, or under a CRD.

use futures::future::join_all;

use super::{Node, Reason, api_service, status};
use crate::{
    cluster::{Kind, Object, Query},
    plan::{Scope, known},
    why::{
        diagnoser::{Diagnoser, Route},
        group::{DeletionState, ObjectGroup},
    },
};

pub const CRD_CLEANUP: &str = "customresourcecleanup.apiextensions.k8s.io";

pub async fn of(diagnoser: &Diagnoser<'_>, group: &ObjectGroup) -> Vec<Node> {
    let resource = &group.api.resource;
    if !resource.is_one_of(&known::CONTAINERS) {
        return Vec::new();
    }
    if group.count > group.sample.len() {
        let operation = format!("look into {} more {resource}", group.count - group.sample.len());
        diagnoser.reader.miss(operation, "there are too many");
    }
    let mut nodes = Vec::new();
    for key in &group.sample {
        let Some(container) = diagnoser.reader.get(resource.as_str(), None, &key.name).await else { continue };
        let mut inside = if *resource == known::CRDS {
            under_crd(diagnoser, &container).await
        } else {
            in_namespace(diagnoser, &container).await
        };
        // While nobody has asked for them to go, only those that would be in the way are of interest.
        inside.retain(|node| {
            container.is_deleting() || !node.children.is_empty() || !matches!(node.reason, Reason::Objects(_))
        });
        let has_blind_spots = !diagnoser.reader.unseen().is_empty();
        let said = status::of(&container, has_blind_spots || inside.is_empty());
        nodes.extend(inside.into_iter().chain(said.into_iter().map(Node::leaf)));
    }
    nodes
}

async fn in_namespace(diagnoser: &Diagnoser<'_>, namespace: &Object) -> Vec<Node> {
    let apis = diagnoser.reader.stored_apis().await;
    let lists = apis.iter().filter(|api| api.scope == Scope::Namespaced).map(|api| {
        let query = Query::all(Kind::Resource(api.resource.clone()), Some(namespace.name()));
        diagnoser.explain_list(api, query, Route::Namespace, |object| {
            Some((DeletionState::of(object, namespace.is_deleting()), None))
        })
    });
    // The namespace controller does not finish while any group at all fails to say what it serves.
    let (_, failures) = diagnoser.reader.apis().await;
    let (left, services) = tokio::join!(join_all(lists), api_service::behind(diagnoser.reader, failures));
    left.into_iter().flatten().chain(services).collect()
}

async fn under_crd(diagnoser: &Diagnoser<'_>, crd: &Object) -> Vec<Node> {
    let kind = Kind::known(crd.name());
    match diagnoser.reader.seen(diagnoser.reader.cluster.api(&kind).await) {
        Some(Some(api)) => {
            let select = |object: &Object| Some((DeletionState::of(object, crd.is_deleting()), None));
            return diagnoser.explain_list(&api, Query::all(kind, None), Route::Direct, select).await;
        }
        Some(None) => diagnoser.reader.miss(format!("list {kind}"), "the CRD serves no version"),
        None => {}
    }
    Vec::new()
}
