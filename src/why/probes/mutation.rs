//! Finds out, by a dry run, whether a live mutating webhook makes the updates of stuck objects invalid.

use crate::{
    cluster::ErrorKind,
    inventory::reader::BestEffortReader,
    kubernetes::{
        admission::Operation,
        mutation::{CONFIGURATIONS, Mutator},
    },
    report::truncate,
    why::{
        causes::admission::{Invalidates, QUOTE_BYTES},
        group::{DeletionState, ObjectGroup},
        tree::Reason,
    },
};

/// A webhook may change only some objects, such as the pods that are older than it. This many are tried.
const TRIES: usize = 3;

fn mutator(reason: &Reason) -> Option<Mutator> {
    let Reason::LiveWebhook(webhook) = reason else { return None };
    let mutates = webhook.configuration.resource == CONFIGURATIONS && webhook.operations.contains(&Operation::Update);
    mutates.then(|| Mutator { name: webhook.name.clone(), configuration: webhook.configuration.clone() })
}

/// Takes what admission may do to the group, and puts one certain cause in place of the mutating webhooks if it can.
pub async fn confirm(reader: &BestEffortReader, group: &ObjectGroup, mut reasons: Vec<Reason>) -> Vec<Reason> {
    let webhooks: Vec<_> = reasons.iter().filter_map(mutator).collect();
    // A dry run would only wait for a webhook that is down.
    let is_one_down = reasons.iter().any(|reason| matches!(reason, Reason::AdmissionWebhook(_)));
    if webhooks.is_empty() || is_one_down || group.state != DeletionState::Deleting {
        return reasons;
    }
    if let Some(cause) = Box::pin(try_updates(reader, group, webhooks)).await {
        reasons.retain(|reason| mutator(reason).is_none());
        reasons.push(Reason::MutatingWebhook(cause));
    }
    reasons
}

async fn try_updates(reader: &BestEffortReader, group: &ObjectGroup, webhooks: Vec<Mutator>) -> Option<Invalidates> {
    for key in group.sample.iter().take(TRIES) {
        let Some(object) = reader.get(group.api.resource.as_str(), key.namespace.as_deref(), &key.name).await else {
            continue;
        };
        match reader.cluster.try_update(&object).await {
            Err(error) if error.kind.is_invalid() => {
                // For a pod, the further lines are a diff of its spec.
                let says = truncate(error.message.lines().next().unwrap_or_default(), QUOTE_BYTES).to_owned();
                return Some(Invalidates { webhooks, tried: object.reference(), says });
            }
            Err(error) if error.kind == ErrorKind::Forbidden || error.kind.is_outage() => {
                return reader.seen(Err(error));
            }
            // It passed, the object has gone, or it was refused by a webhook that stays a possible cause.
            _ => {}
        }
    }
    None
}
