//! What happens before, or instead of, a working connection.

use std::{io::ErrorKind, net::TcpListener};

use serde_json::json;
use tempfile::NamedTempFile;

use crate::{bookend, run};

fn kubeconfig(listener: &TcpListener) -> NamedTempFile {
    let server = format!("http://{}", listener.local_addr().unwrap());
    let config = json!({
        "clusters": [{"name": "a", "cluster": {"server": server}}],
        "contexts": [{"name": "a", "context": {"cluster": "a"}}],
        "current-context": "a",
    });
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, config.to_string()).unwrap();
    file
}

#[test]
fn a_bad_plan_exits_2_before_any_request() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let kubeconfig = kubeconfig(&listener);
    for command in ["install", "teardown", "verify", "check"] {
        run(bookend(&format!("{command} --plan -")).env("KUBECONFIG", kubeconfig.path()), "\nteardown: {timeout: 5}")
            .exits(2, "line 2");
    }
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn a_cluster_that_does_not_answer_exits_4() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let kubeconfig = kubeconfig(&listener);
    let mut command = bookend("teardown --plan - --request-timeout 1s");
    run(command.env("KUBECONFIG", kubeconfig.path()), "version: 1").exits(4, "could not reach context a: no answer");
    run(command.args(["--context", "b"]), "version: 1").exits(4, "cannot set up the connection");
}

#[test]
fn a_broken_kubeconfig_is_not_quoted() {
    let kubeconfig = NamedTempFile::new().unwrap();
    std::fs::write(&kubeconfig, "users: [{name: a, user: {token: hunter2}}\nclusters: 5").unwrap();
    let output = run(bookend("teardown --plan -").env("KUBECONFIG", kubeconfig.path()), "version: 1");
    assert!(!output.exits(4, "cannot set up the connection").stdout.contains("hunter2"));
}

#[test]
fn what_a_credential_plugin_prints_is_not_quoted() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let file = kubeconfig(&listener);
    let mut config: serde_json::Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
    config["contexts"][0]["context"]["user"] = "a".into();
    for (script, expected) in [
        ("echo hunter2; echo log in first >&2; exit 1", "the credential plugin failed (exit status: 1): log in first"),
        ("echo status: hunter2", "did not print an ExecCredential"),
    ] {
        let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "/bin/sh", "args": ["-c", script], "interactiveMode": "Never"});
        config["users"] = json!([{"name": "a", "user": {"exec": exec}}]);
        std::fs::write(&file, config.to_string()).unwrap();
        let output = run(bookend("teardown --plan -").env("KUBECONFIG", file.path()), "version: 1");
        assert!(!output.exits(4, expected).stdout.contains("hunter2"));
    }
}
