//! Brings back deleted defaults, and webhooks that a shutdown disarmed.

use std::{convert::Infallible, time::Duration};

use futures::FutureExt;
use tokio::time::sleep;

use super::{forever::together, gate::Gate, queue::Queue};
use crate::{
    cluster::{Backoff, MirrorEvent, Object},
    engine::undo,
    managed::defaults::{self, Intent, Presence},
    phases::Context,
    plan::DefaultObject,
    record::{PreviousValue, Record, Replaced},
    report::Outcome,
};

const TURN: Duration = Duration::from_secs(30);

pub async fn defaults(cx: &Context, gate: &Gate<'_>) -> Infallible {
    let wanted: Vec<_> = cx.plan.restored_defaults().collect();
    let queue = &Queue::new();
    let watch = async |(position, default)| {
        let identity = |object: &Object| Some(object.uid().to_owned());
        cx.cluster
            .mirror(&defaults::query(&cx.plan, default), identity, |update| {
                if matches!(update, MirrorEvent::Changed { new: None, .. } | MirrorEvent::Synced { served: true }) {
                    queue.add(position);
                }
            })
            .await
    };
    let work = async |position: &usize| {
        let Some(default) = wanted.get(*position) else { return true };
        restore(&cx.within(TURN), gate, default).await.unwrap_or_else(|failure| {
            cx.reporter().warn_of(&failure);
            false
        })
    };
    let watches = wanted.iter().copied().enumerate().map(|entry| watch(entry).boxed_local());
    together(watches.chain([queue.run(1, work).boxed_local()])).await
}

/// Says whether there is nothing more to do until the next deletion.
async fn restore(cx: &Context, gate: &Gate<'_>, default: &DefaultObject) -> Outcome<bool> {
    if !gate.is_open().await? {
        return Ok(true);
    }
    // The first creation is the install hook's, which keeps the order and waits for webhooks.
    if cx.launch.release.is_some() {
        let record = cx.store.read().await?.unwrap_or_default();
        if !record.defaults.iter().any(|entry| entry.stands_for(default, &cx.plan)) {
            return Ok(true);
        }
    }
    Ok(!matches!(
        defaults::ensure(&cx.cluster, &cx.store, &cx.plan, default, Intent::Restore).await?,
        Presence::NotServed
    ))
}

fn disarmed(record: &Record) -> Vec<Replaced> {
    let webhooks = record.replaced.iter().filter(|entry| matches!(entry.was, PreviousValue::FailurePolicies(_)));
    webhooks.filter(|_| !record.is_torn_down()).cloned().collect()
}

/// Arms webhooks again whenever the record shows some disarmed outside a teardown.
///
/// Doing so only at start would not be enough: in a rolling update the new pod starts before the
/// old one shuts down.
pub async fn rearm(cx: &Context, gate: &Gate<'_>) -> Infallible {
    let mut record = gate.record();
    let mut backoff = Backoff::up_to(TURN);
    loop {
        let _ = record.wait_for(|record| !disarmed(record).is_empty()).await;
        let attempt = async {
            let latest = cx.store.read().await?.unwrap_or_default();
            let busy_for =
                latest.shutdown_until.and_then(|until| until.duration_since(cx.cluster.now()).try_into().ok());
            if busy_for.is_none() {
                undo::restore(&cx.cluster.within(TURN), &cx.store.within(TURN), &disarmed(&latest)).await?;
            }
            Outcome::Ok(busy_for)
        };
        let retry = attempt.await.unwrap_or_else(|failure| {
            cx.reporter().warn_of(&failure);
            Some(backoff.next())
        });
        tokio::select! {
            _ = record.changed() => {}
            () = sleep(retry.unwrap_or_default()), if retry.is_some() => {}
        }
    }
}
