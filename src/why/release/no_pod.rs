//! Finds out why a hook's Job has no pod.

use futures::future::join_all;

use crate::{
    cluster::{Kind, Object},
    helm::state::HookState,
    inventory::reader::BestEffortReader,
    plan::{Resource, Scope, known},
    report::words,
    why::{
        admission::{Admission, Write},
        causes::{
            admission,
            admission::Verdict,
            hook_pod::{NoPod, Refusal},
        },
        namespaces::Namespaces,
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
    let (resource, labels) = (&Resource::known(known::PODS), &job.value["spec"]["template"]["metadata"]["labels"]);
    let write = Write { operation: "CREATE", resource, scope: Scope::Namespaced, name: "", labels, namespace_labels };
    let judge = admission.intercepting(&[write]).into_iter().map(async |interception| {
        admission::judge(reader, admission.interceptor(&interception)?, &interception.operations, refusal.as_slice())
            .await
    });
    let verdicts = join_all(judge).await.into_iter().flatten();
    let (down, live): (Vec<_>, Vec<_>) = verdicts.partition(|verdict| matches!(verdict, Verdict::Down(_)));
    let down = down.into_iter().map(Reason::from);
    if let Some(refusal) = refusal {
        return [Reason::NoPod(NoPod::reported(job.reference(), refusal))].into_iter().chain(down).collect();
    }

    let level =
        namespace_labels.and_then(|labels| labels[POD_SECURITY_LABEL].as_str()).filter(|it| *it != "privileged");
    let quotas = reader.gather("resourcequotas", Some(namespace), |quota| [quota.name().to_owned()]).await;
    let quotas = quotas.filter(|names| !names.is_empty());
    let suspects = [
        (
            Refusal::ServiceAccount,
            missing_account(reader, job, hooks).await.map(|it| format!("the ServiceAccount {it} does not exist")),
        ),
        (Refusal::Quota, quotas.map(|names| format!("the namespace has the quota {}", words::few(names)))),
        (Refusal::PodSecurity, level.map(|level| format!("the namespace enforces {level} Pod Security"))),
    ];
    let suspects =
        suspects.into_iter().filter_map(|(refusal, says)| Some(NoPod::inferred(job.reference(), refusal, says?)));
    down.chain(suspects.map(Reason::NoPod)).chain(live.into_iter().map(Reason::from)).collect()
}

/// A ServiceAccount that is a hook itself is left out, since Helm deletes it after a failure.
async fn missing_account<'a>(reader: &BestEffortReader, job: &'a Object, hooks: &[HookState]) -> Option<&'a str> {
    let name = job.value["spec"]["template"]["spec"]["serviceAccountName"].as_str().unwrap_or("default");
    let found = reader.seen(reader.cluster.get(&Kind::known("serviceaccounts"), job.namespace(), name).await)?;
    (found.is_none() && !hooks.iter().any(|hook| hook.kind == "ServiceAccount" && hook.name == name)).then_some(name)
}
