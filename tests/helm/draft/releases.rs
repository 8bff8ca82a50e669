//! `bookend draft`, on releases that have never heard of bookend.

use serde_json::{Value, json};

use crate::{
    harness::{Chart, Helm, Sandbox, bookend, eventually, finalizers, get, items, shell, yaml},
    lifecycle::create_network,
};

const WEBHOOKS: &str = "validatingwebhookconfigurations.admissionregistration.k8s.io";
const THEIRS: &str = "backup.test/hold";

fn draft(lab: &Sandbox, release: &str, flags: &str) -> String {
    let text = bookend(&format!("draft --release {release} --namespace {} {flags}", lab.id), "").output();
    bookend("check --plan -", &text).ok();
    text
}

/// The stages that are not commented out, as Helm renders them for `release`.
fn stages(lab: &Sandbox, release: &str, draft: &str) -> Vec<Value> {
    let image = "--set bookend.image.repository=unused";
    let rendered = lab.render(&format!("{release} {} {} {image}", lab.host(), lab.values(draft)));
    let plan = rendered.iter().find_map(|object| object["data"]["plan.yaml"].as_str()).unwrap();
    items(&yaml(plan)["teardown"]["stages"]).to_vec()
}

fn names(stages: &[Value]) -> Vec<&str> {
    stages.iter().map(|stage| stage["name"].as_str().unwrap()).collect()
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_draft_for_the_example_operator_used_unedited_uninstalls_with_nothing_stuck() {
    let lab = Sandbox::new(Helm::V4);
    let (chart, users) = (lab.example("acme"), lab.namespace("users"));
    let policy = |name: &str| format!("{{apiVersion: {}/v1, kind: Policy, metadata: {{name: {name}}}}}", lab.group);
    // Other tests install this operator too, and the draft would take them for second installations.
    let deployment = std::fs::read_to_string(chart.0.join("templates/operator-deployment.yaml")).unwrap();
    let labelled = format!("metadata:\n  labels: {{app: acme-{}}}\n", lab.id);
    chart.write("templates/operator-deployment.yaml", &deployment.replacen("metadata:\n", &labelled, 1));
    let description = std::fs::read_to_string(chart.0.join("Chart.yaml")).unwrap();
    chart.write("Chart.yaml", &description.replace("name: acme", &format!("name: {}", &lab.id[2..])));
    let (before, snapshot) = (lab.inventory(), lab.dir.path().join("snapshot"));
    std::fs::write(&snapshot, bookend("snapshot", "").output()).unwrap();
    lab.helm(&format!("install op {chart} --wait --set bookend.enabled=false")).ok();
    create_network(&lab, &users, "blue", &[THEIRS]);
    lab.apply(&policy("users"));
    // Only now that its kind is served can the chart ship one of its own.
    chart.write(
        "templates/policy.yaml",
        &format!("# A comment keeps this from being read as JSON.\n{}", policy("shipped")),
    );
    lab.helm(&format!("upgrade op {chart} --wait --set bookend.enabled=false")).ok();
    eventually("the policies' ConfigMaps", || {
        ["policy-users", "policy-shipped"].iter().all(|name| lab.get("configmaps", name).is_object())
    });

    let text = draft(&lab, "op", &format!("--since {}", snapshot.display()));
    let dry_run = bookend(&format!("teardown --plan - --namespace {} --dry-run", lab.id), &text).ok();
    assert!(dry_run.contains("would stop deployments.apps/op-operator"), "{dry_run}");
    assert!(text.contains(&format!("The finalizer {THEIRS}")), "{text}");

    lab.helm(&format!("upgrade op {chart} --wait --set bookend.enabled=true {}", lab.values(&text))).ok();
    lab.helm("uninstall op --wait").ok();

    lab.await_event(&lab.id, "shipped", "CleanedUp");
    let network = get(&lab.localize("networks.acme.io"), &users, "blue");
    assert_eq!((finalizers(&network), &network["metadata"]["deletionTimestamp"]), (vec![THEIRS.into()], &Value::Null));
    assert_eq!(finalizers(&lab.get("policies.acme.io", "users")), [""; 0]);
    // The ConfigMap of a user's policy may hold its state, so it is only named.
    assert!(text.contains("configmaps/policy-*"), "{text}");
    lab.assert_inventory(&before, &["customresourcedefinitions.", "/blue", "/users", "/policy-users"]);
}

/// An operator with no pods, so that the test can act for it. It may create ConfigMaps and
/// ClusterRoles anywhere, and change widgets and Services.
fn paper_operator(lab: &Sandbox) -> Chart {
    let chart = Chart(lab.dir.path().join("paper"));
    let write = |file: &str, text: &str| chart.write(file, &lab.localize(text));
    write("Chart.yaml", "{apiVersion: v2, name: paper, version: 1.2.3}");
    write(
        "crds/widgets.yaml",
        "# Not a template.
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com},
 spec: {group: example.com, scope: Namespaced, names: {kind: Widget, plural: widgets},
        versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}",
    );
    let templates = "
{apiVersion: v1, kind: Secret, metadata: {name: NAME}, stringData: {password: '{{ .Values.password }}'}}
---
{apiVersion: v1, kind: Service, metadata: {name: NAME}, spec: {selector: {app: NAME}, ports: [{port: 443}]}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: NAME-settings, labels: {example.com/made: 'true'}}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: NAME}, spec: {replicas: 0, selector: {matchLabels: {app: NAME}},
 template: {metadata: {labels: {app: NAME}}, spec: {serviceAccountName: NAME, containers: [{name: c, image: none}]}}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: NAME-hook, annotations: {helm.sh/hook: pre-install}}}
