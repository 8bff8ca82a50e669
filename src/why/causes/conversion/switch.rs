//! Whether a rescue may turn a CRD's conversion off, and the stage that does it.
//!
//! While conversion is off, a write through another version than the stored one prunes the object.

use std::collections::BTreeSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use crate::{
    cluster::{Kind, Object, Query},
    inventory::reader::{BestEffortReader, text},
    plan::{Selector, known},
    plan_writer::{Entry, Is},
    why::{
        backend::DeadService,
        cause::{Fix, RescueStage},
    },
};

/// The objects of the kind that are not on their way out, and so have something to lose.
#[derive(Clone, Copy, PartialEq)]
enum Bystanders {
    /// The CRD is being deleted, so there are none and none can be created.
    Impossible,
    None,
    Some,
    Unknown,
}

pub struct Switch {
    crd: String,
    /// Selects the CRD for as long as it has this webhook.
    selector: Selector,
    /// The CRD's `spec.conversion`, as it is to be put back.
    conversion: Value,
    bystanders: Bystanders,
}

impl Switch {
    pub async fn of(reader: &BestEffortReader, crd: &Object, stored_as: &Kind) -> Self {
        let conversion = &crd.value["spec"]["conversion"];
        let mut selector = Selector::by_names(&crd.api.resource, None, vec![crd.name().to_owned()]);
        selector = selector.with("metadata.uid", Is::equal(crd.uid()));
        for field in ["service.namespace", "service.name", "url", "caBundle"] {
            let pointer = format!("/webhook/clientConfig/{}", field.replace('.', "/"));
            if let Some(value) = conversion.pointer(&pointer).and_then(Value::as_str) {
                selector = selector.with(&format!("spec.conversion.webhook.clientConfig.{field}"), Is::equal(value));
            }
        }
        let bystanders = if crd.is_deleting() { Bystanders::Impossible } else { bystanders(reader, stored_as).await };
        Self { crd: crd.name().to_owned(), selector, conversion: restorable(conversion.clone()), bystanders }
    }

    pub fn fixes(&self, note: &str, service: Option<&DeadService>) -> Vec<Fix> {
        let doubt = match (self.bystanders, service) {
            (Bystanders::Impossible, _) | (Bystanders::None, Some(_)) => None,
            (Bystanders::None, None) => Some("no plan could tell that the webhook is back"),
            (Bystanders::Some, _) => Some("objects that are not being deleted could lose fields without it"),
            (Bystanders::Unknown, _) => Some("objects that could not be listed could lose fields without it"),
        };
        let stage = RescueStage::DropConversion { crd: self.crd.clone(), saved: self.saved() };
        let entry = Entry { sure: doubt.is_none(), ..Entry::sure(note, self.selector.clone()) };
        let mut fixes = vec![Fix::Stage(stage, entry)];
        fixes.extend(service.map(DeadService::guard));
        fixes.extend(doubt.map(|doubt| Fix::Manual(format!("the conversion of {}, since {doubt}", self.crd))));
        fixes
    }

    /// The conversion to put back afterwards, as JSON.
    fn saved(&self) -> Option<String> {
        // The API server may take minutes to come back to a CRD that it is deleting.
        (self.bystanders != Bystanders::Impossible).then(|| self.conversion.to_string())
    }
}

async fn bystanders(reader: &BestEffortReader, stored_as: &Kind) -> Bystanders {
    let note = |homes: &mut BTreeSet<_>, object: Object| {
        if !object.is_deleting() {
            homes.insert(object.namespace().map(str::to_owned));
        }
    };
    let Some(homes) = reader.seen(reader.cluster.fold(&Query::all(stored_as.clone(), None), note).await) else {
        return Bystanders::Unknown;
    };
    for home in homes {
        let Some(name) = home else { return Bystanders::Some };
        if !reader.get(known::NAMESPACES, None, &name).await.is_some_and(|namespace| namespace.is_deleting()) {
            return Bystanders::Some;
        }
    }
    Bystanders::None
}

/// Leaves out a placeholder for the CA, which the API server would not take back.
fn restorable(mut conversion: Value) -> Value {
    if let Some(client) = conversion.pointer_mut("/webhook/clientConfig").and_then(Value::as_object_mut) {
        let bundle = BASE64_STANDARD.decode(client.get("caBundle").map_or("", text)).unwrap_or_default();
        if !String::from_utf8_lossy(&bundle).contains("BEGIN CERTIFICATE") {
            client.remove("caBundle");
        }
    }
    conversion
}
