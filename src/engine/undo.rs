//! The values that `stop` and `disarm` replace, and putting them back.

use std::collections::BTreeMap;

use futures::future::join_all;
use serde_json::{Value, json};

use super::{
    Context,
    record::{Replaced, Was},
    workload,
};
use crate::{
    cluster::{Kind, Object, Patch, Result},
    report::{Action, Failure, Outcome},
};

const IGNORE: &str = "Ignore";

fn webhooks(configuration: &Object) -> impl Iterator<Item = (usize, &str, &str)> {
    let webhooks = configuration.value["webhooks"].as_array().into_iter().flatten().enumerate();
    webhooks.filter_map(|(position, webhook)| {
        Some((position, webhook["name"].as_str()?, webhook["failurePolicy"].as_str()?))
    })
}

/// What `disarm` would replace, or `None` if every webhook is disarmed already.
pub(super) fn armed(configuration: &Object) -> Option<Was> {
    let armed = webhooks(configuration).filter(|(_, _, policy)| *policy != IGNORE);
    let policies: BTreeMap<_, _> = armed.map(|(_, name, policy)| (name.to_owned(), policy.to_owned())).collect();
    (!policies.is_empty()).then_some(Was::FailurePolicies(policies))
}

/// Sets each webhook's policy to what `wanted` gives for its name.
fn set_policies<'a>(configuration: &Object, wanted: impl Fn(&str) -> Option<&'a str>) -> Vec<Value> {
    let changes = webhooks(configuration).filter_map(|(position, name, policy)| {
        let wanted = wanted(name).filter(|wanted| *wanted != policy)?;
        Some([
            json!({"op": "test", "path": format!("/webhooks/{position}/name"), "value": name}),
            json!({"op": "replace", "path": format!("/webhooks/{position}/failurePolicy"), "value": wanted}),
        ])
    });
    changes.flatten().collect()
}

pub(super) fn disarm(configuration: &Object) -> Vec<Value> {
    set_policies(configuration, |_| Some(IGNORE))
}

impl Was {
    pub(super) fn describe(&self) -> String {
        match self {
            Self::Replicas(replicas) => format!("replicas: {replicas}"),
            Self::Scheduled => "its node selector".into(),
            Self::FailurePolicies(policies) => {
                format!("failurePolicy of {}", policies.keys().cloned().collect::<Vec<_>>().join(", "))
            }
        }
    }

    /// `None` where someone has already put a value of their own in.
    fn undo(&self, live: &Object) -> Option<Patch> {
        match self {
            Self::FailurePolicies(policies) => {
                let operations = set_policies(live, |name| policies.get(name).map(String::as_str));
                (!operations.is_empty()).then_some(Patch::Json(operations))
            }
            _ if workload::running(live).is_some() => None,
            Self::Replicas(replicas) => Some(Patch::Scale(*replicas)),
            Self::Scheduled => Some(workload::schedule_again()),
        }
    }
}

async fn put_back(cx: &Context, replaced: &Replaced, dry_run: bool) -> Result<()> {
    let Replaced { object, uid, was } = replaced;
    let (kind, namespace) = (Kind::Resource(object.resource()), object.namespace.as_deref());
    let live = match was {
        Was::Replicas(_) => {
            let api = cx.cluster.builtin(object.resource().as_str()).await?;
            cx.cluster.get_scale(&api, namespace, &object.name).await?
        }
        _ => cx.cluster.get(&kind, namespace, &object.name).await?,
    };
    if let Some((patch, live)) = live.filter(|live| live.uid() == uid).and_then(|live| Some((was.undo(&live)?, live))) {
        if dry_run {
            cx.reporter().would(Action::Restored, live.reference(), Some(was.describe()));
        } else {
            cx.cluster.patch(&live, "restore", patch).await?;
            cx.reporter().did(Action::Restored, live.reference(), Some(was.describe()));
        }
    }
    Ok(())
}

/// Puts the values back, and takes each off the record. Workloads come first: a webhook that is
/// armed again while its server is still stopped could block them.
pub async fn restore(cx: &Context, replaced: &[Replaced], dry_run: bool) -> Outcome {
    let (webhooks, workloads): (Vec<_>, Vec<_>) =
        replaced.iter().partition(|entry| matches!(entry.was, Was::FailurePolicies(_)));
    let restore = async |entry: &Replaced| {
        cx.retry(async || put_back(cx, entry, dry_run).await).await?;
        if !dry_run {
            let forget = async || cx.record().try_update(|record| record.replaced.retain(|other| other != entry)).await;
            cx.retry(forget).await?;
        }
        Ok(())
    };
    let mut outcomes: Vec<Outcome> = join_all(workloads.into_iter().map(restore)).await;
    outcomes.extend(join_all(webhooks.into_iter().map(restore)).await);
    Failure::gather(outcomes)
}
