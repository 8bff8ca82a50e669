//! Asks the controller that has installed a release whether it means to remove it.
//!
//! Argo CD runs PreDelete for a deletion that keeps every object too. Flux and k3s uninstall a release
//! in order to install it again. Only their own objects show that.

use std::{collections::BTreeMap, time::Duration};

use tokio::time::Instant;

use crate::{
    cluster::{self, Backoff, Cluster, ErrorKind, Kind, Object, Query},
    helm::installers::FLUX,
    phases::Context,
    plan::known,
    report::{Exit, Failure, Outcome, Problem},
    safety::{
        argo_cd, helm_controllers,
        installation::Installation,
        proof::{self, Proof},
    },
};

/// Helm creates the hook's rights before its Job, so only the authorizer's cache can be behind.
const AUTHORIZER_LAG: Duration = Duration::from_secs(2);

/// `None` if there is no right to look by `due`.
async fn look<T>(cluster: &Cluster, due: Instant, read: impl AsyncFn() -> cluster::Result<T>) -> Outcome<Option<T>> {
    let mut backoff = Backoff::up_to(Duration::from_millis(500));
    let waiting = cluster.until(due);
    loop {
        match cluster.retry(&read).await {
            Ok(found) => return Ok(Some(found)),
            Err(error) if error.kind != ErrorKind::Forbidden => return Err(error.into()),
            Err(_) if backoff.pause(&waiting).await => {}
            Err(_) => return Ok(None),
        }
    }
}

fn no_right(verb: &str, resource: &str) -> Proof {
    Proof::Unseen(format!(
        "there is no permission to {verb} {resource}, which would show whether the release is to stay \
         (the chart's rbac.extraRules.teardown can grant it)"
    ))
}

pub async fn ask_argo_cd(
    cluster: &Cluster,
    job: &Object,
    installation: &Installation,
    rights_due: Instant,
) -> Outcome<Proof> {
    if installation.outlives_its_application() {
        return Ok(Proof::NoUninstall("Argo CD is told to keep the Application's objects".into()));
    }
    if let Some(name) = installation.plan.as_ref().and_then(|plan| argo_cd::successor(plan, job)) {
        return Ok(Proof::NoUninstall(format!("the release has passed to the Argo CD Application {name}")));
    }
    let Some((namespace, name)) = argo_cd::application(job) else {
        return Ok(Proof::Unseen("this Job does not name its Argo CD Application".into()));
    };
    let query = Query::one(Kind::known(known::ARGO_APPLICATIONS), namespace, name).whole();
    // Argo CD creates all hooks at once, so the right to look may be a moment behind.
    match look(cluster, rights_due, async || cluster.collect(&query).await).await? {
        Some(applications) => argo_cd::deletion_of(name, &applications),
        None => Ok(no_right("list", known::ARGO_APPLICATIONS)),
    }
}

/// Argo CD starts all hooks at once. One that was to come first may take a backup, or refuse.
pub async fn await_earlier_hooks(cluster: &Cluster, job: &Object, rights_due: Instant) -> Outcome {
    let query = Query::all(Kind::known(known::JOBS), job.namespace()).whole();
    let mut backoff = Backoff::up_to(Duration::from_secs(1));
    let progress = cluster.reporter().progress();
    // It deletes a hook that has failed, to try it again. So one that has gone is still awaited.
    let mut unfinished = BTreeMap::new();
    loop {
        let Some(jobs) = look(cluster, rights_due, async || cluster.collect(&query).await).await? else {
            cluster.reporter().warn(format!("no earlier hook is waited for: there is no permission to list {query}"));
            return Ok(());
        };
        for hook in jobs.iter().filter(|other| argo_cd::comes_before(other, job)) {
            match hook.has_condition("Complete") {
                true => unfinished.remove(hook.name()),
                false => unfinished.insert(hook.name().to_owned(), hook.reference()),
            };
        }
        let Some(hook) = unfinished.values().next() else { return Ok(()) };
        progress.waiting_for(Some(format!("{hook} to succeed")));
        if !backoff.pause(cluster).await {
            let problem = Problem::about(hook.clone(), "is an earlier hook, and has not succeeded");
            return Err(Failure::new(Exit::Refused, problem));
        }
    }
}

/// For a Job that Helm has created in an uninstall.
pub async fn ask_helm_controllers(cx: &Context, job: &Object, installation: &Installation) -> Outcome<Proof> {
    let source =
        installation.plan.iter().chain(&installation.account).chain([job]).find_map(helm_controllers::helm_release);
    match source {
        Some(source) => ask_flux(&cx.cluster, source, proof::creator(job).unwrap_or_default()).await,
        None => ask_k3s(cx, installation).await,
    }
}

async fn ask_flux(cluster: &Cluster, (namespace, name): (&str, &str), creator: &str) -> Outcome<Proof> {
    let kind = Kind::known(known::FLUX_HELM_RELEASES);
    let found =
        look(cluster, Instant::now() + AUTHORIZER_LAG, async || cluster.get(&kind, Some(namespace), name).await);
    Ok(match found.await? {
        Some(Some(helm_release)) => helm_controllers::by_helm_release(&helm_release, creator),
        _ if creator != FLUX => Proof::Uninstall,
        Some(None) => Proof::Unseen(format!("the HelmRelease {namespace}/{name} is not in this cluster")),
        None => no_right("get", known::FLUX_HELM_RELEASES),
    })
}

/// k3s leaves no mark on what it installs, and runs the Helm command. It reinstalls only after a failure.
async fn ask_k3s(cx: &Context, installation: &Installation) -> Outcome<Proof> {
    let Context { cluster, plan, launch, .. } = cx;
    let Some(release) = &launch.release else { return Ok(Proof::Uninstall) };
    let query = Query::one(Kind::known(known::K3S_HELM_CHARTS), None, release).whole();
    let may_have_failed = installation.may_have_failed(launch.revision.as_deref());
    let due = Instant::now() + if may_have_failed { AUTHORIZER_LAG } else { Duration::ZERO };
    let namespace = installation.plan.as_ref().and_then(Object::helm_release).map_or(&*plan.namespace, |(_, it)| it);
    Ok(match look(cluster, due, async || cluster.collect(&query).await).await? {
        Some(charts) => helm_controllers::by_helm_charts(&charts, namespace),
        None if may_have_failed => no_right("list", known::K3S_HELM_CHARTS),
        None => Proof::Uninstall,
    })
}
