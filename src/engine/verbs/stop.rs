//! `stop`: the workloads run no pods, and a rollback can start them again.

use futures::{FutureExt, future::LocalBoxFuture};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{Definition, Handler, Input};
use crate::{
    cluster::{self, Cluster, Kind, Object, Patch, Query, by_managers},
    engine::{ActionError, Change, Goal, Task, Verdict, WriteKind, converge, hold},
    kubernetes::{
        managed_fields,
        metadata::{self, OwnerReference},
    },
    plan::{Labels, On, Right, known},
    record::PreviousValue,
    report::{Action, Exit, Failure, Outcome, Problem},
};

/// A DaemonSet has no replicas. It is stopped by asking for a label that no node has.
const STOPPED: &str = "bookend.dev/stopped";

/// A kubelet that is alive kills a pod at the end of its grace period, and says so within this time.
const KUBELET_SILENCE: SignedDuration = SignedDuration::from_secs(20);

const RIGHTS: &[Right] = &[
    Right::selected("get list watch"),
    Right::new("patch", On::Scale),
    Right::new("list watch", On::Beside { resource: known::PODS }),
];
const UNDO_RIGHTS: &[Right] = &[Right::new("get patch", On::Scale), Right::selected("list watch").optional()];

pub struct StopVerb;

impl Handler for StopVerb {
    fn definition(&self) -> Definition {
        Definition {
            resources: &known::WORKLOADS,
            ends_servers: true,
            rights: RIGHTS,
            undo_rights: UNDO_RIGHTS,
            ..Definition::PATCHING
        }
    }

    fn task<'a>(&self, input: Input<'a>, query: Query) -> Task<'a> {
        Task::new(query, Stopped(input))
    }

    fn run<'a>(&self, input: Input<'a>, cluster: &'a Cluster, tasks: &'a [Task<'a>]) -> LocalBoxFuture<'a, Outcome> {
        async move {
            if !converge(cluster, tasks).await?.contains(&true) {
                cluster.reporter().warn("no workload matches, so nothing was stopped");
            }
            let pods = cluster.retry(async || Self.consequences(input, cluster, tasks).await).await?;
            // If a workload were scaled up again meanwhile, its pods would never go.
            tokio::select! {
                biased;
                gone = cluster.settling(converge(cluster, &pods)) => gone.map(drop),
                failure = hold(cluster, tasks) => Err(failure),
            }
        }
        .boxed_local()
    }

    fn consequences<'a>(
        &self,
        _: Input<'a>,
        cluster: &'a Cluster,
        tasks: &'a [Task<'a>],
    ) -> LocalBoxFuture<'a, cluster::Result<Vec<Task<'a>>>> {
        async move {
            let mut all = Vec::new();
            for task in tasks {
                let workloads = cluster.collect(&task.query).await?;
                all.extend(workloads.iter().filter(|it| cluster.spares(Action::Stopped, it).is_none()).map(pods));
            }
            Ok(all)
        }
        .boxed_local()
    }
}

/// What `stop` would replace, or `None` if it is stopped already.
fn running(workload: &Object) -> Option<PreviousValue> {
    let spec = &workload.value["spec"];
    if workload.api.resource == known::DAEMON_SETS {
        return spec["template"]["spec"]["nodeSelector"][STOPPED].is_null().then_some(PreviousValue::Scheduled);
    }
    spec["replicas"].as_i64().filter(|replicas| *replicas > 0).map(PreviousValue::Replicas)
}

fn node_selector(value: Value) -> Patch {
    Patch::Exact(json!({"spec": {"template": {"spec": {"nodeSelector": {STOPPED: value}}}}}))
}

/// The patch that starts `workload` again. `None` where someone has already done so.
pub fn undo(was: &PreviousValue, workload: &Object) -> Option<Patch> {
    running(workload).is_none().then(|| match was {
        PreviousValue::Replicas(replicas) => Patch::Scale(*replicas),
        _ => node_selector(Value::Null),
    })
}

fn is_observed(workload: &Object) -> bool {
    workload.value["status"]["observedGeneration"].as_i64() >= workload.generation()
}

fn assess(workload: &Object) -> Verdict {
    let Some(was) = running(workload) else {
        // Until its controller has seen the change, it may still create pods.
        return if !is_observed(workload) {
            Verdict::Wait { due: None }
        } else if workload.api.resource == known::DAEMON_SETS {
            Verdict::met_once_unowned(workload, Action::Stopped)
        } else {
            Verdict::Met
        };
    };
    let (patch, undone, field) = match was {
        PreviousValue::Scheduled => (node_selector("true".into()), "was started again", "f:template"),
        _ => (Patch::Scale(0), "was scaled up again", "f:replicas"),
    };
    let change = Change::new(Action::Stopped, WriteKind::Patch(patch), "is not stopped").with_detail(was.to_string());
    Verdict::Change(
        change.if_undone(format!("{undone}{}", by_managers(&managed_fields::writers(workload, &["f:spec", field])))),
    )
}

struct Stopped<'a>(Input<'a>);

impl Goal for Stopped<'_> {
    fn assess(&self, workload: &Object, _: Timestamp) -> Verdict {
        assess(workload)
    }

    fn needs_body(&self) -> bool {
        true
    }

    fn obstacle(&self, _: &Object) -> Option<String> {
        Some("its controller has not seen that it is stopped".into())
    }

    fn act<'a>(
        &'a self,
        cluster: &'a Cluster,
        workload: &'a Object,
        change: &'a Change,
    ) -> LocalBoxFuture<'a, Result<(), ActionError>> {
        async move {
            self.0.save(cluster, workload, running(workload)).await?;
            change.send_unowned(cluster, workload).await
        }
        .boxed_local()
    }
}

