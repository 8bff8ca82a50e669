//! Looks into the aggregated APIs that do not answer.

use futures::future::join_all;

use super::{backend, certificate::Certificates};
use crate::{
    cluster::{Error, ErrorKind},
    inventory::reader::BestEffortReader,
    kubernetes::{conditions, webhooks},
    plan::{Resource, known},
    report::{ObjectRef, truncate},
    why::causes::api_service::Unavailable,
};

const QUOTE_BYTES: usize = 400;

/// Finds the APIServices behind `failures` of discovery. Naming them takes no right to read them.
pub async fn behind(reader: &BestEffortReader, failures: &[Error]) -> Vec<Unavailable> {
    let names = failures.iter().filter_map(|error| match &error.kind {
        ErrorKind::GroupDown(name) => Some(name),
        _ => None,
    });
    join_all(names.map(|name| look_into(reader, name))).await
}

async fn look_into(reader: &BestEffortReader, name: &str) -> Unavailable {
    let api_service = ObjectRef { resource: Resource::known(known::API_SERVICES), namespace: None, name: name.into() };
    let Some(found) = reader.get(known::API_SERVICES, None, name).await else {
        return Unavailable { api_service, service: None, certificate: None, says: None };
    };
    let says = conditions::find(&found, "Available")
        .filter(|condition| condition.is_false() && !condition.message.is_empty())
        .map(|condition| truncate(condition.message, QUOTE_BYTES).to_owned());
    let service = backend::if_dead(reader, webhooks::service_behind(&found).as_ref()).await;
    let certificate = match service {
        Some(_) => None,
        None => Certificates::default().if_bad(reader, &webhooks::client_of(&found)).await,
    };
    Unavailable { api_service, service, certificate, says }
}
