//! The chart as a host elsewhere gets it: an archive, with no checkout next to it.

use std::fs;

use crate::harness::{Chart, Helm, Sandbox};

on_helm3!(a_host_chart_works_with_nothing_but_the_packaged_archive);

const PLAN: &str = "
bookend:
  image: {repository: localhost/bookend, tag: test}
  plan:
    defaults:
      - object: {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {mode: fast}}
";

fn a_host_chart_works_with_nothing_but_the_packaged_archive(helm: Helm) {
    let lab = Sandbox::new(helm);
    let host = Chart(lab.dir.path().join("elsewhere"));
    let dependency = format!("{{name: bookend, version: {}}}", env!("CARGO_PKG_VERSION"));
    host.write("Chart.yaml", &format!("apiVersion: v2\nname: elsewhere\nversion: 1.0.0\ndependencies: [{dependency}]"));
    host.write("templates/bookend.yaml", r#"{{ include "bookend.hooks" . }}"#);
    host.write("values.yaml", PLAN);
    let source = lab.bookend_chart();
    lab.helm(&format!("package {source} --destination {host}/charts")).ok();
    fs::remove_dir_all(source.0).unwrap();
    let before = lab.inventory();

    lab.helm(&format!("install op {host} --set bookend.plan.teardwon.timeout=1m")).fails("teardwon");
    lab.helm(&format!("install op {host}")).ok();
    assert_eq!(lab.get("configmaps", "settings")["data"]["mode"], "fast");

    lab.helm("uninstall op").ok();
    lab.assert_inventory(&before, &[]);
}
