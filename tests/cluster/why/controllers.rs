//! Whether the controller behind a finalizer is alive.

use serde_json::{Value, json};

use super::{plan_for, run_plan, the};
use crate::harness::{Run, Sandbox, eventually_eq};

/// Leaves a gizmo stuck on a finalizer that the field manager `$NS-ctl` set.
fn stuck_gizmo(lab: &Sandbox) {
    lab.crd("Gizmo", "Namespaced");
    let gizmo = lab.yaml("{apiVersion: $GROUP/v1, kind: Gizmo, metadata: {name: g, finalizers: [$GROUP/cleanup]}}");
    assert_eq!(lab.try_apply(&gizmo, "fieldManager=$NS-ctl").0, 201);
    lab.delete("gizmos.$GROUP/g");
}

/// Writes a Lease that is named as Kubebuilder names it, and that lasts an hour from `renewed`.
fn lease(lab: &Sandbox, holder: &str, renewed: jiff::Timestamp) {
    let lease = lab.yaml(&format!(
        "{{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {{name: abc123.$GROUP}},
          spec: {{holderIdentity: {holder}, leaseDurationSeconds: 3600, renewTime: '{renewed:.6}'}}}}"
    ));
    assert!(lab.try_apply(&lease, "fieldManager=manager").0 < 300);
}

fn why(lab: &Sandbox) -> Run {
    lab.run("why gizmos.$GROUP/g -n $NS", "")
}

fn controller(run: &Run) -> Value {
    the(run.exits(0), "finalizer")["controller"].take()
}

/// Waits until the controller is reported in `state`, and returns that run.
#[track_caller]
fn await_state(lab: &Sandbox, state: &str) -> Run {
    let mut last = None;
    eventually_eq(state, || controller(last.insert(why(lab)))["state"].take());
    last.unwrap()
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_controller_is_named_in_each_state_and_its_finalizer_is_left_alone_while_it_runs() {
    let lab = Sandbox::new();
    stuck_gizmo(&lab);
    let (name, deployment) = (lab.fill("$NS-ctl"), "deployments/$NS-ctl");
    lab.workload("Deployment", &name);
    await_state(&lab, "forbidden").says("RBAC does not let it update");

    lab.grant("default", "[{apiGroups: [$GROUP], resources: [gizmos], verbs: [update]}]");
    lease(&lab, "$NS-ctl-5d8f-x2x_0b1c", jiff::Timestamp::UNIX_EPOCH);
    let run = await_state(&lab, "running");
    let found = controller(&run);
    assert_eq!((&found["workload"]["name"], &found["confidence"]), (&json!(name), &json!("high")));
    assert_eq!(found["signs"], json!(["fieldManager", "rbac", "lease"]));
    let [advice] = &run.events("advice")[..] else { panic!("a last resort was offered:\n{}", run.output) };
    assert_eq!(advice["command"], lab.fill("kubectl logs deployments.apps/$NS-ctl -n $NS --all-containers --tail 50"));
    let plan = plan_for(&lab, "gizmos.$GROUP/g -n $NS");
    assert!(plan.contains("# - name: finalizer-1"), "{plan}");
    assert_eq!(run_plan(&lab, "teardown", &plan).exits(0).summary()["changed"], json!({}));

    let container = |fields: &str| {
        let template = format!("{{spec: {{containers: [{{name: main, {fields}}}]}}}}");
        lab.patch(
            deployment,
            &format!("spec: {{strategy: {{type: Recreate, rollingUpdate: null}}, template: {template}}}"),
        );
    };
    container("image: 'localhost/busybox:lab', command: [sh, -c, 'exit 7']");
    await_state(&lab, "crashing").says("exit code 7").says("its log says why it crashes");
    container("image: 'localhost/missing:1', imagePullPolicy: Never");
    eventually_eq(true, || await_state(&lab, "notStarted").output.contains("cannot pull its image"));
    lab.patch(deployment, "spec: {replicas: 0}");
    await_state(&lab, "scaledToZero").says("Scale the controller").says("--print-plan");
    lab.delete(deployment);
    assert_eq!(controller(&await_state(&lab, "gone"))["confidence"], "high");
    assert_eq!(super::clear(&lab, "gizmos.$GROUP/g -n $NS").did("released"), ["g"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_controller_outside_the_cluster_shows_by_its_lease_and_one_that_is_hidden_is_not_called_gone() {
    let lab = Sandbox::new();
    stuck_gizmo(&lab);
    let found = controller(&why(&lab));
    assert_eq!((&found["state"], &found["confidence"]), (&json!("gone"), &json!("medium")));

    let token = lab.token("viewer");
    lab.grant("viewer", "[{apiGroups: [$GROUP], resources: [gizmos], verbs: [get]}]");
    let as_viewer = || lab.bookend("why gizmos.$GROUP/g -n $NS", "").with_token(&token).run();
    eventually_eq(Some(0), || as_viewer().code);
    assert_eq!(controller(&as_viewer())["state"], "unknown");

    lease(&lab, "laptop_0b1c", jiff::Timestamp::now());
    let run = why(&lab);
    assert_eq!(controller(&run)["state"], "running");
    run.says("laptop_0b1c renewed the Lease").never_says("--print-plan");
}
