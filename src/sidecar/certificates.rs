//! Renews the certificates, and keeps their CAs in the targets.

use std::{convert::Infallible, time::Duration};

use futures::FutureExt;
use jiff::Timestamp;

use super::{forever::together, gate::Gate, metrics::Health, queue::Queue};
use crate::{
    cluster::{Cluster, Object, Query},
    managed::certificates::{Keeper, Rest, Terms},
    phases::Context,
    plan::{Certificate, Mode},
    report::{Exit, Outcome},
};

const TURN: Duration = Duration::from_secs(30);
/// A timer stands still while a node is suspended, so a date that is far off is looked at this often.
const LONGEST_REST: Duration = Duration::from_secs(3600);
/// Workloads are polled, since they matter only for the minutes of a renewal.
const ROLLOUT_POLL: Duration = Duration::from_secs(5);
const AFTER_A_FAILURE: Duration = Duration::from_secs(2);

pub async fn run(cx: &Context, gate: &Gate<'_>, health: &Health) -> Infallible {
    together(cx.plan.certificates.iter().map(|entry| keep(cx, gate, health, entry).boxed_local())).await
}

async fn keep(cx: &Context, gate: &Gate<'_>, health: &Health, entry: &Certificate) -> Infallible {
    let keeper = Keeper::new(&cx.plan, entry, Terms { has_sidecar: true, mode: Mode::Sidecar });
    let queue = &Queue::new();
    queue.add(());
    let watch = async |query: Query| {
        let version = |object: &Object| Some(object.resource_version().to_owned());
        cx.cluster.mirror(&query, version, |_| queue.add(())).await
    };
    let work = async |(): &()| {
        let outcome = turn(&cx.cluster.within(TURN), gate, &keeper).await;
        if let Some(end) = keeper.end() {
            health.certificate_expiries.borrow_mut().insert(entry.secret.clone(), end);
        }
        match &outcome {
            Ok(rest) => queue.add_after((), LONGEST_REST.min(*rest)),
            Err(failure) => {
                cx.reporter().warn_of(failure);
                // Its own writes may have woken the queue, and a fight with another writer must not run at full speed.
                tokio::time::sleep(AFTER_A_FAILURE).await;
            }
        }
        outcome.is_ok()
    };
    let watches = keeper.watched().into_iter().map(|query| watch(query).boxed_local());
    together(watches.chain([queue.run(1, work).boxed_local()])).await
}

/// Returns how long there is nothing to do, unless a watch says otherwise.
async fn turn(cluster: &Cluster, gate: &Gate<'_>, keeper: &Keeper<'_>) -> Outcome<Duration> {
    let Some(status) = keeper.advance(cluster, async || gate.is_open().await).await? else { return Ok(LONGEST_REST) };
    cluster.reporter().warn_of_each(&status.warnings);
    if let Err(failure) = keeper.usable(&status.rest, Exit::NotDone) {
        cluster.reporter().warn_of(&failure);
    }
    let until = |time: Timestamp| time.duration_since(cluster.now()).try_into().unwrap_or_default();
    Ok(match status.rest {
        Rest::Until(time) | Rest::Loading(time) => until(time),
        Rest::Settling(left) => left,
        Rest::Rolling(_) | Rest::Mounting => ROLLOUT_POLL,
        Rest::NotOurs(..) | Rest::OtherKeys(_) => LONGEST_REST,
    })
}
