//! A plan, as it is printed, forces only what is proven to be abandoned.

use serde_json::json;

use super::{cluster_reader, plan_for, run_plan, the};
use crate::harness::{Sandbox, eventually, eventually_eq};

const GIZMO: &str = "gizmos.$GROUP/g -n $NS";

fn stuck_gizmo(lab: &Sandbox, manager: &str) {
    lab.crd("Gizmo", "Namespaced");
    let gizmo = lab.yaml("{apiVersion: $GROUP/v1, kind: Gizmo, metadata: {name: g, finalizers: [$GROUP/cleanup]}}");
    assert_eq!(lab.try_apply(&gizmo, &format!("fieldManager={manager}")).0, 201);
    lab.delete("gizmos.$GROUP/g");
}

fn state(lab: &Sandbox, target: &str) -> serde_json::Value {
    the(lab.run(&format!("why {target}"), "").exits(0), "finalizer")["controller"]["state"].take()
}

#[track_caller]
fn assert_changes_nothing(lab: &Sandbox, plan: &str) {
    assert_eq!(run_plan(lab, "teardown", plan).exits(0).summary()["changed"], json!({}), "{plan}");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_controller_is_not_called_gone_by_someone_who_could_not_look_everywhere() {
    let everywhere = ["deployments", "leases", "rolebindings", "pods", "cronjobs"];
    for hidden in everywhere {
        let lab = Sandbox::new();
        stuck_gizmo(&lab, "tester");
        let seen: Vec<_> = everywhere.into_iter().filter(|resource| *resource != hidden).collect();
        let others = "gizmos, statefulsets, daemonsets, roles, clusterroles, clusterrolebindings";
        let token = cluster_reader(&lab, &format!("{others}, {}", seen.join(", ")));
        let why = |flags: &str| lab.bookend(&format!("why {GIZMO} {flags}"), "").with_token(&token).run();
        eventually_eq(Some(0), || why("").code);

        assert_changes_nothing(&lab, why("--print-plan").exits(0).events("plan")[0]["text"].as_str().unwrap());
        assert_eq!(the(&why(""), "finalizer")["controller"]["state"], "unknown", "without {hidden}");
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_controller_that_is_installed_keeps_its_finalizer_wherever_and_whether_or_not_it_runs() {
    let pod = |command: &str, image: &str| {
        format!(
            "{{terminationGracePeriodSeconds: 1, containers: [{{name: c, image: {image}, imagePullPolicy: Never, {command}}}]"
        )
    };
    let (sleeping, missing) = (pod("", "localhost/busybox:lab"), pod("", "localhost/missing:1"));
    let deployment = |name: &str, replicas: u8, pod: &str| {
        format!(
            "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: {name}}}, spec: {{replicas: {replicas},
              selector: {{matchLabels: {{a: b}}}}, template: {{metadata: {{labels: {{a: b}}}}, spec: {pod}}}}}}}}}"
        )
    };
    let cron_job = format!(
        "{{apiVersion: batch/v1, kind: CronJob, metadata: {{name: $NS-ctl}}, spec: {{schedule: '0 0 29 2 *',
          jobTemplate: {{spec: {{template: {{spec: {sleeping}, restartPolicy: Never}}}}}}}}}}}}"
    );
    for (manager, controller, expected) in [
        (
            "$NS-ctl",
            format!("{{apiVersion: v1, kind: Pod, metadata: {{name: $NS-ctl}}, spec: {sleeping}}}}}"),
            "running",
        ),
        ("$NS-ctl", cron_job, "notStarted"),
        ("$NS-ctl", deployment("$NS-ctl", 1, &missing), "notStarted"),
        ("$NS-ctl", deployment("$NS-ctl", 0, &sleeping), "scaledToZero"),
        ("manager", deployment("other", 1, &pod("command: [/manager]", "localhost/missing:1")), "unknown"),
        ("kopf", deployment("other", 1, &sleeping), "unknown"),
    ] {
        let lab = Sandbox::new();
        stuck_gizmo(&lab, manager);
        eventually(|| lab.exists("serviceaccounts/default"));
        lab.grant("default", "[{apiGroups: ['*'], resources: ['*'], verbs: [update]}]");
        lab.apply(&controller);

        assert_changes_nothing(&lab, &plan_for(&lab, GIZMO));
        eventually_eq(expected, || state(&lab, GIZMO));
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_program_that_has_just_written_to_the_object_is_not_gone() {
    let lab = Sandbox::new();
    stuck_gizmo(&lab, "laptop");
    let began = lab.metadata("gizmos.$GROUP/g", "deletionTimestamp");
    eventually(|| {
        let progress = json!({"metadata": {"annotations": {"step": fastrand::u64(..).to_string()}}});
        let (_, gizmo) = lab.request("PATCH", "gizmos.$GROUP/g?fieldManager=laptop", &progress);
        gizmo["metadata"]["managedFields"].as_array().unwrap().iter().any(|it| it["time"].as_str() > began.as_str())
    });
    assert_changes_nothing(&lab, &plan_for(&lab, GIZMO));
    assert_eq!(state(&lab, GIZMO), "unknown");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_program_with_a_common_name_that_renews_a_lease_from_outside_is_not_gone() {
    let lab = Sandbox::new();
    stuck_gizmo(&lab, "main");
    let now = jiff::Timestamp::now();
    let lease = lab.yaml(&format!(
        "{{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {{name: leader}},
          spec: {{holderIdentity: control-plane_0b1c, leaseDurationSeconds: 3600, renewTime: '{now:.6}'}}}}"
    ));
    lab.remove_afterwards("leases/leader");
    assert_eq!(lab.try_apply(&lease, "fieldManager=main").0, 201);
    assert_changes_nothing(&lab, &plan_for(&lab, GIZMO));
    assert_eq!(state(&lab, GIZMO), "unknown");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_lease_that_has_just_lapsed_proves_an_end_only_if_its_holder_was_a_pod_here() {
    let lab = Sandbox::new();
    stuck_gizmo(&lab, "manager");
    let lapse = |holder: &str| {
        let renewed = jiff::Timestamp::now() - jiff::SignedDuration::from_secs(20);
        let lease = lab.yaml(&format!(
            "{{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {{name: abc123.$GROUP}},
              spec: {{holderIdentity: {holder}_0b1c, leaseDurationSeconds: 15, renewTime: '{renewed:.6}'}}}}"
        ));
        // Under the usual field manager, it would go with the finalizers of every other test.
        assert!(lab.try_apply(&lease, "fieldManager=manager").0 < 300);
    };
    lapse("control-plane");
    assert_changes_nothing(&lab, &plan_for(&lab, GIZMO));
    assert_eq!(state(&lab, GIZMO), "unknown");

    lab.workload("Deployment", "operator");
    lapse(&lab.names("pods")[0]);
    lab.delete("deployments/operator");
    eventually_eq("gone", || state(&lab, GIZMO));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_load_balancer_and_a_range_in_use_keep_the_finalizers_of_kubernetes() {
    let lab = Sandbox::exclusive();
    lab.apply(
        "{apiVersion: v1, kind: Service, spec: {type: LoadBalancer, ports: [{port: 80}]},
          metadata: {name: balanced, finalizers: [service.kubernetes.io/load-balancer-cleanup]}}",
    );
    lab.delete("services/balanced");
    lab.run("why svc/balanced -n $NS --print-plan", "").exits(1).says("the cloud's load balancer has been deleted");

    let range = "servicecidrs.networking.k8s.io";
    let address = format!(":{range}/$NS");
    let subnet = format!("10.250.{}", fastrand::u8(..));
    let manifest = format!(
        "{{apiVersion: networking.k8s.io/v1, kind: ServiceCIDR, metadata: {{name: $NS}}, spec: {{cidrs: [{subnet}.0/24]}}}}"
    );
    assert_eq!(lab.request("POST", &format!(":{range}"), &lab.yaml(&manifest)).0, 201);
    eventually(|| lab.metadata(&address, "finalizers").is_array());
    let user = lab.yaml(&format!(
        "{{apiVersion: v1, kind: Service, metadata: {{name: user}}, spec: {{clusterIP: {subnet}.9, ports: [{{port: 80}}]}}}}"
    ));
    lab.remove_afterwards("services/user");
    eventually(|| lab.try_apply(&user, "fieldManager=tester").0 < 300);
    lab.delete(&address);

    let run = lab.run(&format!("why {range}/$NS"), "");
    run.exits(0).never_says("is gone").says("no Service has an address").says("it waits for services/user in");
    lab.run(&format!("why {range}/$NS --print-plan"), "").exits(1);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn of_many_finalizers_only_the_abandoned_one_is_removed() {
    let lab = Sandbox::new();
    let theirs = [
        "batch.kubernetes.io/job-tracking",
        "resource.kubernetes.io/delete-protection",
        "kubernetes.io/vac-protection",
        "kubernetes.io/pv-controller",
        "external-attacher/csi-acme-io",
        "snapshot.storage.kubernetes.io/pvc-as-source-protection",
        "future.k8s.io/protection",
    ];
    lab.widget("w", &[&theirs[..], &["acme.test/cleanup"]].concat());
    lab.delete("widgets/w");
    run_plan(&lab, "teardown", &plan_for(&lab, "widgets.acme.test/w -n $NS")).exits(0);
    assert_eq!(lab.finalizers("widgets/w"), theirs);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_wide_selector_does_not_reach_an_object_whose_controller_is_there() {
    let lab = Sandbox::new();
    stuck_gizmo(&lab, "$NS-ctl");
    lab.workload("Deployment", &lab.fill("$NS-ctl"));
    for n in 0..11 {
        let metadata = format!("{{name: old-{n}, finalizers: [$GROUP/cleanup, other.test/hold]}}");
        lab.apply(&format!("{{apiVersion: $GROUP/v1, kind: Gizmo, metadata: {metadata}}}"));
        lab.delete(&format!("gizmos.$GROUP/old-{n}"));
    }
    run_plan(&lab, "teardown", &plan_for(&lab, "-n $NS")).exits(0);
    assert!(lab.exists("gizmos.$GROUP/g"));
    assert_eq!(lab.finalizers("gizmos.$GROUP/old-0"), [lab.fill("$GROUP/cleanup")]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn the_plan_of_a_scan_leaves_a_later_object_of_the_same_name() {
    let lab = Sandbox::new();
    super::stuck_widget(&lab, "w");
    let plan = plan_for(&lab, "-n $NS");
    assert_eq!(run_plan(&lab, "teardown", &plan).exits(0).did("released"), ["w"]);
    super::stuck_widget(&lab, "w");
    assert_changes_nothing(&lab, &plan);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_plan_refuses_once_the_webhook_that_was_down_is_back() {
    let lab = Sandbox::new();
    super::stuck_widget(&lab, "w");
    super::dead_webhook(&lab, "[UPDATE, DELETE]");
    let plan = plan_for(&lab, "widgets.acme.test/w -n $NS");
    super::ready_endpoint(&lab, "hook");
    run_plan(&lab, "teardown", &plan).exits(3).says("The Service hook is back");
    assert!(lab.exists("widgets/w"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn an_api_service_whose_service_is_still_there_is_not_deleted() {
    let lab = Sandbox::exclusive();
    let home = Sandbox::new();
    home.apply("{apiVersion: v1, kind: Service, metadata: {name: restarting}, spec: {ports: [{port: 443}]}}");
    lab.remove_afterwards("apiservices/v1.$GROUP");
    lab.apply(&format!(
        "{{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {{name: v1.$GROUP}}, spec: {{group: $GROUP,
          version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {{namespace: {}, name: restarting}}}}}}",
        home.namespace
    ));
    lab.delete("namespaces/$NS");
    super::await_condition(&lab, "NamespaceDeletionDiscoveryFailure");
    assert_changes_nothing(&home, &plan_for(&lab, "ns/$NS"));
}
