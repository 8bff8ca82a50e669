//! The charts under `examples/`. `bookend test` takes each through its life, and a test adds only what is
//! particular to its recipe, while the release is in use.

use std::thread;

use serde_json::Value;

use self::gate::Gate;
use crate::harness::{Chart, Helm, Sandbox, bookend, eventually, eventually_eq, finalizers, get, items, list, name};

#[path = "../common/gate.rs"]
mod gate;

on_helm3!(
    networks_outlive_the_operator_without_its_finalizers,
    a_config_map_owns_a_daemon_set_a_csi_driver_and_an_scc,
    an_edit_to_an_image_set_wakes_the_drivers_that_use_it,
);
on_helm4!(
    a_default_that_the_operator_defends_and_has_created_again_is_uninstalled,
    the_networks_sidecar_releases_every_kind_when_its_deployment_is_deleted,
    load_balancer_services_get_daemon_sets_in_the_operators_namespace,
);

fn sample(chart: &Chart) -> String {
    std::fs::read_to_string(chart.0.join("sample.yaml")).unwrap()
}

/// Runs `bookend test`, and `meanwhile` just before its upgrade. That is given the release's namespace.
///
/// Returns the names of the objects that are kept, besides CRDs and namespaces. Other tests delete what the first
/// snapshot has, so `verify` is held only to this test's objects.
fn test_recipe(lab: &Sandbox, chart: &Chart, flags: &str, meanwhile: impl FnOnce(&str)) -> Vec<String> {
    let (gate, namespace) = (Gate::new(lab.dir.path(), lab.helm.program()), format!("{}-op", lab.id));
    let line = format!("test {chart} -n {namespace} --helm {} --yes --settle 0s --output json {flags}", gate.helm());
    let outcome = thread::scope(|scope| {
        let run = scope.spawn(|| bookend(&line, ""));
        gate.pass_after(|| run.is_finished(), || meanwhile(&namespace));
        run.join().unwrap()
    });
    let log = format!("{}{}", outcome.stdout, outcome.stderr);
    let events: Vec<Value> = outcome.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let steps: Vec<_> = events.iter().filter(|it| it["event"] == "step" && it["step"] != "verify").collect();
    assert!(steps.len() == 7 && steps.iter().all(|it| it["verdict"] == "passed"), "{log}");

    let is_own =
        |it: &&Value| it["event"] == "difference" && format!("{}{}", it["object"], it["key"]).contains(&lab.id);
    let differences: Vec<_> = events.iter().filter(is_own).collect();
    assert!(!differences.is_empty() && differences.iter().all(|it| it["verdict"] == "kept"), "{log}");
    let objects = differences.iter().map(|it| &it["object"]);
    let inner =
        objects.filter(|it| it["resource"] != "namespaces" && !it["resource"].to_string().contains("apiextensions"));
    inner.map(|it| it["name"].as_str().unwrap().to_owned()).collect()
}

