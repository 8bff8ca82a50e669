//! The prepare hook, stages at install, and CRDs in the chart.

use std::{fs, io::Write};

use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};

use crate::harness::{Helm, Sandbox, Workspace, eventually, finalizers, get, items, name, strings};

on_both_helms!(
    a_refused_first_install_leaves_nothing_and_tears_nothing_down,
    an_upgrade_is_refused_while_a_dropped_kind_is_in_use_and_then_runs_its_stages,
    replacing_the_operators_deployment_is_a_restart_to_its_sidecar,
    the_recipe_crosses_a_crd_version_and_a_rollback_downgrades_nothing,
    large_crds_travel_in_the_chart_as_text_or_compressed,
    the_upgrade_that_brings_bookend_in_undoes_its_stop_and_a_later_one_replaces_a_default,
);
on_helm3!(the_options_of_a_stage_and_the_new_forms_of_a_selector_work_under_the_derived_rights);

const CRDS: &str = "customresourcedefinitions.apiextensions.k8s.io";

fn crd(lab: &Workspace, kind: &str, filler: usize) -> String {
    let plural = format!("{}s", kind.to_lowercase());
    let field =
        |n| format!("            field{n}: {{type: string, description: \"ünï <cödé> of the field number {n}\"}}\n");
    lab.localize(&format!(
        "apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {{name: {plural}.acme.io}}
spec:
  group: acme.io
  scope: Namespaced
  names: {{kind: {kind}, plural: {plural}}}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
{}",
        (0..=filler).map(field).collect::<String>()
    ))
}

fn a_refused_first_install_leaves_nothing_and_tears_nothing_down(helm: Helm) {
    let lab = Sandbox::new(helm);
    let host = lab.host();
    host.write("definitions/a.yaml", &crd(&lab, "Thing", 0));
    lab.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs, labels: {user: data}}}");
    let before = lab.inventory();
    let values = lab.values(
        "bookend: {crds: {files: [definitions/*]}, plan: {
           prepare: {refuseIf: [{name: unused, resource: configmaps, labels: user}]},
           teardown: {stages: [{name: data, delete: [{resource: configmaps, labels: user}]}]}}}",
    );
    let atomic = helm.atomic();
    let output = lab.helm(&format!("install op {host} {values} {atomic}")).fails("the guard unused refuses");
    assert!(output.contains("bookend.prepare.skip={unused}"), "{output}");
    lab.assert_inventory(&before, &[]);
    lab.await_event(&lab.id, "op-host-bookend-prepare", "PrepareRefused");

    lab.helm(&format!("install op {host} {values} --set bookend.prepare.skip={{unused}}")).ok();
    lab.helm("uninstall op").ok();
    assert!(lab.get("configmaps", "theirs").is_null());
}

fn an_upgrade_is_refused_while_a_dropped_kind_is_in_use_and_then_runs_its_stages(helm: Helm) {
    let lab = Sandbox::new(helm);
    let host = lab.host();
    lab.apply(&crd(&lab, "Legacie", 0));
    lab.apply("{apiVersion: acme.io/v1, kind: Legacie, metadata: {name: in-use}}");
    lab.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: users, finalizers: [acme.io/old, theirs.test/a]}}");
    let first = lab.values("objects: [{apiVersion: v1, kind: Secret, metadata: {name: dropped}}]");
    lab.helm(&format!("install op {host} {first}")).ok();

    let second = lab.values(&format!(
        "operator: {{enabled: true}}
bookend:
  plan:
    prepare:
      refuseIf: [{{resource: '*.acme.io', namespaces: ['*']}}]
      stages:
        - {{name: keep, patch: [{{resource: secrets, names: [dropped]}}], with: {{metadata: {{annotations: {{helm.sh/resource-policy: keep}}}}}}}}
        - {{name: label, patch: [{{resource: namespaces, names: [{}]}}], with: {{metadata: {{labels: {{acme.io/home: 'true'}}}}}}}}
    install:
      stages:
        - {{name: ready, wait: [{{resource: deployments.apps, names: [op-host]}}], until: {{rolledOut: true}}}}
        - {{name: finalizer, release: [{{resource: configmaps}}], finalizers: ['acme.io/*']}}",
        lab.id
    ));
    lab.helm(&format!("upgrade op {host} {second}")).fails("/in-use");
    assert!(lab.list("deployments.apps").is_empty());
    lab.kubectl("delete legacies.acme.io in-use").ok();
    lab.helm(&format!("upgrade op {host} {second}")).ok();

    assert_eq!(lab.get("deployments.apps", "op-host")["status"]["availableReplicas"], 1);
    assert!(lab.get("secrets", "dropped").is_object());
    assert_eq!(get("namespaces", "", &lab.id)["metadata"]["labels"][lab.localize("acme.io/home")], "true");
    assert_eq!(finalizers(&lab.get("configmaps", "users")), ["theirs.test/a"]);
    lab.kubectl(r#"patch configmap users --type merge --patch '{"metadata": {"finalizers": null}}'"#).ok();
    assert!(!lab.inventory().iter().any(|entry| entry.contains("prepare") && !entry.starts_with("pods/")));
}

