//! The guards of a draft, for the CRDs and the namespaces that Helm would delete.

use super::trial::{CRDS, Trial};
use crate::harness::{Helm, eventually_eq, get};

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn what_the_operator_made_is_guarded_unless_it_is_proven_a_default_and_is_lost_with_its_crd() {
    let trial = Trial::new(Helm::V3, "templates/crds.yaml");
    let id = &trial.lab.id;
    let named =
        "  - {apiGroups: [net.example.com], resources: [widgets], resourceNames: [settings], verbs: [update]}\n";
    let operator = trial.read("templates/operator.yaml").replacen("\nrules:\n", &format!("\nrules:\n{named}"), 1);
    trial.chart.write("templates/operator.yaml", &trial.fill(&operator));
    trial.snapshot("before");
    trial.helm("install blue CHART").ok();
    trial.write_as("kubectl", "v1 ConfigMap USERS/request | data: {a: b}");
    let uid = &get("configmaps", &trial.users, "request")["metadata"]["uid"];
    trial.write_as(
        "manager",
        &format!(
            "coordination.k8s.io/v1 Lease {id}/1a2b3c | spec: {{holderIdentity: blue-BRAND-operator-5d9f7c-abcde_1}}
             net.example.com/v1 Widget {id}/settings | spec: {{a: 1}}
             net.example.com/v1 Widget {id}/volume | spec: {{a: 1}}
             net.example.com/v1 Widget USERS/owned ownerReferences: [{{apiVersion: v1, kind: ConfigMap, name: request, uid: {uid}}}] | spec: {{a: 1}}"
        ),
    );
    let plan = trial.printed_draft();
    assert_eq!(trial.guarded(&plan), ["owned", "volume"], "{plan}");
    assert!(plan.contains("UNSURE: the operator made settings"), "{plan}");
    trial.snapshot("in-use");
    trial.write_as("kubectl", &format!("net.example.com/v1 Widget {id}/settings | spec: {{b: 1}}"));
    assert_eq!(trial.guarded(&plan), ["owned", "settings", "volume"], "{plan}");

    trial.helm("uninstall blue").ok();
    let lost = || Vec::from_iter(trial.failures().into_iter().filter(|it| it.starts_with("lost")));
    eventually_eq("what went with the CRD", vec!["lost owned", "lost settings", "lost volume"], lost);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_namespace_among_the_templates_is_guarded_while_it_holds_users_data() {
    let trial = Trial::new(Helm::V3, "crds/crds.yaml");
    let work = format!("{}-work", trial.lab.id);
    let template = "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: {{ .Release.Namespace }}-work\n---\n\
                    apiVersion: v1\nkind: Secret\nmetadata:\n  name: charts\n  namespace: {{ .Release.Namespace }}-work\n";
    trial.chart.write("templates/namespace.yaml", template);
    trial.snapshot("before");
    trial.helm("install blue CHART").ok();
    trial.write_as(
        "manager",
        &format!(
            "v1 Secret {work}/certificate | type: kubernetes.io/tls, stringData: {{tls.crt: a, tls.key: b}}
             coordination.k8s.io/v1 Lease {}/1a2b3c | spec: {{holderIdentity: blue-BRAND-operator-5d9f7c-abcde_1}}",
            trial.lab.id
        ),
    );
    let plan = trial.printed_draft();
    assert_eq!(trial.guarded(&plan), [""; 0], "{plan}");

    let claim = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1}}, storageClassName: ''}";
    trial.write_as(
        "manager",
        &format!(
            "v1 PersistentVolumeClaim {work}/volume | {claim}
             v1 Secret {work}/key | stringData: {{a: b}}
             v1 ConfigMap {work}/map | data: {{a: b}}"
        ),
    );
    trial.write_as(
        "kubectl",
        &format!(
            "v1 Secret {work}/password | stringData: {{a: b}}
             net.example.com/v1 Widget {work}/precious | spec: {{a: 1}}
             net.example.com/v1 Widget USERS/elsewhere | spec: {{a: 1}}"
        ),
    );
    assert_eq!(trial.guarded(&plan), ["key", "map", "password", "precious", "volume"], "{plan}");

    // Helm would keep this one, and it would still go with the namespace.
    trial.write_as("kubectl", &format!("v1 Secret {work}/charts annotations: {{helm.sh/resource-policy: keep}} |"));
    assert_eq!(trial.guarded(&plan), ["charts", "key", "map", "password", "precious", "volume"], "{plan}");
    trial.helm("uninstall blue").ok();
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_namespace_that_other_values_would_put_among_the_templates_is_guarded_in_the_hook() {
    let trial = Trial::new(Helm::V3, "crds/crds.yaml");
    let work = format!("{}-work", trial.lab.id);
    let template = "{{- if .Values.aardvark }}\napiVersion: v1\nkind: Namespace\nmetadata:\n  \
                    name: {{ .Release.Namespace }}-work\n{{- end }}\n";
    trial.chart.write("templates/namespace.yaml", template);
    trial.snapshot("before");
    trial.helm("install blue CHART").ok();
    trial.draft("").ok();
    trial.helm("upgrade blue CHART --set aardvark=1").ok();
    trial.write_as("kubectl", &format!("v1 Secret {work}/password | stringData: {{a: b}}"));
    assert_ne!(trial.helm("uninstall blue").code, Some(0));
    trial.lab.kubectl(&format!("delete secret password --namespace {work}")).ok();
    trial.helm("uninstall blue").ok();
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn crds_that_other_values_would_put_among_the_templates_are_guarded_too() {
    let trial = Trial::new(Helm::V3, "crds.yaml");
    trial.lab.apply(CRDS);
    let optional = format!("{{{{- if .Values.installCRDs }}}}\n{CRDS}{{{{- end }}}}\n");
    trial.chart.write("templates/crds.yaml", &trial.fill(&optional));
    trial.snapshot("before");
    trial.helm("install blue CHART").ok();
    trial.write_as("kubectl", "net.example.com/v1 Widget USERS/precious | spec: {a: 1}");
    assert_eq!(trial.guarded(&trial.printed_draft()), ["precious"]);
}
