//! That what is checked is what Helm installs.

use serde_json::{Value, json};

use super::fixture::{Op, config_map};
use crate::harness::Helm;

on_both_helms!(the_check_sees_reused_values_lookups_and_the_post_renderer);
on_helm3!(neither_the_chart_nor_the_values_can_change_after_the_check);
on_helm4!(bad_input_is_named_and_a_dry_run_is_for_pipelines);

fn post_renderer(op: &Op, script: &str) -> String {
    let folder = op.lab.dir.path().join("helm/plugins/edit");
    op.executable(&folder.join("run"), &format!("#!/bin/sh\nexec sed '{script}'\n"));
    if op.lab.helm == Helm::V3 {
        return format!("--post-renderer {}/run", folder.display());
    }
    let plugin = json!({
        "apiVersion": "v1", "name": "edit", "version": "1.0.0", "type": "postrenderer/v1", "runtime": "subprocess",
        "runtimeConfig": {"platformCommand": [{"command": folder.join("run")}]},
    });
    std::fs::write(folder.join("plugin.yaml"), plugin.to_string()).unwrap();
    "--post-renderer edit".into()
}

fn the_check_sees_reused_values_lookups_and_the_post_renderer(helm: Helm) {
    let op = Op::new(helm);
    // It cannot be changed, so the check passes only if it renders just the same.
    let frozen = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: frozen}\nimmutable: true\ndata:
  values: '{{ .Values.given }} {{ .Values.default }} {{ .Values.large | toJson }}'
  cluster: '{{ (lookup \"v1\" \"Namespace\" \"\" .Release.Namespace).metadata.uid }} {{ .Capabilities.KubeVersion }}'
  kinds: '{{ .Capabilities.APIVersions.Has \"policy/v1beta1\" }} {{ .Capabilities.APIVersions.Has \"v1/Pod\" }}'
  edited: before";
    let flag = post_renderer(&op, "s/edited: before/edited: after/");
    op.publish(&[("values.yaml", "default: 1")], &[frozen]);
    op.lab.helm(&format!("install op {} --set given=é,large=12345678 {flag}", op.chart)).ok();
    op.publish(&[("values.yaml", "default: 2"), ("crds/a.json", &op.things("v1:size"))], &[frozen]);
    op.is_refused(&format!("-- {flag}"), &["immutable"]);
    op.is_refused("-- --reuse-values", &["immutable"]);
    op.upgrade(&format!("--yes -- --reuse-values {flag}")).ok();
    assert_eq!((op.revisions().len(), op.served()), (2, "*v1".into()));
}

fn neither_the_chart_nor_the_values_can_change_after_the_check(helm: Helm) {
    let op = Op::new(helm);
    let values = op.lab.dir.path().join("values.yaml").display().to_string();
    std::fs::write(&values, "a: checked").unwrap();
    op.publish(&[], &[&config_map("a", "{{ .Values.a }} {{ .Values.b }} {{ .Values.c }}")]);
    let helm = op.helm_that_first(&format!("rm -r {}; echo 'a: edited' >{values}", op.chart));
    let flags = format!("-n {} --yes {helm} -- -i -f {values} -f - --set-file c={values}", op.lab.id);
    op.shell(&format!("echo 'b: piped' | bookend upgrade op {} {flags}", op.chart)).ok();
    assert_eq!(op.lab.get("configmaps", "a")["data"]["a"], "checked piped a: checked");
}

fn bad_input_is_named_and_a_dry_run_is_for_pipelines(helm: Helm) {
    let op = Op::new(helm);
    op.publish(&[("crds/a.json", &op.things("v1:size"))], &["{{ required \"set a\" .Values.a | and \"\" }}"]);
    for (flags, reason) in [
        ("", "no terminal"),
        ("--yes", "no release op is installed"),
        ("--yes -- -in other", "-n cannot come after"),
        ("--yes -- -i", "set a"),
        ("--yes -- -i -f missing.yaml", "missing.yaml"),
        ("--yes --drop-field typo.acme.io:spec.a -- -i --set a=1", "--drop-field names typo."),
    ] {
        let outcome = op.upgrade(flags);
        assert_eq!(outcome.code, Some(2), "{}", outcome.fails(reason));
        outcome.fails(reason);
    }
    let output = op.upgrade("--dry-run --output json -- --install --set a=1").output();
    let events: Vec<Value> = output.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let summary = events.last().unwrap();
    assert_eq!((&summary["outcome"], &summary["changed"]), (&json!("done"), &json!({"created": 1})));
    assert!(op.crd().is_null() && op.revisions().is_empty());
}
