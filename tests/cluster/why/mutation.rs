//! A live mutating webhook that makes every update of a pod invalid.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use super::{OURS, clear, first_step, follow, found, plan_for, run_plan, the};
use crate::harness::{Proxy, Reply, Sandbox, Server, eventually, items};

/// Creates a pod that no node takes, and deletes it.
fn stuck_pod(lab: &Sandbox) {
    eventually(|| lab.exists("serviceaccounts/default"));
    lab.remove_afterwards("pods/old");
    lab.apply(&format!(
        "{{apiVersion: v1, kind: Pod, metadata: {{name: old, finalizers: [{OURS}]}},
          spec: {{schedulerName: none, containers: [{{name: c, image: none}}]}}}}"
    ));
    lab.delete("pods/old");
}

fn injector() -> Server {
    let patch = json!([{"op": "add", "path": "/spec/containers/-", "value": {"name": "proxy", "image": "none"}}]);
    Server::new(move |_| {
        Some(json!({"allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch.to_string())}))
    })
}

/// Has each of `servers` see the updates of this sandbox's pods, under its name.
fn register(lab: &Sandbox, servers: &[(&str, &Server)]) {
    let webhook = |(name, server): &(&str, &Server)| {
        format!(
            "{{name: {name}, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {},
              matchConditions: [{{name: its-own, expression: 'true'}}],
              namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: $NS}}}},
              rules: [{{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [UPDATE]}}]}}",
            server.client
        )
    };
    lab.remove_afterwards("mutatingwebhookconfigurations/$NS");
    lab.apply(&format!(
        "{{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {{name: $NS}},
          webhooks: [{}]}}",
        servers.iter().map(webhook).collect::<Vec<_>>().join(", ")
    ));
}

#[track_caller]
fn await_updates(lab: &Sandbox, pod: &str, code: u16) {
    let patch = json!({"metadata": {"finalizers": null}});
    eventually(|| lab.request("PATCH", &format!("pods/{pod}?dryRun=All"), &patch).0 == code);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_dry_run_shows_that_a_webhook_is_to_blame_and_the_steps_narrow_it_down_and_free_the_pod() {
    let lab = Sandbox::new();
    stuck_pod(&lab);
    let (harmless, injector) = (Server::new(|_| Some(json!({"allowed": true}))), injector());
    let why = || lab.run("why pod/old -n $NS", "");
    register(&lab, &[("harmless.acme.test", &harmless)]);
    assert_eq!(the(&why(), "liveWebhook")["name"], "harmless.acme.test");

    register(&lab, &[("harmless.acme.test", &harmless), ("inject.acme.test", &injector)]);
    await_updates(&lab, "old", 422);
    // The pod changes between the read and the dry run, as it does when a controller writes its status.
    let space = lab.space();
    let proxy = Proxy::new(move |request| {
        if request.method == "PATCH" {
            let status = json!({"status": {"message": "changed"}});
            assert_eq!(space.request("PATCH", "pods/old/status?fieldManager=kubelet", &status).0, 200);
        }
        Reply::Pass
    });
    let run = lab.bookend("why pod/old -n $NS", "").through(&proxy).run();
    run.exits(0).says("one of the mutating webhooks harmless.acme.test").says("may not add or remove containers");
    run.never_says("--print-plan");
    assert!(proxy.log().iter().all(|request| request.method == "GET" || request.path.contains("dryRun=All")));
    follow(&first_step(&run));

    let run = lab.run("why -n $NS", "");
    let named = the(&run, "mutatingWebhook");
    assert_eq!(Vec::from_iter(items(&named["webhooks"]).iter().map(|it| &it["name"])), ["inject.acme.test"]);
    follow(&first_step(&why()));
    await_updates(&lab, "old", 200);
    assert!(found(&why(), "mutatingWebhook").is_empty());
    assert_eq!(clear(&lab, "pod/old -n $NS").did("released"), ["old"]);

    let configuration = lab.get("mutatingwebhookconfigurations/$NS");
    let webhooks = items(&configuration["webhooks"]).iter();
    let conditions: Vec<_> =
        webhooks.map(|it| (it["name"].as_str().unwrap(), items(&it["matchConditions"]).len())).collect();
    assert_eq!(conditions, [("harmless.acme.test", 2), ("inject.acme.test", 2)]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_release_that_fails_names_the_webhook_and_its_command_exempts_only_the_removal_of_finalizers() {
    let lab = Sandbox::new();
    stuck_pod(&lab);
    lab.remove_afterwards("pods/live");
    lab.apply(&format!(
        "{{apiVersion: v1, kind: Pod, metadata: {{name: live, finalizers: [{OURS}]}},
          spec: {{schedulerName: none, containers: [{{name: c, image: none}}]}}}}"
    ));
    let injector = injector();
    register(&lab, &[("inject.acme.test", &injector)]);
    await_updates(&lab, "old", 422);

    let plan = plan_for(&lab, "pod/old -n $NS");
    assert!(plan.contains("It does not clear this: mutating webhook inject.acme.test"), "{plan}");
    let failed = run_plan(&lab, "teardown", &plan);
    failed.exits(1).says(&lab.fill("mutating webhook inject.acme.test (of $NS) changes it"));
    follow(failed.events("problem")[0]["advice"].as_str().unwrap().split_once("again: ").unwrap().1);
    await_updates(&lab, "old", 200);
    run_plan(&lab, "teardown", &plan).exits(0);
    assert!(!lab.exists("pods/old"));

    await_updates(&lab, "live", 200);
    assert_eq!(lab.request("PATCH", "pods/live?dryRun=All", &json!({})).0, 422);
}
