//! Teardown when something stands in its way: it finishes, or says who does and what to do.

use serde_json::json;

use crate::{
    harness::{NONE, Proxy, Reply, Sandbox, Webhook, eventually},
    stages::{DELETE, RELEASE, STOP, stages},
};

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_kind_that_is_not_installed_counts_as_gone_and_is_mentioned() {
    let lab = Sandbox::new();
    let plan = format!(
        "defaults: [{{object: {{apiVersion: $GROUP/v1, kind: Config, metadata: {{name: default}}}}}}]\n{}",
        stages(
            "{name: s, delete: [{resource: things.$GROUP, all: true}, {resource: doodads.acme.test, all: true}, {defaults: true}]}"
        )
    );
    lab.run("teardown", &plan)
        .exits(0)
        .says("is not installed, nor is its group")
        .says("doodads.acme.test is not installed, though its group is");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_misspelt_resource_or_a_wrong_scope_stops_both_hooks_before_any_change() {
    let lab = Sandbox::new();
    lab.widget("a", &[]);
    for (selector, said) in [
        ("resource: widget.acme.test", "did you mean `widgets.acme.test`?"),
        ("resource: gagdets.acme.test", "did you mean `gadgets.acme.test`?"),
        ("resource: globes.acme.test", "needs `scope: cluster`"),
        ("resource: gadgets.acme.test, scope: cluster", "must not have `scope: cluster`"),
    ] {
        let plan = stages(&format!("{DELETE}, {{name: s, delete: [{{{selector}, all: true}}]}}"));
        lab.run("teardown", &plan).exits(2).says(said);
        lab.run("install", &plan).exits(2).says(said);
    }
    assert!(lab.exists("widgets/a") && lab.record().is_null());
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_crd_that_goes_in_the_middle_of_a_stage_ends_it() {
    let lab = Sandbox::new();
    lab.crd("Thing", "Namespaced");
    lab.apply("{apiVersion: $GROUP/v1, kind: Thing, metadata: {name: a}}");
    let space = lab.space();
    let mut is_first = true;
    let proxy = Proxy::new(move |seen| {
        if seen.is("GET", "/things?") && std::mem::take(&mut is_first) {
            space.delete("customresourcedefinitions/things.$GROUP");
            eventually(|| !space.exists("things.$GROUP"));
        }
        Reply::Pass
    });
    lab.bookend("teardown", &stages("{name: s, delete: [{resource: things.$GROUP, all: true}]}"))
        .through(&proxy)
        .run()
        .exits(0);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn it_finishes_in_a_terminating_namespace_where_the_record_cannot_be_written() {
    let lab = Sandbox::new();
    lab.widget("a", &["acme.test/ours"]);
    lab.delete("namespaces/$NS");
    eventually(|| !lab.metadata("widgets/a", "deletionTimestamp").is_null());

    lab.run("teardown", &stages(RELEASE)).exits(0).says("going on without the record");
    assert!(!lab.exists("widgets/a"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn it_finishes_from_a_laptop_when_the_operator_never_ran_and_the_release_is_half_installed() {
    let lab = Sandbox::new();
    lab.widget("a", &["acme.test/ours"]);
    lab.apply(
        "{apiVersion: apps/v1, kind: Deployment, metadata: {name: operator}, spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}},
          spec: {nodeSelector: {nowhere: such-node}, containers: [{name: a, image: 'localhost/busybox:lab'}]}}}}",
    );
    let plan = stages(&format!("{STOP}, {RELEASE}"));

    lab.bookend("teardown", &plan).env("BOOKEND_RELEASE", "rel").run().exits(0);
    assert_eq!(lab.finalizers("widgets/a"), NONE);
    assert!(lab.record().is_null(), "nothing would have removed it");

    lab.run("teardown --release rel -n $NS", "").exits(2).says("has no plan in the namespace");
    lab.widget("b", &["acme.test/ours"]);
    let owner = lab.release(&plan);
    assert_eq!(lab.run("teardown --release rel -n $NS", "").exits(0).did("released"), ["b"]);
    assert_eq!(lab.metadata("configmaps/test-bookend-record", "ownerReferences")[0]["uid"], owner["metadata"]["uid"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_damaged_or_newer_record_is_left_as_it_is() {
    let lab = Sandbox::new();
    for (text, said) in [("{oops", "damaged"), ("{\"version\": 2}", "newer bookend")] {
        let record = lab.apply(&format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: test-bookend-record}}, data: {{record.json: '{text}'}}}}"));
        lab.widget("a", &[]);
        assert_eq!(lab.run("teardown", &stages(DELETE)).exits(0).says(said).did("deleted"), ["a"]);
        lab.run("install", &stages(DELETE)).exits(1).says(said);
        assert_eq!(lab.get("configmaps/test-bookend-record"), record);
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_dead_webhook_is_named_with_the_stage_that_clears_it_and_waited_for() {
    let lab = Sandbox::new();
    lab.widget("a", &[]);
    let webhook = Webhook::dead(&lab);

    let run = lab.times_out("teardown", 4, &stages(DELETE), "does not answer");
    let problem = &run.exits(1).events("problem")[0];
    assert_eq!(problem["object"]["name"], "a");
    assert!(
        problem["advice"]
            .as_str()
            .unwrap()
            .contains("check.acme.test does not answer. Bring it up, or put a `disarm` stage")
    );

    let teardown = lab.bookend("teardown", &stages(DELETE)).spawn();
    teardown.wait_for("check.acme.test does not answer");
    webhook.set_up(true);
    teardown.finish().exits(0);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_denial_ends_the_run_once_the_other_objects_have_been_tried() {
    let lab = Sandbox::new();
    for name in ["a", "precious", "z"] {
        lab.widget(name, &[]);
    }
    lab.apply("{apiVersion: acme.test/v1, kind: Gadget, metadata: {name: slow, finalizers: [acme.test/operator]}}");
    let _webhook = Webhook::new(&lab, |request| match request["name"].as_str() {
        Some("precious") => Webhook::deny("it holds data\u{1b}[2J\nerror: forged"),
        _ => json!({"warnings": ["mind the \"gap\""]}),
    });
    let plan = stages(
        "{name: s, delete: [{resource: widgets.acme.test, all: true}, {resource: gadgets.acme.test, all: true}]}",
    );

    let run = lab.run("teardown --timeout 1h --output text", &plan);

    run.exits(1).says("check.acme.test is alive and says no").says("put a `delete` stage for its configuration first");
    run.says("it holds data\\u{1b}[2J\\nerror: forged").says("warning: the cluster warns: mind the \"gap\"");
    assert_eq!(lab.names("widgets"), ["precious"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn an_object_that_keeps_coming_back_is_reported_with_its_field_manager() {
    let lab = Sandbox::new();
    let space = lab.space();
    let proxy = Proxy::new(move |seen| {
        if seen.is("GET", "/widgets?") {
            space.try_apply(
                &space.yaml("{apiVersion: acme.test/v1, kind: Widget, metadata: {name: a}, spec: {size: 1}}"),
                "fieldManager=acme-operator",
            );
        }
        Reply::Pass
    });
    let run = lab.bookend("teardown --timeout 1h", &stages(DELETE)).through(&proxy).run();
    assert_eq!(run.exits(1).events("problem")[0]["message"], "was created anew by field manager acme-operator");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_workload_that_is_scaled_back_up_is_reported_with_its_field_manager() {
    let lab = Sandbox::new();
    lab.workload("Deployment", "operator");
    // Its pod outlives every attempt, as one with a long grace period would.
    let pod = format!("pods/{}", lab.names("pods")[0]);
    lab.remove_afterwards(&pod);
    lab.patch(&pod, "metadata: {finalizers: [acme.test/slow]}");
    let mut teardown = lab.bookend("teardown --timeout 1h", &stages(STOP)).spawn();
    teardown.wait_for("acme.test/slow");

    eventually(|| {
        lab.request("PATCH", "deployments/operator?fieldManager=argocd-controller", &json!({"spec": {"replicas": 2}}));
        !teardown.is_running()
    });
    teardown.finish().exits(1).says("was scaled up again by field manager argocd-controller");
    assert_eq!(lab.record()["replaced"][0]["was"], json!({"replicas": 1}));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn every_outcome_is_checked_once_more_at_the_end() {
    let lab = Sandbox::new();
    lab.widget("a", &[]);
    lab.apply("{apiVersion: acme.test/v1, kind: Gadget, metadata: {name: slow}}");
    let teardown = lab
        .bookend("teardown", &stages(&format!("{DELETE}, {{name: later, wait: [{{resource: gadgets.acme.test}}]}}")))
        .spawn();
    teardown.wait_for(r#""stage":"later""#);
    lab.widget("a", &["acme.test/ours"]);
    lab.delete("gadgets/slow");

    let run = teardown.finish();
    assert_eq!(run.exits(1).says("was created anew by field manager tester").summary()["stage"], "widgets");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn the_report_outlives_the_pod_and_ends_with_the_commands() {
    let lab = Sandbox::new();
    lab.widget("held", &["other.test/theirs"]);
    let plan = stages(DELETE);
    lab.release(&plan);
    let log = tempfile::NamedTempFile::new().unwrap();
    let hook = |arguments| {
        lab.bookend(arguments, &plan)
            .env("BOOKEND_RELEASE", "rel")
            .env("BOOKEND_REVISION", "3")
            .env("BOOKEND_TERMINATION_LOG", log.path())
    };

    let run = hook("teardown --timeout 3s").run();

    let commands = [
        "bookend why widgets.acme.test/held -n $NS",
        "helm uninstall rel -n $NS",
        "bookend teardown --timeout 3s --release rel --plan-name test -n $NS",
        "kubectl annotate --overwrite configmap test-bookend-plan 'bookend.dev/skip=widgets' -n $NS",
        "helm rollback rel 3 -n $NS",
    ]
    .map(|command| lab.fill(command));
    assert_eq!(run.exits(1).next(), commands);
    let stored = lab.record()["report"]["text"].as_str().unwrap().to_owned();
    for copy in [std::fs::read_to_string(log.path()).unwrap(), stored, lab.events("TeardownFailed").remove(0)] {
        assert!(copy.contains("other.test/theirs") && commands.iter().all(|command| copy.contains(command)), "{copy}");
    }

    assert!(
        std::process::Command::new("sh")
            .args(["-c", &commands[3]])
            .env("KUBECONFIG", crate::harness::lab_dir().join("kubeconfig"))
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(hook("teardown").run().exits(0).events("stageSkipped")[0]["stage"], "widgets");
    assert_eq!(lab.record()["report"]["done"], true);
    hook("install").run().exits(0).says("the next teardown will skip widgets");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn secret_data_is_never_printed_or_stored() {
    let lab = Sandbox::new();
    let (plain, encoded) = ("hunter2-hunter2", "aHVudGVyMi1odW50ZXIy");
    let _webhook = Webhook::new(&lab, move |request| match request["name"].as_str() {
        Some("denied") => Webhook::deny(&format!("{plain} is weak: {}", request["object"]["data"])),
        _ => json!({"warnings": [format!("saw {}", request["object"]["data"])]}),
    });
    let secret = |name| {
        format!(
            "{{object: {{apiVersion: v1, kind: Secret, metadata: {{name: {name}}}, stringData: {{key: {plain}}}}}}}"
        )
    };
    let plan = format!(
        "defaults: [{}, {}]\n{}",
        secret("fine"),
        secret("denied"),
        stages(&format!(
            "{{name: p, patch: [{{resource: secrets, where: {{data.key: {encoded}}}}}], with: {{data: {{copy: {encoded}}}}}}}, {{name: d, delete: [{{defaults: true}}]}}"
        ))
    );
    for (arguments, code) in
        [("install --dry-run", 0), ("install -vv", 1), ("verify", 1), ("teardown --dry-run", 0), ("teardown -vv", 0)]
    {
        lab.run(arguments, &plan).exits(code).never_says(plain).never_says(encoded);
        let stored = format!("{} {:?}", lab.record(), lab.list("events"));
        assert!(!stored.contains(plain) && !stored.contains(encoded), "{stored}");
    }
    assert!(lab.events("InstallFailed")[0].contains("[hidden] is weak"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn an_object_that_outlived_its_namespace_is_named_with_the_cure() {
    let (lab, removed) = (Sandbox::new(), Sandbox::new());
    removed.widget("a", &["acme.test/ours"]);
    removed.delete("namespaces/$NS");
    eventually(|| removed.metadata("widgets/a", "deletionTimestamp").is_string());
    removed.request("PUT", "namespaces/$NS/finalize", &removed.yaml("{metadata: {name: $NS}, spec: {finalizers: []}}"));
    eventually(|| removed.request("PATCH", "widgets/a", &json!({})).0 == 404);
    let plan =
        stages(&removed.fill(
            "{name: s, release: [{resource: widgets.acme.test, namespaces: [$NS]}], finalizers: [acme.test/ours]}",
        ));

    let run = lab.run("teardown --timeout 1h", &plan);
    assert_eq!(run.exits(1).says("Create the namespace.").events("problem")[0]["object"]["name"], "a");

    removed.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}");
    lab.run("teardown", &plan).exits(0);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_group_that_a_later_stage_takes_down_does_not_fail_the_closing_check() {
    let lab = Sandbox::new();
    lab.widget("a", &["acme.test/ours"]);
    lab.workload("Deployment", "operator");
    let mut stopped = false;
    let proxy = Proxy::new(move |seen| {
        stopped |= seen.is("PATCH", "/scale");
        if stopped && seen.path.starts_with("/apis/acme.test/v1") { Reply::Status(503) } else { Reply::Pass }
    });
    let run = lab.bookend("teardown", &stages(&format!("{RELEASE}, {STOP}"))).through(&proxy).run();
    run.exits(0).says("the stage release was seen done, and cannot be checked again");
}
