//! What `prepare`, `install`, `teardown` and `verify` do about a certificate.

use serde_json::{Value, json};

use super::scene::{Hook, KEYS, SECRET, WEBHOOK, await_answers, bundle, decoded, plan, put_foreign, register};
use crate::harness::{Proxy, Reply, Sandbox, things};

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn the_secret_comes_first_and_the_ca_before_the_defaults_and_the_secret_goes_last() {
    let lab = Sandbox::new();
    let hook = Hook::new(&lab);
    let plan = plan("")
        + "defaults: [{object: {apiVersion: acme.test/v1, kind: Widget, metadata: {name: default}}}]
prepare: {refuseIf: [{resource: configmaps, names: [hold]}]}
teardown: {refuseIf: [{resource: configmaps, names: [hold]}]}";
    let hold = || lab.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: hold}}");
    hold();
    lab.run("prepare", &plan).exits(3);
    lab.delete("configmaps/hold");
    assert_eq!(lab.run("prepare --dry-run", &plan).exits(0).did("created"), ["tls"]);
    assert!(!lab.exists(SECRET));

    let prepared = lab.run("prepare -vv", &plan);
    prepared.exits(0).says("With no sidecar, only an upgrade after");
    let secret = lab.get(SECRET);
    assert_eq!(Vec::from_iter(secret["data"].as_object().unwrap().keys()), KEYS);
    assert_eq!(lab.run("prepare", &plan).exits(0).summary()["changed"], json!({}));
    hook.load(&lab, KEYS);

    // As the `alongside` Job, it starts before the webhook is there.
    let install = lab.bookend("install -vv", &plan).spawn();
    install.wait_for("to be created");
    assert!(!lab.exists("widgets/default"));
    register(&lab);
    let installed = install.finish();
    let actions: Vec<_> = installed.exits(0).events("object").iter().map(|it| it["action"].clone()).collect();
    assert_eq!(actions, ["patched", "created"]);
    await_answers(&lab);
    assert_eq!(lab.get(WEBHOOK)["webhooks"][1]["clientConfig"]["caBundle"], Value::Null);
    let writes = lab.metadata(WEBHOOK, "managedFields");
    let ours = writes.as_array().unwrap().iter().find(|it| it["manager"] == "bookend").unwrap();
    let only_the_bundle = json!({"k:{\"name\":\"check.acme.test\"}": {"f:clientConfig": {"f:caBundle": {}}}});
    assert_eq!(ours["fieldsV1"], json!({"f:webhooks": only_the_bundle}));

    let elsewhere = json!([prepared.output, installed.output, lab.list("events"), lab.list("configmaps")]).to_string();
    let key = &secret["data"]["tls.key"];
    assert!(!elsewhere.contains(key.as_str().unwrap()) && !elsewhere.contains(decoded(key).lines().nth(1).unwrap()));

    lab.run("verify", &plan).exits(1).says("is still there").says("\"name\":\"tls\"");
    hold();
    lab.run("teardown --yes", &plan).exits(3);
    lab.delete("configmaps/hold");
    assert_eq!(lab.run("teardown --dry-run", &plan).exits(0).did("deleted"), ["default", "tls"]);
    let rejecting = Proxy::new(|seen| if seen.is("DELETE", "/widgets/") { Reply::Status(422) } else { Reply::Pass });
    lab.bookend("teardown --yes", &plan).through(&rejecting).run().exits(1);
    assert_eq!(lab.get(SECRET), secret);
    assert_eq!(lab.run("teardown --yes", &plan).exits(0).did("deleted"), ["default", "tls"]);
    lab.run("verify", &plan).exits(0);

    // The teardown is called off. The server still has the certificate that was deleted.
    assert_eq!(lab.run("install", &plan).exits(0).did("created"), ["default", "tls"]);
    hook.load(&lab, KEYS);
    await_answers(&lab);

    lab.run("prepare", &super::scene::plan("keys: {key: key.pem},")).exits(3).says("name another Secret");
    lab.run("install", "certificates: []").exits(0).says("the Secret tls is no longer in `certificates`");
    assert!(lab.exists(SECRET));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_run_that_loses_the_race_for_the_secret_takes_the_winners_certificate() {
    let lab = Sandbox::new();
    register(&lab);
    let space = lab.space();
    let proxy = Proxy::new(move |seen| {
        if seen.is("PATCH", "/secrets/") {
            // A sidecar takes no lock, so it can come between a hook's look and its write.
            let sidecar = space.bookend("sidecar", &plan("")).spawn();
            sidecar.wait_for("\"action\":\"created\"");
        }
        Reply::Pass
    });
    let run = lab.bookend("prepare", &plan("")).through(&proxy).run();
    assert_eq!(run.exits(0).did("created"), [""; 0]);
    assert_eq!(bundle(&lab), decoded(&lab.get(SECRET)["data"]["ca.crt"]));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_users_secret_that_cannot_be_used_is_refused_and_a_dry_run_names_a_missing_target() {
    let lab = Sandbox::new();
    let made = put_foreign(&lab, KEYS, -9, -1);
    lab.run("prepare", &plan("")).exits(3).says("the certificate expired on").says("adopt: true");
    lab.run("prepare --rollback", &plan("")).exits(0).says("the certificate expired on");
    lab.run("install", &plan("")).exits(1).says("the certificate expired on");
    assert_eq!(lab.get(SECRET), made);

    lab.delete(SECRET);
    assert_eq!(lab.run("install --dry-run", &plan("")).exits(0).did("awaited"), [&*lab.namespace]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_crd_gets_the_ca_in_the_write_that_applies_it_and_only_from_the_installation_that_it_calls() {
    let (first, second) = (Sandbox::new(), Sandbox::new());
    let name = first.fill("things.$GROUP");
    let address = format!("customresourcedefinitions/{name}");
    first.remove_afterwards(&address);
    let plan = format!(
        "certificates: [{{secret: tls, service: hook,
           inject: [{{resource: customresourcedefinitions.apiextensions.k8s.io, names: [{name}]}}]}}]"
    );
    let prepare = |lab: &Sandbox| {
        let mut crd = things(&first.group, "v1:a v2:a");
        let client = json!({"service": {"namespace": lab.namespace, "name": "hook"}, "caBundle": "Cg=="});
        let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": client});
        crd["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, crd.to_string()).unwrap();
        lab.run(&format!("prepare --crds {}", file.path().display()), &plan).exits(0);
    };
    let trusted = || decoded(&first.get(&address)["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"]);
    let authority = |lab: &Sandbox| decoded(&lab.get(SECRET)["data"]["ca.crt"]);

    prepare(&first);
    prepare(&first);
    assert_eq!((trusted(), first.metadata(&address, "generation")), (authority(&first), json!(1)));
    second.run("install", &plan).exits(0).says("gets no CA");
    assert_eq!(first.metadata(&address, "generation"), 1);
    prepare(&second);
    assert_eq!(trusted(), authority(&first) + &authority(&second));
    assert_eq!(first.metadata(&address, "generation"), 2);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn an_api_service_and_a_mutating_webhook_that_is_a_default_get_the_ca() {
    // An APIService with no server breaks discovery for everyone.
    let lab = Sandbox::exclusive();
    lab.remove_afterwards("apiservices/v1.$GROUP");
    lab.remove_afterwards("mutatingwebhookconfigurations/$NS");
    lab.apply(
        "{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.$GROUP},
          spec: {group: $GROUP, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: $NS, name: hook}}}",
    );
    let plan = "
certificates:
  - secret: tls
    service: hook
    inject:
      - {resource: apiservices.apiregistration.k8s.io, names: [v1.$GROUP]}
      - {resource: mutatingwebhookconfigurations.admissionregistration.k8s.io, names: [$NS]}
defaults:
  - object: {apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: $NS},
      webhooks: [{name: a.acme.test, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {namespace: $NS, name: hook}}}]}";
    lab.run("install", plan).exits(0);
    let authority = &lab.get(SECRET)["data"]["ca.crt"];
    assert_eq!(lab.get("apiservices/v1.$GROUP")["spec"]["caBundle"], *authority);
    assert_eq!(lab.get("mutatingwebhookconfigurations/$NS")["webhooks"][0]["clientConfig"]["caBundle"], *authority);
}
