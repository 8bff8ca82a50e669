//! Stops a pod, and reads how its sidecar ended.

use serde_json::{Value, json};

use crate::harness::{Sandbox, eventually, eventually_eq, items, name};

/// Waits until the pods with a sidecar are exactly `count` ready ones, and returns their names.
#[track_caller]
pub fn ready_pods(lab: &Sandbox, count: usize) -> Vec<String> {
    let mut pods = Vec::new();
    eventually_eq("the pods' readiness", vec![true; count], || {
        pods = lab.list("pods");
        pods.retain(|pod| pod["spec"]["initContainers"][0]["name"] == "bookend");
        pods.iter().map(is_ready).collect::<Vec<_>>()
    });
    pods.iter().map(|pod| name(pod).to_owned()).collect()
}

fn is_ready(pod: &Value) -> bool {
    let mut conditions = items(&pod["status"]["conditions"]).iter();
    pod["metadata"]["deletionTimestamp"].is_null()
        && conditions.any(|it| it["type"] == "Ready" && it["status"] == "True")
}

/// How a sidecar's container ended.
#[must_use = "check it with `ok` or `exited`"]
pub struct Ending(Value);

impl Ending {
    /// The termination message of a sidecar that exited with `code`.
    ///
    /// The sidecar is PID 1 of its container, which gets no signal that it does not handle. So any
    /// code but 137 shows that it took SIGTERM and ended within the grace period.
    #[track_caller]
    pub fn exited(self, code: u8) -> String {
        assert_eq!(self.0["exitCode"], code, "{:#}", self.0);
        self.0["message"].as_str().expect("there is no termination message").to_owned()
    }

    #[track_caller]
    pub fn ok(self) -> String {
        self.exited(0)
    }
}

/// Runs `trigger`, which must stop `pod`, whose sidecar must have run without a break until then.
#[track_caller]
pub fn stop(lab: &Sandbox, pod: &str, trigger: impl FnOnce()) -> Ending {
    // The finalizer keeps the pod's last status readable. It does not delay the containers.
    let hold = |finalizers: Value| {
        let patch = json!({"metadata": {"finalizers": finalizers}});
        lab.kubectl(&format!("patch pod {pod} --type merge --patch '{patch}'")).ok()
    };
    hold(json!(["tests.test/hold"]));
    trigger();
    let mut last = Value::Null;
    eventually("the sidecar's end", || {
        last = lab.get("pods", pod);
        last["status"]["initContainerStatuses"][0]["state"]["terminated"].is_object()
    });
    hold(Value::Null);

    let sidecar = &last["status"]["initContainerStatuses"][0];
    let was_told = last["metadata"]["deletionTimestamp"].is_string() && sidecar["restartCount"] == 0;
    assert!(was_told, "it exited before it was told to: {sidecar:#}");
    Ending(sidecar["state"]["terminated"].clone())
}

/// [`stop`], with a kubectl command as the trigger.
#[track_caller]
pub fn stop_by(lab: &Sandbox, pod: &str, kubectl: &str) -> Ending {
    stop(lab, pod, || drop(lab.kubectl(kubectl).ok()))
}
