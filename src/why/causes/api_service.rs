//! An aggregated API whose server does not answer.

use std::fmt;

use serde::Serialize;

use crate::{
    cluster::{Error, ErrorKind},
    inventory::reader::{BestEffortReader, items},
    plan::{Resource, Selector, known},
    plan_writer::{Entry, Is},
    report::{ObjectRef, truncate},
    why::{
        backend,
        backend::DeadService,
        cause::{Cause, Fix, RescueStage, Suggestion},
    },
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Unavailable {
    api_service: ObjectRef,
    #[serde(skip_serializing_if = "Option::is_none")]
    service: Option<DeadService>,
    /// The message of its `Available` condition, where that was seen to be false.
    #[serde(skip_serializing_if = "Option::is_none")]
    says: Option<String>,
}

/// Finds the APIServices behind `failures` of discovery. Naming them takes no right to read them.
pub async fn behind(reader: &BestEffortReader, failures: &[Error]) -> Vec<Unavailable> {
    let names = failures.iter().filter_map(|error| match &error.kind {
        ErrorKind::GroupDown(name) => Some(name),
        _ => None,
    });
    let look_into = names.map(async |name| {
        let found = reader.get(known::API_SERVICES, None, name).await.map(|object| object.value).unwrap_or_default();
        let conditions = items(&found["status"]["conditions"]);
        let condition = conditions.iter().find(|it| it["type"] == "Available" && it["status"] == "False");
        Unavailable {
            api_service: ObjectRef {
                resource: Resource::known(known::API_SERVICES),
                namespace: None,
                name: name.clone(),
            },
            service: backend::if_dead(reader, &found["spec"]["service"]).await,
            says: condition.and_then(|it| it["message"].as_str()).map(|says| truncate(says, 400).to_owned()),
        }
    });
    futures::future::join_all(look_into).await
}

impl fmt::Display for Unavailable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "APIService {} is unavailable", self.api_service.name)?;
        let detail = self.service.as_ref().map(DeadService::to_string).or(self.says.clone());
        detail.map_or(Ok(()), |detail| write!(f, ": {detail}"))
    }
}

impl Cause for Unavailable {
    fn suggestion(&self) -> Option<Suggestion> {
        Some(backend::bring_back(
            &format!("the server of {}", self.api_service.name),
            self.service.as_ref(),
            &self.api_service,
        ))
    }

    fn fixes(&self) -> Vec<Fix> {
        let selector = Selector::by_names(&self.api_service.resource, None, vec![self.api_service.name.clone()]);
        let note = format!("{self}. It is left alone if it has recovered.");
        let selector = selector.with("status.conditions[*].status", Is::equal("False"));
        if self.service.as_ref().is_some_and(DeadService::is_removed) {
            return vec![Fix::Stage(RescueStage::DropApiService, Entry::sure(note, selector))];
        }
        let left = format!("the APIService {}, whose server may come back", self.api_service.name);
        vec![Fix::Stage(RescueStage::DropApiService, Entry::unsure(note, selector)), Fix::Manual(left)]
    }
}
