//! The ways in which kubectl reaches a cluster, which bookend has to follow.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    process::Command,
    thread,
};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::{Value, json};

use crate::{
    harness::{Issuer, NONE, Proxy, Reply, Sandbox, lab_dir},
    stages::{DELETE, stages},
};

const SERVER: &str = "https://127.0.0.1:443";

/// A proxy that leads every connection to the lab's API server, once `greet` has dealt with its start.
fn proxy(scheme: &str, greet: fn(&mut TcpStream)) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("{scheme}://{}", listener.local_addr().unwrap());
    let pipe = |mut from: TcpStream, mut to: TcpStream| thread::spawn(move || std::io::copy(&mut from, &mut to));
    thread::spawn(move || {
        for mut client in listener.incoming().map(Result::unwrap) {
            greet(&mut client);
            let server = TcpStream::connect("127.0.0.1:443").unwrap();
            pipe(client.try_clone().unwrap(), server.try_clone().unwrap());
            pipe(server, client);
        }
    });
    url
}

fn connect(client: &mut TcpStream) {
    let head: Vec<_> =
        BufReader::new(&*client).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    assert!(head[0].starts_with("CONNECT 127.0.0.1:1 "), "{head:?}");
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
}

fn socks5(client: &mut TcpStream) {
    let greeting = (&[5, 1, 0][..], &[5, 0][..]);
    let request = (&[5, 1, 0, 1, 127, 0, 0, 1, 0, 1][..], &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0][..]);
    for (expected, answer) in [greeting, request] {
        let mut received = vec![0; expected.len()];
        client.read_exact(&mut received).and_then(|()| client.write_all(answer)).unwrap();
        assert_eq!(received, expected);
    }
}