fn replacing_the_operators_deployment_is_a_restart_to_its_sidecar(helm: Helm) {
    let lab = Sandbox::new(helm);
    let host = lab.host();
    lab.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: users, finalizers: [acme.io/cleanup]}}");
    let values = lab.values(
        "operator: {enabled: true}
bookend:
  plan:
    prepare:
      stages: [{name: old, delete: [{resource: deployments.apps, names: [op-host], where: {spec.selector.matchLabels.new: null}}]}]
    teardown:
      stages: [{name: finalizers, release: [{resource: configmaps}], finalizers: [acme.io/cleanup]}]",
    );
    lab.helm(&format!("install op {host} {values} --wait")).ok();
    let uid = || lab.get("deployments.apps", "op-host")["metadata"]["uid"].take();
    let old = uid();
    let template = fs::read_to_string(host.0.join("templates/operator.yaml")).unwrap();
    host.write(
        "templates/operator.yaml",
        &template.replace("{app.kubernetes.io/name:", "{new: label, app.kubernetes.io/name:"),
    );
    lab.helm(&format!("upgrade op {host} {values}")).ok();
    let new = uid();
    lab.helm(&format!("upgrade op {host} {values}")).ok();
    assert!(old != new && new == uid());
    assert_eq!(finalizers(&lab.get("configmaps", "users")).len(), 1);
    lab.helm("uninstall op").ok();
    assert!(finalizers(&lab.get("configmaps", "users")).is_empty());
}

fn the_recipe_crosses_a_crd_version_and_a_rollback_downgrades_nothing(helm: Helm) {
    let lab = Sandbox::new(helm);
    let chart = lab.example("crd-upgrade");
    let release = |step: u8| format!("upgrade --install op {chart} --values {chart}/release-{step}.yaml");
    let stored = || strings(&get(CRDS, "", &lab.localize("networks.acme.io"))["status"]["storedVersions"]);
    lab.helm(&release(1)).ok();
    lab.apply("{apiVersion: acme.io/v1, kind: Network, metadata: {name: users}, spec: {cidr: 10.0.0.0/8}}");
    lab.helm(&release(3)).fails("First upgrade to a release whose CRD has both v1 and v2");
    lab.helm(&release(2)).ok();
    assert_eq!(stored(), ["v2"]);
    lab.apply("{apiVersion: acme.io/v1, kind: Network, metadata: {name: late}, spec: {cidr: 10.0.0.0/8}}");
    lab.helm(&release(3)).ok();
    for network in ["users", "late"] {
        let manifest = format!(
            "---\n{{apiVersion: acme.io/v2, kind: Network, metadata: {{name: {network}}}, spec: {{mtu: 9000}}}}"
        );
        let applied = lab
            .kubectl_with(
                "apply --server-side --field-manager other --validate=false --output json --filename -",
                &manifest,
            )
            .output();
        assert_eq!(
            serde_json::from_str::<Value>(&applied).unwrap()["spec"],
            json!({"cidr": "10.0.0.0/8", "mtu": 9000})
        );
    }

    lab.helm("rollback op 1").ok();
    assert!(lab.helm(&release(1)).ok().contains("since it comes from crd-upgrade@3.0.0"));
    lab.helm("uninstall op").ok();
    assert_eq!(stored(), ["v2"]);
}

