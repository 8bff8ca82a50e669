//! What the sidecar says on its way out, and what it does when it cannot do its job.

use std::net::TcpListener;

use serde_json::json;

use super::{
    host::{ALL, Host, NONE},
    pods::{stop, stop_by},
};
use crate::harness::{eventually, eventually_eq, shell};

const DELETE: &str = "delete deployment op";

/// A sidecar that waited out these deadlines would outlast the harness's patience.
fn patient_host() -> Host {
    Host::install("Deployment", "{timeout: 500s}", "--set grace=600")
}

/// The pod's log is about to go, so the termination message has to be in an Event too.
#[track_caller]
fn assert_event(host: &Host, kind: &str, message: &str) {
    let events = host.lab.list("events");
    let headline = message.lines().next().unwrap();
    let found =
        events.iter().any(|it| it["type"] == kind && it["message"].as_str().is_some_and(|it| it.contains(headline)));
    assert!(found, "no {kind} Event says {headline:?}");
}

/// Runs the command that `message` gives, as an administrator would.
#[track_caller]
fn finish_as_told(host: &Host, message: &str) {
    assert_eq!(host.held(), ALL);
    let command = message.lines().find(|line| line.contains("bookend teardown"));
    shell(command.unwrap_or_else(|| panic!("no command in:\n{message}"))).ok();
    assert_eq!(host.held(), NONE);
}

fn revoke(host: &Host, bindings: &str, ability: &str) {
    let lab = &host.lab;
    lab.kubectl(&format!(
        "delete {bindings} --selector bookend.dev/plan-namespace={},app.kubernetes.io/component=sidecar",
        lab.id
    ))
    .ok();
    let ask = format!("auth can-i {ability} --as system:serviceaccount:{}:op", lab.id);
    eventually("the revocation", || lab.kubectl(&ask).stdout.starts_with("no"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn the_outcome_is_in_the_termination_message_and_an_event() {
    let host = Host::install("Deployment", "{when: auto}", "");
    let message = stop_by(&host.lab, &host.pod(), DELETE).ok();
    assert_eq!(host.held(), NONE);
    assert!(message.contains("3 released"), "{message}");
    assert_event(&host, "Normal", &message);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn it_carries_on_past_an_object_that_hangs_and_ends_within_the_grace_period() {
    let host = Host::install("Deployment", "{timeout: 500s}", "--set grace=15");
    let lab = &host.lab;
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    silent.set_nonblocking(true).unwrap();
    let webhook = json!({
        "name": "silent.acme.io",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 30,
        "clientConfig": {"url": format!("https://{}", silent.local_addr().unwrap())},
        "objectSelector": {"matchLabels": {"acme.io/user": "account"}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["serviceaccounts"], "operations": ["UPDATE"]}],
    });
    lab.apply(&format!(
        "apiVersion: admissionregistration.k8s.io/v1\nkind: ValidatingWebhookConfiguration\n\
         metadata: {{name: acme.io}}\nwebhooks: [{webhook}]"
    ));
    let probe =
        format!("label serviceaccount account a=b --dry-run=server --request-timeout 1s --namespace {}", host.east);
    eventually("a call to the webhook", || lab.kubectl(&probe).code != Some(0) && silent.accept().is_ok());

    let message = stop_by(lab, &host.pod(), DELETE).exited(1);
    assert_eq!(host.held(), ["account"], "{message}");
    for part in ["serviceaccounts/account", &host.east, "bookend teardown"] {
        assert!(message.contains(part), "{part} is not in:\n{message}");
    }
    assert_event(&host, "Warning", &message);
    lab.kubectl("delete validatingwebhookconfiguration acme.io").ok();
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn without_its_cluster_role_it_exits_promptly_and_says_what_is_left() {
    let host = patient_host();
    let pod = host.pod();
    revoke(&host, "clusterrolebindings", "list configmaps --all-namespaces");

    // The read of its plan went with that role, and without it a rename could not be told.
    let grant = format!("--role plan --serviceaccount {}:op", host.lab.id);
    host.lab.kubectl("create role plan --verb get --resource configmaps --resource-name op-host-bookend-plan").ok();
    host.lab.kubectl(&format!("create rolebinding plan {grant}")).ok();

    let message = stop_by(&host.lab, &pod, DELETE).exited(4);
    assert!(message.contains("configmaps") && message.contains("serviceaccounts"), "{message}");
    assert_event(&host, "Warning", &message);
    finish_as_told(&host, &message);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn without_its_token_it_exits_promptly_and_gives_the_command_that_finishes_the_job() {
    let host = patient_host();
    let (lab, pod) = (&host.lab, host.pod());
    // The API server remembers a good token for a while. It forgets this one no sooner than the sidecar's.
    let token = lab.kubectl("create token op").output();
    let call = || lab.kubectl(&format!("get --raw /version --token {token}"));
    call().ok();
    lab.kubectl("delete serviceaccount op").ok();
    eventually("the token's end", || call().stderr.contains("must be logged in"));

    finish_as_told(&host, &stop_by(lab, &pod, DELETE).ok());
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn with_no_rbac_and_no_release_left_it_exits_promptly_and_its_command_still_works() {
    let host = patient_host();
    let (lab, pod) = (&host.lab, host.pod());
    // Helm takes the RBAC at the same moment as the Deployment. This settles that race the usual way.
    revoke(&host, "clusterrolebindings,rolebindings", "get pods");

    let message = stop(lab, &pod, || drop(lab.helm("uninstall op --no-hooks").ok())).ok();
    assert!(lab.get("configmaps", "op-host-bookend-plan").is_null());
    finish_as_told(&host, &message);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn neither_missing_rbac_nor_a_bad_plan_takes_the_operators_pod_down() {
    let host = Host::install("Deployment", "{when: auto}", "--no-hooks --set bookend.rbac.create=false");
    let lab = &host.lab;
    let await_complaint = |pod: &str, about: &str| {
        eventually_eq("the complaint", about, || {
            let log = lab.kubectl(&format!("logs {pod} --container bookend")).ok();
            if log.contains(about) { about.to_owned() } else { log }
        });
    };

    let pod = host.pod();
    await_complaint(&pod, "configmaps");
    let bad_plan = r#"{"name": "bookend", "env": [{"name": "BOOKEND_PLAN", "value": "teardwon: {}"}]}"#;
    let patch = format!(r#"{{"spec": {{"template": {{"spec": {{"initContainers": [{bad_plan}]}}}}}}}}"#);
    stop_by(lab, &pod, &format!("patch deployment op --patch '{patch}'")).ok();

    let pod = host.pod();
    await_complaint(&pod, "teardwon");
    stop_by(lab, &pod, DELETE).exited(2);
    assert_eq!(host.held(), ALL);
}
