//! What is left in a namespace, or under a CRD.

use futures::future::join_all;

use super::{Node, Reason, api_service, status};
use crate::{
    cluster::{Kind, Object, Query},
    plan::{Scope, known},
    why::{
        diagnoser::{Inquiry, Route},
        group::{Cohort, Fate},
    },
};

pub const CRD_CLEANUP: &str = "customresourcecleanup.apiextensions.k8s.io";

pub async fn of(inquiry: &Inquiry<'_>, cohort: &Cohort) -> Vec<Node> {
    let resource = &cohort.api.resource;
    if !resource.is_one_of(&known::CONTAINERS) {
        return Vec::new();
    }
    if cohort.count > cohort.sample.len() {
        let operation = format!("look into {} more {resource}", cohort.count - cohort.sample.len());
        inquiry.reader.miss(operation, "there are too many");
    }
    let mut nodes = Vec::new();
    for key in &cohort.sample {
        let Some(container) = inquiry.reader.get(resource.as_str(), None, &key.name).await else { continue };
        let mut inside = if *resource == known::CRDS {
            under_crd(inquiry, &container).await
        } else {
            in_namespace(inquiry, &container).await
        };
        // While nobody has asked for them to go, only those that would be in the way are of interest.
        inside.retain(|node| {
            container.is_deleting() || !node.children.is_empty() || !matches!(node.reason, Reason::Objects(_))
        });
        let has_blind_spots = !inquiry.reader.unseen().is_empty();
        let said = status::of(&container, has_blind_spots || inside.is_empty());
        nodes.extend(inside.into_iter().chain(said.into_iter().map(Node::leaf)));
    }
    nodes
}

async fn in_namespace(inquiry: &Inquiry<'_>, namespace: &Object) -> Vec<Node> {
    let apis = inquiry.reader.stored_apis().await;
    let sweeps = apis.iter().filter(|api| api.scope == Scope::Namespaced).map(|api| {
        let query = Query::all(Kind::Resource(api.resource.clone()), Some(namespace.name()));
        inquiry.sweep(api, query, Route::Namespace, |object| Some((Fate::of(object, namespace.is_deleting()), None)))
    });
    // The namespace controller does not finish while any group at all fails to say what it serves.
    let (_, failures) = inquiry.reader.apis().await;
    let (left, services) = tokio::join!(join_all(sweeps), api_service::behind(inquiry.reader, failures));
    left.into_iter().flatten().chain(services).collect()
}

async fn under_crd(inquiry: &Inquiry<'_>, crd: &Object) -> Vec<Node> {
    let kind = Kind::known(crd.name());
    match inquiry.reader.seen(inquiry.reader.cluster.api(&kind).await) {
        Some(Some(api)) => {
            let select = |object: &Object| Some((Fate::of(object, crd.is_deleting()), None));
            return inquiry.sweep(&api, Query::all(kind, None), Route::Direct, select).await;
        }
        Some(None) => inquiry.reader.miss(format!("list {kind}"), "the CRD serves no version"),
        None => {}
    }
    Vec::new()
}
