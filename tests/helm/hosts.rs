//! The ways in which the chart is put to use, and what reaches the cluster through it.

use serde_json::{Value, json};

use crate::harness::{Chart, Helm, Sandbox, eventually, get, name};

on_both_helms!(
    two_host_charts_under_one_umbrella_each_run_their_own_plan,
    a_map_and_a_string_both_reach_the_binary_unchanged,
);
on_helm3!(deleting_a_default_with_warn_on_delete_warns_and_goes_through);
on_helm4!(
    two_releases_with_53_character_names_share_a_namespace_and_leave_each_other_alone,
    installed_alone_the_chart_is_a_companion_to_a_release_that_it_does_not_own,
);

/// A default ConfigMap and a cluster-scoped default, both named after the release and the chart.
const NAMED_DEFAULTS: &str = r#"
  plan: |
    {{- $name := printf "%s-%s" .Release.Name .Chart.Name }}
    defaults:
      - object: {apiVersion: v1, kind: ConfigMap, metadata: {name: {{ $name }}}}
        warnOnDelete: true
      - object:
          apiVersion: networking.k8s.io/v1
          kind: IngressClass
          metadata: {name: {{ $name }}.example.com}
          spec: {controller: example.com/none}
"#;

fn has_defaults(lab: &Sandbox, name: &str) -> [bool; 2] {
    let class = get("ingressclasses.networking.k8s.io", "", &format!("{name}.{}", lab.group));
    [lab.get("configmaps", name).is_object(), class.is_object()]
}

fn two_releases_with_53_character_names_share_a_namespace_and_leave_each_other_alone(helm: Helm) {
    let lab = Sandbox::new(helm);
    let host = lab.host();
    let values = lab.values(&format!("bookend:{NAMED_DEFAULTS}"));
    let before = lab.inventory();
    // They differ only where a name would be cut, and have a dot, which a DNS label cannot.
    let [first, second] = ["a", "b"].map(|end| format!("v1.{}{end}", "x".repeat(49)));
    lab.helm(&format!("install {first} {host} {values}")).ok();
    let with_first = lab.inventory();
    lab.helm(&format!("install {second} {host} {values} --set bookend.install.alongside=true")).ok();
    assert_eq!(has_defaults(&lab, &format!("{second}-host")), [true; 2]);

    lab.helm(&format!("uninstall {second}")).ok();
    assert_eq!(has_defaults(&lab, &format!("{first}-host")), [true; 2]);
    let lasting = with_first.into_iter().filter(|entry| !entry.starts_with("pods/")).collect();
    lab.assert_inventory(&lasting, &[]);
    lab.helm(&format!("uninstall {first}")).ok();
    lab.assert_inventory(&before, &[]);
}

fn two_host_charts_under_one_umbrella_each_run_their_own_plan(helm: Helm) {
    let lab = Sandbox::new(helm);
    let (host, umbrella) = (lab.host(), Chart(lab.dir.path().join("umbrella")));
    umbrella.write("Chart.yaml", "{apiVersion: v2, name: umbrella, version: 0.1.0}");
    let manifest = std::fs::read_to_string(host.0.join("Chart.yaml")).unwrap();
    for name in ["east", "west"] {
        host.write("Chart.yaml", &manifest.replace("name: host", &format!("name: {name}")));
        lab.helm(&format!("package {host} --destination {umbrella}/charts")).ok();
    }
    let plan = NAMED_DEFAULTS.replace('\n', "\n  ");
    let values = lab.values(&format!("east:\n  bookend:{plan}\nwest:\n  bookend:{plan}"));
    let before = lab.inventory();

    lab.helm(&format!("install op {umbrella} {values} --set east.operator.enabled=true --wait")).ok();
    for name in ["op-east", "op-west"] {
        assert_eq!(has_defaults(&lab, name), [true; 2]);
        assert_eq!(lab.get("configmaps", name)["metadata"]["labels"]["bookend.dev/plan"], name);
    }
    lab.helm("uninstall op").ok();
    lab.assert_inventory(&before, &[]);
}

