//! Whether deleting an object would take users' data along.

use std::collections::HashSet;

use crate::{
    cluster::{Cluster, Object, Result},
    engine::cascade,
    plan::known,
    report::words::{NAMED, some_of},
};

/// What Kubernetes puts into every namespace, and what it makes for a workload or a Service that is judged itself.
fn is_incidental(object: &Object) -> bool {
    match object.api.resource.as_str() {
        "endpoints" => true,
        "serviceaccounts" if object.name() == "default" => true,
        known::CONFIG_MAPS if ["kube-root-ca.crt", "openshift-service-ca.crt"].contains(&object.name()) => true,
        known::PODS | known::REPLICA_SETS | "controllerrevisions.apps" | "endpointslices.discovery.k8s.io" => {
            object.owners().next().is_some()
        }
        _ => false,
    }
}

async fn contents(cluster: &Cluster, container: &Object, going: &HashSet<String>) -> Result<Option<String>> {
    let is_namespace = container.api.resource == known::NAMESPACES;
    let note = |(count, first): &mut (usize, Vec<String>), object: Object| {
        let is_no_loss = going.contains(object.uid()) || (is_namespace && is_incidental(&object));
        if !is_no_loss {
            *count += 1;
            if first.len() < NAMED {
                first.push(object.reference().to_string());
            }
        }
    };
    let mut total = 0;
    let mut names = Vec::new();
    for query in cascade::contents(cluster, container).await? {
        let (count, first) = cluster.fold(&query.proving_absence(), note).await?;
        total += count;
        names.extend(first);
    }
    Ok((total > 0).then(|| format!("it holds {}", some_of(names, total))))
}

/// Why `object` must not be deleted, if it must not. What has a UID in `going` is deleted anyway.
pub async fn reason_to_keep(cluster: &Cluster, object: &Object, going: &HashSet<String>) -> Option<String> {
    let resource = &object.api.resource;
    if resource.is_one_of(&[known::CLAIMS, known::VOLUMES]) {
        return Some("it may hold data".into());
    }
    if !resource.is_one_of(&known::CONTAINERS) {
        return None;
    }
    contents(cluster, object, going).await.unwrap_or_else(|error| Some(format!("it may hold objects: {error}")))
}
