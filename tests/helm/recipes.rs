//! The charts under `examples/`, end to end. `acme` has modules of its own.

use serde_json::Value;

use crate::harness::{Chart, Helm, Sandbox, eventually, eventually_eq, finalizers, get, items, list, name};

on_helm3!(
    networks_outlive_the_operator_and_their_crds_can_then_be_deleted,
    a_config_map_owns_a_daemon_set_a_csi_driver_and_an_scc,
    an_edit_to_an_image_set_wakes_the_drivers_that_use_it,
);
on_helm4!(
    the_networks_sidecar_releases_every_kind_when_its_deployment_is_deleted,
    load_balancer_services_get_daemon_sets_in_the_operators_namespace,
);

const CRDS: &str = "customresourcedefinitions.";

fn apply_sample(lab: &Sandbox, chart: &Chart, namespace: &str) {
    lab.apply_in(namespace, &std::fs::read_to_string(chart.0.join("sample.yaml")).unwrap());
}

/// The finalizers of each object of the three kinds in the test's group, by name.
fn network_finalizers(lab: &Sandbox) -> Vec<String> {
    let kinds = ["addresspools", "bridgenetworks", "ethernetnetworks"];
    let objects = kinds.iter().flat_map(|kind| list(&format!("{kind}.net.{}", lab.group), ""));
    objects.map(|object| format!("{}:{}", name(&object), finalizers(&object).join(","))).collect()
}

