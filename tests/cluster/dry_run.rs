//! `--dry-run` stores nothing, whatever there is to do.

use crate::harness::{Proxy, Reply, Run, Sandbox};

const PLAN: &str = "\
defaults: [{object: {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}}]
prepare:
  stages: [{name: pause, stop: [{resource: deployments.apps, names: [operator]}]}]
teardown:
  stages:
    - {name: stop, stop: [{resource: deployments.apps, names: [operator]}]}
    - {name: defaults, delete: [{defaults: true}]}
";

fn dry_run(lab: &Sandbox, command: &str) -> Run {
    let proxy = Proxy::new(|_| Reply::Pass);
    let run = lab.bookend(&format!("{command} --dry-run --output text"), PLAN).through(&proxy).run();
    let writes: Vec<_> = proxy.log().into_iter().filter(|seen| seen.is_write()).collect();
    assert!(writes.is_empty(), "{command}: {writes:?}");
    run
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn no_phase_sends_a_write_before_an_install_after_it_or_after_a_teardown() {
    let lab = Sandbox::new();
    lab.workload("Deployment", "operator");
    dry_run(&lab, "prepare").exits(0).says("would stop deployments.apps/operator");
    dry_run(&lab, "install").exits(0).says("would create configmaps/settings");

    lab.run("install", PLAN).exits(0);
    dry_run(&lab, "teardown").exits(0).says("would delete configmaps/settings");

    lab.run("teardown", PLAN).exits(0);
    dry_run(&lab, "install").exits(0).says("would restore deployments.apps/operator").says("would call off");
}
