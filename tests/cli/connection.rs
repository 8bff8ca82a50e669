//! What happens before, or instead of, a working connection.

use std::{
    io::{ErrorKind, Read, Write},
    net::TcpListener,
    sync::{Arc, mpsc},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use rustls::{
    DigitallySignedStruct, DistinguishedName, Error, ServerConfig, ServerConnection, SignatureScheme, Stream,
    client::danger::HandshakeSignatureValid,
    pki_types::{CertificateDer, PrivateKeyDer, UnixTime},
    server::danger::{ClientCertVerified, ClientCertVerifier},
};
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

/// Takes any client certificate, since rustls could not check one of version 1.
#[derive(Debug)]
struct AnyClient;

type Signed = Result<HandshakeSignatureValid, Error>;

impl ClientCertVerifier for AnyClient {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(&self, _: &[u8], _: &CertificateDer, _: &DigitallySignedStruct) -> Signed {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(&self, _: &[u8], _: &CertificateDer, _: &DigitallySignedStruct) -> Signed {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ECDSA_NISTP256_SHA256, SignatureScheme::ECDSA_NISTP384_SHA384]
    }
}

/// A server that answers 401, and passes on the certificate of each client. Returns its kubeconfig entry too.
fn tls_server() -> (serde_json::Value, mpsc::Receiver<Vec<u8>>) {
    let own = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let key = PrivateKeyDer::try_from(own.signing_key.serialize_der()).unwrap();
    #[expect(deprecated, reason = "the provider that kube is built with")]
    let builder = ServerConfig::builder().with_client_cert_verifier(Arc::new(AnyClient));
    let config = Arc::new(builder.with_single_cert(vec![own.cert.der().clone()], key).unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = format!("https://{}", listener.local_addr().unwrap());
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        for mut socket in listener.incoming().map(Result::unwrap) {
            let mut connection = ServerConnection::new(config.clone()).unwrap();
            let mut stream = Stream::new(&mut connection, &mut socket);
            if stream.read(&mut [0; 4096]).is_ok() {
                let _ = sender.send(stream.conn.peer_certificates().unwrap()[0].to_vec());
                let _ = stream.write_all(b"HTTP/1.1 401 Unauthorized\r\ncontent-length: 0\r\n\r\n");
            }
        }
    });
    (json!({"server": server, "certificate-authority-data": BASE64_STANDARD.encode(own.cert.pem())}), receiver)
}

#[test]
fn a_client_certificate_of_any_version_is_presented_from_the_kubeconfig_or_from_one_run_of_a_plugin() {
    let client = rcgen::generate_simple_self_signed([]).unwrap();
    let key = client.signing_key.serialize_pem();
    let version_at = client.cert.der().windows(5).position(|field| field == [0xa0, 3, 2, 1, 2]).unwrap() + 4;
    let connect = |user: serde_json::Value| {
        let (cluster, certificates) = tls_server();
        let config = json!({
            "clusters": [{"name": "a", "cluster": cluster}], "users": [{"name": "a", "user": user}],
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}], "current-context": "a",
        });
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, config.to_string()).unwrap();
        (run(bookend("why -A").env("KUBECONFIG", file.path()), ""), certificates.try_recv().ok())
    };
    let inline = |pem: &str, key: &str| {
        let [pem, key] = [pem, key].map(|text| BASE64_STANDARD.encode(text));
        json!({"client-certificate-data": pem, "client-key-data": key})
    };
    for version in [1, 3] {
        let mut der = client.cert.der().to_vec();
        der[version_at] = version - 1;
        let pem = format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", BASE64_STANDARD.encode(&der));
        let log = NamedTempFile::new().unwrap();
        let credential = json!({"status": {"clientCertificateData": pem, "clientKeyData": key}}).to_string();
        let args = json!(["-c", r#"echo ran >> "$0"; printf %s "$1""#, log.path(), credential]);
        for user in [inline(&pem, &key), json!({"exec": {"command": "/bin/sh", "args": args}})] {
            let (output, presented) = connect(user);
            assert_eq!(presented.as_ref(), Some(&der), "{}{}", output.stdout, output.stderr);
        }
        assert_eq!(std::fs::read_to_string(&log).unwrap(), "ran\n");
    }
    let other_key = rcgen::KeyPair::generate().unwrap().serialize_pem();
    connect(inline(&client.cert.pem(), &other_key)).0.exits(4, "the client key does not belong");
}