fn networks_outlive_the_operator_and_their_crds_can_then_be_deleted(helm: Helm) {
    let lab = Sandbox::new(helm);
    let (chart, east, west) = (lab.example("networks"), lab.namespace("east"), lab.namespace("west"));
    let before = lab.inventory();
    lab.helm(&format!("install net {chart} --wait")).ok();
    apply_sample(&lab, &chart, &east);
    apply_sample(&lab, &chart, &west);
    let hold = |finalizers: &str| {
        let patch = format!(r#"{{"metadata": {{"finalizers": {finalizers}}}}}"#);
        lab.kubectl(&format!("-n {west} patch bridgenetworks.net.example.com shared --type merge -p '{patch}'")).ok();
    };
    hold(r#"["backup.test/hold", "net.example.com/attachment"]"#);

    lab.helm("uninstall net").ok();
    assert_eq!(network_finalizers(&lab), ["private:", "shared:", "shared:backup.test/hold", "fast:", "fast:"]);

    hold("[]");
    lab.kubectl(&format!("delete --filename {chart}/definitions --timeout 2m")).ok();
    lab.assert_inventory(&before, &[]);
}

fn the_networks_sidecar_releases_every_kind_when_its_deployment_is_deleted(helm: Helm) {
    let lab = Sandbox::new(helm);
    let (chart, users) = (lab.example("networks"), lab.namespace("users"));
    lab.helm(&format!("install net {chart} --wait")).ok();
    apply_sample(&lab, &chart, &users);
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
    let chart = lab.example("csi-driver");
    let before = lab.inventory();
    let driver_name = lab.localize("disk.csi.example.com");
    let driver = || get("csidrivers.storage.k8s.io", "", &driver_name);
    let scc = || get("securitycontextconstraints.security.openshift.io", "", &driver_name);
    let nodes = || lab.get("daemonsets.apps", "csi-driver-node");

    lab.helm(&format!("install csi {chart} --wait")).ok();
    eventually("the node pod", || nodes()["status"]["numberReady"] == 1);
    assert_eq!(scc()["users"][0], format!("system:serviceaccount:{}:csi-driver-node", lab.id));
    assert_eq!(finalizers(&lab.get("configmaps", "csi-driver-config")), [lab.localize("csi.example.com/driver")]);
    for dependent in [nodes(), driver(), scc()] {
        assert!(finalizers(&dependent).is_empty(), "{} has a finalizer", name(&dependent));
    }

    lab.kubectl(r#"patch configmap csi-driver-config -p '{"data": {"logLevel": "debug"}}'"#).ok();
    eventually_eq("the edit", "debug", || container(&nodes())["env"][0]["value"].clone());
    let first = driver()["metadata"]["uid"].clone();
    lab.kubectl("delete csidriver disk.csi.example.com --wait=false").ok();
    eventually("the repair", || ![&first, &Value::Null].contains(&&driver()["metadata"]["uid"]));

    lab.helm("uninstall csi").ok();
    assert_eq!([nodes(), driver(), scc(), lab.get("configmaps", "csi-driver-config")], [const { Value::Null }; 4]);
    lab.assert_inventory(&before, &[]);
}

fn load_balancer_services_get_daemon_sets_in_the_operators_namespace(helm: Helm) {
    let lab = Sandbox::new(helm);
    let (chart, east, west) = (lab.example("load-balancer"), lab.namespace("east"), lab.namespace("west"));
    apply_sample(&lab, &chart, &east);
    lab.apply_in(&east, "{apiVersion: v1, kind: Service, metadata: {name: inner}, spec: {ports: [{port: 80}]}}");
    let (before, inner) = (lab.inventory(), get("services", &east, "inner"));
    let proxy_name =
        |namespace| format!("lb-{}", get("services", namespace, "web")["metadata"]["uid"].as_str().unwrap());

    lab.helm(&format!("install lb {chart} --wait")).ok();
    apply_sample(&lab, &chart, &west);
    let proxies = [proxy_name(&east), proxy_name(&west)];
    for proxy in &proxies {
        eventually("the proxy's pod", || lab.get("daemonsets.apps", proxy)["status"]["numberReady"] == 1);
        assert_eq!(container(&lab.get("daemonsets.apps", proxy))["ports"][0]["containerPort"], 8080);
    }
    assert_eq!(finalizers(&get("services", &east, "web")), [lab.localize("example.com/balancer")]);

    lab.kubectl(&format!("-n {west} delete service web --timeout 2m")).ok();
    assert_eq!(lab.list("daemonsets.apps").iter().map(name).collect::<Vec<_>>(), proxies[..1]);
    eventually("an Event that names the DaemonSet", || {
        let about = |event: &Value| event["involvedObject"]["name"] == "web" && event.to_string().contains(&proxies[1]);
        list("events", &west).iter().any(about)
    });

    lab.helm("uninstall lb").ok();
    assert!(items(&get("services", &east, "web")["metadata"]["finalizers"]).is_empty());
    assert_eq!(get("services", &east, "inner"), inner, "another Service was written to");
    lab.assert_inventory(&before, &[]);
}

fn an_edit_to_an_image_set_wakes_the_drivers_that_use_it(helm: Helm) {
    let lab = Sandbox::new(helm);
    let (chart, users) = (lab.example("image-sets"), lab.namespace("users"));
    let before = lab.inventory();
    let hash = |driver| {
        let driver = get(&lab.localize("drivers.csi.example.com"), &users, driver);
        driver["metadata"]["annotations"]["bookend.dev/config-hash"].clone()
    };
    let edit = |namespace: &str, images: &str| {
        lab.kubectl(&format!(r#"-n {namespace} patch configmap {images} -p '{{"data": {{"plugin": "new"}}}}'"#)).ok();
    };
    lab.helm(&format!("install images {chart} --wait")).ok();
    apply_sample(&lab, &chart, &users);
    eventually("the first hashes", || hash("block").is_string() && hash("file").is_string());

    let (block, file) = (hash("block"), hash("file"));
    edit(&lab.id, "default-images");
    eventually("both drivers", || hash("block") != block && hash("file") != file);
    let (block, file) = (hash("block"), hash("file"));
    edit(&users, "block-images");
    eventually("the driver that names it", || hash("block") != block);
    assert_eq!(hash("file"), file);

    lab.kubectl("delete operatorconfigs.csi.example.com default --wait=false").ok();
    eventually("the restored default", || lab.get("operatorconfigs.csi.example.com", "default").is_object());

    lab.helm("uninstall images").ok();
    lab.assert_inventory(&before, &[CRDS, "/block", "/file"]);
}
