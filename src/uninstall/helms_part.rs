//! Has Helm uninstall the release, and stands in for a teardown hook whose image cannot be pulled.

use std::time::Duration;

use super::words;
use crate::{
    cluster::{Backoff, Cluster, Kind, Object, Query},
    helm::{
        amend::{self, Amendment},
        program::HelmProgram,
        release::{Release, Shipped},
    },
    kubernetes::pod,
    phases::{self, Context, teardown},
    plan::{Labels, known, names},
    report::{Exit, Outcome},
};

const NOT_PULLED: [&str; 4] = ["ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"];

fn lacks_its_image(pod: &Object) -> bool {
    let status = pod::Status::of(pod);
    status
        .container_statuses
        .iter()
        .filter_map(|it| it.state.waiting.as_ref())
        .any(|it| NOT_PULLED.contains(&it.reason))
}

/// Returns only once the pod of a teardown hook is seen to lack its image.
async fn image_is_missing(cx: &Context) {
    let labels = Labels::equal_to(cx.plan.labels().into_iter().chain([("app.kubernetes.io/component", "teardown")]));
    let query = Query { labels, ..Query::all(Kind::known(known::PODS), Some(&cx.plan.namespace)).whole() };
    let mut backoff = Backoff::up_to(Duration::from_secs(1));
    while !cx.cluster.collect(&query).await.unwrap_or_default().iter().any(lacks_its_image) {
        tokio::time::sleep(backoff.next()).await;
    }
}

/// Runs the plan of the release as its hook would.
pub async fn tear_down(cx: &Context) -> Outcome {
    let options = phases::Options { timeout: cx.plan.teardown.timeout.0, ..Default::default() };
    let report = teardown::run(cx, &options, std::future::pending()).await;
    if report.summary.exit_code == Exit::Done as u8 {
        return Ok(());
    }
    Err(report.into_failure())
}

/// Deletes what Helm created for the hook of `cx`, since it is not going to run that hook again.
async fn remove_hook(cx: &Context, release: &Release) -> Outcome {
    for hook in &release.teardown_hooks {
        let live = cx.cluster.get(&hook.kind(), Some(&hook.namespace), &hook.name).await?;
        if let Some(live) = live.filter(|live| cx.plan.has_labelled(&live.value)) {
            cx.cluster.delete_in_background(&live).await?;
        }
    }
    Ok(())
}

/// `own_plan` is the release's bookend plan, if it has one.
pub async fn run(
    cluster: &Cluster,
    helm: &HelmProgram,
    release: &Release,
    keep: &[Shipped],
    own_plan: Option<&Context>,
) -> Outcome {
    if release.info.is_uninstalled() {
        return Ok(());
    }
    let amendment =
        Amendment { keep, status: Some("uninstalling"), description: words::AMENDED, drop_hooks_with: None };
    amend::add_revision(cluster, release, &amendment).await?;
    let Some(cx) = own_plan else { return helm.uninstall(cluster, release).await };
    tokio::select! {
        outcome = helm.uninstall(cluster, release) => return outcome,
        () = image_is_missing(cx) => cluster.reporter().note(words::IMAGE_NOT_PULLED),
    }
    tear_down(cx).await?;
    remove_hook(cx, release).await?;
    amend::add_revision(cluster, release, &Amendment { drop_hooks_with: Some(names::PLAN_LABEL), ..amendment }).await?;
    helm.uninstall(cluster, release).await
}
