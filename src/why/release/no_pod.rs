//! Finds out why a hook's Job has no pod.

use crate::{
    cluster::{Kind, Object},
    helm::state::HookState,
    inventory::reader::BestEffortReader,
    kubernetes::{
        admission::{Operation, Request},
        workload::{self, Workload},
    },
    plan::{Resource, Scope, known},
    why::{
        causes::hook_pod::{NoPod, Suspect},
        probes::{admission::Admission, namespaces::Namespaces},
        tree::Reason,
    },
};

const POD_SECURITY_LABEL: &str = "pod-security.kubernetes.io/enforce";

/// `refusal` is the error that the Job controller last reported, if its Event has not expired.
pub async fn causes(
    reader: &BestEffortReader,
    job: &Object,
    refusal: Option<&str>,
    hooks: &[HookState],
) -> Vec<Reason> {
    let namespace = job.namespace().unwrap_or_default();
    let (namespaces, admission) = tokio::join!(Namespaces::read(reader, Some(namespace)), Admission::read(reader));
    let namespace_labels = namespaces.labels(namespace);
    let request = Request {
        operation: Operation::Create,
        resource: &Resource::known(known::PODS),
        scope: Scope::Namespaced,
        name: "",
        labels: &workload::pod_labels(job),
        namespace_labels,
    };
    let interceptors = admission.causes(reader, &admission.intercepting(&[request]), refusal.as_slice()).await;
    let (down, live): (Vec<_>, Vec<_>) =
        interceptors.into_iter().partition(|reason| matches!(reason, Reason::AdmissionWebhook(_)));
    if let Some(refusal) = refusal {
        return [Reason::NoPod(NoPod::reported(job.reference(), refusal))].into_iter().chain(down).collect();
    }

    let mut suspects = Vec::new();
    if let Some(name) = missing_account(reader, job, hooks).await {
        suspects.push(Suspect::MissingAccount(name));
    }
    if let Some(names) = reader.gather("resourcequotas", Some(namespace), |quota| [quota.name().to_owned()]).await
        && !names.is_empty()
    {
        suspects.push(Suspect::Quotas(names));
    }
    if let Some(level) = namespace_labels.and_then(|labels| labels.get(POD_SECURITY_LABEL))
        && level != "privileged"
    {
        suspects.push(Suspect::PodSecurityLevel(level.clone()));
    }
    let suspects = suspects.into_iter().map(|suspect| Reason::NoPod(NoPod::inferred(job.reference(), suspect)));
    down.into_iter().chain(suspects).chain(live).collect()
}

/// A ServiceAccount that is a hook itself is left out, since Helm deletes it after a failure.
async fn missing_account(reader: &BestEffortReader, job: &Object, hooks: &[HookState]) -> Option<String> {
    let name = Workload::of(job).account.name;
    let found = reader.seen(reader.cluster.get(&Kind::known("serviceaccounts"), job.namespace(), &name).await)?;
    let is_hook = hooks.iter().any(|hook| hook.kind == "ServiceAccount" && hook.name == name);
    (found.is_none() && !is_hook).then_some(name)
}