/// The token of a user with every right in the sandbox.
fn person(lab: &Sandbox) -> String {
    lab.grant("person", "[{apiGroups: ['*'], resources: ['*'], verbs: ['*']}]");
    lab.token("person")
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn exec_credentials_proxies_and_ipv6_addresses_work() {
    let lab = Sandbox::new();
    let token = person(&lab);
    let version = "client.authentication.k8s.io/v1";
    let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}});
    let exec = json!({"exec": {"apiVersion": version, "command": "/bin/echo", "args": [credential.to_string()], "interactiveMode": "Never"}});
    let ipv6 = Proxy::on("[::1]:0", |_| Reply::Pass);
    let teardown = || lab.bookend("teardown", &stages(DELETE));
    let mut ways = vec![teardown().with_user(exec), teardown().through(&ipv6)];
    for proxy in [proxy("http", connect), proxy("socks5", socks5)] {
        // Nothing listens on port 1, so only the proxy leads anywhere.
        let mut cluster =
            json!({"server": "https://127.0.0.1:1", "certificate-authority": lab_dir().join("pki/ca.crt")});
        ways.push(teardown().kubeconfig(cluster.clone(), json!({"token": token})).env("HTTPS_PROXY", &proxy));
        cluster["proxy-url"] = proxy.into();
        ways.push(teardown().kubeconfig(cluster, json!({"token": token})));
    }
    for teardown in ways {
        lab.widget("a", &[]);
        teardown.run().exits(0);
        assert_eq!(lab.names("widgets"), NONE);
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn an_oidc_token_is_used_while_it_lasts_and_refreshed_once_it_has_expired() {
    let lab = Sandbox::new();
    let token = person(&lab);
    let issuer = Issuer::new("refresh-me", &token);
    let expired = format!("e30.{}.x", BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp": 1}"#));
    let teardown = |id_token: &str, refresh_token: &str| {
        lab.widget("a", &[]);
        let config = json!({"idp-issuer-url": issuer.url, "client-id": "c", "id-token": id_token, "refresh-token": refresh_token});
        let user = json!({"auth-provider": {"name": "oidc", "config": config}});
        lab.bookend("teardown", &stages(DELETE))
            .with_user(user)
            .env("SSL_CERT_FILE", lab_dir().join("pki/ca.crt"))
            .run()
    };
    assert_eq!(teardown(&token, "revoked").exits(0).did("deleted"), ["a"]);
    assert_eq!(teardown(&expired, "refresh-me").exits(0).did("deleted"), ["a"]);
    teardown(&expired, "revoked").exits(4).says("OIDC").never_says("revoked");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn the_flags_need_no_kubeconfig_and_override_one_that_is_there() {
    let lab = Sandbox::new();
    let (token, authority) = (person(&lab), lab_dir().join("pki/ca.crt").display().to_string());
    let teardown = |flags: &str| lab.bookend(&format!("teardown --request-timeout 2s {flags}"), &stages(DELETE));
    let bare = |flags: &str| teardown(&format!("--server {SERVER} --token {token} {flags}")).env("KUBECONFIG", "");
    let entries = json!({
        "clusters": [
            {"name": "dead", "cluster": {"server": "https://127.0.0.1:1", "certificate-authority": "missing"}},
            {"name": "lab", "cluster": {"server": SERVER, "certificate-authority": authority}},
        ],
        "users": [{"name": "nobody", "user": {"tokenFile": "missing"}}, {"name": "person", "user": {"token": token}}],
        "contexts": [{"name": "wrong", "context": {"cluster": "dead", "user": "nobody"}}], "current-context": "wrong",
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, entries.to_string()).unwrap();
    let (server, cluster) = (format!("server {SERVER}"), "cluster lab".to_owned());
    for (command, description) in [
        (bare(&format!("--certificate-authority {authority}")).env("HOME", "/nonexistent"), &server),
        (bare("--insecure-skip-tls-verify").env("HOME", "/nonexistent"), &server),
        (bare("--insecure-skip-tls-verify=true").env("KUBECONFIG", file.path()), &server),
        (teardown("--cluster lab --user person").env("KUBECONFIG", file.path()), &cluster),
    ] {
        lab.widget("a", &[]);
        let run = command.run();
        assert_eq!(run.exits(0).did("deleted"), ["a"]);
        assert_eq!(run.events("started")[0]["context"], *description);
    }
    lab.widget("a", &[]);
    let other_authority = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&other_authority, rcgen::generate_simple_self_signed([]).unwrap().cert.pem()).unwrap();
    teardown(&format!("--certificate-authority {}", other_authority.path().display()))
        .run()
        .exits(4)
        .says("certificate");
    teardown("--user nobody").run().exits(4).says("the kubeconfig has no user nobody");
    teardown("--server ''").run().exits(2);
    assert!(lab.exists("widgets/a"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn it_has_the_rights_of_whom_it_acts_as() {
    let lab = Sandbox::new();
    lab.widget("a", &[]);
    let teardown = |flags: &str| lab.run(&format!("teardown --rbac-wait 0s --as someone {flags}"), &stages(DELETE));
    teardown("").exits(4).says("context lab as someone");
    assert!(lab.exists("widgets/a"));
    assert_eq!(teardown("--as-group other --as-group system:masters").exits(0).did("deleted"), ["a"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_printed_command_reaches_the_same_cluster_and_has_no_token() {
    let lab = Sandbox::new();
    let token = person(&lab);
    lab.widget("a", &["acme.test/slow"]);
    let flags = format!("--server {SERVER} --token {token} --insecure-skip-tls-verify");
    let run = lab.run(&format!("teardown --timeout 1s -vv {flags}"), &stages(DELETE));
    run.exits(1).never_says(&token);
    let why = run.next().into_iter().find(|command| command.starts_with("bookend why")).unwrap();

    let mut shell = Command::new("/bin/sh");
    let folder = std::path::Path::new(env!("CARGO_BIN_EXE_bookend")).parent().unwrap();
    shell
        .env_clear()
        .env("HOME", "/nonexistent")
        .env("PATH", folder)
        .env("TOKEN", &token)
        .env("BOOKEND_OUTPUT", "json");
    let output = String::from_utf8(shell.args(["-c", &why]).output().unwrap().stdout).unwrap();
    let summary: Value = serde_json::from_str(output.lines().last().unwrap()).unwrap();
    assert!(summary["exitCode"] == 0 && output.contains("acme.test/slow") && !output.contains(&token), "{output}");
}
