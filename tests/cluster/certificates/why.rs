//! `why` on a webhook whose certificate the API server rejects.

use serde_json::json;

use super::scene::{KEYS, SECRET, WEBHOOK, put_foreign, register};
use crate::harness::{Sandbox, eventually};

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
}
