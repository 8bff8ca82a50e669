//! `why -A` and `why -n`: everything that is stuck, grouped by cause.

use serde_json::{Value, json};

use super::{
    await_condition, await_garbage_collector, claim_in_use, clear, dead_webhook, dead_webhook_on, dependent, found,
    policy, run_plan, stuck_widget, the,
};
use crate::harness::{Proxy, Reply, Run, Sandbox, eventually, eventually_eq};

/// Each root cause in order, as its type or its finalizer, with how many objects it holds.
fn ranking(run: &Run) -> Vec<String> {
    let causes = run.events("finding").into_iter().filter(|it| it["depth"] == 1);
    let line = |it: Value| {
        format!("{} {}", it["finalizer"].as_str().or(it["cause"].as_str()).unwrap(), it["holds"]["objects"])
    };
    causes.map(line).collect()
}

/// Returns the token of an account in `lab` that has these cluster-wide `rules`.
fn viewer(lab: &Sandbox, rules: &str) -> String {
    let (token, rbac) = (lab.token("viewer"), "apiVersion: rbac.authorization.k8s.io/v1, metadata: {name: $NS}");
    lab.apply(&format!(
        "{{{rbac}, kind: ClusterRole, rules: {rules}}}\n---\n{{{rbac}, kind: ClusterRoleBinding,
          roleRef: {{kind: ClusterRole, name: $NS}}, subjects: [{{kind: ServiceAccount, name: viewer, namespace: $NS}}]}}"
    ));
    token
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn with_nothing_stuck_it_says_so_in_a_line_and_never_where_it_could_not_look() {
    let lab = Sandbox::exclusive();
    lab.widget("healthy", &["acme.test/cleanup"]);
    let run = lab.run("why -n $NS --output text", "");
    assert_eq!(run.exits(0).output, lab.fill("Nothing is stuck in the namespace $NS.\n"));
    lab.run("why -n $NS --print-plan", "").exits(1).says("nothing that a plan can clear");
    lab.run("why -n $NS-typo", "").exits(1).says("not found");
    lab.run("why", "").exits(2).says("-A, -n NAMESPACE, --release NAME or TYPE/NAME");
    lab.run("why -A ns/$NS", "").exits(2);

    let blind = lab.bookend("why -n $NS", "").with_token(&lab.token("nobody")).run();
    blind.exits(1).says("that could be seen").says(&lab.fill("list widgets.acme.test in $NS"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_namespace_that_is_broken_in_five_ways_fits_one_screen_with_the_worst_cause_first() {
    let lab = Sandbox::new();
    lab.widget("healthy", &["acme.test/cleanup"]);
    (0..5).for_each(|n| stuck_widget(&lab, &format!("w{n}")));
    lab.widget("backed-up", &["backup.test/snapshot"]);
    lab.delete("widgets/backed-up");
    let top = lab.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: top}}");
    let middle = dependent(&lab, "Secret", "middle", &top, true, "[foregroundDeletion]");
    dependent(&lab, "ConfigMap", "leaf", &middle, true, "[leaf.test/hold]");
    await_garbage_collector(&lab);
    lab.delete("configmaps/top?propagationPolicy=Foreground");
    claim_in_use(&lab);
    lab.delete("persistentvolumeclaims/data");
    dead_webhook(&lab, "[UPDATE, DELETE]");
    policy(&lab, "[UPDATE]", "Deny");
    eventually(|| lab.metadata("configmaps/leaf", "deletionTimestamp").is_string());

    let proxy = Proxy::new(|_| Reply::Pass);
    let run = lab.bookend("why -n $NS", "").through(&proxy).run();
    let mut causes = ranking(run.exits(0));
    causes[3..5].sort();
    let expected = [
        "admissionWebhook 6",
        "acme.test/cleanup 5",
        "leaf.test/hold 3",
        "backup.test/snapshot 1",
        "kubernetes.io/pvc-protection 1",
        "admissionPolicy 6",
    ];
    assert_eq!(causes, expected, "{}", run.output);
    assert_eq!(the(&run, "stuck")["holds"]["objects"], 10);
    assert_eq!(the(&run, "volumeInUse")["usedBy"][0]["name"], "user");
    run.never_says("healthy");
    assert!(proxy.log().iter().all(|request| request.method == "GET"));
    let text = lab.run("why -n $NS --output text", "").output;
    assert!(text.lines().count() <= 45, "{text}");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn an_owner_is_traced_to_what_keeps_the_garbage_collector_from_deleting_its_dependent() {
    let lab = Sandbox::new();
    let owner = lab.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: owner}}");
    dependent(&lab, "Secret", "blocking", &owner, true, "[]");
    lab.apply("{apiVersion: v1, kind: Secret, metadata: {name: unrelated}}");
    await_garbage_collector(&lab);
    dead_webhook_on(&lab, "widgets, secrets", "[DELETE]");
    lab.delete("configmaps/owner?propagationPolicy=Foreground");

    let run = lab.run("why -n $NS", "");
    assert_eq!(ranking(run.exits(0)), ["admissionWebhook 2"], "{}", run.output);
    assert_eq!(clear(&lab, "-n $NS").did("disarmed"), [lab.namespace.as_str()]);
    assert_eq!(lab.names("secrets"), ["unrelated"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn one_webhook_holds_three_namespaces_and_the_plan_frees_them_and_spares_what_is_healthy() {
    // The viewer has to list pods and workloads, so the plan would reach those of any test beside this one.
    let until_printed = Sandbox::exclusive();
    let (lab, teams) = (Sandbox::new(), [Sandbox::new(), Sandbox::new(), Sandbox::new()]);
    lab.crd("Gizmo", "Namespaced");
    for (space, count) in teams.iter().map(|team| (team, 12)).chain([(&lab, 1)]) {
        for n in 0..count {
            let metadata = format!("{{name: g{n}, namespace: {}, finalizers: [$GROUP/cleanup]}}", space.namespace);
            lab.apply(&format!("{{apiVersion: $GROUP/v1, kind: Gizmo, metadata: {metadata}}}"));
        }
    }
    lab.remove_afterwards("validatingwebhookconfigurations/$NS");
    lab.apply(
        "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: $NS},
          webhooks: [{name: check.$GROUP, admissionReviewVersions: [v1], sideEffects: None,
            clientConfig: {service: {namespace: $NS, name: hook}},
            rules: [{apiGroups: [$GROUP], apiVersions: [v1], resources: [gizmos], operations: [UPDATE, DELETE]}]}]}",
    );
    eventually(|| lab.request("DELETE", "gizmos.$GROUP/g0?dryRun=All", &Value::Null).0 == 500);
    teams.iter().for_each(|team| team.delete("namespaces/$NS"));
    teams.iter().for_each(|team| await_condition(team, "NamespaceDeletionContentFailure"));
    let token = viewer(
        &lab,
        "[{apiGroups: ['', $GROUP, admissionregistration.k8s.io], verbs: [get, list],
           resources: [namespaces, services, gizmos, validatingwebhookconfigurations]},
          {apiGroups: ['', apps, batch, coordination.k8s.io, rbac.authorization.k8s.io], verbs: [list], resources: [pods,
           deployments, statefulsets, daemonsets, cronjobs, leases, roles, rolebindings, clusterroles, clusterrolebindings]}]",
    );
    let mut names: Vec<_> = teams.iter().map(|team| team.namespace.clone()).collect();
    names.sort();

    let as_viewer = |arguments| lab.bookend(arguments, "").with_token(&token).run();
    eventually(|| !found(&as_viewer("why -A"), "admissionWebhook").is_empty());
    for run in [lab.run("why -A", ""), as_viewer("why -A")] {
        let webhooks = found(run.exits(0), "admissionWebhook");
        let ours = webhooks.iter().find(|it| it["configuration"]["name"] == lab.namespace).unwrap();
        assert_eq!((&ours["holds"]["namespaces"], &ours["holds"]["objects"]), (&json!(names), &json!(36)));
    }
    let run = as_viewer("why -A --print-plan");
    let plan = run.exits(0).says("more: forbidden").events("plan")[0]["text"].as_str().unwrap().to_owned();
    drop(until_printed);
    let _shared = Sandbox::new();
    run_plan(&lab, "teardown", &plan).exits(0);
    assert!(teams.iter().all(|team| !team.exists("namespaces/$NS")));
    assert_eq!(lab.metadata("gizmos.$GROUP/g0", "deletionTimestamp"), Value::Null);

    // The plan deletes what is in those namespaces, so it must not run once one of them is back.
    teams[0].apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}");
    run_plan(&lab, "teardown", &plan).exits(3).says("It is not being deleted any more");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn overdue_pods_are_grouped_by_their_node() {
    let lab = Sandbox::new();
    eventually(|| lab.exists("serviceaccounts/default"));
    for (node, pods) in [("$NS-up", 2), ("$NS-down", 1)] {
        lab.remove_afterwards(&format!("nodes/{node}"));
        // The taint keeps other tests' DaemonSets off a node that has no kubelet.
        lab.apply(&format!(
            "{{apiVersion: v1, kind: Node, metadata: {{name: {node}}}, spec: {{taints: [{{key: fake, effect: NoSchedule}}]}}}}"
        ));
        for pod in (0..pods).map(|n| format!("{node}-{n}")) {
            let spec = format!("{{nodeName: {node}, containers: [{{name: c, image: none}}]}}");
            lab.apply(&format!("{{apiVersion: v1, kind: Pod, metadata: {{name: {pod}}}, spec: {spec}}}"));
            lab.delete(&format!("pods/{pod}?gracePeriodSeconds=1"));
        }
    }
    let due =
        lab.metadata("pods/$NS-down-0", "deletionTimestamp").as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    eventually(|| jiff::Timestamp::now().as_second() > due.as_second() + 30);

    eventually_eq([r#""overdue" 2"#, r#""nodeDown" 1"#], || {
        let now = format!("{:.0}", jiff::Timestamp::now());
        lab.patch(
            "nodes/$NS-up/status",
            &format!("status: {{conditions: [{{type: Ready, status: 'True', lastHeartbeatTime: '{now}'}}]}}"),
        );
        let pods = found(&lab.run("why -n $NS", ""), "pod");
        pods.iter().map(|it| format!("{} {}", it["state"], it["holds"]["objects"])).collect::<Vec<_>>()
    });
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn what_has_no_visible_cause_is_still_listed_with_whatever_kubernetes_says_of_it() {
    let (lab, home) = (Sandbox::new(), Sandbox::new());
    // Kubernetes removes this finalizer from claims only, so here it stands for a controller that is late.
    lab.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: late, finalizers: [kubernetes.io/pvc-protection]}}");
    lab.delete("namespaces/$NS");
    await_condition(&lab, "NamespaceContentRemaining");
    eventually_eq(["unexplained 1"], || ranking(&lab.run("why -n $NS", "")));

    let token = viewer(&home, "[{apiGroups: [''], resources: [namespaces], verbs: [get]}]");
    let why = || lab.bookend("why -n $NS", "").with_token(&token).run();
    eventually(|| why().code == Some(0));
    assert!(the(&why(), "condition")["says"].as_str().unwrap().contains("configmaps"));
}
