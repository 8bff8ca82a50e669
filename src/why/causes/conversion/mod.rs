//! A CRD whose conversion webhook is down, so that its objects cannot be read at every version.

mod switch;

use std::fmt;

use serde::Serialize;

pub use self::switch::{ConversionSettings, LiveObjects, Switch};
use super::backend::{self, BadCertificate, DeadService};
use crate::{
    cluster::Kind,
    report::ObjectRef,
    why::cause::{Cause, Fix, Suggestion},
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Broken {
    pub crd: ObjectRef,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<DeadService>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificate: Option<BadCertificate>,
    /// Whether it kept the objects from being listed.
    pub hides_objects: bool,
    /// The version that can be read with no conversion, if the objects were all written at it.
    #[serde(skip)]
    pub stored_as: Kind,
    /// Whether the objects fail to be read at the version that Kubernetes and a teardown use.
    #[serde(skip)]
    pub is_in_the_way: bool,
    /// It is there if conversion is in the way, and the CRD could be read.
    #[serde(skip)]
    pub switch: Option<Box<Switch>>,
}

impl Broken {
    /// Whether an error of the API server is about this webhook. It names the kind, and not the CRD.
    pub fn is_named_in(&self, error: &str) -> bool {
        error.contains(&format!("conversion webhook for {}/", self.stored_as.group()))
    }
}

impl fmt::Display for Broken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the conversion webhook of {} is down", self.crd.name)?;
        if let Some(service) = &self.service {
            write!(f, ": {service}")?;
        }
        if let Some(certificate) = &self.certificate {
            write!(f, ": {certificate}")?;
        }
        Ok(())
    }
}

impl Cause for Broken {
    fn identity(&self) -> Vec<String> {
        vec![self.crd.name.clone()]
    }

    fn suggestion(&self) -> Option<Suggestion> {
        let server = format!("the conversion webhook of {}", self.crd.name);
        Some(match &self.certificate {
            Some(certificate) => certificate.suggestion(&server, &self.crd),
            None => backend::bring_back(&server, self.service.as_ref(), &self.crd),
        })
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
