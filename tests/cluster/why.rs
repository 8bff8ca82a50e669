//! `bookend why`: each cause is made for real, found, and cleared by the plan that is printed.

use serde_json::{Value, json};

use crate::harness::{Proxy, Reply, Run, Sandbox, Webhook, eventually, items};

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
    lab.bookend(command, "").env("BOOKEND_PLAN", plan).run()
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
    lab.remove_afterwards("validatingwebhookconfigurations/$NS");
    lab.widget("probe", &[]);
    lab.apply(&format!(
        "{{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {{name: $NS}},
          webhooks: [{{name: check.acme.test, admissionReviewVersions: [v1], sideEffects: None,
            clientConfig: {{service: {{namespace: $NS, name: hook}}}},
            namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: $NS}}}},
            rules: [{{apiGroups: [acme.test], apiVersions: [v1], resources: [widgets], operations: {operations}}}]}}]}}"
    ));
    eventually(|| lab.request("DELETE", "widgets/probe?dryRun=All", &Value::Null).0 == 500);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_finalizer_is_shown_with_its_field_manager_and_age_and_the_plan_frees_that_object_alone() {
    let lab = Sandbox::new();
    stuck_widget(&lab, "stuck");
    stuck_widget(&lab, "also-stuck");
    let proxy = Proxy::new(|_| Reply::Pass);

    let run = lab.bookend("why widgets.acme.test/stuck -n $NS", "").through(&proxy).run();
    let finalizer = the(run.exits(0), "finalizer");
    assert_eq!((&finalizer["finalizer"], &finalizer["managers"]), (&json!(OURS), &json!(["tester"])));
    assert!(finalizer["seconds"].is_u64(), "{finalizer}");
    let advice = run.events("advice");
    assert_eq!(advice[0]["command"], lab.fill("kubectl describe widgets.acme.test/stuck -n $NS"));
    assert_eq!(advice[1]["command"], lab.fill("bookend why widgets.acme.test/stuck -n $NS --print-plan"));
    assert!(run.output.lines().last().unwrap().starts_with(r#"{"event":"summary""#));
    assert!(proxy.log().iter().all(|request| request.method == "GET"));
    let text = lab.run("why Widget.acme.test stuck -n $NS --output text", "");
    text.exits(0).says("└─ finalizer acme.test/cleanup, set by field manager tester, holding for ");
    text.says("Safest next step:").says("Risk: The clean-up");

    let plan = plan_for(&lab, "widgets.acme.test/stuck -n $NS");
    assert_eq!(run_plan(&lab, "teardown", &plan).exits(0).did("released"), ["stuck"]);
    assert_eq!(lab.names("widgets"), ["also-stuck"]);

    // The plan is for that one object, and not for whatever gets its name later.
    stuck_widget(&lab, "stuck");
    run_plan(&lab, "teardown", &plan).exits(3);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn types_are_named_as_in_kubectl_and_what_cannot_be_explained_has_its_exit_code() {
    let lab = Sandbox::new();
    lab.widget("live", &[OURS]);
    lab.apply("{apiVersion: v1, kind: Secret, metadata: {name: s, finalizers: [a.b/c]}, stringData: {k: hunter2}}");
    for (target, resource) in [
        ("ns/$NS", "namespaces"),
        ("crd widgets.acme.test", "customresourcedefinitions.apiextensions.k8s.io"),
        ("Secret/s -n $NS", "secrets"),
        ("widgets.v1.acme.test live -n $NS", "widgets.acme.test"),
    ] {
        let run = lab.run(&format!("why {target} -vv"), "");
        run.exits(0).never_says("hunter2").never_says("aHVudGVyMg");
        assert_eq!((&outline(&run)[0], &run.events("finding")[0]["state"]), (&format!("0 {resource}"), &json!("live")));
    }
    lab.run("why widget/live -n $NS", "").says("it could also be widgets.");
    lab.run("why widgets.acme.test/live -n $NS --print-plan", "").exits(1).says("nothing that a plan can clear");
    lab.run("why cm/absent -n $NS", "").exits(1).says("not found");
    lab.run("why deploymnets/x", "").exits(2).says("did you mean `deployments`?");
    lab.bookend("why secret/s -n $NS", "").with_token(&lab.token("nobody")).run().exits(4);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_crd_with_a_thousand_stuck_objects_is_a_few_lines_and_a_few_requests() {
    let (lab, other) = (Sandbox::new(), Sandbox::new());
    lab.crd("Gizmo", "Namespaced");
    std::thread::scope(|scope| {
        for (batch, space) in [lab.space(), other.space(), lab.space(), other.space()].into_iter().enumerate() {
            let group = &lab.group;
            scope.spawn(move || {
                for n in 0..250 {
                    let metadata = format!("{{name: g-{batch}-{n}, finalizers: [{OURS}]}}");
                    space.apply(&format!("{{apiVersion: {group}/v1, kind: Gizmo, metadata: {metadata}}}"));
                }
            });
        }
    });
    lab.delete("customresourcedefinitions/gizmos.$GROUP");
    let proxy = Proxy::new(|_| Reply::Pass);
    eventually(|| found(&lab.run("why crd/gizmos.$GROUP", ""), "objects").iter().all(|it| it["state"] == "deleting"));

    let run = lab.bookend("why crd/gizmos.$GROUP --output text", "").through(&proxy).run();
    run.exits(0).says(&lab.fill("1000 gizmos.$GROUP in 2 namespaces")).says("and 997 more");
    assert!(run.output.lines().count() < 25, "{}", run.output);
    assert!(proxy.log().iter().filter(|request| request.path.contains("/gizmos")).count() < 10);

    assert_eq!(clear(&lab, "crd/gizmos.$GROUP").did("released").len(), 1000);
    assert!(!lab.exists("customresourcedefinitions/gizmos.$GROUP"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_namespace_behind_a_dead_webhook_and_finalizers_is_cleared_and_its_neighbour_is_not_touched() {
    let (lab, neighbour) = (Sandbox::new(), Sandbox::new());
    stuck_widget(&neighbour, "begun");
    stuck_widget(&lab, "begun");
    lab.widget("not-begun", &[OURS]);
    dead_webhook(&lab, "[UPDATE, DELETE]");
    lab.delete("namespaces/$NS");
    await_condition(&lab, "NamespaceDeletionContentFailure");

    let run = lab.run("why ns/$NS", "");
    let blocked: Vec<_> = found(run.exits(0), "admissionWebhook").iter().map(|it| it["operations"].clone()).collect();
    assert_eq!(blocked, [json!(["UPDATE"]), json!(["DELETE"]), json!(["DELETE", "UPDATE"])], "{}", run.output);
    run.says(&lab.fill("its Service $NS/hook does not exist")).says("Kubernetes last reported");
    assert!(run.events("advice")[0]["action"].as_str().unwrap().starts_with("Bring the webhook check.acme.test back"));
    let beside = neighbour.run("why widgets.acme.test/begun -n $NS", "");
    assert_eq!(outline(&beside), ["0 widgets.acme.test", "1 finalizer"]);

    assert_eq!(clear(&lab, "ns/$NS").did("disarmed"), [lab.namespace.as_str()]);
    assert!(!lab.exists("namespaces/$NS"));
    assert_eq!(neighbour.finalizers("widgets/begun"), [OURS]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_webhook_is_blamed_only_while_its_service_has_no_ready_endpoint() {
    let lab = Sandbox::new();
    lab.widget("live", &[OURS]);
    dead_webhook(&lab, "[DELETE]");
    lab.apply(
        "{apiVersion: v1, kind: Service, metadata: {name: hook}, spec: {ports: [{port: 443}], selector: {app: hook}}}",
    );
    let why = || lab.run("why widgets.acme.test/live -n $NS", "");
    why().exits(0).says(&lab.fill("fails every DELETE: its Service $NS/hook has no ready endpoints"));

    // Nobody has got as far as deleting it, so the plan only clears the way, and can be undone.
    let plan = plan_for(&lab, "widgets.acme.test/live -n $NS");
    assert_eq!(run_plan(&lab, "teardown", &plan).exits(0).summary()["changed"], json!({"disarmed": 1}));
    assert_eq!(outline(&why()), ["0 widgets.acme.test", "1 finalizer"]);
    run_plan(&lab, "install", &plan).exits(0);
    the(&why(), "admissionWebhook");

    lab.workload("Deployment", "hook");
    eventually(|| found(why().exits(0), "admissionWebhook").is_empty());
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_live_webhook_that_refuses_is_quoted_safely_and_no_plan_goes_round_it() {
    let lab = Sandbox::new();
    lab.widget("guarded", &[]);
    let _webhook = Webhook::new(&lab, |request| match request["operation"].as_str() {
        Some("DELETE") => json!({"allowed": false, "status": {"message": "back it up\u{1b}[2J first"}}),
        _ => json!({}),
    });
    lab.delete("namespaces/$NS");
    await_condition(&lab, "NamespaceDeletionContentFailure");

    let run = lab.run("why ns/$NS --output text", "");
    run.exits(0).says(r"back it up\u{1b}[2J first").says("Meet the demand").says("it is called by URL");
    lab.run("why ns/$NS --print-plan", "").exits(1);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn blocking_dependents_are_followed_down_and_the_plan_leaves_the_garbage_collector_its_finalizer() {
    let lab = Sandbox::new();
    let child = |kind: &str, name: &str, owner: &Value, blocks: bool, finalizers: &str| {
        let reference = json!({
            "apiVersion": "v1", "kind": owner["kind"], "name": owner["metadata"]["name"],
            "uid": owner["metadata"]["uid"], "blockOwnerDeletion": blocks,
        });
        let metadata = format!("{{name: {name}, ownerReferences: [{reference}], finalizers: {finalizers}}}");
        lab.apply(&format!("{{apiVersion: v1, kind: {kind}, metadata: {metadata}}}"))
    };
    let top = lab.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: top}}");
    let middle = child("Secret", "middle", &top, true, "[foregroundDeletion]");
    for n in 0..12 {
        child("ConfigMap", &format!("leaf-{n}"), &middle, true, "[acme.test/cleanup]");
    }
    child("Secret", "not-blocking", &top, false, "[acme.test/cleanup]");
    lab.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: unrelated, finalizers: [acme.test/cleanup]}}");
    lab.delete("configmaps/unrelated");
    // The garbage collector lets an owner go at once if it has not seen the dependents yet.
    let marker = lab.apply("{apiVersion: v1, kind: Secret, metadata: {name: marker}}");
    child("ConfigMap", "marked", &marker, true, "[]");
    lab.delete("secrets/marker");
    eventually(|| !lab.exists("configmaps/marked"));
    lab.delete("configmaps/top?propagationPolicy=Foreground");

    let expected = ["0 configmaps", "1 dependents", "2 secrets", "3 dependents", "4 configmaps", "5 finalizer"];
    eventually(|| {
        let run = lab.run("why cm/top -n $NS", "");
        outline(&run) == expected && found(&run, "objects").iter().all(|it| it["state"] == "deleting")
    });
    assert!(!plan_for(&lab, "cm/top -n $NS").contains("foregroundDeletion"));
    assert_eq!(clear(&lab, "cm/top -n $NS").did("released").len(), 12);
    assert!(!lab.exists("configmaps/top"));
    assert_eq!([lab.finalizers("configmaps/unrelated"), lab.finalizers("secrets/not-blocking")], [[OURS]; 2]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_claim_is_traced_to_its_pod_and_that_to_its_node_and_neither_is_forced() {
    let lab = Sandbox::new();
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
    lab.delete("persistentvolumeclaims/data");

    let run = lab.run("why pvc/data -n $NS", "");
    assert_eq!(outline(run.exits(0)), ["0 persistentvolumeclaims", "1 volumeInUse", "2 pods"]);
    run.says("its data is then lost");
    lab.delete("pods/user");
    assert_eq!(the(lab.run("why pvc/data -n $NS", "").exits(0), "pod")["state"], "nodeDown");
    lab.run("why pvc/data -n $NS --print-plan", "").exits(1);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn with_few_rights_it_explains_what_it_can_and_says_what_it_could_not_see() {
    let (lab, home) = (Sandbox::new(), Sandbox::new());
    let token = home.token("viewer");
    let rbac = "apiVersion: rbac.authorization.k8s.io/v1, metadata: {name: $NS}";
    lab.apply(&format!(
        "{{{rbac}, kind: ClusterRole, rules: [{{apiGroups: ['', acme.test], resources: [namespaces, widgets], verbs: [get, list]}}]}}
         \n---\n{{{rbac}, kind: ClusterRoleBinding, roleRef: {{kind: ClusterRole, name: $NS}},
           subjects: [{{kind: ServiceAccount, name: viewer, namespace: {}}}]}}",
        home.namespace
    ));
    lab.widget("seen", &[OURS]);
    lab.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: hidden, finalizers: [other.test/hold]}}");
    lab.delete("namespaces/$NS");
    await_condition(&lab, "NamespaceFinalizersRemaining");

    let run = lab.bookend("why ns/$NS", "").with_token(&token).run();
    assert_eq!(the(run.exits(0), "finalizer")["finalizer"], OURS);
    let [unseen] = &run.events("unseen")[..] else { panic!("not one line for all that is forbidden:\n{}", run.output) };
    assert!(items(&unseen["operations"]).contains(&json!(lab.fill("list configmaps in $NS"))), "{unseen}");
    assert!(unseen["message"].as_str().unwrap().ends_with("more: forbidden"), "{unseen}");
    run.says("other.test/hold in 1 resource instances");
    lab.bookend("why ns/$NS --print-plan", "").with_token(&token).run().exits(0).says("There may be more to clear");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn an_unavailable_api_service_is_found_behind_an_empty_namespace_and_the_plan_deletes_it() {
    let lab = Sandbox::exclusive();
    lab.remove_afterwards("apiservices/v1.$GROUP");
    lab.apply(
        "{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.$GROUP}, spec: {group: $GROUP,
          version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: $NS, name: gone}}}",
    );
    lab.delete("namespaces/$NS");
    await_condition(&lab, "NamespaceDeletionDiscoveryFailure");

    let run = lab.run("why ns/$NS", "");
    assert_eq!(the(run.exits(0), "apiService")["service"]["exists"], false);
    run.says(&lab.fill("could not look up $GROUP/v1: the API group is down"));
    assert_eq!(outline(lab.run("why things.$GROUP/x", "").exits(0)), ["0 unreadable", "1 apiService"]);

    assert_eq!(clear(&lab, "ns/$NS").did("deleted"), [lab.fill("v1.$GROUP")]);
    assert!(!lab.exists("namespaces/$NS"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn objects_behind_a_dead_conversion_webhook_are_read_as_stored_and_freed() {
    let lab = Sandbox::exclusive();
    lab.crd("Gizmo", "Namespaced");
    lab.apply("{apiVersion: $GROUP/v1, kind: Gizmo, metadata: {name: old, finalizers: [acme.test/cleanup]}}");
    lab.delete("gizmos.$GROUP/old");
    let schema = "served: true, schema: {openAPIV3Schema: {type: object}}";
    lab.patch(
        "customresourcedefinitions/gizmos.$GROUP",
        &format!(
            "spec: {{versions: [{{name: v1, storage: true, {schema}}}, {{name: v2, storage: false, {schema}}}],
              conversion: {{strategy: Webhook, webhook: {{conversionReviewVersions: [v1],
                clientConfig: {{service: {{namespace: $NS, name: gone}}}}}}}}}}"
        ),
    );
    // v2 is preferred from here on, and cannot be read.
    let why = |target: &str| lab.run(&format!("why {target} -vv"), "");
    eventually(|| why("gizmos.$GROUP/old -n $NS").output.contains("ConversionDown"));

    let gizmos = lab.fill("gizmos.$GROUP");
    let run = why("gizmos.$GROUP/old -n $NS");
    assert_eq!(outline(run.exits(0)), [&*format!("0 {gizmos}"), "1 finalizer", "1 conversionWebhook"]);
    assert_eq!(outline(why("ns/$NS").exits(0))[1..], [&*format!("1 {gizmos}"), "2 finalizer", "2 conversionWebhook"]);

    assert_eq!(clear(&lab, "gizmos.$GROUP/old -n $NS").did("patched"), [gizmos]);
    assert!(!lab.exists("gizmos.$GROUP/old"));
}
