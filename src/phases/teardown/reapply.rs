//! Lets manifests that are applied again, after a teardown by hand, run the install again.
//!
//! A Job runs once, and applying it a second time changes nothing. So the teardown puts a suspended
//! copy in its place, which the next apply resumes: the chart renders `suspend: false`. Only deleting
//! the Job would do as much, but `kubectl delete --filename` would then fail for not finding it.

use serde_json::{Value, json};

use crate::{
    cluster::{self, Cluster, ErrorKind, Kind, Object, Patch, Query},
    phases::Context,
    plan::{Labels, known, names},
    report::Outcome,
    safety::proof,
};

/// On the plan's ConfigMap: the install Jobs that were rendered with it, with commas between.
const RENDERED_ANNOTATION: &str = "bookend.dev/install-jobs";
/// The API server writes these into a Job's pod template, and refuses a copy that has the old ones.
const GENERATED_LABELS: [&str; 2] = ["controller-uid", "batch.kubernetes.io/controller-uid"];

#[derive(Debug, PartialEq)]
enum JobChange {
    Leave,
    Suspend,
    /// Earlier manifests had it, so nothing else would ever delete it.
    Delete,
}

fn change_for(job: &Object, plan: &Object) -> JobChange {
    let is_install = job.value["spec"]["template"]["spec"]["containers"][0]["args"][0] == "install";
    // A tool that runs hooks makes its own anew.
    let is_run_as_hook = job.annotation(names::HELM_HOOK).is_some() && proof::blind_creator(job, Some(plan)).is_none();
    if !is_install || is_run_as_hook || job.is_kept() || job.is_deleting() {
        return JobChange::Leave;
    }
    match plan.annotation(RENDERED_ANNOTATION).map(|list| list.split(',').any(|name| name == job.name())) {
        Some(true) if job.value["spec"]["suspend"] == true => JobChange::Leave,
        Some(true) => JobChange::Suspend,
        Some(false) => JobChange::Delete,
        // Nothing shows that its manifests have dropped it, or that they would resume a copy.
        None => JobChange::Leave,
    }
}

fn suspended_copy(job: &Object) -> Value {
    let mut spec = job.value["spec"].clone();
    let labels: Value = GENERATED_LABELS.into_iter().map(|key| (key, Value::Null)).collect();
    json_patch::merge(
        &mut spec,
        &json!({"suspend": true, "selector": null, "template": {"metadata": {"labels": labels}}}),
    );
    let kept = ["name", "namespace", "labels", "annotations", "ownerReferences", "finalizers"];
    let metadata: Value = kept.into_iter().filter_map(|key| Some((key, job.metadata().get(key)?.clone()))).collect();
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec})
}

async fn suspend(cluster: &Cluster, job: &Object) -> cluster::Result<()> {
    cluster.delete_in_background(job).await?;
    let copy = cluster.create(&job.api, suspended_copy(job)).await?;
    // The fields go back to the installer, whose server-side apply would otherwise conflict.
    let owners = json!({"metadata": {"managedFields": job.metadata()["managedFields"]}});
    cluster.patch(&copy, "hand back", Patch::Merge(owners)).await
}

/// What fails here keeps no teardown from its work.
pub async fn prepare(cx: &Context, config_map: &Object) -> Outcome {
    let Context { cluster, plan, launch, .. } = cx;
    let labels = Labels::equal_to(plan.labels());
    let query = Query { labels, ..Query::all(Kind::known(known::JOBS), Some(&plan.namespace)).whole() };
    let jobs = match cluster.collect(&query).await {
        Ok(jobs) => jobs,
        Err(_) if config_map.annotation(names::HELM_RELEASE_ANNOTATION).is_some() => Vec::new(),
        Err(error) => {
            cluster.reporter().warn(format!("{error}. Delete the install Job before you apply the manifests again"));
            Vec::new()
        }
    };
    for job in &jobs {
        let outcome = match change_for(job, config_map) {
            JobChange::Leave => Ok(()),
            JobChange::Suspend => suspend(cluster, job).await,
            JobChange::Delete => cluster.delete_in_background(job).await,
        };
        if let Some(error) = outcome.err().filter(|error| error.kind != ErrorKind::NotFound) {
            let delete = launch.command("", "kubectl", &["delete", "job", job.name(), "--ignore-not-found"]);
            cluster.reporter().warn(format!("{error}. Before you apply the manifests again, run: {}", delete.command));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_install_job_that_was_applied_as_an_ordinary_object_is_touched() {
        let (hook, listed) = ("helm.sh/hook: post-install", "bookend.dev/install-jobs: 'a,j'");
        for (command, creator, on_job, on_plan, expected) in [
            ("install", "kubectl", "", listed, JobChange::Suspend),
            ("install", "kubectl", hook, listed, JobChange::Suspend),
            ("install", "helm", hook, listed, JobChange::Leave),
            ("install", "argocd-controller", hook, listed, JobChange::Leave),
            ("teardown", "kubectl", "", listed, JobChange::Leave),
            ("install", "kubectl", "bookend.dev/keep: 'true'", listed, JobChange::Leave),
            ("install", "kubectl", "", "bookend.dev/install-jobs: a", JobChange::Delete),
            ("install", "kubectl", "", "", JobChange::Leave),
        ] {
            let fields = "{'f:spec': {'f:template': {'f:spec': {'f:containers': {}}}}}";
            let job = format!(
                "{{metadata: {{name: j, annotations: {{{on_job}}}, managedFields: [{{manager: {creator}, fieldsV1: {fields}}}]}},
                  spec: {{template: {{spec: {{containers: [{{args: [{command}]}}]}}}}}}}}"
            );
            let plan = Object::example("configmaps", &format!("metadata: {{annotations: {{{on_plan}}}}}"));
            assert_eq!(change_for(&Object::example("jobs.batch", &job), &plan), expected, "{job} with {on_plan}");
        }
    }

    #[test]
    fn a_suspended_copy_has_nothing_that_the_api_server_generated() {
        let job = Object::example(
            known::JOBS,
            "{metadata: {name: j, uid: u, resourceVersion: '7', labels: {a: b}}, status: {succeeded: 1},
              spec: {selector: {}, template: {metadata: {labels: {a: b, batch.kubernetes.io/controller-uid: u}}}}}",
        );
        let copy = suspended_copy(&job);
        assert_eq!(copy["metadata"], json!({"name": "j", "labels": {"a": "b"}}));
        assert_eq!(copy["spec"], json!({"suspend": true, "template": {"metadata": {"labels": {"a": "b"}}}}));
    }
}
