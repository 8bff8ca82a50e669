//! The sidecar as a long-lived process: among replicas, teardowns and faults, and at its end.
//! What takes a real pod is in the Helm tests.

use std::{
    io::{Read, Write},
    net::TcpStream,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use rustix::process::Signal;
use serde_json::json;

use crate::{
    harness::{NONE, Proxy, Reply, Sandbox, Webhook, eventually, eventually_eq, lab_dir},
    parents::{WIDGETS, catch_up, parent, sidecar},
    stages::{DISARM, RELEASE, stages},
};

const RESTORED: &str =
    "defaults: [{object: {apiVersion: other.test/v1, kind: Widget, metadata: {name: default}}, restore: true}]";

fn holder(lab: &Sandbox) -> serde_json::Value {
    lab.get("leases/test-bookend-sidecar")["spec"]["holderIdentity"].take()
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_deleted_default_is_restored_and_an_edited_one_is_not_touched() {
    let lab = Sandbox::new();
    lab.run("install", RESTORED).exits(0);
    let edited = lab.patch("widgets.other.test/default", "spec: {size: 2}");
    let _running = sidecar(&lab, &format!("{RESTORED}\n{WIDGETS}"));
    catch_up(&lab);
    assert_eq!(lab.get("widgets.other.test/default"), edited);

    lab.delete("widgets.other.test/default");
    eventually(|| lab.exists("widgets.other.test/default"));
    eventually_eq(lab.metadata("widgets.other.test/default", "uid"), || lab.record()["defaults"][0]["uid"].take());
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn it_never_undoes_a_teardown_and_resumes_after_a_rollback() {
    let (lab, plan) = (Sandbox::new(), format!("{RESTORED}\n{WIDGETS}"));
    lab.release(&plan);
    lab.run("install --release rel -n $NS", "").exits(0);
    parent(&lab, "a");
    // Its watch on the record hears nothing, so only a fresh read can tell it of the teardown.
    let deaf = Arc::new(AtomicBool::new(true));
    let is_deaf = deaf.clone();
    let proxy = Proxy::new(move |seen| {
        if seen.is_watch() && seen.path.contains("record") && is_deaf.load(Ordering::SeqCst) {
            Reply::GoSilent
        } else {
            Reply::Pass
        }
    });
    let start = || {
        lab.bookend("sidecar --identity one --request-timeout 1s", &plan)
            .env("BOOKEND_RELEASE", "rel")
            .through(&proxy)
            .spawn()
    };
    let everything =
        || (lab.names("gadgets").len(), lab.names("widgets.other.test").len(), lab.finalizers("widgets/a").len());
    let running = start();
    eventually_eq((1, 1, 1), everything);

    lab.run("teardown --release rel -n $NS", "").exits(0);
    running.wait_for("a teardown is under way");
    assert_eq!(everything(), (0, 0, 0));

    deaf.store(false, Ordering::SeqCst);
    lab.run("install --release rel -n $NS", "").exits(0);
    eventually_eq((1, 1, 1), everything);

    // Helm takes the plan and the record away while the pod still runs, or even restarts.
    lab.run("teardown --release rel -n $NS", "").exits(0);
    lab.delete("configmaps/test-bookend-plan");
    eventually(|| lab.record().is_null());
    lab.patch("widgets/a", "spec: {size: 2}");
    running.wait_for("is not there to own it");
    running.terminate().exits(0).says("a teardown is under way, and it keeps the order");
    start().wait_for("is not there to own it");
    assert_eq!((everything(), lab.names("leases").len()), ((0, 0, 0), 0));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn one_replica_writes_and_another_takes_over_when_it_goes() {
    let lab = Sandbox::new();
    let plan = WIDGETS.replace("sidecar: {", "sidecar: {onShutdown: {when: never}, ");
    let (first, proxy) = (sidecar(&lab, &plan), Proxy::new(|_| Reply::Pass));
    let second = lab.bookend("sidecar --identity two", &plan).through(&proxy).spawn();
    eventually(|| proxy.log().iter().any(|seen| seen.is("GET", "/leases/")));
    catch_up(&lab);
    assert!(!proxy.log().iter().any(|seen| seen.is_write() || seen.path.contains("/widgets")));

    first.terminate().exits(0);
    second.wait_for("holding the Lease");
    catch_up(&lab);

    let _third = lab.bookend("sidecar --identity three", &plan).spawn();
    drop(second);
    eventually_eq("three", || holder(&lab));
    catch_up(&lab);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn the_old_plan_hands_over_to_the_new_and_does_not_fight_it() {
    let lab = Sandbox::new();
    let start = |identity: &str, plan: &str| {
        lab.release(plan);
        lab.bookend(&format!("sidecar --identity {identity}"), plan).env("BOOKEND_RELEASE", "rel").spawn()
    };
    parent(&lab, "a");
    let old = start("old", WIDGETS);
    eventually(|| lab.exists("gadgets/for-a"));

    let _new = start("new", &WIDGETS.replace("size: 1", "size: 2"));
    old.wait_for("no longer holding the Lease");
    catch_up(&lab);
    eventually(|| lab.get("gadgets/for-a")["spec"]["size"] == 2);
    assert_eq!((lab.metadata("gadgets/for-a", "generation"), holder(&lab)), (json!(2), json!("new")));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn it_survives_expired_and_silent_watches() {
    for reply in [Reply::ExpireWatch, Reply::GoSilent] {
        let lab = Sandbox::new();
        let mut faults = 0..1;
        let proxy = Proxy::new(move |seen| {
            if seen.is_watch() && seen.path.contains("/widgets") && faults.next().is_some() {
                reply
            } else {
                Reply::Pass
            }
        });
        let _running = lab.bookend("sidecar --request-timeout 500ms", WIDGETS).through(&proxy).spawn();
        eventually(|| proxy.log().iter().any(|seen| seen.is_watch() && seen.path.contains("/widgets")));
        catch_up(&lab);
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn it_picks_up_a_rotated_token_and_rights_that_come_late() {
    let (lab, file) = (Sandbox::new(), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, lab.token("first")).unwrap();
    let mut running = lab.bookend("sidecar", WIDGETS).with_user(json!({"tokenFile": file.path()})).spawn();
    running.wait_for("is forbidden");
    assert!(running.is_running());

    // Only the second token has any rights.
    std::fs::write(&file, lab.token("second")).unwrap();
    lab.grant("second", "[{apiGroups: ['*'], resources: ['*'], verbs: ['*']}]");
    catch_up(&lab);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn it_stays_up_with_a_bad_plan_or_no_cluster_and_its_health_does_not_depend_on_either() {
    let lab = Sandbox::new();
    let (plan, proxy) = (tempfile::NamedTempFile::new().unwrap(), Proxy::new(|_| Reply::Cut));
    std::fs::write(&plan, "sidcar: {}").unwrap();
    let arguments = format!("sidecar --plan {} -n $NS --metrics-addr 127.0.0.1:0", plan.path().display());
    let (mut cut_off, running) =
        (lab.bookend(&arguments, "").through(&proxy).spawn(), lab.bookend(&arguments, "").spawn());
    let fetch = |process: &crate::harness::Process, path: &str| {
        let output = process.wait_for("serving metrics on ").output();
        let address = output.split("serving metrics on ").nth(1).unwrap().split('"').next().unwrap();
        let (mut connection, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
        write!(connection, "GET {path} HTTP/1.1\r\nHost: x\r\n\r\n").unwrap();
        connection.read_to_string(&mut answer).unwrap();
        answer
    };
    running.wait_for("did you mean `sidecar`?");
    assert!(
        fetch(&running, "/healthz").starts_with("HTTP/1.1 200")
            && fetch(&running, "/metrics").contains("bookend_configured 0")
    );

    std::fs::write(&plan, format!("name: test\n{WIDGETS}")).unwrap();
    catch_up(&lab);
    let metrics = fetch(&running, "/metrics");
    assert!(
        metrics.contains("bookend_leader 1") && metrics.contains("bookend_changes_total{action=\"created\"} 1"),
        "{metrics}"
    );
    cut_off.wait_for("trouble with the API server");
    assert!(fetch(&cut_off, "/healthz").starts_with("HTTP/1.1 200") && cut_off.is_running());
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_final_shutdown_disarms_first_and_carries_on_past_an_object_that_fails() {
    let (lab, user) = (Sandbox::new(), Sandbox::new());
    for name in ["a", "stubborn", "z"] {
        lab.widget(name, &["acme.test/ours"]);
    }
    user.apply("{apiVersion: acme.test/v1, kind: Gadget, metadata: {name: g, finalizers: [acme.test/ours, other.test/theirs]}}");
    let _webhook = Webhook::dead(&lab);
    let gadgets = user.fill(
        "{name: gadgets, release: [{resource: gadgets.acme.test, namespaces: [$NS]}], finalizers: [acme.test/ours]}",
    );
    let proxy = Proxy::new(|seen| if seen.is("PATCH", "/stubborn") { Reply::Status(422) } else { Reply::Pass });
    lab.run("install", RESTORED).exits(0);
    let running = lab.bookend("sidecar", &stages(&format!("{DISARM}, {RELEASE}, {gadgets}"))).through(&proxy).spawn();
    running.wait_for("started").signal(Signal::INT);

    let run = running.finish();
    assert_eq!(run.exits(1).did("released"), ["a", "g", "z"]);
    assert_eq!(
        (run.events("problem")[0]["object"]["name"].take(), lab.events("ShutdownFailed").len()),
        (json!("stubborn"), 1)
    );

    let mut shell = std::process::Command::new("/bin/sh");
    shell
        .env("PATH", std::path::Path::new(env!("CARGO_BIN_EXE_bookend")).parent().unwrap())
        .env("KUBECONFIG", lab_dir().join("kubeconfig"));
    assert!(shell.args(["-c", &run.next()[0]]).output().unwrap().status.success());
    assert_eq!(lab.finalizers("widgets/stubborn"), NONE);
    assert!(lab.exists("widgets.other.test/default"), "it does only what the shutdown would have");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_final_shutdown_finishes_deleted_parents_and_leaves_the_dependents_of_the_rest() {
    let lab = Sandbox::new();
    for name in ["going", "staying"] {
        parent(&lab, name);
    }
    let running = sidecar(&lab, WIDGETS);
    eventually(|| lab.names("gadgets").len() == 2);
    drop(running);
    lab.delete("widgets/going");

    // It does not get the Lease in its short life, so what follows is the shutdown's doing.
    let running = lab.bookend("sidecar --identity two", WIDGETS).spawn();
    running.wait_for("started");
    running.terminate().exits(0);
    assert_eq!([lab.names("widgets"), lab.names("gadgets")], [["staying"], ["for-staying"]]);
    assert_eq!(lab.finalizers("widgets/staying"), NONE);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn with_the_api_server_unreachable_it_exits_and_says_what_is_left() {
    let lab = Sandbox::new();
    for (when, reply, code) in [("auto", Reply::Stall, 0), ("always", Reply::Cut, 4), ("never", Reply::Stall, 0)] {
        let plan = format!("{}\nsidecar: {{onShutdown: {{when: {when}}}}}", stages(RELEASE));
        let (proxy, log) = (Proxy::new(move |_| reply), tempfile::NamedTempFile::new().unwrap());
        let running = lab
            .bookend("sidecar --pod operator", &plan)
            .env("BOOKEND_TERMINATION_LOG", log.path())
            .through(&proxy)
            .spawn();
        running.wait_for("started");
        running.terminate().exits(code);
        let message = std::fs::read_to_string(&log).unwrap();
        assert_eq!(
            message.contains("widgets.acme.test") && message.contains("bookend teardown --as-shutdown"),
            when != "never",
            "{message}"
        );
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_second_signal_aborts() {
    let lab = Sandbox::new();
    lab.widget("a", &["acme.test/ours"]);
    let proxy = Proxy::new(|seen| if seen.is("PATCH", "/widgets/") { Reply::Stall } else { Reply::Pass });
    let plan = format!("{}\nsidecar: {{onShutdown: {{timeout: 1h}}}}", stages(RELEASE));
    let running = lab.bookend("sidecar --request-timeout 1h", &plan).through(&proxy).spawn();
    running.wait_for("started").signal(Signal::TERM);
    eventually(|| proxy.is_stalling());
    running.terminate().exits(1).says("aborted by a second signal");
}
