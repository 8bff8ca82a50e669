//! Where Helm's own handling of CRDs meets bookend's.

use serde_json::json;

use crate::harness::{Helm, Sandbox, Workspace, eventually, things};

on_both_helms!(
    a_crd_that_moves_out_of_the_templates_keeps_its_objects,
    a_teardown_may_not_delete_the_crd_of_one_of_the_charts_own_objects,
    a_first_install_that_fails_in_prepare_puts_back_what_it_stopped,
    an_upgrade_that_drops_the_version_of_a_template_can_fail_and_go_back,
);

const THING: &str = "{apiVersion: acme.io/v1, kind: Thing, metadata: {name: users}, spec: {size: s, vault: precious}}";

fn a_crd_that_moves_out_of_the_templates_keeps_its_objects(helm: Helm) {
    let lab = Sandbox::new(helm);
    let (host, crd) = (lab.host(), things(&lab.group, "v1:size,vault"));
    lab.helm(&format!(
        "install op {host} --set bookend.enabled=false {}",
        lab.values(&json!({"objects": [crd]}).to_string())
    ))
    .ok();
    lab.apply(THING);
    host.write("definitions/a.json", &crd.to_string());
    let without_hooks = format!("upgrade op {host} --set bookend.crds.files={{definitions/*}},bookend.enabled=false");
    lab.helm(&without_hooks).fails("Helm would delete");
    lab.helm(&format!("upgrade op {host} --set bookend.crds.files={{definitions/*}}")).ok();
    lab.helm(&without_hooks).ok();
    assert_eq!(lab.get("things.acme.io", "users")["spec"]["vault"], "precious");

    host.write("definitions/a.json", &things(&lab.group, "v1:size").to_string());
    let dropped = lab.localize("bookend.crds.dropFields={things.acme.io:spec.vault}");
    lab.helm(&format!("upgrade op {host} --set bookend.crds.files={{definitions/*}}")).fails("would lose spec.vault");
    lab.helm(&format!("upgrade op {host} --set bookend.crds.files={{definitions/*}} --set {dropped}")).ok();
    lab.helm("uninstall op").ok();
    assert_eq!(lab.get("things.acme.io", "users")["spec"], json!({"size": "s"}));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn helm_4_putting_an_older_crd_over_a_newer_one_fails_the_install_with_the_way_back() {
    let lab = Sandbox::new(Helm::V4);
    let host = lab.host();
    let install = |release: &str, versions: &str, version: &str| {
        host.write("crds/a.json", &things(&lab.group, versions).to_string());
        lab.helm(&format!(
            "install {release} {host} --set bookend.crds.files={{crds/*}},bookend.crds.version={version}"
        ))
    };
    install("newer", "v1:size,vault", "2.0.0").ok();
    lab.apply(THING);
    let output = install("older", "v1:size", "1.0.0").fails("loses spec.vault at its next write");
    assert!(output.contains("--skip-crds") && output.contains("host@2.0.0"), "{output}");
    let newer = things(&lab.group, "v1:size,vault").to_string();
    lab.kubectl_with("apply --server-side --force-conflicts --filename -", &newer).ok();
    eventually("the field's return", || lab.get("things.acme.io", "users")["spec"]["vault"] == "precious");
}

fn a_teardown_may_not_delete_the_crd_of_one_of_the_charts_own_objects(helm: Helm) {
    let lab = Sandbox::new(helm);
    let host = lab.host();
    host.write("crds/a.json", &things(&lab.group, "v1:size,vault").to_string());
    let values = lab.values(&format!(
        "objects: [{THING}]
bookend: {{plan: {{teardown: {{stages: [{{name: kinds, delete: [
  {{resource: customresourcedefinitions.apiextensions.k8s.io, names: [things.acme.io], withContents: true}}]}}]}}}}}}"
    ));
    lab.helm(&format!("install op {host} {values}")).fails("which Helm cannot uninstall once the teardown has deleted");
    lab.helm("uninstall op").fails("bookend.dev/skip=kinds");
    lab.kubectl("annotate configmap op-host-bookend-plan bookend.dev/skip=kinds").ok();
    lab.helm("uninstall op").ok();
}

fn a_first_install_that_fails_in_prepare_puts_back_what_it_stopped(helm: Helm) {
    let lab = Sandbox::new(helm);
    let host = lab.host();
    lab.apply(
        "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: old}, spec: {selector: {matchLabels: {a: b}},
          template: {metadata: {labels: {a: b}}, spec: {nodeSelector: {a: b}, containers: [{name: a, image: none}]}}}}",
    );
    let before = lab.inventory().into_iter().filter(|it| !it.starts_with("controllerrevisions")).collect();
    let values = lab.values(
        "bookend: {plan: {prepare: {stages: [{name: old, stop: [{resource: daemonsets.apps, names: [old]}]},
           {name: never, timeout: 1s, wait: [{resource: daemonsets.apps, names: [old]}]}]}}}",
    );
    lab.helm(&format!("install op {host} {values}")).fails("restored daemonsets.apps/old");
    assert_eq!(lab.get("daemonsets.apps", "old")["spec"]["template"]["spec"]["nodeSelector"], json!({"a": "b"}));
    lab.assert_inventory(&before, &["controllerrevisions", "sh.helm.release"]);
}

