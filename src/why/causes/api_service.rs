//! An aggregated API whose server does not answer.

use std::fmt;

use serde::Serialize;

use super::backend::{self, BadCertificate, DeadService};
use crate::{
    plan::Selector,
    plan_writer::{Entry, Is},
    report::ObjectRef,
    why::cause::{Cause, Fix, RescueStage, Suggestion},
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Unavailable {
    pub api_service: ObjectRef,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<DeadService>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificate: Option<BadCertificate>,
    /// The message of its `Available` condition, where that was seen to be false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub says: Option<String>,
}

impl fmt::Display for Unavailable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "APIService {} is unavailable", self.api_service.name)?;
        if let Some(certificate) = &self.certificate {
            return write!(f, ": {certificate}");
        }
        match (&self.service, &self.says) {
            (Some(service), _) => write!(f, ": {service}"),
            (None, Some(says)) => write!(f, ": {says}"),
            (None, None) => Ok(()),
        }
    }
}

impl Cause for Unavailable {
    fn identity(&self) -> Vec<String> {
        vec![self.api_service.name.clone()]
    }

    fn suggestion(&self) -> Option<Suggestion> {
        let server = format!("the server of {}", self.api_service.name);
        Some(match &self.certificate {
            Some(certificate) => certificate.suggestion(&server, &self.api_service),
            None => backend::bring_back(&server, self.service.as_ref(), &self.api_service),
        })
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
