//! A mutating webhook that makes every update of an object invalid, and the way to take it off that update.
//!
//! The API server's error names no webhook, since each of them has said yes.

use serde::Serialize;
use serde_json::json;

use super::webhooks::Webhook;
use crate::{plan::known, report::ObjectRef};

pub const CONFIGURATIONS: &str = known::WEBHOOK_CONFIGURATIONS[1];

/// A match condition that fails for the removal of a finalizer, and for any update of what finalizers alone hold.
const EXEMPTION: &str = "object == null || oldObject == null || !has(oldObject.metadata.finalizers) || \
    (!has(oldObject.metadata.deletionTimestamp) && has(object.metadata.finalizers) && \
    size(object.metadata.finalizers) >= size(oldObject.metadata.finalizers))";

/// Whether it has the condition of [`Mutator::exempt`], and so is not called when a finalizer is removed.
pub fn is_exempt(webhook: &Webhook) -> bool {
    webhook.match_conditions.iter().any(|condition| condition.expression == EXEMPTION)
}

#[derive(Clone, Serialize)]
pub struct Mutator {
    pub name: String,
    pub configuration: ObjectRef,
}

impl Mutator {
    /// The arguments of the kubectl command that adds the condition. It leaves the webhook's own conditions as they are.
    pub fn exempt(&self) -> Vec<String> {
        let condition = json!({"name": "not-when-finalizing", "expression": EXEMPTION});
        let patch = json!({"webhooks": [{"name": self.name, "matchConditions": [condition]}]});
        let configuration = format!("mutatingwebhookconfiguration/{}", self.configuration.name);
        vec!["patch".into(), configuration, "--patch".into(), patch.to_string()]
    }
}

/// Names all the mutating webhooks that see an update, as the subject of a sentence.
pub fn culprit(mutators: &[Mutator]) -> String {
    let names: Vec<_> = mutators.iter().map(|it| format!("{} (of {})", it.name, it.configuration.name)).collect();
    let opening = if names.len() == 1 { "mutating webhook" } else { "one of the mutating webhooks" };
    format!("{opening} {}", names.join(", "))
}
