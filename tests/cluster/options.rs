//! What any stage can have, and the patterns and forms of a selector.

use serde_json::json;

use crate::{
    harness::{NONE, Proxy, Reply, Sandbox, eventually},
    stages::{DELETE, RELEASE, stages},
};

fn with(stage: &str, keys: &str) -> String {
    format!("{}, {keys}}}", stage.strip_suffix('}').unwrap())
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn an_optional_stage_that_runs_out_of_its_own_time_warns_and_the_rest_is_done() {
    let lab = Sandbox::new();
    lab.widget("held", &["acme.test/ours"]);
    let strict = stages(&format!("{}, {RELEASE}", with(DELETE, "timeout: 1s")));
    lab.run("teardown", &strict).exits(1).says("is held by the finalizer acme.test/ours");
    assert!(lab.exists("widgets/held"));

    let plan = strict.replace("timeout: 1s", "timeout: 1s, optional: true");
    let run = lab.run("teardown", &plan);
    run.exits(0).says("the optional stage widgets is not done: widgets.acme.test/held");
    assert_eq!(lab.names("widgets"), NONE);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_shared_crd_goes_only_with_the_last_installation() {
    let lab = Sandbox::new();
    lab.crd("Thing", "Namespaced");
    lab.apply("{apiVersion: $GROUP/v1, kind: Thing, metadata: {name: theirs}}");
    lab.widget("other-installation", &[]);
    let plan = stages(
        "{name: crd, delete: [{resource: customresourcedefinitions.apiextensions.k8s.io, names: [things.$GROUP]}],
          skipIf: [{resource: widgets.acme.test, where: {metadata.name: {like: 'other-*'}}}]}",
    );
    for command in ["teardown --dry-run", "teardown", "verify"] {
        let run = lab.run(command, &plan);
        assert!(run.exits(0).events("stageSkipped")[0]["reason"].as_str().unwrap().starts_with("there are widgets"));
    }
    assert!(lab.exists("things.$GROUP/theirs"));

    lab.delete("widgets/other-installation");
    lab.run("teardown", &plan).exits(3).says("would be lost");
    lab.run("teardown", &plan.replace("name: crd,", "name: crd, optional: true,")).exits(0).says("would be lost");
    lab.delete("things.$GROUP/theirs");
    lab.run("teardown", &plan).exits(0);
    assert!(!lab.exists("customresourcedefinitions/things.$GROUP"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_condition_is_read_just_before_its_stage_and_one_that_cannot_be_read_fails_it() {
    let lab = Sandbox::new();
    lab.widget("user", &[]);
    lab.apply(
        "{apiVersion: acme.test/v1, kind: Gadget, metadata: {name: operator},
          status: {conditions: [{type: Other, status: 'False'}, {type: Ready, status: 'True'}]}}",
    );
    let ready = "skipUnless: [{resource: gadgets.acme.test, where: {'status.conditions[type=Ready].status': 'True'}}]";
    let graceful = with(DELETE, ready);
    let proxy = Proxy::new(|seen| if seen.is("GET", "/gadgets") { Reply::Status(403) } else { Reply::Pass });
    assert_ne!(lab.bookend("teardown", &stages(&graceful)).through(&proxy).run().code, Some(0));
    assert_eq!(lab.run("teardown --dry-run", &stages(&graceful)).exits(0).did("deleted"), ["user"]);

    let first = "{name: operator, delete: [{resource: gadgets.acme.test, all: true}]}";
    lab.run("teardown", &stages(&format!("{first}, {graceful}"))).exits(0).says("there are no gadgets");
    assert!(lab.exists("widgets/user"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_named_guard_is_skipped_alone_by_the_command_that_its_refusal_prints() {
    let lab = Sandbox::new();
    lab.widget("a", &[]);
    let plan = "teardown: {refuseIf: [{name: no-widgets, resource: widgets.acme.test}, {resource: gadgets.acme.test}]}";
    assert!(lab.run("teardown", plan).exits(3).next().iter().any(|command| command.contains("--skip no-widgets")));
    lab.run("teardown --skip no-widget", plan).exits(2).says("did you mean `no-widgets`");
    lab.apply("{apiVersion: acme.test/v1, kind: Gadget, metadata: {name: b}}");
    lab.run("teardown --skip no-widgets", plan).exits(3).says("gadgets").never_says("the guard no-widgets refuses");
    lab.delete("gadgets/b");
    lab.run("teardown --skip no-widgets", plan).exits(0);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_whole_group_is_found_at_run_time_and_patterns_take_only_its_own_finalizers() {
    let lab = Sandbox::new();
    lab.crd("Thing", "Namespaced");
    lab.crd("Globe", "Cluster");
    let finalizers = "[$GROUP/a, node-1.$GROUP/b, not$GROUP/c, kubernetes.io/d]";
    for kind in ["Thing", "Globe"] {
        lab.apply(&format!("{{apiVersion: $GROUP/v1, kind: {kind}, metadata: {{name: a, finalizers: {finalizers}}}}}"));
    }
    lab.widget("other-group", &[&lab.fill("$GROUP/a")]);
    let plan = stages(
        "{name: s, release: [{resource: '*.$GROUP', namespaces: ['*']}], finalizers: ['$GROUP/*', '*.$GROUP/*']}",
    );
    assert_eq!(lab.run("teardown --dry-run", &plan).exits(0).did("released"), ["a", "a"]);
    lab.run("verify", &plan).exits(1);

    // The operator defines one more kind while the stage is at work.
    let space = lab.space();
    let mut is_defined = false;
    lab.remove_afterwards("customresourcedefinitions/lates.$GROUP");
    let proxy = Proxy::new(move |seen| {
        if seen.is("PATCH", "/things/a") && !std::mem::replace(&mut is_defined, true) {
            space.define("Late", &space.group, "Namespaced");
            space.apply(&format!(
                "{{apiVersion: $GROUP/v1, kind: Late, metadata: {{name: a, finalizers: {finalizers}}}}}"
            ));
        }
        Reply::Pass
    });
    lab.bookend("teardown", &plan).through(&proxy).run().exits(0);
    for address in ["things.$GROUP/a", "globes.$GROUP/a", "lates.$GROUP/a"] {
        assert_eq!(lab.finalizers(address), [lab.fill("not$GROUP/c"), "kubernetes.io/d".into()]);
        lab.patch(address, "metadata: {finalizers: null}");
    }
    assert_eq!(lab.finalizers("widgets/other-group").len(), 1);
    lab.run("verify", &plan).exits(0);

    let guard = "teardown: {refuseIf: [{resource: '*.$GROUP'}]}";
    lab.run("teardown", guard).exits(3).says("things.").never_says("globes.");
    let mistake = stages("{name: s, delete: [{resource: '*.$GROUP', where: {metadata.nmae: {not: a}}}]}");
    lab.run("teardown", &mistake).exits(2).says("metadata.name");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn strip_takes_only_its_own_keys_off_a_node_while_others_edit_the_same_list() {
    let lab = Sandbox::new();
    lab.remove_afterwards("nodes/$NS");
    let taint = |key: &str| format!("{{key: {key}, effect: NoSchedule}}");
    lab.apply(&format!(
        "{{apiVersion: v1, kind: Node, spec: {{unschedulable: true, taints: [{}, {}, {}]}}, metadata: {{name: $NS,
          labels: {{acme.test/a: x, notacme.test/a: x}}, annotations: {{acme.test/b: x, theirs: x}}}}}}",
        taint("acme.test/c"),
        taint("theirs.test/d"),
        taint("acme.test/e")
    ));
    let space = lab.space();
    let mut has_raced = false;
    let proxy = Proxy::new(move |seen| {
        if seen.is("PATCH", "/nodes/") && !std::mem::replace(&mut has_raced, true) {
            let mut taints = space.get("nodes/$NS")["spec"]["taints"].take();
            taints.as_array_mut().unwrap().insert(0, json!({"key": "theirs.test/new", "effect": "NoSchedule"}));
            space.patch("nodes/$NS", &json!({"spec": {"taints": taints}}).to_string());
        }
        Reply::Pass
    });
    let plan = stages("{name: nodes, strip: [{resource: nodes, names: [$NS]}], keys: ['acme.test/*']}");
    lab.run("verify", &plan).exits(1).says("still has the label acme.test/a");
    lab.bookend("teardown", &plan).through(&proxy).run().exits(0);

    let mut node = lab.get("nodes/$NS");
    node["metadata"]["managedFields"].take();
    let text = node.to_string();
    assert!(!text.contains("\"acme.test/"), "{text}");
    assert!(
        ["notacme.test/a", "\"theirs\"", "theirs.test/d", "theirs.test/new"].iter().all(|key| text.contains(key)),
        "{text}"
    );
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn until_waits_for_an_object_to_be_there_and_to_reach_its_state() {
    let lab = Sandbox::new();
    let plan = "install: {stages: [
        {name: ready, wait: [{resource: widgets.acme.test, names: [a]}], until: {condition: Ready}},
        {name: rollout, wait: [{resource: deployments.apps, names: [operator]}], until: {rolledOut: true}}]}";
    lab.times_out("install", 2, plan, "there are no widgets.acme.test named a");
    let mut install = lab.bookend("install", plan).spawn();
    lab.widget("a", &[]);
    install.wait_for("its condition Ready is True");
    lab.patch("widgets/a", "status: {conditions: [{type: Ready, status: 'True'}]}");
    install.wait_for("deployments.apps named operator in");
    assert!(install.is_running());
    lab.workload("Deployment", "operator");
    install.finish().exits(0);
    assert_eq!(lab.get("deployments/operator")["status"]["availableReplicas"], 1);

    lab.patch("deployments/operator", "spec: {template: {spec: {nodeSelector: {none: such}}}}");
    lab.times_out("install", 2, plan, "its rollout is complete");
    lab.run("install --skip rollout", plan).exits(0);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_workload_is_deleted_only_while_it_has_the_old_selector_and_with_orphan_its_pods_stay() {
    let lab = Sandbox::new();
    lab.workload("Deployment", "operator");
    lab.patch(
        "deployments/operator",
        "spec: {paused: true, template: {spec: {initContainers: [{name: b, image: b, args: [sidecar]}]}}}",
    );
    let pods = lab.names("pods");
    let uid = lab.metadata("deployments/operator", "uid");
    let plan = |app: &str| {
        format!(
            "prepare: {{stages: [{{name: old, orphan: true,
              delete: [{{resource: deployments.apps, names: [operator], where: {{spec.selector.matchLabels.app: {app}}}}}]}}]}}"
        )
    };
    assert_eq!(lab.run("prepare", &plan("another")).exits(0).did("deleted"), NONE);
    assert_eq!(lab.run("prepare", &plan("operator")).exits(0).did("deleted"), ["operator"]);
    assert!(!lab.exists("deployments/operator"));
    assert_eq!(
        (lab.names("pods"), lab.metadata(&format!("pods/{}", pods[0]), "deletionTimestamp")),
        (pods, json!(null))
    );
    // This tells its sidecar that the shutdown is a restart.
    assert_eq!(lab.record()["superseded"], json!([uid]));
    assert!(lab.record()["teardown"].is_null());
    lab.delete("replicasets");
    eventually(|| lab.names("pods").is_empty());
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn with_set_by_strip_leaves_a_key_that_a_user_set_or_has_just_taken_over() {
    let lab = Sandbox::new();
    let labelled =
        |labels: &str| format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a, labels: {{{labels}}}}}}}");
    lab.apply(&labelled("acme.test/users: x"));
    assert_eq!(lab.try_apply(&lab.yaml(&labelled("acme.test/ours: x, acme.test/taken: x")), "fieldManager=op").0, 200);
    let space = lab.space();
    let mut has_raced = false;
    let proxy = Proxy::new(move |seen| {
        if seen.is("PATCH", "/configmaps/a") && !std::mem::replace(&mut has_raced, true) {
            space.patch("configmaps/a", "{metadata: {labels: {acme.test/taken: mine}}}");
        }
        Reply::Pass
    });
    let plan = stages("{name: s, strip: [{resource: configmaps, names: [a]}], keys: ['acme.test/*'], setBy: [op]}");
    lab.bookend("teardown", &plan).through(&proxy).run().exits(0);
    assert_eq!(lab.metadata("configmaps/a", "labels"), json!({"acme.test/users": "x", "acme.test/taken": "mine"}));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn written_by_passes_over_what_a_user_has_written_to_even_at_the_last_moment() {
    let lab = Sandbox::new();
    let write = |name: &str, manager: &str, fields: &str| {
        let object = lab.yaml(&format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, {fields}}}"));
        assert!(lab.try_apply(&object, &format!("fieldManager={manager}")).0 < 300);
    };
    for name in ["ours", "labelled", "edited", "filled", "raced"] {
        write(name, "op", "labels: {app: a}}, data: {a: b}");
    }
    write("labelled", "policy-engine", "labels: {checked: a}}");
    write("edited", "kubectl-label", "labels: {mine: a}}");
    write("filled", "my-script", "}, data: {c: d}");
    write("users", "kubectl", "labels: {app: a}}, data: {a: b}");
    let guard = "teardown: {refuseIf: [{resource: configmaps, labels: {app: a}, writtenBy: {not: [op]}}]}";
    let refusal = lab.run("teardown", guard);
    let guarded = refusal.exits(3).events("problem");
    assert_eq!(Vec::from_iter(guarded.iter().map(|it| &it["object"]["name"])), ["edited", "filled", "users"]);

    let space = lab.space();
    let proxy = Proxy::new(move |seen| {
        if seen.is("DELETE", "/configmaps/raced") {
            space.patch("configmaps/raced", "{data: {a: mine}}");
        }
        Reply::Pass
    });
    let plan = stages("{name: s, delete: [{resource: configmaps, labels: {app: a}, writtenBy: [op]}]}");
    assert_eq!(lab.bookend("teardown", &plan).through(&proxy).run().exits(0).did("deleted"), ["labelled", "ours"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_stage_for_the_last_installation_waits_for_every_other_and_for_proof() {
    let lab = Sandbox::new();
    let deployment = |namespace: &str, name: &str| {
        let pod = "{metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: none}]}}";
        lab.apply(&format!(
            "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: {name}, namespace: {namespace}, labels: {{app: $NS}},
                annotations: {{meta.helm.sh/release-name: {name}, meta.helm.sh/release-namespace: {namespace}}}}},
              spec: {{replicas: 0, selector: {{matchLabels: {{a: b}}}}, template: {pod}}}}}"
        ));
    };
    let plan = "installations: [{resource: deployments.apps, namespaces: ['*'], labels: {app: $NS}}]
teardown: {stages: [
  {name: here, lastInstallation: inNamespace, delete: [{resource: widgets.acme.test, all: true}]},
  {name: everywhere, lastInstallation: true, delete: [{resource: gadgets.acme.test, all: true}]}]}";
    let teardown =
        |flags: &str| lab.bookend(&format!("teardown --dry-run {flags}"), plan).env("BOOKEND_RELEASE", "blue");
    let skipped =
        || Vec::from_iter(teardown("").run().exits(0).events("stageSkipped").iter().map(|it| it["stage"].clone()));
    deployment("$NS", "blue");
    assert_eq!(skipped(), NONE);
    deployment("default", "$NS");
    assert_eq!(skipped(), ["everywhere"]);
    lab.delete("default:deployments/$NS");
    deployment("$NS", "green");
    assert_eq!(skipped(), ["here", "everywhere"]);
    teardown("").run().exits(0).says("another installation is there: deployments.apps/green");

    let blind = Proxy::new(|seen| if seen.is("GET", "/v1/deployments") { Reply::Status(403) } else { Reply::Pass });
    teardown("--timeout 2s").through(&blind).run().exits(1).never_says("stageStarted");
}
