//! `examples/acme`: a default object that the operator's webhook and the operator itself defend.

use crate::harness::{Helm, Sandbox, eventually};

on_helm3!(a_default_that_the_operator_defends_and_has_created_again_is_uninstalled);

fn a_default_that_the_operator_defends_and_has_created_again_is_uninstalled(helm: Helm) {
    let lab = Sandbox::new(helm);
    let chart = lab.example("acme");
    let before = lab.inventory();
    lab.helm(&format!("install op {chart} --wait")).ok();
    let metadata = || lab.get("operatorconfigs.acme.io", "default")["metadata"].take();
    let delete = |flag: &str| lab.kubectl(&format!("delete operatorconfigs.acme.io default {flag}"));
    let guard = |operations: &str| {
        let patch =
            format!(r#"[{{"op": "replace", "path": "/webhooks/0/rules/0/operations", "value": {operations}}}]"#);
        lab.kubectl(&format!("patch validatingwebhookconfiguration op.{} --type json --patch '{patch}'", lab.id)).ok();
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

    lab.helm("uninstall op").ok();
    lab.assert_inventory(&before, &["customresourcedefinitions."]);
}