#[test]
fn a_crd_file_that_is_a_template_fails_the_render_and_one_that_quotes_a_template_does_not() {
    let work = Workspace::new(Helm::V4);
    let host = work.host();
    let command = format!("template op {host} --set bookend.crds.files={{definitions/*}}");
    let mut crd = things(&work.group, "v1:a");
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"] = "as in {{ .Values.a }}".into();
    host.write("definitions/a.yaml", &crd.to_string());
    work.helm(&command).ok();
    let wrapped = "{{- if .Values.crds.enabled }}\nkind: CustomResourceDefinition\n{{- end }}\n".to_owned();
    crd["metadata"]["annotations"] = json!({"inject": "{{ .Release.Namespace }}/tls"});
    for text in [wrapped, crd.to_string()] {
        host.write("definitions/a.yaml", &text);
        work.helm(&command).fails("definitions/a.yaml is a Helm template");
        crate::harness::bookend(&format!("check --plan - --crds {host}/definitions"), "version: 1")
            .fails("is a Helm template");
    }
}

fn an_upgrade_that_drops_the_version_of_a_template_can_fail_and_go_back(helm: Helm) {
    let lab = Sandbox::new(helm);
    let host = lab.host();
    let upgrade = |versions: &str, objects: &[&str]| {
        host.write("definitions/a.json", &things(&lab.group, versions).to_string());
        let values = lab.values(&format!(
            "objects: [{}]
bookend:
  crds: {{files: [definitions/*]}}
  plan: {{prepare: {{stages: [{{name: storage, migrate: [{{resource: things.acme.io}}]}}]}}}}",
            objects.join(", ")
        ));
        lab.helm(&format!("upgrade --install op {host} {values}"))
    };
    let own = "{apiVersion: acme.io/v1, kind: Thing, metadata: {name: own}, spec: {size: s}}";
    // It comes after bookend's last hook, and Helm has deleted the object of the old manifest by then.
    let failing_hook = "{apiVersion: v1, kind: Service, spec: {ports: [{port: 99999}]},
      metadata: {name: a, annotations: {helm.sh/hook: post-upgrade, helm.sh/hook-weight: '5'}}}";
    let versions = || lab.kubectl("get crd things.acme.io --output jsonpath={.spec.versions[*].name}").output();
    lab.kubectl_with("create --filename -", &things(&lab.group, "v1:size v2:size").to_string()).ok();
    lab.kubectl("wait --for condition=Established customresourcedefinitions/things.acme.io").ok();
    upgrade("v1:size v2:size", &[own]).ok();

    for _ in 0..2 {
        upgrade("v2:size", &[failing_hook]).fails("between 1 and 65535");
        assert_eq!(versions(), "v1 v2");
    }
    lab.helm("rollback op 1").ok();
    assert!(lab.get("things.acme.io", "own").is_object());

    let moved = own.replace("/v1", "/v2");
    upgrade("v2:size", &[&moved]).ok();
    assert_eq!(versions(), "v1 v2");
    upgrade("v2:size", &[&moved]).ok();
    assert_eq!(versions(), "v2");
    lab.helm("uninstall op").ok();
}
