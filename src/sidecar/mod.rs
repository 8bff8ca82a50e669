//! `bookend sidecar`: looks after parents, references, defaults and certificates until it is told to stop.
//!
//! Nothing in here ends because of the plan, RBAC or the API server. A native sidecar that exits
//! takes the operator's pod out of service.

pub mod access;
mod certificates;
mod conditions;
mod forever;
mod gate;
mod host;
mod lease;
pub mod metrics;
mod parents;
mod queue;
mod references;
mod restore;
mod sharers;
mod shutdown;
mod successor;

use std::{convert::Infallible, time::Duration};

use futures::FutureExt;

use self::{
    access::Access,
    conditions::Conditions,
    forever::{then_idle, together},
    gate::Gate,
    host::Host,
    lease::LeaderElection,
    metrics::Health,
};
use crate::{
    cluster::{Backoff, Cluster, Kind},
    engine::verbs::{self, Trigger},
    phases::Context,
    plan::{When, known},
    report::Report,
    rules::Needs,
    safety::{fields, preflight},
};

pub struct SidecarOptions {
    /// The name of the pod that this runs in.
    pub pod: Option<String>,
    /// Tells this process from other replicas on the Lease.
    pub identity: String,
    pub keep_access: Option<access::Settings>,
}

pub async fn run(cx: &Context, options: &SidecarOptions, health: &Health, signal: impl Future<Output = ()>) -> Report {
    cx.report_start();
    let cx = &cx.triggered_by(Trigger::Upkeep);
    let conditions = &Conditions::new(&cx.store, &cx.plan.namespace);
    let gate = Gate::new(&cx.cluster, &cx.store, &cx.plan);
    let host = Host::new(&cx.plan.namespace, options.pod.clone());
    let lease = LeaderElection::new(&cx.cluster, &cx.store, &cx.plan, &options.identity);
    let access = options.keep_access.as_ref().zip(options.pod.as_ref());
    let access = access.map(|(settings, pod)| Access::new(&cx.cluster, &cx.plan, settings, pod));
    let mut loops = vec![
        gate.follow(health).boxed_local(),
        then_idle(check_plan(cx, conditions)).boxed_local(),
        restore::rearm(cx, &gate).boxed_local(),
    ];
    if cx.plan.sidecar.on_shutdown.when != When::Never {
        loops.push(then_idle(host.learn(&cx.cluster)).boxed_local());
    }
    loops.extend(access.iter().map(|access| access.keep(&gate).boxed_local()));
    if cx.plan.needs_lease() {
        loops.push(lease.lead(health, || look_after(cx, &gate, conditions, health)).boxed_local());
    }
    // Dropping the loops ends every write in flight before the shutdown makes its own.
    tokio::select! {
        never = together(loops) => match never {},
        () = signal => {}
    }
    let kept = access.as_ref().and_then(Access::cluster);
    let cx = &cx.on(working_identity(cx, kept).await);
    let report = tokio::join!(shutdown::run(cx, &gate, &host, &conditions.checker), lease.give_up()).0;
    if let Some(access) = &access {
        access.give_up().await;
    }
    report
}

/// The kept identity, unless something has removed it and left the pod's own.
async fn working_identity(cx: &Context, kept: Option<Cluster>) -> Cluster {
    let own = &cx.cluster;
    let Some(kept) = kept else { return own.clone() };
    let home = kept.within(Duration::from_secs(1)).get(&Kind::known(known::NAMESPACES), None, &cx.plan.namespace).await;
    if home.is_err_and(|error| error.kind.is_lasting()) { own.clone() } else { kept }
}

/// Says now what would otherwise come to light in the last seconds of the pod.
async fn check_plan(cx: &Context, conditions: &Conditions) {
    let staged = verbs::shutdown_stages(&cx.plan).flat_map(verbs::object_selectors);
    let mut outcomes =
        vec![preflight::selectors_or_warn(&cx.cluster, &cx.plan, staged.chain(cx.plan.sidecar_selectors())).await];
    if cx.plan.sidecar.on_shutdown.when != When::Never {
        let uses: Vec<_> = fields::of_guards(cx.plan.teardown.guards())
            .chain(verbs::shutdown_stages(&cx.plan).flat_map(fields::of_stage))
            .collect();
        outcomes.push(conditions.check(&cx.cluster, &uses, Duration::MAX).await.map(drop));
        let mut needs = Needs::new(&cx.plan);
        needs.guards(&cx.plan.teardown.guards());
        outcomes.push(preflight::permissions(&cx.cluster, &needs, tokio::time::Instant::now()).await);
    }
    let problems = outcomes.into_iter().filter_map(Result::err).flat_map(|failure| failure.problems);
    cx.reporter().warn_of_each(problems);
}

/// Starts the controller once its selectors are known not to wake more than was meant.
async fn wake_references(cx: &Context, gate: &Gate<'_>, conditions: &Conditions) -> Infallible {
    let uses = Vec::from_iter(fields::of_references(&cx.plan));
    let mut backoff = Backoff::up_to(conditions::RECENT);
    while let Err(failure) = conditions.check(&cx.cluster, &uses, Duration::MAX).await {
        cx.reporter().warn_of(&failure);
        backoff.pause(&cx.cluster).await;
    }
    references::run(&cx.cluster, &cx.plan, gate).await
}

/// The work of the replica that holds the Lease.
async fn look_after(cx: &Context, gate: &Gate<'_>, conditions: &Conditions, health: &Health) -> Infallible {
    loop {
        let loops = [
            parents::run(cx, gate, conditions).boxed_local(),
            wake_references(cx, gate, conditions).boxed_local(),
            restore::defaults(cx, gate).boxed_local(),
            certificates::run(cx, gate, health).boxed_local(),
        ];
        // Starting over finds all that was passed by while the gate was shut.
        tokio::select! {
            never = together(loops) => match never {},
            () = gate.reopened() => {}
        }
    }
}