fn installed_alone_the_chart_is_a_companion_to_a_release_that_it_does_not_own(helm: Helm) {
    let lab = Sandbox::new(helm);
    let (operator, companion) = (lab.example("acme"), lab.bookend_chart());
    let before = lab.inventory();
    let values = lab.values(
        "image: {repository: localhost/bookend, tag: test}\n\
         plan: {
           defaults: [{object: {apiVersion: acme.io/v1, kind: Policy, metadata: {name: baseline}}}],
           teardown: {stages: [{name: policies, delete: [{defaults: true}]}]}}",
    );
    lab.helm(&format!("install op {operator} --set bookend.enabled=false --wait")).ok();
    lab.helm(&format!("install op-bookend {companion} {values}")).ok();
    eventually("the operator's work", || lab.get("configmaps", "policy-baseline").is_object());

    lab.helm("uninstall op-bookend").ok();
    lab.await_event(&lab.id, "baseline", "CleanedUp");
    assert_eq!(lab.list("policies.acme.io"), [Value::Null; 0]);
    lab.helm("uninstall op").ok();
    // This plan leaves the webhook that the operator registered.
    lab.assert_inventory(&before, &["customresourcedefinitions.", "validatingwebhookconfigurations."]);
}

const THINGS: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: things.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Thing, plural: things}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
";

fn a_map_and_a_string_both_reach_the_binary_unchanged(helm: Helm) {
    let lab = Sandbox::new(helm);
    lab.apply(THINGS);
    let host = lab.host();
    let common = json!({
        "shell": "$(BOOKEND_RELEASE) $(HOSTNAME) $$ $$(A) ${B} $",
        "million": 1_000_000,
        "largest": 9_007_199_254_740_991_i64,
        "half": 0.5,
        "lookalikes": ["yes", "0644", "1e+06", "null", "", "12:30"],
        "text": "  indented\n---\n\"quoted\" <tag> & \\ é\n",
    });
    let thing = |name: &str, spec: &Value| json!({"object": {"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"name": name}, "spec": spec}});
    let with = |field: &str, value: Value| {
        let mut spec = common.clone();
        spec[field] = value;
        spec
    };
    let braces = with("braces", "{{ .Release.Name }}".into());
    let exact = with("exact", i64::MAX.into());
    let block = format!("# {{{{ .Chart.Name }}}}\ndefaults:\n  - {}\n", thing("{{ .Release.Name }}-block", &exact));
    let flow = json!({"defaults": [thing("flow", &exact)]}).to_string();

    for (plan, name, spec) in [
        (json!({"defaults": [thing("map", &braces)]}), "map", &braces),
        (block.into(), "op-block", &exact),
        (flow.into(), "flow", &exact),
    ] {
        let values = lab.values(&json!({"bookend": {"plan": plan}}).to_string());
        lab.helm(&format!("upgrade --install op {host} {values}")).ok();
        assert_eq!(&lab.get("things.example.com", name)["spec"], spec, "{name}");
    }
}

fn deleting_a_default_with_warn_on_delete_warns_and_goes_through(helm: Helm) {
    let lab = Sandbox::new(helm);
    let (host, other) = (lab.host(), lab.namespace("other"));
    lab.helm(&format!("install op {host} {}", lab.values(&format!("bookend:{NAMED_DEFAULTS}")))).ok();
    let warning = "ConfigMap op-host is a default of the release op";
    let warns = |arguments: &str| lab.kubectl(arguments).ok().contains(warning);
    eventually("the policy", || warns("delete configmap op-host --dry-run=server"));

    for (namespace, name) in [(&lab.id, "another"), (&other, "op-host")] {
        lab.kubectl(&format!("-n {namespace} create configmap {name}")).ok();
        assert!(!warns(&format!("-n {namespace} delete configmap {name}")));
    }
    assert!(warns("delete configmap op-host"));
    assert!(lab.list("configmaps").iter().all(|it| name(it) != "op-host"));
}
