//! What sends the API server to a Service: admission webhooks, conversion webhooks and APIServices.

use serde::Deserialize;

use super::metadata::view;
use crate::{
    cluster::{Key, Object},
    plan::known,
};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClientConfig {
    pub service: Option<ServiceReference>,
    pub url: Option<String>,
    pub ca_bundle: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ServiceReference {
    pub namespace: String,
    pub name: String,
}

impl ClientConfig {
    pub fn service_key(&self) -> Option<Key> {
        self.service.as_ref().map(|service| Key::new(Some(&service.namespace), &service.name))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Webhook {
    pub client_config: ClientConfig,
}

pub fn webhooks(configuration: &Object) -> Vec<Webhook> {
    view(configuration, "/webhooks")
}

pub fn conversion_webhook(crd: &Object) -> Option<ClientConfig> {
    view(crd, "/spec/conversion/webhook/clientConfig")
}

/// What a webhook configuration or an APIService calls. `None` stands for a webhook at a URL.
pub fn services_called_by(object: &Object) -> Vec<Option<Key>> {
    if object.api.resource == known::API_SERVICES {
        return view::<ClientConfig>(object, "/spec").service_key().into_iter().map(Some).collect();
    }
    webhooks(object).iter().map(|webhook| webhook.client_config.service_key()).collect()
}
