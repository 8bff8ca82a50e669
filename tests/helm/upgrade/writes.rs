//! The writes that the API server would refuse, and those that only look so.

use serde_json::json;

use super::fixture::{Op, config_map, workload};
use crate::harness::{Helm, Server, eventually};

on_both_helms!(each_refusal_is_found_at_once_and_its_command_works, what_helm_can_write_raises_no_alarm);
on_helm3!(an_object_that_is_rendered_twice_is_a_refusal);
on_helm4!(a_denial_is_found_and_no_secret_is_printed);

fn each_refusal_is_found_at_once_and_its_command_works(helm: Helm) {
    let op = Op::new(helm);
    op.publish(&[], &[&workload("Deployment", "web", "old", ""), &config_map("edited", "1")]).install();
    op.lab.apply(&config_map("theirs", "1"));
    op.lab.kubectl(r#"patch configmap edited --patch '{"data": {"a": "by hand"}}'"#).ok();
    op.publish(
        &[],
        &[&workload("Deployment", "web", "new", ""), &config_map("edited", "2"), &config_map("theirs", "1")],
    );
    let refusal = op.is_refused("", &["deployments.apps/web", "field is immutable", "configmaps/theirs"]);
    assert_eq!(refusal.contains("conflict with \"kubectl-patch\""), helm == Helm::V4, "{refusal}");
    op.follow(&refusal);
    assert_eq!(op.revisions(), ["superseded", "deployed"]);
    assert_eq!(op.lab.get("configmaps", "edited")["data"]["a"], "2");
    assert_eq!(op.lab.get("deployments.apps", "web")["spec"]["selector"]["matchLabels"]["app"], "new");
}

fn what_helm_can_write_raises_no_alarm(helm: Helm) {
    let op = Op::new(helm);
    let id = &op.lab.id;
    let service = |ports| {
        format!("{{apiVersion: v1, kind: Service, metadata: {{name: a}}, spec: {{type: NodePort, ports: [{ports}]}}}}")
    };
    let frozen = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: frozen}\nimmutable: true\ndata:\n  a: |\n    text";
    let hook = "{apiVersion: v1, kind: ConfigMap, metadata: {name: hook, annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}}}";
    let old = workload("Deployment", "web", "web", "");
    op.publish(&[], &[&old, &service("{name: a, port: 1}"), frozen, hook]);
    // Helm 4 goes on from what Helm 3 has installed.
    op.shell(&format!("helm3 install op {} -n {id}", op.chart)).ok();
    op.lab.kubectl("set env deployment/web INJECTED=1").ok();

    let (strategy, flags) = match helm {
        Helm::V3 => ("strategy: {type: Recreate},", ""),
        Helm::V4 => ("minReadySeconds: 1e+06, progressDeadlineSeconds: 2000000,", "-- --server-side=true"),
    };
    let namespace = format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: {id}-new}}}}");
    let inside = format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a, namespace: {id}-new}}}}");
    let new = workload("Deployment", "web", "web", strategy).replace("image: none", "image: other");
    op.publish(&[], &[&new, &service("{name: a, port: 2}"), frozen, hook, &namespace, &inside]);
    let output = op.upgrade(&format!("--yes {flags}")).ok();
    assert!(output.contains(&format!("since the Namespace {id}-new is not there yet")), "{output}");
    assert_eq!(op.lab.get("services", "a")["spec"]["ports"][0]["port"], 2);
}

fn a_denial_is_found_and_no_secret_is_printed(helm: Helm) {
    let op = Op::new(helm);
    let id = &op.lab.id;
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {a: '{{ .Values.key }}' } }";
    op.publish(&[("templates/NOTES.txt", "It is {{ .Values.key }}.")], &[secret]);
    let output = op.upgrade("--yes -- --install --set key=hunter1").ok();
    assert!(output.contains("helm get notes op") && !output.contains("hunter"), "{output}");

    let server = Server::new(|request| {
        let message = format!("{} is not {}", request["object"]["data"], request["oldObject"]["data"]);
        Some(json!({"allowed": request["name"] != "key", "status": {"message": message}}))
    });
    let webhook = json!({
        "name": "deny.acme.test", "clientConfig": server.client, "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": id}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"], "operations": ["UPDATE"]}],
    });
    let kind = "ValidatingWebhookConfiguration";
    op.lab.apply(&json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": id}, "webhooks": [webhook]}).to_string());
    eventually("the webhook", || op.lab.kubectl("label secret key a=b --dry-run=server").code != Some(0));
    let refusal =
        op.is_refused("-vv -- --debug --set key=hunter2", &["deny.acme.test\" denied the request", "[hidden]"]);
    assert!(!refusal.contains("hunter") && !refusal.contains("aHVudGVy"), "{refusal}");
}

fn an_object_that_is_rendered_twice_is_a_refusal(helm: Helm) {
    let op = Op::new(helm);
    op.publish(&[], &[]).install();
    op.publish(&[], &[&config_map("twice", "a"), &config_map("twice", "b")]).is_refused("", &["in the chart twice"]);
    op.lab.helm(&format!("upgrade op {}", op.chart)).fails("twice");
}
