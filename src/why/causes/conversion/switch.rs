//! Whether a rescue may turn a CRD's conversion off, and the stage that does it.
//!
//! While conversion is off, a write through another version than the stored one prunes the object.

use crate::{
    kubernetes::webhooks::ClientConfig,
    plan::Selector,
    plan_writer::{Entry, Is},
    report::ObjectRef,
    why::{
        cause::{Fix, RescueStage},
        causes::backend::DeadService,
    },
};

/// The objects of the kind that are not on their way out, and so have something to lose.
#[derive(Clone, Copy, PartialEq)]
pub enum LiveObjects {
    /// The CRD is being deleted, so there are none and none can be created.
    Impossible,
    None,
    Some,
    Unknown,
}

#[derive(Clone)]
pub struct ConversionSettings {
    pub crd: ObjectRef,
    pub uid: String,
    pub client: ClientConfig,
    /// The CRD's `spec.conversion` as it is to be put back, in JSON.
    pub restorable: String,
}

pub struct Switch {
    pub settings: ConversionSettings,
    pub live_objects: LiveObjects,
}

impl ConversionSettings {
    /// Selects the CRD for as long as it has this webhook.
    fn selector(&self) -> Selector {
        let ClientConfig { service, url, ca_bundle, .. } = &self.client;
        let mut selector = Selector::by_names(&self.crd.resource, None, vec![self.crd.name.clone()])
            .with("metadata.uid", Is::equal(&*self.uid));
        for (field, value) in [
            ("service.namespace", service.as_ref().map(|service| &service.namespace)),
            ("service.name", service.as_ref().map(|service| &service.name)),
            ("url", url.as_ref()),
            ("caBundle", ca_bundle.as_ref()),
        ] {
            if let Some(value) = value {
                selector = selector.with(&format!("spec.conversion.webhook.clientConfig.{field}"), Is::equal(&**value));
            }
        }
        selector
    }
}

impl Switch {
    pub fn fixes(&self, note: &str, service: Option<&DeadService>) -> Vec<Fix> {
        let doubt = match (self.live_objects, service) {
            (LiveObjects::Impossible, _) | (LiveObjects::None, Some(_)) => None,
            (LiveObjects::None, None) => Some("no plan could tell that the webhook is back"),
            (LiveObjects::Some, _) => Some("objects that are not being deleted could lose fields without it"),
            (LiveObjects::Unknown, _) => Some("objects that could not be listed could lose fields without it"),
        };
        let crd = &self.settings.crd.name;
        // The API server may take minutes to come back to a CRD that it is deleting, so that one is not restored.
        let saved = (self.live_objects != LiveObjects::Impossible).then(|| self.settings.restorable.clone());
        let entry = Entry { sure: doubt.is_none(), ..Entry::sure(note, self.settings.selector()) };
        let mut fixes = vec![Fix::Stage(RescueStage::DropConversion { crd: crd.clone(), saved }, entry)];
        if let Some(service) = service {
            fixes.push(service.guard());
        }
        if let Some(doubt) = doubt {
            fixes.push(Fix::Manual(format!("the conversion of {crd}, since {doubt}")));
        }
        fixes
    }
}
