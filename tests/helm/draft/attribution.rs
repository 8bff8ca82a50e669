//! `draft` and `verify` agree on whose a thing is.

use serde_json::json;

use super::trial::Trial;
use crate::harness::{Helm, bookend};

impl Trial {
    fn preview(&self, plan: &str) -> String {
        bookend(&format!("teardown --plan - --namespace {} --dry-run", self.lab.id), plan).ok()
    }

    /// Moves the record of the release to another namespace, as Flux's `storageNamespace` has it.
    fn store_release_in(&self, namespace: &str) {
        let name = format!("sh.helm.release.v1.{}.v1", self.release);
        let mut record = self.lab.get("secrets", &name);
        record["metadata"] = json!({"name": name, "labels": record["metadata"]["labels"]});
        self.lab.apply_in(namespace, &record.to_string());
        self.lab.kubectl(&format!("delete secret {name}")).ok();
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_role_that_is_bound_to_the_accounts_group_is_the_operators() {
    let trial = Trial::new(Helm::V4, "crds/crds.yaml");
    trial.edit_operator(
        r#"{kind: ServiceAccount, name: {{ include "fullname" . }}, namespace: {{ .Release.Namespace }}}"#,
        "{kind: Group, name: 'system:serviceaccounts:{{ .Release.Namespace }}'}",
    );
    trial.snapshot("before");
    trial.helm("install blue CHART").ok();
    trial.write_as("manager", "net.example.com/v1 Widget USERS/held finalizers: [net.example.com/cleanup] |");
    let plan = trial.printed_draft();
    assert!(plan.contains("- name: operator") && trial.preview(&plan).contains("/held"), "{plan}");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_release_that_is_stored_elsewhere_is_found_from_both_namespaces_and_is_not_leaked() {
    let trial = Trial { release: "ochre", ..Trial::new(Helm::V3, "crds/crds.yaml") };
    let storage = trial.lab.namespace("flux");
    trial.snapshot("before");
    trial.helm("install ochre CHART").ok();
    let draft = |namespace: &str| {
        let plan = bookend(&format!("draft --release ochre --namespace {namespace}"), "").output();
        plan.lines().filter(|line| !line.trim_start().starts_with('#')).collect::<Vec<_>>().join("\n")
    };
    let expected = draft(&trial.lab.id);
    assert!(expected.contains("- name: operator"), "{expected}");
    trial.store_release_in(&storage);
    assert_eq!([draft(&trial.lab.id), draft(&storage)], [expected.clone(), expected]);
    bookend(&format!("draft --release ochre --namespace {}", trial.users), "").fails("no release ochre");

    let is_leaked = |tested: &str| {
        let verify = format!("verify --since {} --release {tested} --timeout 0s --output json", trial.path("before"));
        let output = bookend(&verify, "").stdout;
        let deployment = trial.fill(r#""name":"ochre-BRAND-operator""#);
        let about_it = output.lines().find(|line| line.contains("deployments.apps") && line.contains(&deployment));
        about_it.unwrap_or_else(|| panic!("{output}")).contains(r#""verdict":"leaked""#)
    };
    assert!(!is_leaked("another"));
    assert!(is_leaked(&format!("ochre --namespace {}", trial.lab.id)));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn all_that_verify_calls_leaked_is_in_the_draft() {
    let trial = Trial::new(Helm::V4, "crds/crds.yaml");
    let id = &trial.lab.id;
    trial.edit_operator("[secrets, ", "[secrets, services, ");
    trial.edit_operator("[/manager]", "[java]");
    trial.write_as("kubectl", &format!("v1 ConfigMap {id}/old | data: {{a: b}}"));
    trial.snapshot("before");
    trial.helm("install blue CHART").ok();
    // The field manager has capitals, as `LookoutOperator` has for the chart `lookout`.
    let manager = format!("{}Operator", id[2..].to_uppercase());
    trial.write_as(&manager, "v1 Service kube-system/BRAND-metrics | spec: {clusterIP: None}");
    trial.write_as(
        "app",
        "rbac.authorization.k8s.io/v1 ClusterRole /xBRAND | rules: [{nonResourceURLs: [/a], verbs: [get]}]",
    );
    trial.write_as("app", &format!("v1 ConfigMap {id}/old labels: {{xBRAND.invalid/seen: a}} |"));
    trial.write_as("certgen", &format!("v1 Secret {id}/xBRAND-tls | stringData: {{a: b}}"));
    let plan = trial.printed_draft();
    let preview = trial.preview(&plan);
    assert!(preview.contains(&trial.fill("would delete services/BRAND-metrics")), "{plan}");
    assert!(!preview.contains(&trial.fill("xBRAND")), "{preview}");

    trial.snapshot("in-use");
    trial.helm("uninstall blue").ok();
    let leaked = trial.failures();
    trial.lab.kubectl(&trial.fill("delete service BRAND-metrics --namespace kube-system")).ok();
    for expected in ["leaked xBRAND", "leaked xBRAND-tls", "leaked old xBRAND.invalid/seen"] {
        assert!(leaked.iter().any(|it| it == expected), "{expected} is not in {leaked:?}");
        let name = expected.rsplit(' ').next().unwrap();
        let written = [format!("[{name}]"), format!(" {name}]"), format!("{name},")];
        assert!(written.iter().any(|it| plan.contains(&trial.fill(it))), "{name} is not in:\n{plan}");
    }
}
