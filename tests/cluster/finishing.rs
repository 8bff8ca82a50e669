//! A run ends only on what the cluster shows, and does not give up on what is about to pass.

use serde_json::json;

use crate::{
    harness::{NONE, Proxy, Reply, Sandbox, eventually},
    stages::{DELETE, RELEASE, STOP, stages},
};

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn an_object_that_leaves_the_selector_as_it_is_finalized_is_followed_even_by_a_resumed_run() {
    let lab = Sandbox::new();
    for name in ["ours", "other"] {
        lab.widget(name, &["acme.test/ours"]);
    }
    lab.patch("widgets/ours", "status: {phase: Ready}");
    lab.delete("widgets/other");
    let space = lab.space();
    let mut is_deleted = false;
    let operator = Proxy::new(move |seen| {
        if std::mem::replace(&mut is_deleted, seen.is("DELETE", "/widgets/ours")) {
            space.patch("widgets/ours", "status: {phase: Deleting}");
        }
        Reply::Pass
    });
    let plan = |force: &str| {
        stages(&format!(
            "{{name: s, delete: [{{resource: widgets.acme.test, where: {{status.phase: Ready}}}}]{force}}}"
        ))
    };
    lab.bookend("teardown --timeout 3s", &plan("")).through(&operator).run().exits(1).says("is held by the finalizer");
    assert_eq!(lab.get("widgets/ours")["status"]["phase"], "Deleting");

    let run = lab.run("teardown", &plan(", force: {after: 1s, finalizers: [acme.test/ours]}"));
    assert_eq!(run.exits(0).did("forced"), ["ours"]);
    run.says("widgets.acme.test/other in").says("is stuck on acme.test/ours");
    assert_eq!((lab.names("widgets"), lab.record()["deleting"].take()), (vec!["other".to_owned()], json!(null)));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn what_is_stuck_outside_every_selector_is_warned_of_and_left() {
    let (lab, elsewhere) = (Sandbox::new(), Sandbox::new());
    let finalizer = lab.fill("$GROUP/ours");
    elsewhere.widget("stuck", &[&finalizer]);
    elsewhere.widget("healthy", &[&finalizer]);
    elsewhere.delete("widgets/stuck");
    for command in ["teardown", "verify"] {
        let run = lab.run(command, &stages(&RELEASE.replace("acme.test/ours", &finalizer)));
        run.exits(0).says(&elsewhere.fill("widgets.acme.test/stuck in $NS")).never_says("healthy");
    }
    assert!(elsewhere.exists("widgets/stuck"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_policy_that_an_earlier_stage_unbound_is_outlasted_and_one_that_stays_fails_the_run() {
    let lab = Sandbox::new();
    lab.widget("a", &[]);
    lab.remove_afterwards("validatingadmissionpolicies/$NS");
    lab.remove_afterwards("validatingadmissionpolicybindings/$NS");
    lab.apply(
        "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: $NS}, spec: {
           validations: [{expression: 'false', message: never}],
           matchConstraints: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}},
             resourceRules: [{apiGroups: [acme.test], apiVersions: [v1], resources: [widgets], operations: [DELETE]}]}}}
---
         {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: $NS},
          spec: {policyName: $NS, validationActions: [Deny]}}",
    );
    eventually(|| lab.request("DELETE", "widgets/a?dryRun=All", &json!(null)).0 == 422);
    lab.run("teardown", &stages(DELETE)).exits(1).says("never").never_says("the timeout");

    let unbind = "{name: policy, delete: [{resource: validatingadmissionpolicybindings.admissionregistration.k8s.io, names: [$NS]}]}";
    lab.run("teardown", &stages(&format!("{unbind}, {DELETE}"))).exits(0);
    assert_eq!(lab.names("widgets"), NONE);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn an_install_waits_for_a_quota_to_count_a_new_kind() {
    let lab = Sandbox::new();
    lab.apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {count/things.$GROUP: '5'}}}");
    eventually(|| lab.get("resourcequotas/q")["status"]["hard"].is_object());
    lab.crd("Thing", "Namespaced");
    let plan = "defaults: [{object: {apiVersion: $GROUP/v1, kind: Thing, metadata: {name: a}}}]";
    lab.times_out("install", 6, plan, "every five minutes").says("the timeout of 6s has run out");
    let mut install = lab.bookend("install", plan).spawn();
    // A change of the quota has it counted before those five minutes are over.
    let mut limit = 5;
    eventually(|| {
        limit += 1;
        lab.patch("resourcequotas/q", &format!("spec: {{hard: {{count/things.$GROUP: '{limit}'}}}}"));
        std::thread::sleep(std::time::Duration::from_millis(500));
        !install.is_running()
    });
    install.finish().exits(0);
    assert!(lab.exists("things.$GROUP/a"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn stop_names_the_dead_node_of_a_pod_and_does_not_wait_out_its_time() {
    let lab = Sandbox::new();
    lab.remove_afterwards("nodes/$NS");
    lab.apply("{apiVersion: v1, kind: Node, metadata: {name: $NS}, spec: {unschedulable: true, taints: [{key: dead, effect: NoSchedule}]}}");
    lab.apply(
        "{apiVersion: apps/v1, kind: Deployment, metadata: {name: operator}, spec: {selector: {matchLabels: {app: a}},
          template: {metadata: {labels: {app: a}},
            spec: {nodeName: $NS, terminationGracePeriodSeconds: 1, containers: [{name: main, image: none}]}}}}",
    );
    eventually(|| lab.names("pods").len() == 1);
    let command = lab.fill(&format!("kubectl delete pod {} -n $NS --force", lab.names("pods")[0]));
    let run = lab.run("teardown", &stages(STOP));
    run.exits(1).says(&lab.fill("its node $NS has not ended it")).says(&command).never_says("the timeout");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_signal_ends_a_hook_with_a_code_that_its_job_tries_again_after() {
    let lab = Sandbox::new();
    let plan = "install: {stages: [{name: s, wait: [{resource: widgets.acme.test}], until: {condition: Ready}}]}";
    for (flags, code) in [("", 1), ("--job hook", 143)] {
        let install = lab.bookend(&format!("install {flags}"), plan).spawn();
        install.wait_for("stageStarted");
        install.terminate().exits(code);
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_fault_in_another_section_does_not_keep_a_release_from_being_torn_down() {
    let lab = Sandbox::new();
    lab.widget("a", &[]);
    let sidecar = "sidecar: {onShutdown: {stages: [none]}, references: [{select: {resource: Widget}, configMap: a}]}";
    let plan = format!("{}\n{sidecar}", stages(DELETE));
    lab.run("teardown", &plan).exits(2);
    lab.release(&plan);
    lab.run("teardown --release rel -n $NS", "").exits(0).says("going on without the plan's sidecar.references");
    assert_eq!(lab.names("widgets"), NONE);
}
