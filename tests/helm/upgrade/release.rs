//! The state of the release's record, and what happens when Helm fails.

use super::fixture::{FAILING_HOOK, Op, config_map};
use crate::harness::Helm;

on_both_helms!(a_pending_release_is_unlocked_and_a_kind_that_has_gone_is_mended);
on_helm3!(a_release_that_would_outgrow_its_record_is_refused);
on_helm4!(a_signal_lets_helm_end_and_a_failure_is_explained);

/// Helm waits for it until it is stopped.
const ENDLESS_HOOK: &str = "{apiVersion: batch/v1, kind: Job, metadata: {name: endless, annotations: {helm.sh/hook: \
    pre-upgrade}}, spec: {suspend: true, template: {spec: {restartPolicy: Never, containers: [{name: a, image: none}]}}}}";

/// Runs `command` until its hook is there, and then sends it `signal`.
fn interrupted(op: &Op, command: &str, signal: &str) -> crate::harness::Outcome {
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
