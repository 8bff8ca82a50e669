//! `bookend why`: each cause is made for real, found, and cleared by the plan that is printed.

mod abandoned;
mod admission;
mod controllers;
mod conversion;
mod cost;
mod holders;
mod mutation;
mod objects;
mod rescue;
mod scan;

use std::process::Command;

use serde_json::Value;

use crate::harness::{Run, Sandbox, eventually, items, lab_dir};

const OURS: &str = "acme.test/cleanup";

/// The findings with this cause.
fn found(run: &Run, cause: &str) -> Vec<Value> {
    run.events("finding").into_iter().filter(|finding| finding["cause"] == cause).collect()
}

#[track_caller]
fn the(run: &Run, cause: &str) -> Value {
    let mut findings = found(run, cause);
    assert_eq!(findings.len(), 1, "{cause} in:\n{}", run.output);
    findings.remove(0)
}

/// Each line of the tree, as its depth and its resource or cause.
fn outline(run: &Run) -> Vec<String> {
    let line = |it: &Value| format!("{} {}", it["depth"], it["resource"].as_str().or(it["cause"].as_str()).unwrap());
    run.events("finding").iter().map(line).collect()
}

/// Takes standard output alone, as a pipe would.
fn plan_for(lab: &Sandbox, target: &str) -> String {
    let mut why = lab.bookend(&format!("why {target} --print-plan --output text"), "");
    let output = why.command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn run_plan(lab: &Sandbox, command: &str, plan: &str) -> Run {
    // A rescue keeps its record in the namespace of the context, where no test could tell it from another's.
    lab.bookend(&format!("{command} -n $NS"), "").env("BOOKEND_PLAN", plan).run()
}

#[track_caller]
fn clear(lab: &Sandbox, target: &str) -> Run {
    let plan = plan_for(lab, target);
    assert!(plan.contains("# RISK: "), "{plan}");
    run_plan(lab, "check", &plan).exits(0);
    let run = run_plan(lab, "teardown", &plan);
    run.exits(0);
    run
}

fn stuck_widget(lab: &Sandbox, name: &str) {
    lab.widget(name, &[OURS]);
    lab.delete(&format!("widgets/{name}"));
}

fn await_condition(lab: &Sandbox, condition: &str) {
    eventually(|| {
        let namespace = lab.get("namespaces/$NS");
        items(&namespace["status"]["conditions"]).iter().any(|it| it["type"] == condition && it["status"] == "True")
    });
}

/// For the widgets of this sandbox, behind the Service `hook`. It is in force when this returns.
fn dead_webhook(lab: &Sandbox, operations: &str) {
    dead_webhook_on(lab, "widgets", operations);
}

/// The same, for `resources` of the core group too. Widgets have to be among them.
fn dead_webhook_on(lab: &Sandbox, resources: &str, operations: &str) {
    lab.remove_afterwards("validatingwebhookconfigurations/$NS");
    lab.widget("probe", &[]);
    lab.apply(&format!(
        "{{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {{name: $NS}},
          webhooks: [{{name: check.acme.test, admissionReviewVersions: [v1], sideEffects: None,
            clientConfig: {{service: {{namespace: $NS, name: hook}}}},
            namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: $NS}}}},
            rules: [{{apiGroups: [acme.test, ''], apiVersions: [v1], resources: [{resources}], operations: {operations}}}]}}]}}"
    ));
    eventually(|| lab.request("DELETE", "widgets/probe?dryRun=All", &Value::Null).0 == 500);
}

/// Gives the Service `name` a ready endpoint.
fn ready_endpoint(lab: &Sandbox, name: &str) {
    lab.apply(&format!(
        "{{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4,
          metadata: {{name: {name}, labels: {{kubernetes.io/service-name: {name}}}}},
          endpoints: [{{addresses: [192.0.2.1], conditions: {{ready: true}}}}]}}"
    ));
}

