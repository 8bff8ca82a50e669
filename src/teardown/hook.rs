//! What only a teardown that runs as the chart's Job has to think of.

use crate::{
    cluster::{ErrorKind, Kind},
    lifecycle::Context,
    plan::known,
    report::Outcome,
};

/// The field managers of tools that apply a rendered chart as it is, hooks and all.
const BLIND_TO_HOOKS: [&str; 3] = ["kubectl", "kustomize-controller", "kapp"];

/// Whether the hook's Job was created as an ordinary object, which happens at install.
pub async fn is_stray(cx: &Context, job: Option<&str>) -> Outcome<bool> {
    let Some(name) = job else { return Ok(false) };
    let job =
        cx.retry(async || cx.cluster.get(&Kind::known(known::JOBS), Some(&cx.plan.namespace), name).await).await?;
    let creators = job.as_ref().map(|job| job.managers_of("/f:spec/f:template")).unwrap_or_default();
    let blind = creators.iter().find(|creator| BLIND_TO_HOOKS.iter().any(|tool| creator.starts_with(tool)));
    if let Some(creator) = blind {
        cx.reporter().warn(format!(
            "no uninstall is under way: this Job was created by {creator}, which does not know Helm hooks. \
             To tear down, run: {}",
            cx.step_with_plan("", &["teardown"]).command
        ));
    }
    Ok(blind.is_some())
}

/// Helm leaves an install Job that failed or still runs. It would outlive the release, and could
/// create defaults behind the teardown's back.
pub async fn end_installs(cx: &Context, jobs: &[String]) {
    for name in jobs {
        let end = async {
            match cx.cluster.get(&Kind::known(known::JOBS), Some(&cx.plan.namespace), name).await? {
                Some(job) => cx.cluster.delete(&job, false).await,
                None => Ok(()),
            }
        };
        if let Some(error) = end.await.err().filter(|error| error.kind != ErrorKind::NotFound) {
            cx.reporter().warn(error.to_string());
        }
    }
}
