//! Hooks that fail, and the ways on from there.

use serde_json::Value;

use crate::{
    harness::{Helm, Sandbox, eventually, eventually_eq, get, items},
    lifecycle::create_network,
};

on_both_helms!(
    a_failed_atomic_install_leaves_nothing_behind,
    a_pod_that_cannot_start_fails_at_the_deadline_and_the_next_run_replaces_its_job,
    a_refusal_prints_in_helms_terminal_and_stays_for_reading_until_the_guards_are_skipped,
    after_a_failed_teardown_the_printed_rollback_gives_a_working_operator,
);

fn a_failed_atomic_install_leaves_nothing_behind(helm: Helm) {
    let lab = Sandbox::new(helm);
    let chart = lab.example("acme");
    let before = lab.inventory();
    let atomic = if helm == Helm::V3 { "--atomic" } else { "--rollback-on-failure" };

    // The operator's webhook denies this default, and the hook's log says why.
    lab.helm(&format!("install op {chart} {atomic} --set config.logLevel=9")).fails("logLevel");
    lab.assert_inventory(&before, &["customresourcedefinitions."]);
}

fn a_pod_that_cannot_start_fails_at_the_deadline_and_the_next_run_replaces_its_job(helm: Helm) {
    let lab = Sandbox::new(helm);
    let host = lab.host();
    let before = lab.inventory();
    let job = || lab.get("jobs.batch", "op-host-bookend-install");
    let values = lab.values(
        "bookend: {image: {tag: missing, pullPolicy: Never}, jobs: {startupSeconds: 1}, plan: {install: {timeout: 1s}}}",
    );

    lab.helm(&format!("install op {host} {values}")).fails("op-host-bookend-install");
    assert_eq!(job()["status"]["conditions"][0]["reason"], "DeadlineExceeded");
    lab.helm(&format!("upgrade op {host} --reset-values")).ok();
    assert_eq!(job(), Value::Null);
    lab.helm("uninstall op").ok();
    lab.assert_inventory(&before, &[]);
}

fn a_refusal_prints_in_helms_terminal_and_stays_for_reading_until_the_guards_are_skipped(helm: Helm) {
    let lab = Sandbox::new(helm);
    let host = lab.host();
    lab.kubectl("create configmap volume").ok();
    let before = lab.inventory();
    let values = lab.values(
        "bookend: {plan: {teardown: {refuseIf: [{resource: configmaps, names: [volume], message: Detach it first}]}}}",
    );
    lab.helm(&format!("install op {host} {values}")).ok();

    let log = lab.helm("uninstall op").fails("Detach it first");
    assert!(lab.kubectl("logs job/op-host-bookend-teardown").ok().contains("Detach it first"));
    let pods = lab.list("pods");
    let [pod] = &pods[..] else { panic!("a refusal is final, but there are {} pods", pods.len()) };
    let end = &pod["status"]["containerStatuses"][0]["state"]["terminated"];
    assert_eq!(end["exitCode"], 3);
    assert!(end["message"].as_str().unwrap().contains("Detach it first"), "{end}");
    assert_eq!(
        lab.get("roles.rbac.authorization.k8s.io", &format!("bookend:{}:op-host:teardown", lab.id)),
        Value::Null
    );

    lab.kubectl(printed(&log, "kubectl ", "bookend.dev/skip")).ok();
    lab.helm("uninstall op").ok();
    lab.assert_inventory(&before, &[]);
}

/// The arguments of the command in `log` that starts with `program` and contains `word`.
fn printed<'a>(log: &'a str, program: &str, word: &str) -> &'a str {
    // Helm 4 prints a hook's log as one quoted line.
    let lines = log.lines().flat_map(|line| line.trim_end_matches('"').split("\\n"));
    let mut commands = lines.filter_map(|line| Some(line.split_once(program)?.1));
    commands.find(|command| command.contains(word)).unwrap_or_else(|| panic!("no {program}command with {word}:\n{log}"))
}

/// Denies the deletion of OperatorConfigs even when the operator is gone.
const DENIAL: &str = "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: deny.acme.io}
spec:
  matchConstraints:
    resourceRules: [{operations: [DELETE], apiGroups: [acme.io], apiVersions: [v1], resources: [operatorconfigs]}]
  validations: [{expression: 'false', message: the auditor says no}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: deny.acme.io}
spec: {policyName: deny.acme.io, validationActions: [Deny]}
";

/// Two more webhooks for the plan to disarm, which unlike its own the operator does not repair.
/// Neither has rules, so neither is ever called.
fn idle_webhook(name: &str) -> String {
    format!(
        "{{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration,
           metadata: {{name: {name}.acme.io}},
           webhooks: [{{name: idle.acme.io, failurePolicy: Fail, sideEffects: None, admissionReviewVersions: [v1],
                        clientConfig: {{service: {{name: none, namespace: none}}}}}}]}}"
    )
}

fn after_a_failed_teardown_the_printed_rollback_gives_a_working_operator(helm: Helm) {
    let lab = Sandbox::new(helm);
    let chart = lab.example("acme");
    let values = std::fs::read_to_string(chart.0.join("values.yaml")).unwrap();
    let more = "disarm:\n            - resource: validatingwebhookconfigurations.admissionregistration.k8s.io\n              \
                names: [by-helm.acme.io, by-hand.acme.io]\n";
    chart.write("values.yaml", &values.replace("disarm:\n", &lab.localize(more)));
    chart.write(
        "templates/idle.yaml",
        &format!("# A template.\n{}", lab.localize(&idle_webhook("by-helm")).replace("}}", "} }")),
    );
    lab.apply(&idle_webhook("by-hand"));
    lab.apply(DENIAL);
    let policies = || {
        let names = [format!("op.{}", lab.id), lab.localize("by-helm.acme.io"), lab.localize("by-hand.acme.io")];
        names.map(|name| {
            let configuration = get("validatingwebhookconfigurations.admissionregistration.k8s.io", "", &name);
            items(&configuration["webhooks"])[0]["failurePolicy"].clone()
        })
    };
    let operator = || lab.get("deployments.apps", "op-operator");
    lab.helm(&format!("install op {chart} --wait")).ok();
    // Not a number that Helm or the API server would come up with.
    lab.kubectl("scale deployment op-operator --replicas 2").ok();
    let delete = "delete operatorconfigs.acme.io default --dry-run=server";
    eventually("the denial", || lab.kubectl(delete).stderr.contains("the auditor says no"));

    let log = lab.helm("uninstall op").fails("the auditor says no");
    assert_eq!(operator()["spec"]["replicas"], 0);
    assert_eq!(policies(), ["Ignore"; 3]);

    lab.helm(printed(&log, "helm ", "rollback")).ok();
    assert_eq!(operator()["spec"]["replicas"], 2);
    assert_eq!(policies(), ["Fail"; 3]);
    eventually_eq("the operator's pods", 2, || operator()["status"]["readyReplicas"].clone());
    create_network(&lab, &lab.id, "after", &[]);
    assert!(lab.helm("status op").ok().contains("STATUS: deployed"));
}
