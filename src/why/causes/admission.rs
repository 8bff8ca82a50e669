//! A webhook that fails a needed write because it is down, or a webhook or policy that may refuse one.

use std::fmt;

use serde::Serialize;

use crate::{
    inventory::{gap::GapReason, reader::BestEffortReader},
    plan::Selector,
    plan_writer::Entry,
    report::{ObjectRef, truncate, words},
    why::{
        admission::{Interceptor, Mechanism},
        backend,
        backend::DeadService,
        cause::{Cause, Fix, NO_NEW_RISK, Priority, RescueStage, Suggestion, kubectl},
    },
};

const QUOTE_BYTES: usize = 200;

pub enum Verdict {
    Down(Down),
    Webhook(MayRefuse),
    Policy(MayRefuse),
}

#[derive(Serialize)]
pub struct Down {
    webhook: String,
    configuration: ObjectRef,
    operations: Vec<&'static str>,
    /// Whether it has `matchConditions`, which are not evaluated.
    conditional: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    service: Option<DeadService>,
    /// The error that Kubernetes got from it, where its Service does not show what is wrong.
    #[serde(skip_serializing_if = "Option::is_none")]
    says: Option<String>,
}

/// A live webhook or a policy. Only sending the write would show whether it refuses.
#[derive(Serialize)]
pub struct MayRefuse {
    name: String,
    configuration: ObjectRef,
    #[serde(skip_serializing_if = "Option::is_none")]
    policy: Option<ObjectRef>,
    operations: Vec<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    demands: Vec<String>,
    /// Its refusal, where Kubernetes has reported one. That makes it a cause for certain.
    #[serde(skip_serializing_if = "Option::is_none")]
    says: Option<String>,
}

/// Judges an interceptor of `operations`. `reports` are errors that Kubernetes got for such writes.
pub async fn judge(
    reader: &BestEffortReader,
    interceptor: &Interceptor,
    operations: &[&'static str],
    reports: &[&str],
) -> Option<Verdict> {
    let (name, configuration) = (interceptor.name.clone(), interceptor.configuration.clone());
    let operations = operations.to_vec();
    // Kubernetes reports only on its own writes, and the UPDATE that removes a finalizer is not one.
    let refusal = |marker: String| quote_after(reports, &marker).filter(|_| operations != ["UPDATE"]);
    let webhook = match &interceptor.mechanism {
        Mechanism::Webhook(webhook) => webhook,
        Mechanism::Policy { policy, demands } => {
            let says = refusal(format!("Policy '{name}' with binding '{}' denied request", configuration.name));
            let (policy, demands) = (Some(policy.clone()), demands.clone());
            return Some(Verdict::Policy(MayRefuse { name, configuration, policy, operations, demands, says }));
        }
    };
    let service = webhook.dead_service(reader).await;
    let failure = quote_after(reports, &format!("failed calling webhook \"{name}\"")).filter(|_| service.is_none());
    if service.is_some() || failure.is_some() {
        let conditional = interceptor.is_conditional;
        let down = Down { webhook: name, configuration, operations, conditional, service, says: failure };
        return webhook.fails_closed.then_some(Verdict::Down(down));
    }
    if webhook.is_called_by_url() && webhook.fails_closed {
        reader.miss(format!("tell whether the webhook {name} answers"), GapReason::Other("it is called by URL".into()));
    }
    let says = refusal(format!("admission webhook \"{name}\" denied the request"));
    Some(Verdict::Webhook(MayRefuse { name, configuration, policy: None, operations, demands: Vec::new(), says }))
}

fn quote_after(reports: &[&str], marker: &str) -> Option<String> {
    let (_, rest) = reports.iter().find_map(|report| report.split_once(marker))?;
    let rest = rest.trim_start_matches([':', ' ']).trim_start_matches("failed to call webhook: ");
    Some(truncate(rest, QUOTE_BYTES).to_owned())
}

impl fmt::Display for Down {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (operations, configuration) = (self.operations.join(" and "), &self.configuration.name);
        let condition = if self.conditional { " that meets its matchConditions" } else { "" };
        write!(f, "webhook {} (of {configuration}) fails every {operations}{condition}: {}", self.webhook, self.fault())
    }
}

impl Down {
    fn fault(&self) -> String {
        self.service.as_ref().map(DeadService::to_string).or(self.says.clone()).unwrap_or_default()
    }
}

impl Cause for Down {
    fn identity(&self) -> String {
        format!("{} {}", self.configuration, self.webhook)
    }

    fn suggestion(&self) -> Option<Suggestion> {
        Some(backend::bring_back(&format!("the webhook {}", self.webhook), self.service.as_ref(), &self.configuration))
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
    pub fn is_certain(&self) -> bool {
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
        write!(f, "possible cause: {} may refuse the {}", self.who(), self.operations.join(" or the "))?;
        let demands = words::few(self.demands.iter().map(|demand| truncate(demand, QUOTE_BYTES / 2)));
        if demands.is_empty() { Ok(()) } else { write!(f, ": {demands}") }
    }
}

impl Cause for MayRefuse {
    fn identity(&self) -> String {
        format!("{} {} {}", self.configuration, self.name, self.is_certain())
    }

    fn suggestion(&self) -> Option<Suggestion> {
        let (priority, action) = if self.is_certain() {
            (Priority::Blocker, format!("Meet the demand of {}, or ask its owner.", self.name))
        } else {
            (Priority::Possible, format!("If an error or a controller's log names {}, meet its demand.", self.name))
        };
        let kubectl = kubectl("describe", self.policy.as_ref().unwrap_or(&self.configuration));
        Some(Suggestion { priority, action, risk: NO_NEW_RISK, kubectl })
    }

    fn fixes(&self) -> Vec<Fix> {
        self.is_certain().then(|| Fix::Manual(format!("the {} refuses", self.who()))).into_iter().collect()
    }
}
