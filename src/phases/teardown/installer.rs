//! Asks the controller that has installed a release whether it means to remove it.
//!
//! Argo CD runs PreDelete for a deletion that keeps every object too. Flux and k3s uninstall a release
//! in order to install it again. Only their own objects show that.

use std::{collections::BTreeMap, time::Duration};

use tokio::time::Instant;

use crate::{
    cluster::{self, Backoff, Cluster, ErrorKind, Kind, Object, Query},
    kubernetes::conditions,
    phases::Context,
    plan::{installers::FLUX, known},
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

/// What shows that the release stays, whatever becomes of the Application of `job`.
fn why_argo_cd_keeps_it(job: &Object, installation: &Installation) -> Option<String> {
    if installation.outlives_its_application() {
        return Some("Argo CD is told to keep the Application's objects".into());
    }
    let successor = argo_cd::successor(installation.plan.as_ref()?, job)?;
    Some(format!("the release has passed to the Argo CD Application {successor}"))
}

pub async fn ask_argo_cd(
    cluster: &Cluster,
    job: &Object,
    installation: &Installation,
    rights_due: Instant,
) -> Outcome<Proof> {
    if let Some(why) = why_argo_cd_keeps_it(job, installation) {
        return Ok(Proof::NoUninstall(why));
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
    // Argo CD deletes a hook that has failed, to try it again. So one that has gone is still awaited.
    let mut unfinished = BTreeMap::new();
    loop {
        let Some(jobs) = look(cluster, rights_due, async || cluster.collect(&query).await).await? else {
            cluster.reporter().warn(format!("no earlier hook is waited for: there is no permission to list {query}"));
            return Ok(());
        };
        for hook in jobs.iter().filter(|other| argo_cd::comes_before(other, job)) {
            if conditions::is_true(hook, "Complete") {
                unfinished.remove(hook.name());
            } else {
                unfinished.insert(hook.name().to_owned(), hook.reference());
            }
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
    Ok(by_flux(found.await?, &format!("{namespace}/{name}"), creator))
}

/// `found` is `None` where there is no right to read the HelmRelease `name`.
fn by_flux(found: Option<Option<Object>>, name: &str, creator: &str) -> Proof {
    match found {
        Some(Some(helm_release)) => helm_controllers::by_helm_release(&helm_release, creator),
        _ if creator != FLUX => Proof::Uninstall,
        Some(None) => Proof::Unseen(format!("the HelmRelease {name} is not in this cluster")),
        None => no_right("get", known::FLUX_HELM_RELEASES),
    }
}

/// k3s leaves no mark on what it installs, and runs the Helm command. It reinstalls only after a failure.
async fn ask_k3s(cx: &Context, installation: &Installation) -> Outcome<Proof> {
    let Context { cluster, plan, launch, .. } = cx;
    let Some(release) = &launch.release else { return Ok(Proof::Uninstall) };
    let query = Query::one(Kind::known(known::K3S_HELM_CHARTS), None, release).whole();
    let may_have_failed = installation.may_have_failed(launch.revision.as_deref());
    let due = Instant::now() + if may_have_failed { AUTHORIZER_LAG } else { Duration::ZERO };
    let namespace = installation.plan.as_ref().and_then(Object::helm_release).map_or(&*plan.namespace, |(_, it)| it);
    let charts = look(cluster, due, async || cluster.collect(&query).await).await?;
    Ok(by_k3s(charts.as_deref(), namespace, may_have_failed))
}

/// `charts` is `None` where there is no right to list them.
fn by_k3s(charts: Option<&[Object]>, namespace: &str, may_have_failed: bool) -> Proof {
    match charts {
        Some(charts) => helm_controllers::by_helm_charts(charts, namespace),
        None if may_have_failed => no_right("list", known::K3S_HELM_CHARTS),
        None => Proof::Uninstall,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flux_proves_no_uninstall_without_its_helm_release_and_a_person_does() {
        let deleted = Object::example(known::FLUX_HELM_RELEASES, "metadata: {deletionTimestamp: x}");
        for (found, creator, is_uninstall) in [
            (Some(Some(deleted)), FLUX, true),
            (Some(None), FLUX, false),
            (None, FLUX, false),
            (Some(None), "helm", true),
            (None, "helm", true),
        ] {
            let proof = by_flux(found, "a/b", creator);
            assert_eq!(proof == Proof::Uninstall, is_uninstall, "{creator}: {proof:?}");
            assert_eq!(matches!(proof, Proof::Unseen(_)), !is_uninstall, "{creator}: {proof:?}");
        }
    }

    #[test]
    fn helm_charts_that_cannot_be_listed_matter_only_after_a_failure() {
        assert_eq!(by_k3s(None, "a", false), Proof::Uninstall);
        assert_eq!(by_k3s(Some(&[]), "a", true), Proof::Uninstall);
        assert!(matches!(by_k3s(None, "a", true), Proof::Unseen(_)));
    }

    #[test]
    fn a_release_stays_if_its_plan_is_kept_or_another_application_tracks_it() {
        let tracked = |application: &str, more: &str| {
            let annotations = format!("argocd.argoproj.io/tracking-id: '{application}:x', {more}");
            Object::example("any", &format!("metadata: {{annotations: {{{annotations}}}}}"))
        };
        for (plan, stays) in [
            (None, false),
            (Some(tracked("ours", "")), false),
            (Some(tracked("theirs", "")), true),
            (Some(tracked("ours", "argocd.argoproj.io/sync-options: Delete=false")), true),
        ] {
            let why = why_argo_cd_keeps_it(&tracked("ours", ""), &Installation { plan, ..Installation::default() });
            assert_eq!(why.is_some(), stays, "{why:?}");
        }
    }
}
