//! One run at a time acts for a plan.

use rustix::process::Signal;

use crate::{
    harness::{Process, Sandbox, eventually},
    stages::{DELETE, stages},
};

/// It deletes the widgets once no gadget is left.
fn plan() -> String {
    stages(&format!("{{name: gate, wait: [{{resource: gadgets.acme.test}}]}}, {DELETE}"))
}

fn teardown_at_the_gate(lab: &Sandbox) -> Process {
    lab.widget("precious", &[]);
    lab.apply("{apiVersion: acme.test/v1, kind: Gadget, metadata: {name: gate}}");
    let teardown = lab.bookend("teardown --request-timeout 4s", &plan()).spawn();
    teardown.wait_for("stageStarted");
    teardown
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_teardown_that_an_install_has_overtaken_deletes_nothing_more_even_if_it_was_frozen() {
    for frozen in [false, true] {
        let lab = Sandbox::new();
        let teardown = teardown_at_the_gate(&lab);
        if frozen {
            teardown.signal(Signal::STOP);
        }
        lab.run("install", &plan()).exits(0);
        lab.delete("gadgets/gate");
        if frozen {
            teardown.signal(Signal::CONT);
        }
        teardown.finish().exits(1).says("an install has begun for this plan");
        assert!(lab.exists("widgets/precious") && lab.record()["teardown"].is_null());
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_second_teardown_waits_for_the_first_and_takes_over_once_that_is_killed() {
    let lab = Sandbox::new();
    let first = teardown_at_the_gate(&lab);
    let mut second = lab.bookend("teardown --skip gate", &plan()).spawn();
    // For longer than a holder that is silent would keep the lock.
    eventually(|| lab.record()["run"]["answers"].as_u64() > Some(10) || !second.is_running());
    assert!(lab.exists("widgets/precious"));

    drop(first);
    assert_eq!(second.finish().exits(0).did("deleted"), ["precious"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_teardown_job_whose_pod_starts_after_a_later_install_gives_way() {
    let lab = Sandbox::new();
    lab.widget("precious", &[]);
    let job = |name: &str| {
        let job = lab.yaml(&format!(
            "{{apiVersion: batch/v1, kind: Job, metadata: {{name: {name}, annotations: {{helm.sh/hook: pre-delete}}}},
              spec: {{suspend: true, template: {{spec: {{restartPolicy: Never, containers: [{{name: a, image: a}}]}}}}}}}}"
        ));
        lab.try_apply(&job, "fieldManager=helm").1["metadata"]["creationTimestamp"].take()
    };
    let asked = job("teardown");
    let mut attempts = 0..;
    let mut install = String::new();
    eventually(|| {
        install = format!("install-{}", attempts.next().unwrap());
        job(&install) != asked
    });
    lab.bookend("install", &plan()).env("BOOKEND_JOB", install).run().exits(0);

    lab.bookend("teardown", &plan()).env("BOOKEND_JOB", "teardown").run().exits(1).says("has taken over");
    assert!(lab.exists("widgets/precious"));
    job("again");
    lab.bookend("teardown", &plan()).env("BOOKEND_JOB", "again").run().exits(0);
    assert!(!lab.exists("widgets/precious"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn retries_that_are_each_shorter_than_a_killed_runs_lock_add_up() {
    let lab = Sandbox::new();
    drop(teardown_at_the_gate(&lab));
    eventually(|| lab.run("teardown --skip gate --timeout 1500ms", &plan()).code == Some(0));
    assert!(!lab.exists("widgets/precious"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_damaged_record_is_named_with_the_way_out() {
    let lab = Sandbox::new();
    lab.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: test-bookend-record}, data: {record.json: '{'}}");
    lab.run("install", &plan()).exits(1).says("delete configmap test-bookend-record");
    lab.delete("configmaps/test-bookend-record");
    lab.run("install", &plan()).exits(0);
}
