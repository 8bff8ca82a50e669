//! `why TYPE/NAME`: one object, and the objects that it waits for.

use serde_json::{Value, json};

use super::{
    OURS, await_condition, await_garbage_collector, claim_in_use, clear, dependent, found, outline, plan_for, run_plan,
    stuck_widget, the,
};
use crate::harness::{Proxy, Reply, Sandbox, Webhook, eventually, items};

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

    let scan = found(lab.run("why -A", "").exits(0), "finalizer");
    assert!(scan.iter().any(|it| it["holds"]["crds"].as_array().unwrap().contains(&json!(lab.fill("gizmos.$GROUP")))));

    assert_eq!(clear(&lab, "crd/gizmos.$GROUP").did("released").len(), 1000);
    assert!(!lab.exists("customresourcedefinitions/gizmos.$GROUP"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn blocking_dependents_are_followed_down_and_the_plan_leaves_the_garbage_collector_its_finalizer() {
    let lab = Sandbox::new();
    let child =
        |kind, name: &str, owner: &Value, blocks, finalizers| dependent(&lab, kind, name, owner, blocks, finalizers);
    let top = lab.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: top}}");
    let middle = child("Secret", "middle", &top, true, "[foregroundDeletion]");
    for n in 0..12 {
        child("ConfigMap", &format!("leaf-{n}"), &middle, true, "[acme.test/cleanup]");
    }
    child("Secret", "not-blocking", &top, false, "[acme.test/cleanup]");
    lab.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: unrelated, finalizers: [acme.test/cleanup]}}");
    lab.delete("configmaps/unrelated");
    await_garbage_collector(&lab);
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
    claim_in_use(&lab);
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
    assert_eq!(the(lab.run("why -n $NS", "").exits(0), "apiService")["holds"]["namespaces"], json!([lab.namespace]));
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

    assert_eq!(the(why("-n $NS").exits(0), "conversionWebhook")["holds"]["objects"], 1);

    assert_eq!(clear(&lab, "gizmos.$GROUP/old -n $NS").did("patched"), [gizmos]);
    assert!(!lab.exists("gizmos.$GROUP/old"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn an_orphaning_owner_waits_for_the_garbage_collector_and_no_plan_takes_its_finalizer() {
    let lab = Sandbox::new();
    let owner = lab.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: owner}}");
    dependent(&lab, "Secret", "kept", &owner, false, "[]");
    await_garbage_collector(&lab);
    // The collector has to update the dependent to detach it, and a dead webhook keeps it from that.
    let _webhook = Webhook::dead(&lab);
    lab.delete("configmaps/owner?propagationPolicy=Orphan");

    let run = lab.run("why cm/owner -n $NS", "");
    assert_eq!(the(run.exits(0), "dependents")["finalizer"], "orphan");
    run.says("waits for the garbage collector to detach its dependents").says("it waits for secrets/kept");
    assert_eq!(the(lab.run("why -n $NS", "").exits(0), "dependents")["holds"]["resources"], json!({"configmaps": 1}));
    lab.run("why cm/owner -n $NS --print-plan", "").exits(1);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_namespaces_own_finalizers_are_named_and_only_the_one_in_its_metadata_is_removed() {
    let lab = Sandbox::new();
    let mut namespace = lab.patch("namespaces/$NS", "metadata: {finalizers: [tenancy.test/metadata]}");
    namespace["spec"]["finalizers"] = json!(["kubernetes", "tenancy.test/spec"]);
    namespace["metadata"]["resourceVersion"].take();
    assert_eq!(lab.request("PUT", "namespaces/$NS/finalize", &namespace).0, 200);
    lab.delete("namespaces/$NS");

    for question in ["ns/$NS", "-n $NS"] {
        let run = lab.run(&format!("why {question}"), "");
        assert_eq!(the(run.exits(0), "namespaceFinalizer")["finalizer"], "tenancy.test/spec");
        assert_eq!(the(&run, "finalizer")["finalizer"], "tenancy.test/metadata");
    }
    assert!(plan_for(&lab, "ns/$NS").contains("It does not clear this: the finalizer tenancy.test/spec"));
    assert_eq!(clear(&lab, "ns/$NS").did("released"), [lab.namespace.as_str()]);
    assert!(lab.exists("namespaces/$NS"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn objects_that_outlived_their_namespace_can_be_freed_once_it_is_created_again() {
    let (lab, home) = (Sandbox::new(), Sandbox::new());
    stuck_widget(&lab, "left");
    lab.delete("namespaces/$NS");
    let forced = lab.yaml("{apiVersion: v1, kind: Namespace, metadata: {name: $NS}, spec: {finalizers: []}}");
    assert_eq!(lab.request("PUT", "namespaces/$NS/finalize", &forced).0, 200);
    eventually(|| lab.request("PATCH", "widgets/left?dryRun=All", &json!({})).0 == 404);

    let run = lab.run("why -n $NS", "");
    assert_eq!(the(run.exits(0), "missingNamespace")["missing"], json!([lab.namespace]));
    assert!(run.events("advice")[0]["action"].as_str().unwrap().starts_with("Create the namespace"));
    lab.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}");
    assert_eq!(clear(&home, &lab.fill("-n $NS")).did("released"), ["left"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_volume_is_traced_to_its_claim() {
    let lab = Sandbox::new();
    let storage = "accessModes: [ReadWriteOnce], storageClassName: $NS";
    lab.remove_afterwards("persistentvolumes/$NS");
    lab.apply(&format!(
        "{{apiVersion: v1, kind: PersistentVolume, metadata: {{name: $NS}},
          spec: {{{storage}, capacity: {{storage: 1Mi}}, csi: {{driver: none.test, volumeHandle: x}}}}}}
         \n---\n{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: data}},
          spec: {{{storage}, volumeName: $NS, resources: {{requests: {{storage: 1Mi}}}}}}}}"
    ));
    eventually(|| lab.get("persistentvolumes/$NS")["status"]["phase"] == "Bound");
    lab.delete("persistentvolumes/$NS");

    let run = lab.run("why pv/$NS", "");
    assert_eq!(outline(run.exits(0)), ["0 persistentvolumes", "1 volumeInUse", "2 persistentvolumeclaims"]);
    assert_eq!(the(&run, "volumeInUse")["hasLiveUser"], true);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_pod_within_its_grace_period_only_has_to_be_waited_for() {
    let lab = Sandbox::new();
    eventually(|| lab.exists("serviceaccounts/default"));
    lab.apply(
        "{apiVersion: v1, kind: Pod, metadata: {name: slow}, spec: {terminationGracePeriodSeconds: 600,
          containers: [{name: c, image: 'localhost/busybox:lab', command: [sh, -c, 'trap : TERM; while :; do sleep 9; done']}]}}",
    );
    eventually(|| lab.get("pods/slow")["status"]["phase"] == "Running");
    lab.delete("pods/slow");

    let run = lab.run("why -n $NS", "");
    assert_eq!(the(run.exits(0), "pod")["state"], "inGracePeriod");
    run.says("Wait for the pod's grace period to end");
    lab.delete("pods/slow?gracePeriodSeconds=1");
}
