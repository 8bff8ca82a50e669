//! What `test` and `verify` refuse before any cluster is asked.

use std::fs;

use crate::{bookend, run};

#[test]
fn bad_input_for_a_test_changes_nothing_and_is_in_the_report() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("chart.tgz"), "").unwrap();
    fs::write(folder.path().join("values.yaml"), "password: hunter2").unwrap();
    let test = |arguments: &str| run(bookend(&format!("test {arguments}")).current_dir(&folder), "");
    test("chart.tgz").exits(2, "no terminal");
    test("chart.tgz --yes --draft").exits(2, "not a chart's folder");
    test("oci://localhost/chart --yes --draft").exits(2, "not a chart's folder");
    test("chart.tgz --yes --samples values.yaml").exits(2, "no apiVersion");
    test("chart.tgz --yes --junit values.yaml/report.xml").exits(2, "cannot write");
    assert!(!test("chart.tgz --yes --ignore-file values.yaml").exits(2, "line 1 is not").stdout.contains("hunter2"));
    test("chart.tgz --yes -- --kube-context other").exits(2, "");

    test("chart.tgz --yes --samples missing --junit out/report.xml").exits(2, "missing: No such file");
    let report = fs::read_to_string(folder.path().join("out/report.xml")).unwrap();
    assert!(report.contains(r#"failures="1""#) && report.contains("missing: No such file"), "{report}");
}

#[test]
fn verify_takes_patterns_only_with_a_snapshot_and_reports_a_failure_to_start() {
    let folder = tempfile::tempdir().unwrap();
    let verify = |arguments: &str| run(bookend(&format!("verify {arguments}")).current_dir(&folder), "");
    verify("--ignore-file accepted").exits(2, "--since");
    verify("--ignore secrets").exits(2, "--since");
    verify("--since before --ignore-file accepted --junit report.xml").exits(2, "cannot read accepted");
    assert!(fs::read_to_string(folder.path().join("report.xml")).unwrap().contains("<failure"));
}