---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: NAMEs.example.com},
 spec: {group: example.com, scope: Cluster, names: {kind: {{ title .Release.Name }}, plural: NAMEs},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}},
             {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}],
  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1],
               clientConfig: {service: {name: NAME-converter, namespace: {{ .Release.Namespace }} }}}}}}
---
{apiVersion: v1, kind: Service, metadata: {name: NAME-converter}, spec: {selector: {app: c}, ports: [{port: 443}]}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: NAME-converter}, spec: {replicas: 0,
 selector: {matchLabels: {app: c}}, template: {metadata: {labels: {app: c}}, spec: {containers: [{name: c, image: none}]}}}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: NAME-ui}, spec: {replicas: 0, selector: {matchLabels: {app: ui}},
 template: {metadata: {labels: {app: ui}}, spec: {containers: [{name: c, image: none}]}}}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: NAME.example.com}, rules: [
 {apiGroups: ['', rbac.authorization.k8s.io], resources: [configmaps, clusterroles], verbs: [create]},
 {apiGroups: ['', example.com], resources: [services, widgets], verbs: [create, patch]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: NAME.example.com},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: NAME.example.com},
 subjects: [{kind: ServiceAccount, name: NAME, namespace: {{ .Release.Namespace }} }]}";
    let templates = templates.replace("NAME", "{{ .Release.Name }}").replace("\n{api", "\n# YAML\n{api");
    write("templates/all.yaml", &templates);
    chart
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_draft_proposes_what_the_operator_made_and_nothing_of_users_or_of_another_release() {
    let lab = Sandbox::new(Helm::V3);
    let (chart, users) = (paper_operator(&lab), lab.namespace("users"));
    lab.helm(&format!("install first {chart} --set password=hunter2")).ok();
    // Helm's other storage driver.
    shell(&format!("HELM_DRIVER=configmap helm3 install second {chart} --namespace {} --set password=hunter2", lab.id))
        .ok();
    let make = |manager: &str, namespace: &str, manifest: &str| {
        let arguments = format!("apply --server-side --field-manager {manager} --namespace {namespace} --filename -");
        lab.kubectl_with(&arguments, &format!("---\n{manifest}")).ok();
    };
    let config_map = |name: &str, labels: &str| {
        format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, labels: {{example.com/made: 'true', {labels}}}}}}}"
        )
    };
    let webhooks = |name: &str, services: &[&str]| {
        let webhook = |service: &&str| {
            json!({"name": format!("{service}.example.com"), "admissionReviewVersions": ["v1"], "sideEffects": "None",
                   "clientConfig": {"service": {"namespace": lab.id, "name": service}}})
        };
        let (metadata, webhooks) = (json!({"name": format!("{name}.example.com")}), services.iter().map(webhook));
        let (api, kind) = ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
        json!({"apiVersion": api, "kind": kind, "metadata": metadata, "webhooks": webhooks.collect::<Vec<_>>()})
            .to_string()
    };
    lab.apply_in(
        &users,
        "{apiVersion: example.com/v1, kind: Widget, metadata: {name: users-widget, labels: {example.com/tier: a}}}",
    );
    make("kubectl", &users, &config_map("users-copy", ""));
    for manifest in [
        "{apiVersion: example.com/v1, kind: Widget, metadata: {name: users-widget, finalizers: [no-domain]}}",
        "{apiVersion: v1, kind: Service, metadata: {name: users-service, finalizers: [example.com/balancer]}}",
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: cluster-wide.example.com}, rules: []}",
        &config_map("cross-namespace", ""),
        &config_map("seconds-own", "app.kubernetes.io/instance: second"),
        &webhooks("own", &["first"]),
        &webhooks("seconds-own", &["second"]),
        &webhooks("shared", &["first", "unrelated"]),
    ] {
        if manifest.contains("users-service") {
            lab.apply_in(
                &users,
                "{apiVersion: v1, kind: Service, metadata: {name: users-service}, spec: {clusterIP: None}}",
            );
        }
        make(&format!("controller-{}", lab.id), &users, manifest);
    }

    let text = draft(&lab, "first", "");
    let stages = stages(&lab, "first", &text);
    let order =
        ["operator", "webhooks", "conversion", "finalizers", "other-finalizers", "servers", "namespace-leftovers"];
    assert_eq!(names(&stages), order, "{text}");
    assert_eq!(stages[0]["stop"], json!([{"resource": "deployments.apps", "names": ["first"]}]));
    let everywhere = |resource: &str| json!([{"resource": lab.localize(resource), "namespaces": ["*"]}]);
    assert_eq!(
        (&stages[3]["release"], &stages[4]["release"]),
        (&everywhere("widgets.example.com"), &everywhere("services"))
    );
    assert_eq!(stages[4]["finalizers"], json!(["no-domain", lab.localize("example.com/balancer")]));
    assert_eq!(stages[5]["stop"][0]["names"], json!(["first-converter"]));
    let [deleted] = items(&stages[6]["delete"]) else { panic!("{text}") };
    assert_eq!([&deleted["resource"], &deleted["names"][0]], [WEBHOOKS, &lab.localize("own.example.com")]);
    for proposed in ["refuseIf:", "WARNING: `helm uninstall` deletes", "}}-hook", "cross-namespace", "cluster-wide."] {
        assert!(text.contains(proposed), "{proposed} is missing:\n{text}");
    }
    let (_, deletions) = text.split_once("- name: leftovers").unwrap();
    assert!(text.contains("['shared.") && !deletions.contains("shared."), "{text}");
    for never in ["users-widget", "users-service", "users-copy", "second", "-settings", "hunter2", "aHVudGVyMg"] {
        assert!(!text.contains(never), "{never} is there:\n{text}");
    }

    // What is commented out is valid too.
    let (notes, plan) = text.split_once("  plan: |").unwrap();
    let (plan, _rights) = plan.split_once("# Cluster-wide").unwrap();
    let uncommented =
        ["# - ", "#   ", "# delete:"].iter().fold(plan.to_owned(), |text, off| text.replace(off, &off[2..]));
    assert!(bookend("check --plan -", &format!("{notes}  plan: |{uncommented}")).ok().contains("8 stages"));

    assert_eq!(self::stages(&lab, "second", &draft(&lab, "second", ""))[0]["stop"][0]["names"], json!(["second"]));
    let absent = bookend(&format!("draft --release third --namespace {}", lab.id), "");
    assert_eq!((absent.code, absent.stdout.as_str()), (Some(2), ""), "{}", absent.stderr);
}