fn large_crds_travel_in_the_chart_as_text_or_compressed(helm: Helm) {
    let lab = Sandbox::new(helm);
    let host = lab.host();
    let plain = crd(&lab, "Plain", 9000);
    assert!(plain.len() > 830_000, "{}", plain.len());
    host.write("definitions/plain.yaml", &format!("{plain}---\n{}", crd(&lab, "Small", 0)));
    let flags = "--set bookend.crds.files={definitions/*}";
    let objects = lab.render(&format!("op {host} {flags}"));
    let role = objects.iter().find(|it| it["kind"] == "ClusterRole" && name(it).ends_with(":prepare")).unwrap();
    let on_crds = items(&role["rules"]).iter().find(|rule| rule["resources"][0] == "customresourcedefinitions");
    assert_eq!(
        strings(&on_crds.unwrap()["resourceNames"]),
        ["plains", "smalls"].map(|it| format!("{it}.{}", lab.group))
    );
    assert!(objects.iter().all(|object| object.to_string().len() < 256 << 10));

    let mut encoder =
        GzEncoder::new(fs::File::create(host.0.join("definitions/packed.yaml.gz")).unwrap(), Compression::best());
    encoder.write_all(crd(&lab, "Packed", 9000).as_bytes()).and_then(|()| encoder.finish()).unwrap();
    lab.helm(&format!("install op {host} {flags}")).ok();
    for plural in ["plains", "packeds"] {
        let schema =
            get(CRDS, "", &format!("{plural}.{}", lab.group))["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
                .take();
        let fields = schema["properties"].as_object().unwrap();
        assert!(
            fields.len() == 9001
                && fields.values().all(|it| it["description"].as_str().unwrap().starts_with("ünï <cödé> of"))
        );
        lab.kubectl(&format!("delete crd {plural}.acme.io --wait=false")).ok();
    }
    eventually("the end of the carriers", || !lab.inventory().iter().any(|entry| entry.contains("crds-")));
}

fn the_upgrade_that_brings_bookend_in_undoes_its_stop_and_a_later_one_replaces_a_default(helm: Helm) {
    let lab = Sandbox::new(helm);
    let (host, id) = (lab.host(), &lab.id);
    lab.helm(&format!("install op {host} --set operator.enabled=true,bookend.enabled=false")).ok();
    for tier in ["one", "two"] {
        let values = lab.values(&format!(
            "operator: {{enabled: true}}
bookend:
  enabled: true
  plan:
    prepare:
      refuseIf: [{{resource: configmaps, namespaces: [{id}-absent]}}]
      stages: [{{name: pause, stop: [{{resource: deployments.apps, names: [op-host]}}]}}]
    defaults:
      - update: replace
        object: {{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {{name: {id}}}, provisioner: acme.io/csi, parameters: {{tier: {tier}}}}}"
        ));
        assert!(lab.helm(&format!("upgrade op {host} {values}")).ok().contains("stopped deployments.apps/op-host"));
        assert_eq!(lab.get("deployments.apps", "op-host")["spec"]["replicas"], 1);
        assert_eq!(get("storageclasses.storage.k8s.io", "", id)["parameters"]["tier"], tier);
    }
    lab.helm("uninstall op").ok();
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_prepare_job_that_kubectl_created_runs_no_stage() {
    let lab = Sandbox::new(Helm::V4);
    lab.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: new}}");
    let values = lab
        .values("bookend: {plan: {prepare: {stages: [{name: old, delete: [{resource: configmaps, names: [new]}]}]}}}");
    lab.kubectl_with("apply --filename -", &lab.helm(&format!("template op {} {values}", lab.host())).output()).ok();
    eventually("the Job's end", || lab.get("jobs.batch", "op-host-bookend-prepare")["status"]["succeeded"] == 1);
    assert!(lab.get("configmaps", "new").is_object());
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn crds_come_from_a_folder_in_an_image_and_the_hook_may_write_only_those_that_are_named() {
    let lab = Sandbox::new(Helm::V4);
    let values = |name| {
        lab.values(&format!(
            "bookend: {{crds: {{image: 'localhost/bookend-crds:test', path: /crds, names: [{name}]}}}}"
        ))
    };
    let (host, name) = (lab.host(), "things.image.test");
    lab.helm(&format!("install op {host} {}", values("others.image.test"))).fails(&format!("named {name}"));
    lab.helm("uninstall op").ok();
    lab.helm(&format!("install op {host} {}", values(name))).ok();
    lab.kubectl(&format!("delete crd {name}")).ok();
}

fn the_options_of_a_stage_and_the_new_forms_of_a_selector_work_under_the_derived_rights(helm: Helm) {
    let lab = Sandbox::new(helm);
    lab.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: old-owner}, secrets: [{name: a}]}");
    let uid = &lab.get("serviceaccounts", "old-owner")["metadata"]["uid"];
    lab.apply(&format!(
        "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: owned, labels: {{acme.io/a: x, theirs: x}},
          ownerReferences: [{{apiVersion: v1, kind: ServiceAccount, name: old-owner, uid: {uid}}}]}}}}"
    ));
    let values = lab.values(
        "bookend: {plan: {teardown: {stages: [
           {name: slow, wait: [{resource: configmaps, names: [owned]}], timeout: 1s, optional: true},
           {name: shared, delete: [{resource: configmaps, names: [owned]}], skipIf: [{resource: serviceaccounts}]},
           {name: owner, orphan: true, skipUnless: [{resource: namespaces}],
            delete: [{resource: serviceaccounts, where: {metadata.name: {like: 'old-*'}, 'secrets[name=a]': {not: null}}}]},
           {name: marks, strip: [{resource: configmaps, names: [owned]}], keys: ['acme.io/*']}]}}}",
    );
    lab.helm(&format!("install op {} {values}", lab.host())).ok();
    assert!(lab.helm("uninstall op").ok().contains("the optional stage slow is not done"));
    let owned = lab.get("configmaps", "owned")["metadata"].take();
    assert_eq!([&owned["labels"], &owned["ownerReferences"]], [&json!({"theirs": "x"}), &Value::Null]);
    assert!(lab.get("serviceaccounts", "old-owner").is_null());
}
