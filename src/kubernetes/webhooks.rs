//! What sends the API server to a Service: admission webhooks, conversion webhooks and APIServices.

use base64::{Engine, prelude::BASE64_STANDARD};
use kube::core::Selector;
use serde::Deserialize;
use serde_json::Value;

use super::{
    admission::{self, Matcher, Rule},
    metadata::view,
};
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
    /// Only an APIService can.
    #[serde(rename = "insecureSkipTLSVerify")]
    pub skips_verification: bool,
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
    pub name: String,
    pub client_config: ClientConfig,
    pub match_conditions: Vec<MatchCondition>,
    failure_policy: String,
    rules: Vec<Rule>,
    #[serde(deserialize_with = "admission::selector")]
    object_selector: Selector,
    #[serde(deserialize_with = "admission::selector")]
    namespace_selector: Selector,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct MatchCondition {
    pub expression: String,
}

impl Webhook {
    /// Whether a request fails when the webhook does not answer.
    pub fn fails_closed(&self) -> bool {
        self.failure_policy != "Ignore"
    }

    /// Unlike a policy's binding, a webhook with no rules matches nothing.
    pub fn matcher(&self) -> Matcher {
        Matcher {
            resource_rules: Some(self.rules.clone()),
            exclude_resource_rules: Vec::new(),
            object_selector: self.object_selector.clone(),
            namespace_selector: self.namespace_selector.clone(),
        }
    }
}

pub fn webhooks(configuration: &Object) -> Vec<Webhook> {
    view(configuration, "/webhooks")
}

pub fn conversion_webhook(crd: &Object) -> Option<ClientConfig> {
    view(crd, "/spec/conversion/webhook/clientConfig")
}

/// A CRD's `spec.conversion`, without any placeholder for the CA, which the API server would not take back.
pub fn restorable_conversion(crd: &Object) -> Value {
    let bundle = conversion_webhook(crd).and_then(|client| client.ca_bundle).unwrap_or_default();
    let bundle = BASE64_STANDARD.decode(bundle).unwrap_or_default();
    let mut conversion: Value = view(crd, "/spec/conversion");
    if !String::from_utf8_lossy(&bundle).contains("BEGIN CERTIFICATE")
        && let Some(Value::Object(client)) = conversion.pointer_mut("/webhook/clientConfig")
    {
        client.remove("caBundle");
    }
    conversion
}

pub fn client_of(api_service: &Object) -> ClientConfig {
    view(api_service, "/spec")
}

/// It is `None` for an API that the API server serves itself.
pub fn service_behind(api_service: &Object) -> Option<Key> {
    client_of(api_service).service_key()
}

/// What a webhook configuration or an APIService calls. `None` stands for a webhook at a URL.
pub fn services_called_by(object: &Object) -> Vec<Option<Key>> {
    if object.api.resource == known::API_SERVICES {
        return service_behind(object).into_iter().map(Some).collect();
    }
    webhooks(object).iter().map(|webhook| webhook.client_config.service_key()).collect()
}
