//! `bookend uninstall`, on charts that have never heard of bookend and on some that have a plan.

mod conversion;
mod data;
mod purge;
mod states;

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::Value;

use crate::{
    draft::trial::Trial,
    harness::{Outcome, Sandbox, bookend, eventually, get},
};

const CLAIM: &str = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1}}, storageClassName: ''}";
const WIDGETS: &str = "widgets.net.example.com";
const CRDS: &str = "customresourcedefinitions.apiextensions.k8s.io";
/// A container that passes restricted Pod Security, and does nothing.
const SLEEPER: &str = "name: manager, image: 'localhost/busybox:lab', \
    command: [/bin/sh, -c, 'trap exit TERM; /bin/sleep 2147483647 & wait'], \
    securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, runAsNonRoot: true, \
    runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}";

fn uninstall(lab: &Sandbox, release: &str, flags: &str) -> Outcome {
    bookend(&format!("uninstall {release} --namespace {} --helm {} {flags}", lab.id, lab.helm.program()), "")
}

/// Uninstalls `blue` with a shell script in Helm's place, in which `helm` is the real call.
fn uninstall_through(trial: &Trial, script: &str, flags: &str) -> Outcome {
    let (path, real) = (trial.path("wrapped-helm"), trial.lab.helm.program());
    let script = format!(
        "#!/bin/sh\ncase $* in version | *--dry-run) exit ;; esac\nall=$*\nhelm() {{ command {real} $all; }}\n{script}\n"
    );
    // A process of its own writes it, or another test's child could hold it open while it is run.
    fs::write(format!("{path}.txt"), script).unwrap();
    fs::set_permissions(format!("{path}.txt"), fs::Permissions::from_mode(0o755)).unwrap();
    crate::harness::shell(&format!("cp {path}.txt {path}")).ok();
    bookend(&format!("uninstall blue --namespace {} --helm {path} --yes {flags}", trial.lab.id), "")
}

fn widget(trial: &Trial) -> Value {
    get(&trial.fill(WIDGETS), &trial.users, "precious")
}

fn has_crd(trial: &Trial, name: &str) -> bool {
    get(CRDS, "", &trial.fill(name)).is_object()
}

/// Installs the chart, and acts for its operator and for a user.
fn in_use(trial: &Trial) {
    trial.helm("install blue CHART").ok();
    trial.start_operator(&trial.lab.id, "blue-BRAND-operator");
    trial.write_as("kubectl", "net.example.com/v1 Widget USERS/precious | spec: {a: 1}");
    trial.write_as("manager", "net.example.com/v1 Widget USERS/precious finalizers: [net.example.com/cleanup] |");
}

/// Gives the chart's operator a pod, with `more` in its container.
fn give_it_a_pod(trial: &Trial, more: &str) {
    let chart = trial.read("templates/operator.yaml").replace("replicas: 0", "replicas: 1");
    let chart = chart.replace("name: manager, image: none, command: [/manager]", &format!("{SLEEPER}, {more}"));
    let account = "apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: {{ include \"fullname\" . }}}\n---\n";
    trial.chart.write("templates/operator.yaml", &format!("{account}{chart}"));
}

fn await_the_pod(trial: &Trial) {
    eventually("the operator's pod", || {
        trial.lab.list("pods").iter().any(|pod| pod["status"]["containerStatuses"][0]["state"]["running"].is_object())
    });
}

/// Adds a hook that fails at once, since it is invalid.
fn add_failing_hook(trial: &Trial, event: &str) {
    let metadata = format!("metadata: {{name: Invalid, annotations: {{helm.sh/hook: {event}}}}}");
    trial.chart.write("templates/failing.yaml", &format!("apiVersion: v1\nkind: ConfigMap\n{metadata}\n"));
}

/// The metadata that makes `owner` own an object.
fn owned_by(owner: &Value) -> String {
    let (api_version, kind, metadata) = (&owner["apiVersion"], &owner["kind"], &owner["metadata"]);
    let (name, uid) = (&metadata["name"], &metadata["uid"]);
    format!("ownerReferences: [{{apiVersion: {api_version}, kind: {kind}, name: {name}, uid: {uid}}}]")
}

#[track_caller]
fn assert_says(output: &str, expected: &[&str]) {
    for expected in expected {
        assert!(output.contains(expected), "{expected:?} is not in:\n{output}");
    }
}
