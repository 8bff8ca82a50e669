//! `why` on a webhook whose certificate the API server rejects.

use serde_json::json;

use super::scene::{KEYS, SECRET, WEBHOOK, put_foreign, register};
use crate::harness::{Sandbox, eventually, things};

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn an_expired_certificate_and_a_ca_that_does_not_match_are_named() {
    let lab = Sandbox::new();
    lab.widget("held", &["acme.test/cleanup"]);
    lab.delete("widgets/held");
    register(&lab);
    let former = put_foreign(&lab, KEYS, -9, -1);
    lab.apply(
        "{apiVersion: v1, kind: Service, metadata: {name: hook}, spec: {ports: [{port: 443}], selector: {app: hook}}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: hook}, spec: {selector: {matchLabels: {app: hook}},
  template: {metadata: {labels: {app: hook}}, spec: {terminationGracePeriodSeconds: 1,
    containers: [{name: main, image: 'localhost/busybox:lab'}], volumes: [{name: tls, secret: {secretName: tls}}]}}}}",
    );
    let trust = |secret: &serde_json::Value| {
        let mut webhook = lab.get(WEBHOOK);
        webhook["webhooks"][0]["clientConfig"]["caBundle"] = secret["data"]["ca.crt"].clone();
        assert_eq!(lab.request("PUT", WEBHOOK, &webhook).0, 200);
    };
    let why = || lab.run("why widgets.acme.test/held -n $NS", "");
    let finding = || why().exits(0).events("finding").into_iter().find(|it| it["cause"] == "admissionWebhook");
    trust(&former);
    eventually(|| finding().is_some_and(|it| it["service"].is_null()));
    why().says("fails every UPDATE: the certificate expired on").says("a valid certificate, and its CA");

    put_foreign(&lab, KEYS, -1, 9);
    let secret = json!({"resource": "secrets", "namespace": lab.namespace, "name": "tls"});
    let fault = "the CA in its caBundle does not match the certificate";
    assert_eq!(finding().unwrap()["certificate"], json!({"secret": secret, "fault": fault}));

    trust(&lab.get(SECRET));
    assert_eq!(finding(), None);

    let crd = "customresourcedefinitions/things.$GROUP";
    lab.remove_afterwards(crd);
    let mut definition = things(&lab.group, "v2:a v1:a");
    let client = json!({"service": {"namespace": lab.namespace, "name": "hook"}, "caBundle": former["data"]["ca.crt"]});
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": client});
    lab.apply(&definition.to_string());
    let thing =
        lab.yaml("{apiVersion: $GROUP/v1, kind: Thing, metadata: {name: held, finalizers: [acme.test/cleanup]}}");
    eventually(|| lab.try_apply(&thing, "fieldManager=tester").0 < 300);
    lab.delete("things.$GROUP/held");
    definition["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
    lab.apply(&definition.to_string());
    let run = lab.run("why things.$GROUP/held -n $NS", "");
    lab.patch(crd, "spec: {conversion: {strategy: None, webhook: null}}");
    run.exits(0).says(&lab.fill(&format!("the conversion webhook of things.$GROUP is down: {fault}")));
}
