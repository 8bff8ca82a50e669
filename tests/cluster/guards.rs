//! What stops a teardown before it changes anything: guards, contents and missing permissions.

use serde_json::json;

use crate::{
    harness::{NONE, Proxy, Reply, Sandbox, Webhook, eventually},
    stages::{DELETE, DISARM, RELEASE, STOP, stages},
};

const ATTACHED: &str =
    "refuseIf: [{resource: gadgets.acme.test, where: {status.state: [attached]}, message: Detach it first.}]";

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn refuse_if_changes_nothing_even_under_continue_until_it_is_skipped() {
    let lab = Sandbox::new();
    lab.widget("a", &[]);
    lab.apply("{apiVersion: acme.test/v1, kind: Gadget, metadata: {name: busy}, status: {state: attached}}");
    lab.apply("{apiVersion: acme.test/v1, kind: Gadget, metadata: {name: idle}, status: {state: detached}}");
    let plan = format!("teardown: {{onFailure: continue, {ATTACHED}, stages: [{DELETE}]}}");
    let before = lab.versions(&["widgets", "configmaps"]);

    let run = lab.run("teardown", &plan);
    assert_eq!(
        run.exits(3).says("gadgets.acme.test").says("Detach it first.").never_says("idle").next()[1],
        lab.fill("bookend teardown --skip guards -n $NS")
    );
    lab.run("teardown --skip gaurds", &plan).exits(2).says("did you mean `guards`?");
    assert_eq!(lab.versions(&["widgets", "configmaps"]), before);

    lab.run("install", &plan).exits(0);
    lab.run("teardown", &plan).exits(3);
    assert_eq!(
        (lab.events("TeardownRefused").len(), &lab.record()["report"]["done"], &lab.record()["teardown"]),
        (1, &json!(false), &json!(null))
    );

    assert_eq!(lab.run("teardown --skip guards,widgets", &plan).exits(0).did("deleted"), NONE);
    assert_eq!(lab.run("teardown --skip guards", &plan).exits(0).did("deleted"), ["a"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_guard_that_cannot_be_evaluated_does_not_pass() {
    let lab = Sandbox::new();
    lab.widget("a", &[]);
    let plan = format!("teardown: {{onFailure: continue, {ATTACHED}, stages: [{DELETE}]}}");
    for status in [403, 500] {
        let proxy =
            Proxy::new(move |seen| if seen.is("GET", "/gadgets") { Reply::Status(status) } else { Reply::Pass });
        let run = lab.bookend("teardown --timeout 3s", &plan).through(&proxy).run();
        run.exits(1).says("could not list gadgets");
    }
    assert!(lab.exists("widgets/a"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn refuse_unless_wants_its_confirmation_once() {
    let lab = Sandbox::new();
    let plan =
        format!("teardown: {{refuseUnless: [{{resource: widgets.acme.test, names: [confirm]}}], stages: [{DELETE}]}}");
    lab.run("teardown", &plan).exits(3).says("refuses unless there are widgets.acme.test named confirm");
    lab.widget("confirm", &[]);
    assert_eq!(lab.run("teardown", &plan).exits(0).did("deleted"), ["confirm"]);
    lab.run("teardown", &plan).exits(0);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn continue_exits_0_and_lists_what_is_left_but_an_interruption_does_not() {
    let lab = Sandbox::new();
    lab.widget("held", &["other.test/theirs"]);
    lab.apply("{apiVersion: acme.test/v1, kind: Gadget, metadata: {name: later}}");
    let plan = format!(
        "teardown: {{onFailure: continue, stages: [{DELETE}, {{name: next, delete: [{{resource: gadgets.acme.test, all: true}}]}}]}}"
    );

    let run = lab.run("teardown --timeout 3s", &plan);
    let left: Vec<_> = run.exits(0).events("problem").iter().map(|problem| problem["object"]["name"].clone()).collect();
    assert_eq!((left, run.summary()["outcome"].take()), (vec![json!("held"), json!("later")], json!("notDone")));

    let teardown = lab.bookend("teardown", &plan).spawn();
    teardown.wait_for("stageStarted");
    teardown.terminate().exits(1).says("interrupted");
    assert!(lab.exists("gadgets/later"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_crd_is_not_deleted_over_objects_that_the_plan_does_not_select() {
    let (lab, user) = (Sandbox::new(), Sandbox::new());
    lab.crd("Thing", "Namespaced");
    let owner = lab.apply("{apiVersion: $GROUP/v1, kind: Thing, metadata: {name: ours}}")["metadata"]["uid"].take();
    lab.apply(&format!("{{apiVersion: $GROUP/v1, kind: Thing, metadata: {{name: child, ownerReferences: [{{apiVersion: $GROUP/v1, kind: Thing, name: ours, uid: {owner}}}]}}}}"));
    user.apply(&lab.fill("{apiVersion: $GROUP/v1, kind: Thing, metadata: {name: theirs}}"));
    let plan = |consent| {
        stages(&format!(
            "{{name: things, delete: [{{resource: things.$GROUP, names: [ours]}}]}},
             {{name: keep, release: [{{resource: things.$GROUP, namespaces: ['*']}}], finalizers: [a.test/b]}},
             {{name: crd, delete: [{{resource: customresourcedefinitions.apiextensions.k8s.io, names: [things.$GROUP], withContents: {consent}}}]}}"
        ))
    };

    let problems = lab.run("teardown --skip guards", &plan(false)).exits(3).says("withContents").events("problem");
    assert_eq!((problems.len(), &problems[0]["object"]["name"]), (1, &json!("theirs")));
    assert_eq!(lab.names("things.$GROUP"), ["child", "ours"]);

    lab.run("teardown", &plan(true)).exits(0);
    assert!(!lab.exists("customresourcedefinitions/things.$GROUP"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_namespace_is_not_deleted_over_objects_that_the_plan_does_not_select_even_new_ones() {
    let (lab, doomed) = (Sandbox::new(), Sandbox::new());
    doomed.workload("Deployment", "ours");
    doomed.apply("{apiVersion: v1, kind: Secret, metadata: {name: theirs}}");
    lab.widget("gate", &[]);
    let plan = stages(&doomed.fill(
        "{name: first, wait: [{resource: widgets.acme.test}]},
         {name: all, delete: [{resource: namespaces, names: [$NS]}, {resource: deployments.apps, namespaces: [$NS], all: true}]}",
    ));
    let plan = plan.replace("{stages", "{onFailure: continue, stages");
    let problems = lab.run("teardown", &plan).exits(3).events("problem");
    assert_eq!((problems.len(), &problems[0]["object"]["name"]), (1, &json!("theirs")));

    doomed.delete("secrets/theirs");
    let teardown = lab.bookend("teardown", &plan).spawn();
    teardown.wait_for("stageStarted");
    doomed.widget("latecomer", &[]);
    lab.delete("widgets/gate");
    teardown.finish().exits(1).says("latecomer");

    doomed.delete("widgets/latecomer");
    lab.run("teardown", &plan).exits(0);
    assert!(!doomed.exists("namespaces/$NS"));
}

/// Puts into `namespace` what a platform would. The ServiceAccount has a pull secret with a name of its own.
fn as_platform(lab: &Sandbox, namespace: &str, name: &str, binding: &str) {
    let make = |manifest: String| {
        let (code, object) = lab.try_apply(&lab.yaml(&manifest), "fieldManager=platform");
        assert!(code < 300, "{object}");
        object["metadata"]["uid"].clone()
    };
    let secret = format!("{name}-dockercfg-{namespace}");
    let account = make(format!(
        "{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: {name}, namespace: {namespace}}}, imagePullSecrets: [{{name: {secret}}}]}}"
    ));
    make(format!(
        "{{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {{name: '{binding}', namespace: {namespace}}},
          roleRef: {{kind: ClusterRole, name: puller}}, subjects: [{{kind: Group, name: 'system:serviceaccounts:{namespace}'}}]}}"
    ));
    if namespace == lab.namespace {
        make(format!(
            "{{apiVersion: v1, kind: Secret, metadata: {{name: {secret}, annotations: {{kubernetes.io/service-account.uid: {account}}}}}}}"
        ));
    }
}

/// The names of the objects that keep the namespace of `doomed` from being deleted.
fn in_the_way(lab: &Sandbox, doomed: &Sandbox, token: Option<&str>) -> Vec<String> {
    let plan = stages(&doomed.fill("{name: all, delete: [{resource: namespaces, names: [$NS]}]}"));
    let teardown = lab.bookend("teardown --dry-run", &plan);
    let run = if let Some(token) = token { teardown.with_token(token).run() } else { teardown.run() };
    let problems = run.events("problem");
    run.exits(if problems.is_empty() { 0 } else { 3 });
    let mut names: Vec<_> = problems.iter().map(|it| it["object"]["name"].as_str().unwrap().to_owned()).collect();
    names.sort();
    names
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn what_is_the_same_in_every_namespace_does_not_hold_up_one() {
    let (lab, doomed) = (Sandbox::exclusive(), Sandbox::new());
    let active = lab.list("namespaces").into_iter().filter(|it| it["metadata"]["deletionTimestamp"].is_null());
    let namespaces: Vec<_> = active.map(|it| it["metadata"]["name"].as_str().unwrap().to_owned()).collect();
    let name = &doomed.namespace;
    for namespace in namespaces.iter().filter(|it| !it.starts_with("kube-")) {
        as_platform(&doomed, namespace, name, name);
        doomed.remove_afterwards(&format!("{namespace}:serviceaccounts/$NS"));
        doomed.remove_afterwards(&format!("{namespace}:rolebindings/$NS"));
        for map in ["same", "edited", "partial"] {
            doomed.apply(&format!(
                "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {map}-$NS, namespace: {namespace}}}, data: {{ca: a}}}}"
            ));
            doomed.remove_afterwards(&format!("{namespace}:configmaps/{map}-$NS"));
        }
    }
    doomed.patch("configmaps/edited-$NS", "data: {mine: b}");
    lab.delete(&format!("configmaps/partial-{name}"));
    assert_eq!(in_the_way(&lab, &doomed, None), [format!("edited-{name}"), format!("partial-{name}")]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn with_no_right_to_look_elsewhere_only_openshifts_objects_are_known_and_only_on_openshift() {
    let (lab, doomed) = (Sandbox::new(), Sandbox::new());
    as_platform(&doomed, &doomed.namespace, "builder", "system:image-pullers");
    let token = lab.token("hook");
    lab.grant("hook", "[{apiGroups: [''], resources: [configmaps], verbs: ['*']}]");
    lab.remove_afterwards("clusterroles/$NS");
    lab.remove_afterwards("clusterrolebindings/$NS");
    let (rbac, hook) =
        ("apiVersion: rbac.authorization.k8s.io/v1", "{kind: ServiceAccount, name: hook, namespace: $NS}");
    let namespace = &doomed.namespace;
    lab.apply(&format!(
        "{{{rbac}, kind: ClusterRole, metadata: {{name: $NS}},
          rules: [{{apiGroups: [''], resources: [namespaces], resourceNames: [{namespace}], verbs: ['*']}}]}}
---
{{{rbac}, kind: ClusterRoleBinding, metadata: {{name: $NS}}, roleRef: {{kind: ClusterRole, name: $NS}}, subjects: [{hook}]}}
---
{{{rbac}, kind: RoleBinding, metadata: {{name: hook, namespace: {namespace}}},
          roleRef: {{kind: ClusterRole, name: cluster-admin}}, subjects: [{hook}]}}"
    ));
    assert_eq!(in_the_way(&lab, &doomed, Some(&token)).len(), 4);
    doomed.patch("namespaces/$NS", "metadata: {annotations: {openshift.io/sa.scc.uid-range: 1000/10}}");
    assert_eq!(in_the_way(&lab, &doomed, Some(&token)), ["hook"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn every_missing_verb_is_listed_before_any_change_and_late_rbac_is_waited_for() {
    let lab = Sandbox::new();
    lab.widget("a", &["acme.test/ours"]);
    let (token, plan) = (lab.token("hook"), stages(&format!("{RELEASE}, {DELETE}")));
    let missing = || {
        let run = lab.bookend("teardown --rbac-wait 0s", &plan).with_token(&token).run();
        let verb = |problem: &serde_json::Value| {
            problem["message"].as_str().unwrap().split(' ').skip(3).take(2).collect::<Vec<_>>().join(" ")
        };
        run.exits(4).events("problem").iter().map(verb).collect::<Vec<_>>()
    };
    let on_widgets = ["delete", "get", "list", "patch", "watch"].map(|verb| format!("{verb} widgets.acme.test"));
    assert_eq!(missing(), [&["get configmaps".to_owned(), "get configmaps".to_owned()], &on_widgets[..]].concat());

    let rules = |verbs| {
        format!(
            "[{{apiGroups: [''], resources: [configmaps], verbs: [get]}}, {{apiGroups: [acme.test], resources: [widgets], verbs: [{verbs}]}}]"
        )
    };
    lab.grant("hook", &rules("get, list, watch, patch"));
    eventually(|| missing() == ["delete widgets.acme.test"]);
    assert_eq!(lab.finalizers("widgets/a"), ["acme.test/ours"]);

    let teardown = lab.bookend("teardown --rbac-wait 1m", &plan).with_token(&token).spawn();
    teardown.wait_for("the permission to delete widgets");
    lab.grant("hook", &rules("get, list, watch, patch, delete"));
    teardown.finish().exits(0).says("going on without the record");
    assert!(!lab.exists("widgets/a"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn what_a_deleted_owner_leaves_to_the_garbage_collector_does_not_hold_up_its_crd() {
    let lab = Sandbox::new();
    lab.crd("Thing", "Namespaced");
    let owner = lab.widget("owner", &[])["metadata"]["uid"].take();
    // An owner of a kind that is not served keeps the collector away for good.
    lab.apply(&format!("{{apiVersion: $GROUP/v1, kind: Thing, metadata: {{name: child, ownerReferences: [{{apiVersion: no.test/v1, kind: Widget, name: owner, uid: {owner}}}]}}}}"));
    let crd =
        "{name: crd, delete: [{resource: customresourcedefinitions.apiextensions.k8s.io, names: [things.$GROUP]}]}";
    lab.run("teardown", &stages(&format!("{DELETE}, {crd}"))).exits(0);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_stateful_set_that_would_delete_its_volumes_is_not_stopped() {
    let lab = Sandbox::new();
    lab.workload("StatefulSet", "db");
    let policy = |value| format!("spec: {{persistentVolumeClaimRetentionPolicy: {{whenScaled: {value}}}}}");
    lab.patch("statefulsets/db", &policy("Delete"));
    let stop = "{name: stop, stop: [{resource: statefulsets.apps, names: [db]}]}";
    lab.run("teardown --skip guards", &stages(stop)).exits(3).says("deletes its volumes");
    assert_eq!(lab.get("statefulsets/db")["spec"]["replicas"], 1);

    let retain = format!(
        "{{name: retain, patch: [{{resource: statefulsets.apps, names: [db]}}], with: {{{}}}}}",
        policy("Retain")
    );
    assert_eq!(lab.run("teardown", &stages(&format!("{retain}, {stop}"))).exits(0).did("stopped"), ["db"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_confirmation_counts_only_for_the_plan_and_the_guard_that_it_was_given_for() {
    let lab = Sandbox::new();
    lab.widget("precious", &[]);
    let unnamed = |plan: &str| lab.bookend("teardown -n $NS", "").env("BOOKEND_PLAN", plan).run();
    let confirmed = |stage: &str| {
        format!("teardown: {{refuseUnless: [{{resource: widgets.acme.test, names: [confirm]}}], stages: [{stage}]}}")
    };
    lab.widget("confirm", &[]);
    unnamed(&confirmed("{name: other, delete: [{resource: widgets.acme.test, names: [confirm]}]}")).exits(0);
    unnamed(&confirmed(DELETE)).exits(3);

    lab.run("teardown --skip guards,widgets", &confirmed(DELETE)).exits(0);
    lab.run("teardown", &confirmed(DELETE)).exits(3);
    assert!(lab.exists("widgets/precious"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_shutdown_releases_nothing_past_a_guard_that_refuses_or_cannot_be_read() {
    let lab = Sandbox::new();
    lab.widget("a", &["acme.test/ours"]);
    lab.apply("{apiVersion: acme.test/v1, kind: Gadget, metadata: {name: busy}, status: {state: attached}}");
    let plan = format!("teardown: {{{ATTACHED}, stages: [{RELEASE}]}}\nsidecar: {{onShutdown: {{timeout: 3s}}}}");
    let shut_down = |reply, plan: &str| {
        let proxy = Proxy::new(move |seen| if seen.is("GET", "/gadgets") { reply } else { Reply::Pass });
        let sidecar = lab.bookend("sidecar", plan).through(&proxy).spawn();
        sidecar.wait_for("started");
        sidecar.terminate()
    };
    assert!(shut_down(Reply::Pass, &plan).exits(3).says("Detach it first.").next()[0].contains("refuseIf"));
    shut_down(Reply::Stall, &plan).exits(1).says("could not list gadgets");
    assert_eq!(lab.finalizers("widgets/a"), ["acme.test/ours"]);

    lab.release(&plan);
    lab.patch("configmaps/test-bookend-plan", "metadata: {annotations: {bookend.dev/skip: guards}}");
    assert_eq!(shut_down(Reply::Pass, &plan.replace("3s", "1m")).exits(0).did("released"), ["a"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_workload_or_a_webhook_that_leaves_the_selector_at_the_last_moment_is_not_stopped_or_disarmed() {
    let lab = Sandbox::new();
    lab.workload("Deployment", "operator");
    let _webhook = Webhook::dead(&lab);
    let (deployment, configuration) = ("deployments/operator", "validatingwebhookconfigurations/$NS");
    for address in [deployment, configuration] {
        lab.patch(address, "metadata: {labels: {of: $NS}}");
    }
    let space = lab.space();
    let proxy = Proxy::new(move |seen| {
        for (path, address) in [("/deployments/", deployment), ("/validatingwebhook", configuration)] {
            if seen.is("PATCH", path) {
                space.patch(address, "metadata: {labels: null}");
            }
        }
        Reply::Pass
    });
    let plan = stages(
        &format!("{STOP}, {DISARM}")
            .replace("names: [operator]", "names: [$NS]")
            .replace("names: [$NS]", "labels: {of: $NS}"),
    );
    assert_eq!(lab.bookend("teardown", &plan).through(&proxy).run().exits(0).summary()["changed"], json!({}));
}
