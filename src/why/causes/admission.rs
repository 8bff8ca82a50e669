//! A webhook that fails a needed write because it is down, or that makes it invalid, and what may refuse one.

use std::fmt;

use serde::Serialize;

use super::backend::{self, BadCertificate, DeadService};
use crate::{
    kubernetes::{
        admission::Operation,
        mutation::{self, Mutator},
    },
    plan::Selector,
    plan_writer::Entry,
    report::{ObjectRef, truncate, words},
    why::cause::{Cause, Fix, Priority, RescueStage, Risk, Suggestion, kubectl},
};

pub const QUOTE_BYTES: usize = 200;

#[derive(Serialize)]
pub struct Down {
    pub webhook: String,
    pub configuration: ObjectRef,
    pub operations: Vec<Operation>,
    /// Whether it has `matchConditions`, which are not evaluated.
    pub conditional: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<DeadService>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificate: Option<BadCertificate>,
    /// The error that Kubernetes got from it, where its Service does not show what is wrong.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub says: Option<String>,
}

/// A live webhook or a policy. Only sending the write would show whether it refuses.
#[derive(Serialize)]
pub struct MayRefuse {
    pub name: String,
    pub configuration: ObjectRef,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<ObjectRef>,
    pub operations: Vec<Operation>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub demands: Vec<String>,
    /// Its refusal, where Kubernetes has reported one. That makes it a cause for certain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub says: Option<String>,
}

/// An update that changes nothing was invalid in a dry run, so a webhook has changed it.
#[derive(Serialize)]
pub struct Invalidates {
    /// Each live mutating webhook that sees the update. The API server does not say which of them it was.
    pub webhooks: Vec<Mutator>,
    pub tried: ObjectRef,
    pub says: String,
}

fn joined(operations: &[Operation], separator: &str) -> String {
    operations.iter().map(|operation| operation.as_str()).collect::<Vec<_>>().join(separator)
}

impl fmt::Display for Down {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let operations = joined(&self.operations, " and ");
        let configuration = &self.configuration.name;
        let condition = if self.conditional { " that meets its matchConditions" } else { "" };
        write!(f, "webhook {} (of {configuration}) fails every {operations}{condition}: {}", self.webhook, self.fault())
    }
}

impl Down {
    fn fault(&self) -> String {
        let certificate = self.certificate.as_ref().map(BadCertificate::to_string);
        self.service.as_ref().map(DeadService::to_string).or(certificate).or(self.says.clone()).unwrap_or_default()
    }
}

impl Cause for Down {
    fn identity(&self) -> Vec<String> {
        vec![self.configuration.to_string(), self.webhook.clone()]
    }

    fn suggestion(&self) -> Option<Suggestion> {
        let server = format!("the webhook {}", self.webhook);
        Some(match &self.certificate {
            Some(certificate) => certificate.suggestion(&server, &self.configuration),
            None => backend::bring_back(&server, self.service.as_ref(), &self.configuration),
        })
    }

    fn fixes(&self) -> Vec<Fix> {
        let selector = Selector::by_names(&self.configuration.resource, None, vec![self.configuration.name.clone()]);
        let note = format!("{} is down: {}.", self.webhook, self.fault());
        let mut fixes = vec![Fix::Stage(RescueStage::Disarm, Entry::sure(note, selector))];
        fixes.extend(self.service.as_ref().map(DeadService::guard));
        fixes
    }
}

impl MayRefuse {
    fn is_certain(&self) -> bool {
        self.says.is_some()
    }

    fn who(&self) -> String {
        let (name, configuration) = (&self.name, &self.configuration.name);
        match self.policy {
            Some(_) => format!("policy {name} (bound by {configuration})"),
            None => format!("webhook {name} (of {configuration})"),
        }
    }
}

impl fmt::Display for MayRefuse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(says) = &self.says {
            return write!(f, "{} refuses: {says}", self.who());
        }
        write!(f, "possible cause: {} may refuse the {}", self.who(), joined(&self.operations, " or the "))?;
        let demands = words::few(self.demands.iter().map(|demand| truncate(demand, QUOTE_BYTES / 2)));
        if demands.is_empty() { Ok(()) } else { write!(f, ": {demands}") }
    }
}

impl Cause for MayRefuse {
    fn identity(&self) -> Vec<String> {
        vec![self.configuration.to_string(), self.name.clone(), self.is_certain().to_string()]
    }

    fn suggestion(&self) -> Option<Suggestion> {
        let (priority, action) = if self.is_certain() {
            (Priority::Blocker, format!("Meet the demand of {}, or ask its owner.", self.name))
        } else {
            (Priority::Possible, format!("If an error or a controller's log names {}, meet its demand.", self.name))
        };
        let kubectl = kubectl("describe", self.policy.as_ref().unwrap_or(&self.configuration));
        Some(Suggestion { priority, action, risk: Risk::NothingNew, kubectl })
    }

    fn fixes(&self) -> Vec<Fix> {
        if self.is_certain() { vec![Fix::Manual(format!("the {} refuses", self.who()))] } else { Vec::new() }
    }
}

impl fmt::Display for Invalidates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} makes every UPDATE invalid, so no finalizer can be removed", mutation::culprit(&self.webhooks))
    }
}

impl Cause for Invalidates {
    fn identity(&self) -> Vec<String> {
        vec![mutation::culprit(&self.webhooks)]
    }

    fn details(&self) -> Vec<String> {
        vec![format!("a dry run that changes nothing in {} fails: {}", self.tried, self.says)]
    }

    fn suggestion(&self) -> Option<Suggestion> {
        let first = self.webhooks.first()?;
        let mut action =
            format!("Keep the webhook {} from the removal of finalizers, with a match condition.", first.name);
        if self.webhooks.len() > 1 {
            action.push_str(" If it was another, running this again names the next.");
        }
        let risk = Risk::Of(
            "In the whole cluster, the webhook then sees no update that removes a finalizer, and none of an object \
             that is being deleted and has one. Its installer may take the condition out again.",
        );
        Some(Suggestion { priority: Priority::Blocker, action, risk, kubectl: first.exempt() })
    }

    fn fixes(&self) -> Vec<Fix> {
        let culprit = mutation::culprit(&self.webhooks);
        vec![
            Fix::Manual(format!("{culprit}, which fails the plan too. Take the step that `why` gives for it first")),
            Fix::Obstructed,
        ]
    }
}
