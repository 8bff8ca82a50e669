//! A CRD whose conversion webhook is down, so that its objects cannot be read at every version.

mod switch;

use std::fmt;

use serde::Serialize;

use self::switch::Switch;
use crate::{
    cluster::{Error, ErrorKind, Kind, Query},
    inventory::reader::{BestEffortReader, items, text},
    plan::{Resource, known},
    report::ObjectRef,
    why::{
        backend,
        backend::DeadService,
        cause::{Cause, Fix, Suggestion},
    },
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Broken {
    crd: ObjectRef,
    #[serde(skip_serializing_if = "Option::is_none")]
    service: Option<DeadService>,
    /// Whether it kept the objects from being listed.
    hides_objects: bool,
    /// The version that can be read with no conversion, if the objects were all written at it.
    #[serde(skip)]
    pub stored_as: Kind,
    /// Whether the objects fail to be read at the version that Kubernetes and a teardown use.
    #[serde(skip)]
    is_in_the_way: bool,
    /// It is there if conversion is in the way, and the CRD could be read.
    #[serde(skip)]
    switch: Option<Switch>,
}

/// `failure` is what a read of the resource in `namespace` gave, if it failed.
pub async fn of(
    reader: &BestEffortReader,
    resource: &Resource,
    namespace: Option<&str>,
    failure: Option<&Error>,
) -> Option<Broken> {
    if resource.builtin_scope().is_some() {
        return None;
    }
    let has_failed = failure.is_some_and(|error| error.kind == ErrorKind::ConversionDown);
    let found = reader.get(known::CRDS, None, resource.as_str()).await;
    let spec = found.as_ref().map_or(&serde_json::Value::Null, |crd| &crd.value["spec"]);
    let versions = items(&spec["versions"]);
    if !has_failed && (spec["conversion"]["strategy"] != "Webhook" || versions.len() < 2) {
        return None;
    }
    let service = backend::if_dead(reader, &spec["conversion"]["webhook"]["clientConfig"]["service"]).await;
    let stored_as = match versions.iter().find(|version| version["storage"] == true) {
        Some(version) => Kind::Manifest {
            api_version: format!("{}/{}", resource.group(), text(&version["name"])),
            kind: text(&spec["names"]["kind"]).to_owned(),
        },
        None => Kind::Resource(resource.clone()),
    };
    let crd = ObjectRef { resource: Resource::known(known::CRDS), namespace: None, name: resource.to_string() };
    if !has_failed && service.is_none() {
        return None;
    }
    let is_in_the_way = has_failed || fails_to_list(reader, resource, namespace).await;
    let switch = match &found {
        Some(crd) if is_in_the_way => Some(Switch::of(reader, crd, &stored_as).await),
        _ => None,
    };
    Some(Broken { crd, service, hides_objects: false, stored_as, is_in_the_way, switch })
}

async fn fails_to_list(reader: &BestEffortReader, resource: &Resource, namespace: Option<&str>) -> bool {
    let query = Query::all(Kind::Resource(resource.clone()), namespace);
    let listed = reader.cluster.fold(&query, |(): &mut (), _| {}).await;
    listed.is_err_and(|error| error.kind != ErrorKind::Forbidden)
}

impl Broken {
    pub fn crd(&self) -> &str {
        &self.crd.name
    }

    /// Whether an error of the API server is about this webhook. It names the kind, and not the CRD.
    pub fn is_named_in(&self, error: &str) -> bool {
        error.contains(&format!("conversion webhook for {}/", self.stored_as.group()))
    }

    pub fn hiding(self) -> Self {
        Self { hides_objects: true, ..self }
    }
}

impl fmt::Display for Broken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the conversion webhook of {} is down", self.crd.name)?;
        self.service.as_ref().map_or(Ok(()), |service| write!(f, ": {service}"))
    }
}

impl Cause for Broken {
    fn suggestion(&self) -> Option<Suggestion> {
        Some(backend::bring_back(
            &format!("the conversion webhook of {}", self.crd.name),
            self.service.as_ref(),
            &self.crd,
        ))
    }

    fn fixes(&self) -> Vec<Fix> {
        let mut fixes = match &self.switch {
            Some(switch) => switch.fixes(&format!("Because {self}."), self.service.as_ref()),
            None if self.is_in_the_way => vec![Fix::Manual(self.to_string())],
            None => Vec::new(),
        };
        if self.hides_objects {
            fixes.push(Fix::Manual(format!("whatever holds the {}, which cannot be seen", self.crd.name)));
        }
        fixes
    }
}
