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
    assert!(head[0].starts_with("CONNECT api.invalid:1 "), "{head:?}");
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
}

fn socks5(client: &mut TcpStream) {
    let greeting = (&[5, 1, 0][..], &[5, 0][..]);
    let request = (&b"\x05\x01\x00\x03\x0bapi.invalid\x00\x01"[..], &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0][..]);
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
        // No host has this name, so only the proxy leads anywhere.
        let authority = lab_dir().join("pki/ca.crt");
        let mut cluster = json!({
            "server": "https://api.invalid:1", "tls-server-name": "127.0.0.1", "certificate-authority": authority,
        });
        ways.push(teardown().kubeconfig(cluster.clone(), json!({"token": token})).env("HTTPS_PROXY", &proxy));
        let without_scheme = teardown().env("https_proxy", proxy.trim_start_matches("http://")).env("NO_PROXY", "a,");
        ways.push(without_scheme.kubeconfig(cluster.clone(), json!({"token": token})));
        cluster["proxy-url"] = proxy.into();
        ways.push(teardown().kubeconfig(cluster, json!({"token": token})).env("NO_PROXY", "*"));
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

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_server_on_loopback_is_reached_without_the_proxy_of_the_environment() {
    let lab = Sandbox::new();
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let why = lab.bookend("why ns/$NS --request-timeout 2s", "");
    why.env("HTTPS_PROXY", format!("http://{}", proxy.local_addr().unwrap())).run().exits(0);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_field_that_is_empty_counts_as_absent() {
    let lab = Sandbox::new();
    let (token, folder) = (person(&lab), tempfile::tempdir().unwrap());
    let write = |name: &str, text: String| {
        std::fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name)
    };
    write("token", token);
    write("ca.crt", std::fs::read_to_string(lab_dir().join("pki/ca.crt")).unwrap());
    let blank = write("blank", "{apiVersion: v1, kind: Config, clusters: null, current-context: ''}".into());
    let empty = |fields: &str| fields.split(' ').map(|field| format!("{field}: '', ")).collect::<String>();
    let cluster = empty("certificate-authority-data tls-server-name proxy-url");
    let user =
        empty("token username password as client-certificate client-certificate-data client-key client-key-data");
    let comments = "  # A cluster that is no more.\n".repeat(200);
    let full = write(
        "full",
        format!(
            "kind: ''\ncurrent-context: c\nclusters:\n{comments}\
             - {{name: c, cluster: {{{cluster} server: '{SERVER}', certificate-authority: ca.crt}}}}\n\
             users: [{{name: u, user: {{{user} tokenFile: token}}}}, {{name: x, user: {{exec: {{interactiveMode: ''}}}}}}]\n\
             contexts: [{{name: c, context: {{cluster: c, user: u, namespace: ''}}}}, {{name: x, context: {{}}}}]"
        ),
    );
    lab.widget("a", &["acme.test/cleanup"]);
    let list = std::env::join_paths([blank, full]).unwrap();
    lab.bookend("why widgets.acme.test/a -n $NS", "").env("KUBECONFIG", &list).run().exits(0);
    lab.bookend("why cm/a", "").env("KUBECONFIG", &list).run().exits(4).says("configmaps/a in default");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_login_that_outlasts_a_request_is_not_started_again() {
    let lab = Sandbox::new();
    let log = tempfile::NamedTempFile::new().unwrap();
    let stale = json!({"status": {"token": "stale", "expirationTimestamp": "2001-01-01T00:00:00Z"}}).to_string();
    let fresh = json!({"status": {"token": person(&lab)}}).to_string();
    let script = r#"if [ -s "$0" ]; then echo >> "$0"; sleep 1.5; echo "$2"; else echo >> "$0"; echo "$1"; fi"#;
    let exec = json!({"command": "/bin/sh", "args": ["-c", script, log.path(), stale, fresh]});
    lab.widget("a", &[]);
    lab.bookend("teardown --request-timeout 1s", &stages(DELETE)).with_user(json!({"exec": exec})).run().exits(0);
    assert_eq!(std::fs::read_to_string(&log).unwrap().lines().count(), 2);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_credential_plugin_runs_once_and_again_only_when_its_token_has_expired() {
    let lab = Sandbox::new();
    let token = person(&lab);
    let version = "client.authentication.k8s.io/v1";
    let credential = |token: &str, expiry: Option<&str>| {
        let status = json!({"token": token, "expirationTimestamp": expiry});
        json!({"apiVersion": version, "kind": "ExecCredential", "status": status}).to_string()
    };
    let lasting = credential(&token, Some("2999-01-01T00:00:00Z"));
    for (first, expected_runs) in
        [(credential(&token, None), 1), (lasting.clone(), 1), (credential("stale", Some("2001-01-01T00:00:00Z")), 2)]
    {
        let log = tempfile::NamedTempFile::new().unwrap();
        let script = r#"if [ -s "$LOG" ]; then echo "$2"; else echo "$1"; fi; echo "$KUBERNETES_EXEC_INFO" >> "$LOG""#;
        let exec = json!({
            "apiVersion": version, "command": "/bin/sh", "args": ["-c", script, "plugin", first, lasting],
            "env": [{"name": "LOG", "value": log.path()}], "provideClusterInfo": true,
        });
        lab.widget("a", &[]);
        lab.bookend("teardown", &stages(DELETE)).with_user(json!({"exec": exec})).run().exits(0);
        let runs = std::fs::read_to_string(&log).unwrap();
        assert_eq!(runs.lines().count(), expected_runs);
        let request: Value = serde_json::from_str(runs.lines().next().unwrap()).unwrap();
        assert_eq!((&request["apiVersion"], &request["spec"]["cluster"]["server"]), (&json!(version), &json!(SERVER)));
    }
}
