//! Renewal, by the sidecar and by the hooks.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use rustix::process::Signal;
use serde_json::Value;

use super::scene::{
    CERTGEN_KEYS, Hook, KEYS, SECRET, WEBHOOK, assert_writable, authorities, await_answers, bundle, decoded,
    let_time_pass, plan, put_foreign, register, with_steady_writes,
};
use crate::harness::{Proxy, Reply, Sandbox, eventually, eventually_eq};

/// Starts a sidecar, and kills it once its first write to the Secret or the webhook has taken effect.
fn one_step(lab: &Sandbox, plan: &str) {
    let state = || lab.versions(&["secrets"]).concat() + &bundle(lab);
    let before = state();
    let proxy = Proxy::new(|seen| {
        let is_step = seen.is("PATCH", "/secrets/") || seen.is("PATCH", "webhookconfigurations/");
        if is_step { Reply::PassThenStall } else { Reply::Pass }
    });
    let sidecar = lab.bookend("sidecar --identity one", plan).through(&proxy).spawn();
    eventually(|| state() != before);
    sidecar.signal(Signal::KILL);
    sidecar.finish().never_says("PRIVATE KEY");
    assert_writable(lab);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn three_renewals_with_a_kill_at_each_step_fail_no_write() {
    let lab = Sandbox::new();
    let hook = Hook::new(&lab);
    let plan = plan("adopt: true,");
    register(&lab);
    // The first is due by its age, and the others are asked for.
    put_foreign(&lab, KEYS, -21, 10);
    hook.load(&lab, KEYS);
    lab.run("install", &super::scene::plan("")).exits(0);
    let data = |key: &str| decoded(&lab.get(SECRET)["data"][key]);
    // The CAs in the Secret and in the bundle, and whether a certificate is staged.
    let step = || {
        one_step(&lab, &plan);
        (authorities(&data("ca.crt")), authorities(&bundle(&lab)), !data("next.tls.key").is_empty())
    };
    with_steady_writes(&lab, || {
        assert_eq!(step(), (1, 1, false));
        for round in 0..3 {
            let old = data("tls.crt");
            if round > 0 {
                lab.patch(SECRET, "metadata: {annotations: {bookend.dev/renew: now}}");
            }
            assert_eq!([step(), step()], [(2, 1, true), (2, 2, true)]);
            assert_eq!(data("tls.crt"), old);
            assert_eq!(step(), (2, 2, false));
            assert_ne!(data("tls.crt"), old);
            hook.load(&lab, KEYS);
            assert_writable(&lab);
            let_time_pass(&lab);
            assert_eq!([step(), step()], [(2, 1, false), (1, 1, false)]);
        }
    });
    assert_eq!(bundle(&lab), data("ca.crt"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn two_replicas_and_a_hook_agree_and_the_sidecar_repairs_until_a_teardown() {
    let lab = Sandbox::new();
    let plan = plan("validDays: 30,");
    let sidecar = |identity| lab.bookend(&format!("sidecar --identity {identity} --metrics-addr 127.0.0.1:0"), &plan);
    let sidecars = ["one", "two"].map(|identity| sidecar(identity).spawn());
    lab.run("prepare", &plan).exits(0);
    let secret = lab.get(SECRET);
    let authority = decoded(&secret["data"]["ca.crt"]);

    // No hook runs from here on, as while Helm waits for the pods.
    register(&lab);
    eventually_eq(&*authority, || bundle(&lab));
    let mut webhook = lab.get(WEBHOOK);
    webhook["webhooks"][0]["clientConfig"]["caBundle"] = Value::Null;
    assert_eq!(lab.request("PUT", WEBHOOK, &webhook).0, 200);
    eventually_eq(&*authority, || bundle(&lab));
    assert_eq!(lab.get(SECRET), secret);

    let leader = sidecars.iter().find(|it| it.output().contains("holding the Lease")).unwrap();
    let output = leader.output();
    let address = output.split("serving metrics on ").nth(1).unwrap().split('"').next().unwrap();
    let expiry = || {
        let mut connection = TcpStream::connect(address).unwrap();
        let mut answer = String::new();
        write!(connection, "GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n").unwrap();
        connection.read_to_string(&mut answer).unwrap();
        let (_, value) = answer.split_once("bookend_certificate_expiration_timestamp_seconds{secret=\"tls\"} ")?;
        let left = value.lines().next()?.parse::<i64>().ok()? - jiff::Timestamp::now().as_second();
        Some((left + 3600) / 86_400)
    };
    eventually_eq(Some(30), expiry);

    lab.delete(SECRET);
    eventually_eq(2, || authorities(&bundle(&lab)));
    let_time_pass(&lab);
    eventually_eq(1, || authorities(&bundle(&lab)));
    assert_ne!(bundle(&lab), authority);
    assert_eq!(lab.run("teardown --yes", &plan).exits(0).did("deleted"), ["tls"]);
    leader.wait_for("a teardown is under way");
    for sidecar in sidecars {
        sidecar.terminate().exits(0);
    }
    assert!(!lab.exists(SECRET));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn certgens_secret_is_adopted_with_no_failed_write_and_a_server_that_never_reloads_is_rolled() {
    let lab = Sandbox::new();
    let hook = Hook::new(&lab);
    register(&lab);
    lab.workload("Deployment", "server");
    let keys = "keys: {ca: ca, cert: cert, key: key}, restart: [{resource: deployments.apps, names: [server]}],";
    let made = put_foreign(&lab, CERTGEN_KEYS, -1, 36_500);
    hook.load(&lab, CERTGEN_KEYS);
    lab.run("install", &plan(keys)).exits(0).says("its owner has to renew it");
    lab.run("teardown --yes", &plan(keys)).exits(0).says("stays");
    assert_eq!(lab.get(SECRET), made);

    let plan = plan(&format!("{keys} adopt: true,"));
    let pod = lab.names("pods");
    with_steady_writes(&lab, || {
        assert_eq!(lab.run("install --dry-run", &plan).exits(0).did("renewed"), ["tls"]);
        assert_eq!(lab.get(SECRET), made);
        assert_eq!(lab.run("prepare", &plan).exits(0).did("adopted"), ["tls"]);
        assert_eq!(lab.get(SECRET)["data"], made["data"]);

        let run = lab.run("install", &plan);
        assert_eq!(run.exits(0).did("renewed"), ["tls"]);
        assert!(run.did("patched").contains(&"server".to_owned()));
        assert_writable(&lab);
        let_time_pass(&lab);
        eventually(|| lab.names("pods").len() == 1 && lab.names("pods") != pod);
        hook.load(&lab, CERTGEN_KEYS);
        lab.run("install", &plan).exits(0).says("only an upgrade after");
        assert_eq!(authorities(&bundle(&lab)), 1);
        await_answers(&lab);
    });
    assert_eq!(lab.events("CertificateRenewed").len(), 1);
    assert_eq!(lab.run("teardown --yes", &plan).exits(0).did("deleted"), ["tls"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_user_can_delete_their_secret_and_create_it_again_under_the_sidecar() {
    let lab = Sandbox::new();
    register(&lab);
    put_foreign(&lab, KEYS, -1, 30);
    let sidecar = lab.bookend("sidecar --identity one", &plan("")).spawn();
    eventually_eq(1, || authorities(&bundle(&lab)));
    lab.delete(SECRET);
    sidecar.wait_for("the certificate is missing");
    assert!(!lab.exists(SECRET));
    let made = put_foreign(&lab, KEYS, -1, 30);
    eventually_eq(2, || authorities(&bundle(&lab)));
    assert_eq!(lab.get(SECRET), made);
}