/// A pod of the workload is ready, if it wants any. One node that is down must not hold it up.
pub struct Started;

impl Goal for Started {
    fn assess(&self, workload: &Object, _: Timestamp) -> Verdict {
        let spec = &workload.value["spec"];
        let status = &workload.value["status"];
        let wants_none = spec["replicas"] == 0 || status["desiredNumberScheduled"] == 0;
        let is_ready = ["readyReplicas", "numberReady"].iter().any(|key| status[key].as_i64() > Some(0));
        if workload.is_deleting() || (is_observed(workload) && (wants_none || is_ready)) {
            Verdict::Met
        } else {
            Verdict::Wait { due: None }
        }
    }

    fn needs_body(&self) -> bool {
        true
    }

    fn obstacle(&self, _: &Object) -> Option<String> {
        Some("was stopped for the upgrade, and has had no ready pod since".into())
    }
}

/// Waits for the pods of `workload`, and not for others that its selector happens to match.
fn pods(workload: &Object) -> Task<'static> {
    let labels = workload.value["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
    let labels = Labels::equal_to(labels.filter_map(|(key, value)| Some((key.as_str(), value.as_str()?))));
    let query = Query { labels, ..Query::all(Kind::known(known::PODS), workload.namespace()).whole() };
    let uid = workload.uid().to_owned();
    let name = workload.name().to_owned();
    let is_deployment = workload.api.resource == known::DEPLOYMENTS;
    // A Deployment names its ReplicaSets after itself, which spares the right to read them.
    let is_owner = move |owner: OwnerReference<'_>| {
        let stem = owner.name.rsplit_once('-').map(|(stem, _)| stem);
        owner.uid == uid || (is_deployment && owner.kind == "ReplicaSet" && stem == Some(&name))
    };
    Task::new(query, Ended).only(move |pod| {
        // No controller deletes a pod that was evicted, and it runs nothing.
        metadata::owners(pod).any(&is_owner) && (pod.is_deleting() || !pod.has_ended())
    })
}

/// The node whose kubelet has yet to say that the deleted `pod` has ended.
fn awaited_node(pod: &Object) -> Option<&str> {
    pod.value["spec"]["nodeName"].as_str().filter(|_| pod.is_deleting() && !pod.has_ended())
}

/// The pod is gone. Only a person can know that it no longer runs on a node that does not answer.
struct Ended;

impl Goal for Ended {
    fn assess(&self, pod: &Object, now: Timestamp) -> Verdict {
        let Some(node) = awaited_node(pod) else { return Verdict::Wait { due: None } };
        match pod.deletion_timestamp().and_then(|kill| kill.checked_add(KUBELET_SILENCE).ok()) {
            Some(due) if due <= now => {
                let lack = format!("is past its grace period, and its node {node} has not ended it");
                Verdict::Change(Change::new(Action::Awaited, WriteKind::Custom, lack))
            }
            due => Verdict::Wait { due },
        }
    }

    fn obstacle(&self, pod: &Object) -> Option<String> {
        awaited_node(pod).map(|node| format!("is still terminating on the node {node}"))
    }

    fn act<'a>(
        &'a self,
        cluster: &'a Cluster,
        pod: &'a Object,
        change: &'a Change,
    ) -> LocalBoxFuture<'a, Result<(), ActionError>> {
        let force =
            ["delete", "pod", pod.name(), "-n", pod.namespace().unwrap_or_default(), "--force", "--grace-period=0"];
        let advice = format!(
            "Bring that node back. If it is down for good, run: {}",
            cluster.commands().spell("kubectl", &force)
        );
        let problem = Problem::about(pod.reference(), &change.lack).advise(advice);
        async { Err(ActionError::Final(Failure::new(Exit::NotDone, problem))) }.boxed_local()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_is_given_up_on_only_if_its_kubelet_stays_silent_past_the_grace_period() {
        let now = "2026-01-01T00:01:00Z".parse().unwrap();
        for (kill, phase, expected) in
            [(50, "Running", "wait until 2026-01-01T00:01:10Z"), (30, "Running", "wait for"), (30, "Failed", "wait")]
        {
            let yaml = format!(
                "{{metadata: {{deletionTimestamp: '2026-01-01T00:00:{kill}Z'}}, spec: {{nodeName: a}}, status: {{phase: {phase}}}}}"
            );
            assert_eq!(Ended.assess(&Object::example("pods", &yaml), now).summary(), expected, "{yaml}");
        }
    }

    #[test]
    fn a_workload_is_stopped_once_its_controller_has_seen_that() {
        let parked = "template: {spec: {nodeSelector: {bookend.dev/stopped: 'true'}}}";
        for (resource, spec, observed, expected) in [
            (known::DEPLOYMENTS, "replicas: 3", 2, "stop replicas: 3"),
            (known::DEPLOYMENTS, "replicas: 0", 1, "wait"),
            (known::DEPLOYMENTS, "replicas: 0", 2, "met"),
            (known::DAEMON_SETS, "template: {}", 2, "stop its node selector"),
            (known::DAEMON_SETS, parked, 2, "met"),
        ] {
            let yaml = format!(
                "{{metadata: {{generation: 2}}, spec: {{{spec}}}, status: {{observedGeneration: {observed}}}}}"
            );
            assert_eq!(assess(&Object::example(resource, &yaml)).summary(), expected, "{yaml}");
        }
    }
}
