//! Webhooks that have outlived their operator. Nothing need be stuck yet, but every write that they cover fails.

use crate::{
    cluster::{Cluster, Key, Kind, Object, Query},
    kubernetes::webhooks::{self, Webhook},
    plan::known,
};

/// Warns if `configuration` fails closed, and none of its Services exists. What cannot be read gives no warning.
pub async fn warn_of(cluster: &Cluster, configuration: &Object) {
    let webhooks = webhooks::webhooks(configuration);
    if !webhooks.iter().any(Webhook::fails_closed) {
        return;
    }
    for webhook in &webhooks {
        let Some(Key { namespace, name }) = webhook.client_config.service_key() else { return };
        if !matches!(cluster.get(&Kind::known(known::SERVICES), namespace.as_deref(), &name).await, Ok(None)) {
            return;
        }
    }
    let configuration = configuration.reference();
    let command = cluster.commands().spell("kubectl", &["delete", &configuration.to_string()]);
    cluster.reporter().warn(format!(
        "{configuration} fails the writes that it covers, since its Service does not exist. \
         If its operator is gone for good, run: {command}"
    ));
}

/// The same, for each configuration in the cluster.
pub async fn warn_of_all(cluster: &Cluster) {
    for resource in known::WEBHOOK_CONFIGURATIONS {
        let query = Query::all(Kind::known(resource), None).whole();
        for configuration in cluster.collect(&query).await.unwrap_or_default() {
            warn_of(cluster, &configuration).await;
        }
    }
}
