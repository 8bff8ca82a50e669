//! A CRD that stays, while its conversion webhook goes with the release.

use serde_json::json;

use super::*;
use crate::harness::{Conversion, Helm, Server, eventually_eq, finalizers, request, things};

on_both_helms!(its_objects_can_be_listed_afterwards_and_a_new_install_works);
on_helm4!(a_webhook_that_is_dead_already_holds_no_finalizer_back);

/// Installs a chart that stores things at v1, while clients prefer v2. Returns the server behind its Service.
fn install(trial: &Trial) -> Server {
    let (lab, service) = (&trial.lab, trial.fill("blue-BRAND-operator-converter"));
    let server = Server::converter_behind(&lab.id, &service, || Conversion::Renames);
    let mut crd = things(&trial.fill("net.example.com"), "v2:size,secret v1:size,vault");
    crd["spec"]["conversion"] = server.conversion();
    let port = &server.client["service"]["port"];
    let ports = json!([{"name": "https", "port": port}]);
    let objects = [
        crd,
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": service}, "spec": {"ports": ports}}),
        json!({
            "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4", "ports": ports,
            "metadata": {"name": service, "labels": {"kubernetes.io/service-name": service}},
            "endpoints": [{"addresses": ["10.244.0.1"], "conditions": {"ready": true}}],
        }),
    ];
    trial.chart.write("templates/things.yaml", &objects.map(|it| format!("---\n# YAML\n{it:#}\n")).concat());
    give_it_a_pod(trial, "");
    trial.helm("install blue CHART").ok();
    eventually_eq("the kind", 200, || thing(trial, "v1", "").0);
    trial.write_as("kubectl", "net.example.com/v1 Thing USERS/precious | spec: {vault: a}");
    trial.write_as("manager", "net.example.com/v1 Thing USERS/precious finalizers: [net.example.com/cleanup] |");
    eventually_eq("the conversion", 200, || thing(trial, "v2", "precious").0);
    await_the_pod(trial);
    server
}

fn thing(trial: &Trial, version: &str, name: &str) -> (u16, Value) {
    let path = trial.fill(&format!("/apis/net.example.com/{version}/namespaces/USERS/things/{name}"));
    request("GET", &path, "application/json", &Value::Null)
}

fn its_objects_can_be_listed_afterwards_and_a_new_install_works(helm: Helm) {
    let trial = Trial::new(helm, "templates/crds.yaml");
    let _server = install(&trial);
    uninstall(&trial.lab, "blue", "--yes").ok();
    let (_, left) = thing(&trial, "v2", "");
    assert_eq!((&left["items"][0]["spec"], finalizers(&left["items"][0])), (&json!({"secret": "a"}), vec![]));

    trial.helm("install blue CHART").ok();
    eventually_eq("the conversion", json!({"vault": "a"}), || thing(&trial, "v1", "precious").1["spec"].take());
    trial.lab.kubectl("delete crd things.net.example.com").ok();
}

fn a_webhook_that_is_dead_already_holds_no_finalizer_back(helm: Helm) {
    let trial = Trial::new(helm, "templates/crds.yaml");
    drop(install(&trial));
    uninstall(&trial.lab, "blue", "--yes").fails("cannot be listed without the release's conversion webhook");
    let (_, left) = thing(&trial, "v1", "precious");
    assert_eq!((&left["spec"], finalizers(&left)), (&json!({"vault": "a"}), vec![]));
    trial.lab.kubectl("delete crd things.net.example.com").ok();
}
