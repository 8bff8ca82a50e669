//! Finds the mutating webhook behind a removal of finalizers that the API server has called invalid.

use crate::{
    cluster::{Cluster, Kind, Object, Query, Result},
    kubernetes::{
        admission::{Operation, Request},
        metadata,
        mutation::{self, Mutator},
        webhooks,
    },
    plan::known,
};

/// Returns `None` unless an update that changes nothing is invalid too, and a webhook may be the reason.
pub async fn advice(cluster: &Cluster, object: &Object) -> Option<String> {
    cluster.try_update(object).await.err().filter(|error| error.kind.is_invalid())?;
    let Ok(mutators) = mutators(cluster, object).await else {
        let advice = "An update that changes nothing is invalid too, so a mutating webhook may be changing it. \
                      With the right to list those, `bookend why` names it once the object is being deleted.";
        return Some(advice.into());
    };
    let first = mutators.first()?;
    Some(format!(
        "An update that changes nothing is invalid too: {} changes it. Keep {} from the removal of finalizers, and \
         run this again: {}",
        mutation::culprit(&mutators),
        first.name,
        cluster.commands().spell("kubectl", &first.exempt()),
    ))
}

/// The mutating webhooks that see the removal of a finalizer from `object`.
async fn mutators(cluster: &Cluster, object: &Object) -> Result<Vec<Mutator>> {
    let configurations = cluster.collect(&Query::all(Kind::known(mutation::CONFIGURATIONS), None).whole()).await?;
    let namespace = match object.namespace() {
        Some(name) => cluster.get(&Kind::known(known::NAMESPACES), None, name).await?,
        None => Some(object.clone()).filter(|object| object.api.resource == known::NAMESPACES),
    };
    let namespace_labels = namespace.as_ref().map(metadata::label_map);
    let request = Request {
        operation: Operation::Update,
        resource: &object.api.resource,
        scope: object.api.scope,
        name: object.name(),
        labels: &metadata::label_map(object),
        namespace_labels: namespace_labels.as_ref(),
    };
    let mut mutators = Vec::new();
    for configuration in &configurations {
        for webhook in webhooks::webhooks(configuration) {
            if webhook.matcher().matches(&request) && !mutation::is_exempt(&webhook) {
                mutators.push(Mutator { name: webhook.name, configuration: configuration.reference() });
            }
        }
    }
    Ok(mutators)
}
