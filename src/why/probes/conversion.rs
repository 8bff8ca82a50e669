//! Finds out whether a CRD's conversion webhook is down, and what turning it off would put at risk.

use std::{collections::BTreeSet, rc::Rc};

use super::{backend, certificate::Certificates, memo::Memo};
use crate::{
    cluster::{Error, ErrorKind, Key, Kind, Object, Query, crd::Crd},
    inventory::reader::BestEffortReader,
    kubernetes::webhooks,
    plan::{Resource, known},
    report::ObjectRef,
    why::causes::{
        backend::DeadService,
        conversion::{Broken, ConversionSettings, LiveObjects, Switch},
    },
};

/// What is kept of a CRD, whose schemas may take a megabyte.
struct Definition {
    /// Whether a read at some version would call a webhook.
    converts_by_webhook: bool,
    stored_as: Kind,
    is_deleting: bool,
    settings: ConversionSettings,
}

#[derive(Default)]
pub struct Conversions {
    definitions: Memo<Resource, Option<Rc<Definition>>>,
    dead_services: Memo<Option<Key>, Option<DeadService>>,
    certificates: Certificates,
    /// Whether a list of the resource fails, in one namespace or in all.
    failing_lists: Memo<(Resource, Option<String>), bool>,
    live_objects: Memo<Resource, LiveObjects>,
}

impl Conversions {
    /// `failure` is what a read of the resource in `namespace` gave, if it failed.
    pub async fn broken(
        &self,
        reader: &BestEffortReader,
        resource: &Resource,
        namespace: Option<&str>,
        failure: Option<&Error>,
    ) -> Option<Broken> {
        if resource.builtin_scope().is_some() {
            return None;
        }
        let has_failed = failure.is_some_and(|error| error.kind == ErrorKind::ConversionDown);
        let definition = self.definitions.get(resource.clone(), || Definition::read(reader, resource)).await;
        if !has_failed && !definition.as_ref().is_some_and(|definition| definition.converts_by_webhook) {
            return None;
        }
        let key = definition.as_ref().and_then(|definition| definition.settings.client.service_key());
        let service = self.dead_services.get(key.clone(), || backend::if_dead(reader, key.as_ref())).await;
        let certificate = match (&definition, &service) {
            (Some(definition), None) => self.certificates.if_bad(reader, &definition.settings.client).await,
            _ => None,
        };
        if !has_failed && service.is_none() && certificate.is_none() {
            return None;
        }
        let list = (resource.clone(), namespace.map(str::to_owned));
        let is_in_the_way =
            has_failed || self.failing_lists.get(list, || fails_to_list(reader, resource, namespace)).await;
        let switch = match &definition {
            Some(definition) if is_in_the_way => {
                let live_objects = self.live_objects.get(resource.clone(), || live_objects(reader, definition)).await;
                Some(Box::new(Switch { settings: definition.settings.clone(), live_objects }))
            }
            _ => None,
        };
        Some(Broken {
            crd: ObjectRef { resource: Resource::known(known::CRDS), namespace: None, name: resource.to_string() },
            service,
            certificate,
            hides_objects: false,
            stored_as: definition.map_or(Kind::Resource(resource.clone()), |definition| definition.stored_as.clone()),
            is_in_the_way,
            switch,
        })
    }
}

impl Definition {
    async fn read(reader: &BestEffortReader, resource: &Resource) -> Option<Rc<Self>> {
        let object = reader.get(known::CRDS, None, resource.as_str()).await?;
        let crd = Crd(&object.value);
        let settings = ConversionSettings {
            crd: object.reference(),
            uid: object.uid().to_owned(),
            client: webhooks::conversion_webhook(&object).unwrap_or_default(),
            restorable: webhooks::restorable_conversion(&object).to_string(),
        };
        Some(Rc::new(Self {
            converts_by_webhook: crd.has_webhook() && crd.versions().count() > 1,
            stored_as: crd.kind_at(crd.storage()),
            is_deleting: object.is_deleting(),
            settings,
        }))
    }
}

async fn fails_to_list(reader: &BestEffortReader, resource: &Resource, namespace: Option<&str>) -> bool {
    let query = Query::all(Kind::Resource(resource.clone()), namespace);
    let listed = reader.cluster.fold(&query, |(): &mut (), _| {}).await;
    listed.is_err_and(|error| error.kind != ErrorKind::Forbidden)
}

async fn live_objects(reader: &BestEffortReader, definition: &Definition) -> LiveObjects {
    if definition.is_deleting {
        return LiveObjects::Impossible;
    }
    let note = |namespaces: &mut BTreeSet<_>, object: Object| {
        if !object.is_deleting() {
            namespaces.insert(object.namespace().map(str::to_owned));
        }
    };
    let query = Query::all(definition.stored_as.clone(), None);
    let Some(namespaces) = reader.seen(reader.cluster.fold(&query, note).await) else {
        return LiveObjects::Unknown;
    };
    for namespace in namespaces {
        let Some(name) = namespace else { return LiveObjects::Some };
        if !reader.get(known::NAMESPACES, None, &name).await.is_some_and(|namespace| namespace.is_deleting()) {
            return LiveObjects::Some;
        }
    }
    LiveObjects::None
}