/// Returns the token of an account in `lab` that may read these `resources`, of any group, in the whole cluster.
fn cluster_reader(lab: &Sandbox, resources: &str) -> String {
    let (token, rbac) = (lab.token("viewer"), "apiVersion: rbac.authorization.k8s.io/v1, metadata: {name: $NS}");
    lab.apply(&format!(
        "{{{rbac}, kind: ClusterRole, rules: [{{apiGroups: ['*'], resources: [{resources}], verbs: [get, list]}}]}}
         \n---\n{{{rbac}, kind: ClusterRoleBinding, roleRef: {{kind: ClusterRole, name: $NS}},
           subjects: [{{kind: ServiceAccount, name: viewer, namespace: $NS}}]}}"
    ));
    token
}

/// Binds a policy that refuses `operations` on this sandbox's widgets. `action` is `Deny` or `Warn`.
fn policy(lab: &Sandbox, operations: &str, action: &str) {
    lab.remove_afterwards("validatingadmissionpolicies/$NS");
    lab.remove_afterwards("validatingadmissionpolicybindings/$NS");
    let head = "apiVersion: admissionregistration.k8s.io/v1, metadata: {name: $NS}";
    lab.apply(&format!(
        "{{{head}, kind: ValidatingAdmissionPolicy, spec: {{validations: [{{expression: 'false', message: Ask first}}],
          matchConstraints: {{resourceRules: [{{apiGroups: [acme.test], apiVersions: [v1], resources: [widgets], operations: {operations}}}]}}}}}}
         \n---\n{{{head}, kind: ValidatingAdmissionPolicyBinding, spec: {{policyName: $NS, validationActions: [{action}],
          matchResources: {{namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: $NS}}}}}}}}}}"
    ));
}

/// Creates an object of the core group that `owner` owns.
fn dependent(lab: &Sandbox, kind: &str, name: &str, owner: &Value, blocks: bool, finalizers: &str) -> Value {
    let reference = serde_json::json!({
        "apiVersion": "v1", "kind": owner["kind"], "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"], "blockOwnerDeletion": blocks,
    });
    let metadata = format!("{{name: {name}, ownerReferences: [{reference}], finalizers: {finalizers}}}");
    lab.apply(&format!("{{apiVersion: v1, kind: {kind}, metadata: {metadata}}}"))
}

/// The garbage collector lets an owner go at once if it has not seen the dependents yet.
fn await_garbage_collector(lab: &Sandbox) {
    let marker = lab.apply("{apiVersion: v1, kind: Secret, metadata: {name: marker}}");
    dependent(lab, "ConfigMap", "marked", &marker, true, "[]");
    lab.delete("secrets/marker");
    eventually(|| !lab.exists("configmaps/marked"));
}

/// Creates a pod that uses the claim `data`, on a node that has no kubelet.
fn claim_in_use(lab: &Sandbox) {
    lab.apply(
        "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
          spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}",
    );
    // Pods of a node that does not exist would be collected.
    lab.remove_afterwards("nodes/$NS");
    lab.apply("{apiVersion: v1, kind: Node, metadata: {name: $NS}, spec: {unschedulable: true}}");
    eventually(|| lab.exists("serviceaccounts/default"));
    lab.apply(
        "{apiVersion: v1, kind: Pod, metadata: {name: user}, spec: {nodeName: $NS, containers: [{name: c, image: none}],
          volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]}}",
    );
}

/// Runs the one command that a rescue printed for arming its webhooks.
#[track_caller]
fn arm(rescue: &Run) {
    let [command] = &rescue.next()[..] else { panic!("not one command:\n{}", rescue.output) };
    follow(command);
}

/// Runs a printed command as a shell would.
#[track_caller]
fn follow(command: &str) {
    let kubeconfig = lab_dir().join("kubeconfig");
    let output = Command::new("sh").args(["-c", command]).env("KUBECONFIG", kubeconfig).output().unwrap();
    assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
}

/// The command of the first step that `why` advises.
#[track_caller]
fn first_step(run: &Run) -> String {
    run.events("advice")[0]["command"].as_str().unwrap().to_owned()
}
