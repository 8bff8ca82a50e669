//! The state of the release's record, and what happens when Helm fails.

use serde_json::json;

use super::fixture::{FAILING_HOOK, Op, config_map};
use crate::harness::{Helm, Outcome};

on_both_helms!(a_pending_release_is_unlocked_and_a_kind_that_has_gone_is_mended);
on_helm3!(a_release_that_would_outgrow_its_record_is_refused);
on_helm4!(a_signal_lets_helm_end_and_a_failure_is_explained, a_release_of_flux_can_be_checked_and_is_left_to_flux);

/// Helm waits for it until it is stopped.
const ENDLESS_HOOK: &str = "{apiVersion: batch/v1, kind: Job, metadata: {name: endless, annotations: {helm.sh/hook: \
    pre-upgrade}}, spec: {suspend: true, template: {spec: {restartPolicy: Never, containers: [{name: a, image: none}]}}}}";

/// Runs `command` until its hook is there, and then sends it `signal`.
fn interrupted(op: &Op, command: &str, signal: &str) -> Outcome {
    let wait = format!("kubectl wait --for=create job/endless -n {} --timeout=60s", op.lab.id);
    op.shell(&format!("{command} & {wait}; kill -{signal} $!; wait $!"))
}

fn a_pending_release_is_unlocked_and_a_kind_that_has_gone_is_mended(helm: Helm) {
    let op = Op::new(helm);
    op.lab.apply(&op.things("v1:size"));
    op.lab.apply("{apiVersion: acme.io/v1, kind: Thing, metadata: {name: served}}");
    let thing = "{apiVersion: acme.io/v1, kind: Thing, metadata: {name: own}}";
    op.publish(&[], &[thing, &config_map("old", "")]).install();
    op.publish(&[], &[ENDLESS_HOOK]);
    let killed = interrupted(&op, &format!("{} upgrade op {} -n {}", helm.program(), op.chart, op.lab.id), "KILL");
    assert_eq!((killed.code, op.revisions()), (Some(137), vec!["deployed".into(), "pending-upgrade".into()]));
    op.lab.kubectl("delete crd things.acme.io").ok();

    let refusal =
        op.publish(&[], &[&config_map("new", "")]).is_refused("", &["does not serve Thing", "pending-upgrade"]);
    op.upgrade("--unlock --dry-run").ok();
    assert_eq!(op.revisions(), ["deployed", "pending-upgrade"]);
    op.follow(&refusal);
    assert_eq!(op.revisions(), ["superseded", "failed", "superseded", "deployed"]);
    assert!(op.lab.get("configmaps", "old").is_null() && op.lab.get("configmaps", "new").is_object());
}

fn a_release_that_would_outgrow_its_record_is_refused(helm: Helm) {
    let op = Op::new(helm);
    op.publish(&[], &[]).install();
    let noise: String = std::iter::repeat_with(fastrand::alphanumeric).take(1_100_000).collect();
    op.publish(&[("noise.txt", &noise), ("crds/a.json", &op.things("v1:size"))], &[]);
    op.is_refused("", &["its record holds 1024"]);
    op.lab.helm(&format!("upgrade op {}", op.chart)).fails("Too long");
}

fn a_signal_lets_helm_end_and_a_failure_is_explained(helm: Helm) {
    let op = Op::new(helm);
    op.publish(&[], &[]).install();
    op.publish(&[], &[ENDLESS_HOOK]);
    let stopped = interrupted(&op, &format!("bookend upgrade op {} -n {} --yes", op.chart, op.lab.id), "TERM");
    assert_eq!((stopped.code, op.revisions()), (Some(1), vec!["deployed".into(), "failed".into()]));

    let output = op.publish(&[], &[FAILING_HOOK]).upgrade("--yes").fails("Helm's upgrade failed");
    let explained = op.shell(&format!("bookend why --release op -n {}", op.lab.id)).output();
    let command = explained.lines().find(|line| line.contains("helm rollback")).unwrap();
    assert!(output.contains(command) && output.contains("could not check the Unknown hook"), "{output}");

    let idle = op.helm_that_first("exit 0");
    op.publish(&[], &[]).upgrade(&format!("--yes {idle}")).fails("no new revision of the release is deployed");
}

fn a_release_of_flux_can_be_checked_and_is_left_to_flux(helm: Helm) {
    let op = Op::new(helm);
    let (lab, storage) = (&op.lab, op.lab.namespace("flux"));
    op.publish(&[], &[&config_map("a", "1")]).install();
    let mut record = lab.get("secrets", "sh.helm.release.v1.op.v1");
    record["metadata"] = json!({"name": record["metadata"]["name"], "labels": record["metadata"]["labels"]});
    lab.apply_in(&storage, &record.to_string());
    lab.kubectl("delete secret sh.helm.release.v1.op.v1").ok();
    let rename = r#"[{"op": "replace", "path": "/metadata/managedFields/0/manager", "value": "helm-controller"}]"#;
    lab.kubectl(&format!("patch configmap a --type json --patch '{rename}'")).ok();

    op.publish(&[], &[&config_map("a", "2")]).upgrade("--dry-run").ok();
    op.upgrade("--yes -- --install").fails("leave the upgrade to its installer");
    lab.kubectl(r#"patch configmap a --patch '{"data": {"a": "by hand"}}'"#).ok();
    op.upgrade("--dry-run").fails("conflict with \"kubectl-patch\"");
}
