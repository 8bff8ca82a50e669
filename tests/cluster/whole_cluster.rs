//! Faults that cannot be kept to one namespace. Each of these tests has the cluster to itself.

use std::process::Command;

use crate::{
    harness::{NONE, Proxy, Reply, Sandbox, eventually},
    stages::{DELETE, stages},
};

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_stale_api_service_blocks_only_a_plan_that_needs_its_group() {
    let lab = Sandbox::exclusive();
    lab.remove_afterwards("apiservices/v1.$GROUP");
    lab.apply(
        "{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.$GROUP}, spec: {group: $GROUP, version: v1,
          groupPriorityMinimum: 100, versionPriority: 1, insecureSkipTLSVerify: true, service: {namespace: $NS, name: gone}}}",
    );
    eventually(|| lab.get("apiservices/v1.$GROUP")["status"]["conditions"][0]["status"] == "False");

    lab.widget("a", &[]);
    let proxy = Proxy::new(|_| Reply::Pass);
    assert_eq!(lab.bookend("teardown", &stages(DELETE)).through(&proxy).run().exits(0).did("deleted"), ["a"]);
    assert!(
        !proxy.log().iter().any(|seen| seen.path.contains(&lab.group) || seen.path == "/apis"),
        "it cannot lose time on it"
    );

    let things = "{name: things, delete: [{resource: things.$GROUP, all: true}]}";
    let teardown = lab.bookend("teardown", &stages(things)).spawn();
    teardown.wait_for(&lab.fill("put a `delete` stage for apiservices.apiregistration.k8s.io named v1.$GROUP first"));
    teardown.terminate().exits(1).never_says("stageDone");

    let clear = "{name: api, delete: [{resource: apiservices.apiregistration.k8s.io, names: [v1.$GROUP]}]}";
    lab.run("teardown", &stages(&format!("{clear}, {things}"))).exits(0);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_dead_conversion_webhook_is_named_with_the_stage_that_clears_it() {
    let lab = Sandbox::exclusive();
    lab.crd("Thing", "Namespaced");
    lab.apply("{apiVersion: $GROUP/v1, kind: Thing, metadata: {name: a}}");
    let schema = "served: true, schema: {openAPIV3Schema: {type: object}}";
    lab.patch(
        "customresourcedefinitions/things.$GROUP",
        &format!(
            "spec: {{versions: [{{name: v1, storage: false, {schema}}}, {{name: v2, storage: true, {schema}}}],
              conversion: {{strategy: Webhook, webhook: {{conversionReviewVersions: [v1], clientConfig: {{url: 'https://127.0.0.1:1/'}}}}}}}}"
        ),
    );
    let things = "{name: things, delete: [{resource: things.$GROUP, all: true}]}";
    eventually(|| lab.run("verify --timeout 1s", &stages(things)).output.contains("conversion webhook"));

    lab.times_out("teardown", 4, &stages(things), "conversion webhook for")
        .says("put a `patch` stage on the CRD first");

    let clear =
        "{name: convert, patch: [{resource: customresourcedefinitions.apiextensions.k8s.io, names: [things.$GROUP]}],
        with: {spec: {conversion: {strategy: None, webhook: null}}}}";
    assert_eq!(lab.run("teardown", &stages(&format!("{clear}, {things}"))).exits(0).did("deleted"), ["a"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn every_mode_carries_on_across_a_restart_of_the_api_server() {
    let (lab, installing, watching) = (Sandbox::exclusive(), Sandbox::new(), Sandbox::new());
    lab.widget("slow", &["acme.test/operator"]);
    lab.apply("{apiVersion: acme.test/v1, kind: Gadget, metadata: {name: later}}");
    let teardown = lab
        .bookend(
            "teardown",
            &stages(&format!("{DELETE}, {{name: s, delete: [{{resource: gadgets.acme.test, all: true}}]}}")),
        )
        .spawn();
    let default = "object: {apiVersion: acme.test/v1, kind: Widget, metadata: {name: a}}";
    let install = installing
        .bookend("install", &format!("defaults: [{{{default}, waitFor: {{where: {{spec.size: 1}}}}}}]"))
        .spawn();
    let sidecar = watching.bookend("sidecar", &format!("defaults: [{{{default}, restore: true}}]")).spawn();
    teardown.wait_for("is held by");
    install.wait_for("not yet so");
    sidecar.wait_for("restored");

    assert!(
        Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/lab"))
            .arg("restart-apiserver")
            .status()
            .unwrap()
            .success()
    );

    assert!(lab.exists("gadgets/later"), "an API server that is starting was taken for one without the kind");
    lab.patch("widgets/slow", "metadata: {finalizers: null}");
    installing.patch("widgets/a", "spec: {size: 1}");
    watching.delete("widgets/a");
    teardown.finish().exits(0);
    install.finish().exits(0);
    assert_eq!(lab.names("gadgets"), NONE);
    eventually(|| watching.exists("widgets/a"));
}
