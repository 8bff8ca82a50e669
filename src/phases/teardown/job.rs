//! What only a teardown that runs as the chart's Job has to think of.

use std::time::Duration;

use tokio::time::Instant;

use super::{
    allowed::{self, AllowedWork, JobCircumstances, TeardownObjection},
    installer,
};
use crate::{
    cluster::{Cluster, ErrorKind, Kind},
    phases::{Context, Options},
    plan::{Plan, known, names::KEPT},
    record::{Record, Store},
    report::Outcome,
    safety::{
        installation::Installation,
        proof::{self, JobEvidence, Proof, UNINSTALLERS_ANNOTATION},
    },
};

const ENDING: Duration = Duration::from_secs(5);

/// Finds out who started the Job `name`, and says so unless that was an uninstall.
pub async fn allowed_work(
    cx: &Context,
    name: &str,
    options: &Options,
    installation: &Installation,
    rights_due: Instant,
) -> Outcome<AllowedWork> {
    let (evidence, unreadable) = gather(&cx.cluster, &cx.store, &cx.plan, name, options.install_jobs.first()).await?;
    if options.after_prepare.is_some() && evidence.plan.is_none() && installation.account.is_none() {
        cx.reporter().warn(
            "this plan was never installed, so nothing is torn down. If it was, render the chart and give \
             that to `bookend teardown --plan`. If a guard refuses now, uninstall with --no-hooks",
        );
        return Ok(allowed::without_installation(&evidence.weigh(), cx.launch.revision.as_deref()));
    }
    let proof = match (evidence.weigh(), &evidence.job) {
        (Proof::ArgoCd, Some(job)) => installer::ask_argo_cd(&cx.cluster, job, installation, rights_due).await?,
        (Proof::Uninstall, Some(job)) => installer::ask_helm_controllers(cx, job, installation).await?,
        (proof, _) => proof,
    };
    let argo_cds_job = evidence.job.as_ref().filter(|_| evidence.weigh() == Proof::ArgoCd);
    let circumstances = JobCircumstances {
        is_vouched_for: evidence.is_vouched_for(),
        is_under_argo_cd: argo_cds_job.is_some(),
        taken_over: installation.taken_over(cx.launch.release.as_deref()),
    };
    if let Some(objection) = allowed::objection(proof, circumstances) {
        explain(cx, &objection, &evidence, &unreadable);
        return Ok(objection.allows());
    }
    if let Some(job) = argo_cds_job {
        installer::await_earlier_hooks(&cx.cluster, job, rights_due).await?;
    }
    Ok(AllowedWork::Teardown)
}

/// Says why nothing is torn down, and how to do it regardless.
fn explain(cx: &Context, objection: &TeardownObjection, evidence: &JobEvidence, unreadable: &[String]) {
    let reporter = cx.reporter();
    let by_hand = format!("To tear down, run: {}", cx.launch.with_plan("", &["teardown"]).command);
    match objection {
        TeardownObjection::Unproven(why) => {
            reporter.warn_of_each(unreadable);
            reporter.warn(format!("no uninstall is proven, so nothing is changed: {why}. {by_hand}"));
            if let Some(creator) = evidence.job.as_ref().and_then(proof::creator) {
                let config_map = cx.plan.config_map_name();
                let annotation = format!("{UNINSTALLERS_ANNOTATION}={creator}");
                let vouch = cx.launch.command(
                    "",
                    "kubectl",
                    &["annotate", "--overwrite", "configmap", &config_map, &annotation],
                );
                reporter.note(format!("if {creator} creates this Job only to uninstall, run: {}", vouch.command));
            }
        }
        // Helm is about to delete the plan's ConfigMap, so no command can count on it.
        TeardownObjection::MayBeReinstalled(why) => {
            reporter.warn(format!(
                "the release may be installed again, so nothing is torn down: {why}. If it is gone for good, render the \
                 chart and give that to `bookend teardown --plan`"
            ));
        }
        TeardownObjection::TakenOver(why) => {
            reporter.warn(format!("the operator goes on, so nothing is torn down: {why}"));
        }
        TeardownObjection::NoUninstall(why) => {
            reporter.warn(format!("no uninstall is under way: {why}. {by_hand}"));
        }
    }
}

/// Tells a sidecar that the deletion of the release's workloads is not the end.
pub async fn announce_return(cx: &Context, installation: &Installation) -> Outcome {
    let note = |record: &mut Record| {
        for workload in installation.own_workloads() {
            record.note_superseded(workload.uid());
        }
    };
    Ok(cx.cluster.retry(async || cx.store.try_update(note).await).await.map(drop)?)
}

/// The evidence, and the reads of it that were forbidden.
async fn gather(
    cluster: &Cluster,
    store: &Store,
    plan: &Plan,
    job: &str,
    install_job: Option<&String>,
) -> Outcome<(JobEvidence, Vec<String>)> {
    let mut unreadable = Vec::new();
    let mut get = async |resource, name: &str| {
        match cluster.retry(async || store.neighbour(resource, name).await).await {
            Err(error) if error.kind == ErrorKind::Forbidden => unreadable.push(error.to_string()),
            found => return found,
        }
        Ok(None)
    };
    let record = get(known::CONFIG_MAPS, &plan.record_name()).await?;
    let evidence = JobEvidence {
        job: get(known::JOBS, job).await?,
        install_job: match install_job {
            Some(name) => get(known::JOBS, name).await?,
            None => None,
        },
        plan: get(known::CONFIG_MAPS, &plan.config_map_name()).await?,
        witness: get(known::CONFIG_MAPS, &plan.witness_name()).await?,
        witness_uid: record.as_ref().and_then(|record| Record::of(record).ok()?.witness),
        record,
    };
    Ok((evidence, unreadable))
}

/// Helm leaves an install Job that failed or still runs. It would outlive the release, and could
/// create defaults behind the teardown's back.
pub async fn end_installs(cluster: &Cluster, plan: &Plan, jobs: &[String]) -> Outcome {
    for name in jobs {
        delete_own(cluster, plan, known::JOBS, Some(&plan.namespace), name).await;
    }
    Ok(())
}

/// Deletes what `sidecar.keepAccess` has kept. A sidecar that is dead or killed cannot do so itself.
pub async fn end_kept_access(cluster: &Cluster, plan: &Plan) {
    delete_own(cluster, plan, known::CLUSTER_ROLES, None, &plan.role_name(KEPT)).await;
}

/// Deletes an object if it has the plan's labels, and only warns if that fails.
async fn delete_own(cluster: &Cluster, plan: &Plan, resource: &str, namespace: Option<&str>, name: &str) {
    let end = async || match cluster.get(&Kind::known(resource), namespace, name).await? {
        Some(object) if plan.has_labelled(&object.value) && !object.is_kept() => cluster.delete(&object).await,
        _ => Ok(()),
    };
    if let Some(error) = cluster.within(ENDING).retry(end).await.err().filter(|error| error.kind != ErrorKind::NotFound)
    {
        cluster.reporter().warn(error.to_string());
    }
}
