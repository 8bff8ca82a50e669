//! What only a teardown that runs as the chart's Job has to think of.

use std::time::Duration;

use tokio::time::Instant;

use super::installer;
use crate::{
    cluster::{Cluster, ErrorKind, Kind},
    phases::{Context, Options},
    plan::{Plan, known, names::KEPT},
    record::{Record, Store},
    report::Outcome,
    safety::{
        installation::Installation,
        proof::{self, Evidence, Proof, UNINSTALLERS_ANNOTATION},
    },
};

const ENDING: Duration = Duration::from_secs(5);

/// What the teardown's Job may do.
#[derive(Clone, Copy, PartialEq)]
pub enum AllowedWork {
    Teardown,
    /// It may be an uninstall that was not recognised, which must not get past the guards.
    GuardsOnly,
    /// The release was never installed, so there is only what its `prepare` did to take back.
    CallOff {
        has_guards: bool,
    },
    /// The release may be installed again. Helm deletes its objects meanwhile, so the guards hold.
    BeforeReinstall,
    Nothing,
}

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
        // An earlier revision, from before the chart had a plan, may be what is being uninstalled.
        let has_guards = cx.launch.revision.as_deref() != Some("1");
        return Ok(match evidence.weigh() {
            Proof::Uninstall => AllowedWork::CallOff { has_guards },
            _ if has_guards => AllowedWork::GuardsOnly,
            _ => AllowedWork::Nothing,
        });
    }
    let proof = match (evidence.weigh(), &evidence.job) {
        (Proof::ArgoCd, Some(job)) => installer::ask_argo_cd(&cx.cluster, job, installation, rights_due).await?,
        (Proof::Uninstall, Some(job)) => installer::ask_helm_controllers(cx, job, installation).await?,
        (proof, _) => proof,
    };
    let by_hand = format!("To tear down, run: {}", cx.launch.with_plan("", &["teardown"]).command);
    let doubt = |why: String| {
        unreadable.iter().for_each(|error| _ = cx.reporter().warn(error));
        cx.reporter().warn(format!("no uninstall is proven, so nothing is changed: {why}. {by_hand}"));
        if let Some(creator) = evidence.job.as_ref().and_then(proof::creator) {
            let (config_map, word) = (cx.plan.config_map_name(), format!("{UNINSTALLERS_ANNOTATION}={creator}"));
            let vouch = cx.launch.command("", "kubectl", &["annotate", "--overwrite", "configmap", &config_map, &word]);
            cx.reporter().note(format!("if {creator} creates this Job only to uninstall, run: {}", vouch.command));
        }
    };
    // Helm is about to delete the plan's ConfigMap, so no command can count on it.
    let interlude = |why: String| {
        cx.reporter().warn(format!(
            "the release may be installed again, so nothing is torn down: {why}. If it is gone for good, render the \
             chart and give that to `bookend teardown --plan`"
        ));
        AllowedWork::BeforeReinstall
    };
    let under_argo_cd = evidence.job.as_ref().filter(|_| evidence.weigh() == Proof::ArgoCd);
    Ok(match proof {
        // Argo CD deletes a workload only to remove it, so a sidecar can go by what it sees.
        Proof::Unseen(why) if !evidence.is_vouched_for() && under_argo_cd.is_some() => {
            doubt(why);
            AllowedWork::GuardsOnly
        }
        Proof::Unseen(why) if !evidence.is_vouched_for() => interlude(why),
        Proof::Uninstall | Proof::ArgoCd | Proof::Unseen(_) => {
            if let Some(why) = installation.taken_over(cx.launch.release.as_deref()) {
                cx.reporter().warn(format!("the operator goes on, so nothing is torn down: {why}"));
                return Ok(AllowedWork::GuardsOnly);
            }
            if let Some(job) = under_argo_cd {
                installer::await_earlier_hooks(&cx.cluster, job, rights_due).await?;
            }
            AllowedWork::Teardown
        }
        Proof::Unknown(why) => {
            doubt(why);
            AllowedWork::GuardsOnly
        }
        Proof::Stays(why) => interlude(why),
        Proof::NoUninstall(why) => {
            cx.reporter().warn(format!("no uninstall is under way: {why}. {by_hand}"));
            AllowedWork::Nothing
        }
    })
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
) -> Outcome<(Evidence, Vec<String>)> {
    let mut unreadable = Vec::new();
    let mut get = async |resource, name: &str| {
        match cluster.retry(async || store.neighbour(resource, name).await).await {
            Err(error) if error.kind == ErrorKind::Forbidden => unreadable.push(error.to_string()),
            found => return found,
        }
        Ok(None)
    };
    let record = get(known::CONFIG_MAPS, &plan.record_name()).await?;
    let evidence = Evidence {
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
