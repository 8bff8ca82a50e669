//! A draft is short, asks for few rights, and holds nothing of the cluster that it was made on.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::trial::{CRDS, Trial};
use crate::harness::{Helm, bookend, eventually_eq, finalizers, get, items, strings};

fn code(values: &str) -> Vec<&str> {
    let plan = values.split_once("plan: |\n").unwrap().1;
    plan.lines().filter(|line| !line.trim_start().starts_with('#')).collect()
}

/// Each as `VERB RESOURCE`, from the comment that ends a draft.
fn announced_rights(values: &str) -> BTreeSet<String> {
    let comment = values.split_once("# Cluster-wide rights").unwrap().1.replace("\n  #   ", " ");
    let rules = comment.lines().filter_map(|line| line.trim().strip_prefix("# - ")?.split_once(": "));
    let pairs = rules.flat_map(|(verbs, resources)| {
        let verbs = verbs.split(", ").filter(|verb| *verb != "by name");
        verbs.flat_map(move |verb| resources.split(", ").map(move |resource| format!("{verb} {resource}")))
    });
    pairs.collect()
}

fn rendered_rights(objects: &[Value]) -> BTreeSet<String> {
    let is_ours = |it: &&Value| it["kind"] == "ClusterRole" && it["metadata"]["labels"]["bookend.dev/plan"].is_string();
    let mut rights = BTreeSet::new();
    for rule in objects.iter().filter(is_ours).flat_map(|role| items(&role["rules"])) {
        for resource in strings(&rule["resources"]) {
            let resource = format!("{resource}.{}", strings(&rule["apiGroups"]).concat());
            rights.extend(
                strings(&rule["verbs"]).iter().map(|verb| format!("{verb} {}", resource.trim_end_matches('.'))),
            );
        }
    }
    rights
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_small_operator_gets_a_short_plan_with_the_rights_that_it_names_and_jobs_that_follow_the_chart() {
    let trial = Trial::new(Helm::V4, "crds.yaml");
    trial.chart.write("templates/crds.yaml", &trial.fill(&CRDS.replace("{}", "{helm.sh/resource-policy: keep}")));
    trial.chart.write("values.schema.json", "{}");
    trial.chart.write("values.yaml", "rbac: {create: true}\noperator: {tolerations: [], nodeSelector: {}}\n");
    trial.edit_operator("[nodes, services]", "[secrets, pods, services]");
    trial.edit_operator("aggregationRule:\n", "# {{ .Values.rbac.create }}\nrules: []\n# ");
    trial.edit_operator(
        "      serviceAccountName:",
        "      tolerations: {{ toJson .Values.operator.tolerations }}
      nodeSelector: {{ toJson .Values.operator.nodeSelector }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      serviceAccountName:",
    );
    trial.edit_operator("{helm.sh/hook: pre-install}", "{}");
    let hook = "apiVersion: v1\nkind: Pod\nmetadata: {name: sweep, annotations: {helm.sh/hook: pre-delete, helm.sh/hook-weight: '7'}}";
    trial.chart.write("templates/hook.yaml", hook);
    trial.snapshot("before");
    trial.helm("install blue CHART").ok();
    trial.write_as(
        "kubectl",
        "net.example.com/v1 Widget USERS/early | spec: {a: 1}\nnet.example.com/v1 Globe /early | spec: {a: 1}",
    );
    assert!(trial.draft("").ok().contains("bookend was not added") && !trial.read("Chart.yaml").contains("bookend"));

    trial.write_as(
        "manager",
        "net.example.com/v1 Widget USERS/early finalizers: [net.example.com/cleanup] |
         rbac.authorization.k8s.io/v1 ClusterRole /BRAND-agent | rules: [{nonResourceURLs: [/a], verbs: [get]}]",
    );
    let shown = trial.draft("").ok();
    assert!(shown.contains("now needs Kubernetes 1.30") && shown.contains("sweep before this plan"), "{shown}");
    let values = trial.read("values.yaml");
    assert!(code(&values).len() <= 25 && values.contains("may write pods, secrets, services"), "{values}");

    let render = |flags: &str| trial.lab.render(&format!("green {} {flags}", trial.chart));
    let objects = render(
        "--set operator.tolerations[0].key=a,imagePullSecrets[0].name=c,bookend.tolerations[0].key=d \
         --set-literal 'operator.nodeSelector.pool={{ .Release.Name }}'",
    );
    let rights = rendered_rights(&objects);
    assert_eq!(announced_rights(&values), rights, "{values}");
    assert!(
        !rights.iter().any(|it| ["secrets", "pods", "services"].iter().any(|kind| it.ends_with(kind))),
        "{rights:?}"
    );
    let job =
        objects.iter().find(|it| it["kind"] == "Job" && it["metadata"]["annotations"]["helm.sh/hook"] == "pre-delete");
    let (job, pod) = (job.unwrap(), &job.unwrap()["spec"]["template"]["spec"]);
    assert_eq!(job["metadata"]["annotations"]["helm.sh/hook-weight"], "8");
    assert_eq!(
        json!([pod["tolerations"], pod["nodeSelector"], pod["imagePullSecrets"]]),
        json!([[{"key": "d"}, {"key": "a"}], {"kubernetes.io/os": "linux", "pool": "green"}, [{"name": "c"}]])
    );
    trial.helm("dependency update CHART").ok();
    for (flags, jobs) in [("", 0), (",bookend.rbac.create=false", 2)] {
        let objects = render(&format!("--set rbac.create=false{flags}"));
        assert_eq!(
            (rendered_rights(&objects).len(), objects.iter().filter(|it| it["kind"] == "Job").count()),
            (0, jobs)
        );
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn what_is_named_after_a_sample_or_a_node_is_found_under_the_next_clusters_names() {
    let trial = Trial::new(Helm::V3, "templates/crds.yaml");
    let (id, later) = (&trial.lab.id, trial.lab.namespace("later"));
    trial.edit_operator("[nodes, services]", "[namespaces]");
    trial
        .chart
        .write("templates/crds.yaml", &trial.fill(&CRDS.replace("Globe", "NodeState").replace("globe", "nodestate")));
    let use_it = |namespace: &str, sample: &str, node: &str| {
        trial.write_as("kubectl", &format!("net.example.com/v1 Widget {namespace}/{sample} | spec: {{a: 1}}"));
        trial.write_as(
            "manager",
            &format!(
                "v1 Namespace /{namespace} finalizers: [copies.example.com/of-{sample}] |
                 net.example.com/v1 NodeState /{node} | spec: {{a: 1}}
                 coordination.k8s.io/v1 Lease {id}/BRAND-{sample}-lock | spec: {{holderIdentity: blue-BRAND-operator-5d9f7c-abcde_1}}
                 v1 Secret {namespace}/BRAND-{sample} | stringData: {{a: b}}"
            ),
        );
    };
    trial.snapshot("before");
    trial.helm("install blue CHART").ok();
    use_it(&trial.users, "tulip", "node");
    // The framework's finalizer names neither the operator nor its group.
    trial
        .write_as("kopf", "net.example.com/v1 Widget USERS/tulip finalizers: [kopf.zalando.org/KopfFinalizerMarker] |");
    trial.write_as(
        "kopf",
        &format!("coordination.k8s.io/v1 Lease {id}/BRAND | spec: {{holderIdentity: blue-BRAND-operator-a}}"),
    );
    let guarded = trial.printed_draft();
    assert!(!guarded.contains("shared-finalizers"), "{guarded}");
    let uid = &get(&trial.fill("widgets.net.example.com"), &trial.users, "tulip")["metadata"]["uid"];
    let owned = format!("ownerReferences: [{{apiVersion: net.example.com/v1, kind: Widget, name: tulip, uid: {uid}}}]");
    trial.write_as(
        "manager",
        &format!(
            "v1 ServiceAccount USERS/tulip {owned} |
             rbac.authorization.k8s.io/v1 Role USERS/tulip {owned} | rules: [{{apiGroups: [net.example.com], resources: [widgets], verbs: [watch, update]}}]
             rbac.authorization.k8s.io/v1 RoleBinding USERS/tulip {owned} | roleRef: {{kind: Role, name: tulip}}, subjects: [{{kind: ServiceAccount, name: tulip}}]"
        ),
    );
    trial.draft("--yes").ok();
    let values = trial.read("values.yaml");
    for text in [&guarded, &values] {
        assert!(
            !text.contains("tulip")
                && !text.contains(&trial.users)
                && !code(text).concat().replace("nodestates", "").contains("node"),
            "{text}"
        );
    }
    assert!(values.contains(&trial.fill("secrets/BRAND-*")) && values.contains("name: shared-finalizers"), "{values}");

    use_it(&later, "orchid", "worker-7");
    assert_eq!(trial.guarded(&guarded), ["orchid", "tulip"]);
    trial.helm("upgrade blue CHART").ok();
    bookend(&format!("check --plan {}/values.yaml", trial.chart), "").ok();
    trial.snapshot("in-use");
    trial.helm("uninstall blue").ok();
    assert_eq!(finalizers(&get("namespaces", "", &later)), [""; 0]);
    eventually_eq("what is left", vec!["leaked BRAND-orchid", "leaked BRAND-tulip"], || trial.failures());
}
