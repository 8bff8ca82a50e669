//! Finds the hook that a release stopped at, and follows it to its pod.

use super::{
    events::{Attempt, Events},
    no_pod,
};
use crate::{
    cluster::{Kind, Object},
    helm::{
        release::Release,
        state::{HookState, Info},
        ways::{Way, split_report},
    },
    inventory::reader::BestEffortReader,
    kubernetes::{conditions, job, pod::Phase, workload::Workload},
    plan::{Resource, known, names},
    report::{ObjectRef, truncate},
    why::{
        causes::{
            hook_pod::{HookPod, NoPod},
            pod_status::PodState,
            release::{HookFailure, HookProgress, StalledHook},
        },
        probes::pods,
        tree::{Node, Reason},
    },
};

const LOG_LINES: usize = 10;
const LINE_BYTES: usize = 300;

/// Returns the hook that the last operation stopped at, and the Helm event that it ran for.
pub fn holding<'a>(info: &Info, hooks: &'a [HookState]) -> Option<(&'a HookState, String)> {
    // A failed operation does not record which it was, other than in the words of its error.
    let operation = match info.status.as_str() {
        "uninstalling" => "delete",
        "failed" if info.description.starts_with("Upgrade") => "upgrade",
        "failed" if info.description.starts_with("Rollback") => "rollback",
        "failed" => "",
        status => status.strip_prefix("pending-")?,
    };
    let began = info.began();
    let event = |hook: &'a HookState| {
        let mut events = hook.events.iter().flatten().filter(|event| *event != "test");
        events.find(|event| event.ends_with(operation)).map(|event| (hook, event.clone()))
    };
    // Hooks run one at a time. A rollback copies the record of runs from the revision that it returns to.
    let run = hooks.iter().filter(|hook| hook.last_run.started_at.is_some() && hook.last_run.started_at >= began);
    run.filter_map(event)
        .max_by_key(|(hook, _)| hook.last_run.started_at)
        .filter(|(hook, _)| hook.last_run.phase != "Succeeded")
}

/// Explains a hook. Where it is bookend's own, its report has ways forward too.
pub async fn explain(
    reader: &BestEffortReader,
    release: &Release,
    hook: &HookState,
    phase: String,
) -> (Node, Vec<Way>) {
    let shipped = release.objects.keys().find(|it| it.kind == hook.kind && it.name == hook.name);
    let namespace = shipped.map_or(&release.namespace, |shipped| &shipped.namespace);
    let node = |state, failure, causes: Vec<Reason>| {
        let hook = StalledHook {
            kind: hook.kind.clone(),
            name: hook.name.clone(),
            namespace: namespace.clone(),
            phase,
            state,
            failure,
        };
        Node { reason: Reason::Hook(hook), children: causes.into_iter().map(Node::leaf).collect() }
    };
    // Helm waits only for Jobs and Pods. A hook of any other kind fails only if it cannot be created.
    let resource = match hook.kind.as_str() {
        "Job" => known::JOBS,
        "Pod" => known::PODS,
        _ => return (node(HookProgress::Failed, Some(HookFailure::NotCreated), Vec::new()), Vec::new()),
    };
    let Some(found) = reader.seen(reader.cluster.get(&Kind::known(resource), Some(namespace), &hook.name).await) else {
        return (node(HookProgress::Unfinished, None, Vec::new()), Vec::new());
    };
    let (state, failure) = found.as_ref().map_or((HookProgress::Absent, None), progress_of);
    if matches!(state, HookProgress::Succeeded | HookProgress::Suspended) {
        return (node(state, failure, Vec::new()), Vec::new());
    }

    let events = Events::read(reader, namespace, &hook.name).await;
    let pods = match &found {
        Some(job) if resource == known::JOBS => pods_of(reader, job).await,
        pod => Some(pod.iter().cloned().collect()),
    };
    // While a Job retries, the pod that failed says the most.
    let order = |pod: &&Object| (pods::status(pod).state == PodState::Failed, pod.created());
    if let Some(pod) = pods.iter().flatten().max_by_key(order) {
        let (cause, ways) = explain_pod(reader, pod, &events).await;
        return (node(state, failure, vec![Reason::HookPod(cause)]), ways);
    }
    let reference = |resource, name: &str| ObjectRef {
        resource: Resource::known(resource),
        namespace: Some(namespace.clone()),
        name: name.into(),
    };
    let deleted_pod = |name: &str| {
        let pod = reference(known::PODS, name);
        let status = events.last_status(name)?;
        Some(Reason::HookPod(HookPod { pod, status, deleted: true, output: Vec::new() }))
    };
    let causes = match (&found, events.last_attempt(&hook.name, found.as_ref().map(Object::uid))) {
        (Some(job), Some(Attempt::Refused(refusal))) => {
            no_pod::causes(reader, job, Some(refusal), &release.hooks).await
        }
        // Pods that could not be listed are not known to be missing.
        _ if pods.is_none() => Vec::new(),
        (_, Some(Attempt::Created(pod))) => deleted_pod(pod).into_iter().collect(),
        (Some(job), None) if job::failed_pods(job) == 0 => no_pod::causes(reader, job, None, &release.hooks).await,
        (Some(_), None) => Vec::new(),
        (None, Some(Attempt::Refused(refusal))) => {
            vec![Reason::NoPod(NoPod::reported(reference(resource, &hook.name), refusal))]
        }
        (None, None) => deleted_pod(&hook.name).into_iter().collect(),
    };
    (node(state, failure, causes), Vec::new())
}

