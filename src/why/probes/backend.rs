//! Finds out whether anything answers on the Service behind a webhook or an APIService.

use crate::{
    cluster::{Key, Kind, Object, Query},
    inventory::reader::BestEffortReader,
    kubernetes::service,
    plan::{Labels, Resource, known},
    report::ObjectRef,
    why::{causes::backend::DeadService, unchecked::Unchecked},
};

/// Returns the Service only if it is known to be dead.
pub async fn if_dead(reader: &BestEffortReader, service: Option<&Key>) -> Option<DeadService> {
    let Key { namespace, name } = service?;
    let found = reader.seen(reader.cluster.get(&Kind::known(known::SERVICES), namespace.as_deref(), name).await)?;
    let service =
        ObjectRef { resource: Resource::known(known::SERVICES), namespace: namespace.clone(), name: name.clone() };
    let Some(found) = found else {
        let home = reader.cluster.get(&Kind::known(known::NAMESPACES), None, namespace.as_deref()?).await;
        let is_in_deleted_namespace = matches!(home, Ok(Some(home)) if home.is_deleting());
        return Some(DeadService { service, exists: false, is_in_deleted_namespace });
    };
    if service::is_external_name(&found) {
        Unchecked::ExternalService(&service).note(reader);
        return None;
    }
    let slices = Query {
        labels: Labels::equal_to([(service::NAME_LABEL, name.as_str())]),
        ..Query::all(Kind::known(service::ENDPOINT_SLICES), namespace.as_deref()).whole()
    };
    let note = |is_ready: &mut bool, slice: Object| *is_ready |= service::has_ready_endpoint(&slice);
    let is_ready = reader.seen(reader.cluster.fold(&slices, note).await)?;
    (!is_ready).then_some(DeadService { service, exists: true, is_in_deleted_namespace: false })
}