fn a_default_that_the_operator_defends_and_has_created_again_is_uninstalled(helm: Helm) {
    let lab = Sandbox::new(helm);
    let chart = lab.example("acme");
    let kept = test_recipe(&lab, &chart, &format!("--samples {chart}/sample.yaml -- --wait"), |own| {
        let metadata = || get(&lab.localize("operatorconfigs.acme.io"), own, "default")["metadata"].take();
        let delete = |flag: &str| lab.kubectl(&format!("-n {own} delete operatorconfigs.acme.io default {flag}"));
        let webhooks = list("validatingwebhookconfigurations.admissionregistration.k8s.io", "");
        let webhook = webhooks.iter().map(name).find(|it| it.ends_with(own)).unwrap();
        let guard = |operations: &str| {
            let patch =
                format!(r#"[{{"op": "replace", "path": "/webhooks/0/rules/0/operations", "value": {operations}}}]"#);
            lab.kubectl(&format!("patch validatingwebhookconfiguration {webhook} --type json --patch '{patch}'")).ok();
        };
        let first = metadata();
        delete("").fails("the default OperatorConfig cannot be deleted");

        guard(r#"["CREATE", "UPDATE"]"#);
        eventually("the deletion", || delete("--wait=false").code == Some(0));
        eventually("the operator's copy", || metadata().is_object());
        assert_ne!(metadata()["uid"], first["uid"]);
        assert!(metadata()["labels"].is_null(), "nothing should mark the operator's copy as bookend's");
        guard(r#"["CREATE", "UPDATE", "DELETE"]"#);
        eventually("the denial", || delete("--dry-run=server").stderr.contains("cannot be deleted"));
    });
    assert_eq!(kept, ["backend"]);
}

/// The finalizers of each object of the three kinds in the test's group, by name.
fn network_finalizers(lab: &Sandbox) -> Vec<String> {
    let kinds = ["addresspools", "bridgenetworks", "ethernetnetworks"];
    let objects = kinds.iter().flat_map(|kind| list(&format!("{kind}.net.{}", lab.group), ""));
    objects.map(|object| format!("{}:{}", name(&object), finalizers(&object).join(","))).collect()
}

fn networks_outlive_the_operator_without_its_finalizers(helm: Helm) {
    let lab = Sandbox::new(helm);
    let chart = lab.example("networks");
    let elsewhere = format!("name: shared\n  namespace: {}\n  finalizers: [backup.test/hold, ", lab.id);
    chart.write("sample.yaml", &sample(&chart).replace("name: shared\n  finalizers: [", &elsewhere));
    assert!(sample(&chart).contains("backup.test"));
    // A finalizer that stayed would be stuck, and the other one would be lost if it went.
    let kept = test_recipe(&lab, &chart, &format!("--samples {chart}/sample.yaml"), |_| {});
    assert_eq!(kept, ["private", "shared", "fast"]);
}

fn the_networks_sidecar_releases_every_kind_when_its_deployment_is_deleted(helm: Helm) {
    let lab = Sandbox::new(helm);
    let (chart, users) = (lab.example("networks"), lab.namespace("users"));
    lab.helm(&format!("install net {chart} --wait")).ok();
    lab.apply_in(&users, &sample(&chart));
    assert!(network_finalizers(&lab).iter().all(|entry| entry.contains(&lab.group)));

    lab.kubectl("delete deployment networks-operator").ok();
    eventually_eq("the release", ["private:", "shared:", "fast:"], || network_finalizers(&lab));
}

/// Stands in for OpenShift's own.
const SCC_CRD: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: securitycontextconstraints.security.openshift.io}
spec:
  group: security.openshift.io
  scope: Cluster
  names: {kind: SecurityContextConstraints, plural: securitycontextconstraints}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
";

fn container(workload: &Value) -> &Value {
    &workload["spec"]["template"]["spec"]["containers"][0]
}

fn a_config_map_owns_a_daemon_set_a_csi_driver_and_an_scc(helm: Helm) {
    let lab = Sandbox::new(helm);
    lab.apply(SCC_CRD);
    lab.kubectl("wait --for condition=Established crd/securitycontextconstraints.security.openshift.io").ok();
    let driver_name = lab.localize("disk.csi.example.com");
    let driver = || get("csidrivers.storage.k8s.io", "", &driver_name);
    let scc = || get("securitycontextconstraints.security.openshift.io", "", &driver_name);

    let kept = test_recipe(&lab, &lab.example("csi-driver"), "", |own| {
        let nodes = || get("daemonsets.apps", own, "csi-driver-node");
        eventually("the node pod", || nodes()["status"]["numberReady"] == 1);
        assert_eq!(scc()["users"][0], format!("system:serviceaccount:{own}:csi-driver-node"));
        assert_eq!(finalizers(&get("configmaps", own, "csi-driver-config")), [lab.localize("csi.example.com/driver")]);
        for dependent in [nodes(), driver(), scc()] {
            assert!(finalizers(&dependent).is_empty(), "{} has a finalizer", name(&dependent));
        }

        lab.kubectl(&format!(r#"-n {own} patch configmap csi-driver-config -p '{{"data": {{"logLevel": "debug"}}}}'"#))
            .ok();
        eventually_eq("the edit", "debug", || container(&nodes())["env"][0]["value"].clone());
        let first = driver()["metadata"]["uid"].clone();
        lab.kubectl("delete csidriver disk.csi.example.com --wait=false").ok();
        eventually("the repair", || ![&first, &Value::Null].contains(&&driver()["metadata"]["uid"]));
    });
    assert_eq!(kept, [""; 0]);
}

fn load_balancer_services_get_daemon_sets_in_the_operators_namespace(helm: Helm) {
    let lab = Sandbox::new(helm);
    let (chart, east, west) = (lab.example("load-balancer"), lab.id.clone(), lab.namespace("west"));
    lab.apply(&sample(&chart));
    lab.apply("{apiVersion: v1, kind: Service, metadata: {name: inner}, spec: {ports: [{port: 80}]}}");
    let inner = lab.get("services", "inner");
    let proxy_name =
        |namespace| format!("lb-{}", get("services", namespace, "web")["metadata"]["uid"].as_str().unwrap());

    test_recipe(&lab, &chart, "", |own| {
        lab.apply_in(&west, &sample(&chart));
        let proxies = [proxy_name(&east), proxy_name(&west)];
        for proxy in &proxies {
            eventually("the proxy's pod", || get("daemonsets.apps", own, proxy)["status"]["numberReady"] == 1);
            assert_eq!(container(&get("daemonsets.apps", own, proxy))["ports"][0]["containerPort"], 8080);
        }
        assert_eq!(finalizers(&lab.get("services", "web")), [lab.localize("example.com/balancer")]);

        lab.kubectl(&format!("-n {west} delete service web --timeout 2m")).ok();
        assert_eq!(list("daemonsets.apps", own).iter().map(name).collect::<Vec<_>>(), proxies[..1]);
        eventually("an Event that names the DaemonSet", || {
            let about = |it: &Value| it["involvedObject"]["name"] == "web" && it.to_string().contains(&proxies[1]);
            list("events", &west).iter().any(about)
        });
    });
    assert!(items(&lab.get("services", "web")["metadata"]["finalizers"]).is_empty());
    assert_eq!(lab.get("services", "inner"), inner, "another Service was written to");
}

fn an_edit_to_an_image_set_wakes_the_drivers_that_use_it(helm: Helm) {
    let lab = Sandbox::new(helm);
    let chart = lab.example("image-sets");
    chart
        .write("sample.yaml", &sample(&chart).replace("metadata:\n", &format!("metadata:\n  namespace: {}\n", lab.id)));
    let hash = |driver| {
        lab.get("drivers.csi.example.com", driver)["metadata"]["annotations"]["bookend.dev/config-hash"].clone()
    };
    let edit = |namespace: &str, images: &str| {
        let patch = r#"-p '{"data": {"plugin": "new"}}'"#;
        lab.kubectl(&format!("-n {namespace} patch configmap {images} {patch}")).ok();
    };

    // This guard refuses the first uninstall, and `test` then deletes the sample that it selects.
    let guard = "{resource: drivers.csi.example.com, namespaces: ['*'], names: [file]}";
    let values = lab.values(&format!("bookend:\n  plan: {{teardown: {{refuseIf: [{guard}]}}}}"));
    let kept = test_recipe(&lab, &chart, &format!("--samples {chart}/sample.yaml -- {values}"), |own| {
        eventually("the first hashes", || hash("block").is_string() && hash("file").is_string());
        let (block, file) = (hash("block"), hash("file"));
        edit(own, "default-images");
        eventually("both drivers", || hash("block") != block && hash("file") != file);
        let (block, file) = (hash("block"), hash("file"));
        edit(&lab.id, "block-images");
        eventually("the driver that names it", || hash("block") != block);
        assert_eq!(hash("file"), file);

        lab.kubectl(&format!("-n {own} delete operatorconfigs.csi.example.com default --wait=false")).ok();
        let configs = lab.localize("operatorconfigs.csi.example.com");
        eventually("the restored default", || get(&configs, own, "default").is_object());
    });
    assert_eq!(kept, ["block-images", "block"]);
}