/// Takes a Job or a Pod, and returns its progress and the reason that a Job gives for failing.
fn progress_of(hook: &Object) -> (HookProgress, Option<HookFailure>) {
    let condition = |name| conditions::find(hook, name).filter(|condition| condition.is_true());
    let failure = condition("Failed").or(condition("FailureTarget"));
    let phase = Phase::of(hook);
    let progress = if failure.is_some() || phase == Phase::Failed {
        HookProgress::Failed
    } else if condition("Complete").is_some() || phase == Phase::Succeeded {
        HookProgress::Succeeded
    } else if job::is_suspended(hook) {
        HookProgress::Suspended
    } else {
        HookProgress::Unfinished
    };
    (progress, failure.map(|condition| HookFailure::Job(condition.reason.to_owned())))
}

/// Returns `None` where they could not be listed. A pod that the Job is deleting reports only that it was killed.
async fn pods_of(reader: &BestEffortReader, job: &Object) -> Option<Vec<Object>> {
    let not_deleting = |pod: Object| (!pod.is_deleting()).then_some(pod);
    pods::selected(reader, job.namespace(), &Workload::of(job).selector, not_deleting).await
}

async fn explain_pod(reader: &BestEffortReader, pod: &Object, events: &Events) -> (HookPod, Vec<Way>) {
    let mut status = pods::status(pod);
    // A volume that cannot be mounted shows only in Events.
    if status.state == PodState::Starting {
        status = events.last_status(pod.name()).filter(|it| it.state == PodState::CannotStart).unwrap_or(status);
    }
    let (output, ways) = match (&status.container, status.state) {
        _ if pod.label(names::PLAN_LABEL).is_some() && !status.termination_message.is_empty() => {
            split_report(&status.termination_message)
        }
        (Some(container), PodState::Running | PodState::Failed) => {
            let log = reader.seen(reader.cluster.log_tail(pod, container, LOG_LINES).await);
            let log = log.filter(|log| !log.is_empty()).unwrap_or(status.termination_message.clone());
            (log.lines().take(LOG_LINES).map(|line| truncate(line, LINE_BYTES).to_owned()).collect(), Vec::new())
        }
        _ => (Vec::new(), Vec::new()),
    };
    (HookPod { pod: pod.reference(), status, deleted: false, output }, ways)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Takes each hook as its event, the year in which it last ran, and its phase. The operation began in 2020.
    fn holder(status: &str, hooks: &[(&str, u32, &str)]) -> Option<String> {
        let time = |year| format!("{year}-01-01T00:00:00Z");
        let info =
            serde_json::from_value(json!({"status": status, "last_deployed": time(2020), "deleted": time(2020)}));
        let hook = |(event, year, phase): &(&str, u32, &str)| {
            serde_json::from_value(json!({"events": [event], "last_run": {"started_at": time(*year), "phase": phase}}))
                .unwrap()
        };
        holding(&info.unwrap(), &hooks.iter().map(hook).collect::<Vec<_>>()).map(|(_, event)| event)
    }

    #[test]
    fn only_the_last_hook_of_the_present_operation_can_hold_it() {
        let (failed, running) = (("post-install", 2021, "Failed"), ("pre-delete", 2022, "Running"));
        assert_eq!(holder("uninstalling", &[failed, running]).unwrap(), "pre-delete");
        assert_eq!(holder("uninstalling", &[failed, ("pre-delete", 2022, "Succeeded")]), None);
        assert_eq!(holder("failed", &[failed, ("test", 2023, "Failed")]).unwrap(), "post-install");
        assert_eq!(holder("pending-rollback", &[("pre-rollback", 2019, "Failed")]), None);
        assert_eq!(holder("deployed", &[failed]), None);
    }
}
