//! A real admission webhook on loopback, for the objects of one sandbox.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinHandle};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
};

use super::{Sandbox, api::RUNTIME, eventually, lab_dir};

/// Its configuration is `validatingwebhookconfigurations/$NS`, and its name `check.acme.test`.
pub struct Webhook {
    up: Arc<AtomicBool>,
    server: JoinHandle<()>,
}

pub(super) fn acceptor() -> TlsAcceptor {
    let pki = lab_dir().join("pki");
    let (certificate, key) =
        (CertificateDer::from_pem_file(pki.join("api.crt")), PrivateKeyDer::from_pem_file(pki.join("api.key")));
    #[expect(deprecated, reason = "the provider that kube is built with")]
    let config =
        ServerConfig::builder().with_no_client_auth().with_single_cert(vec![certificate.unwrap()], key.unwrap());
    Arc::new(config.unwrap()).into()
}

impl Webhook {
    /// Sees every write to widgets and Secrets. `review` takes the admission request, and gives the
    /// fields of the response that differ from a plain yes. It is in force when this returns.
    pub fn new(lab: &Sandbox, review: impl Fn(&Value) -> Value + Send + Sync + 'static) -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("https://{}/", listener.local_addr().unwrap());
        let (up, review, acceptor) = (Arc::new(AtomicBool::new(false)), Arc::new(review), acceptor());
        let is_up = up.clone();
        let server = RUNTIME.spawn(async move {
            while let Ok((connection, _)) = listener.accept().await {
                let (review, acceptor) = (review.clone(), acceptor.clone());
                let service = service_fn(move |request: Request<Incoming>| {
                    let review = review.clone();
                    async move {
                        let mut body: Value = serde_json::from_slice(&request.collect().await?.to_bytes()).unwrap();
                        let request = body["request"].take();
                        body["response"] = json!({"uid": request["uid"], "allowed": true});
                        json_patch::merge(&mut body["response"], &review(&request));
                        Ok::<_, hyper::Error>(Response::new(body.to_string()))
                    }
                });
                if is_up.load(Ordering::SeqCst) {
                    tokio::spawn(async move {
                        let connection = TokioIo::new(acceptor.accept(connection).await.ok()?);
                        http1::Builder::new().keep_alive(false).serve_connection(connection, service).await.ok()
                    });
                }
            }
        });
        let authority = BASE64_STANDARD.encode(std::fs::read(lab_dir().join("pki/ca.crt")).unwrap());
        lab.remove_afterwards("validatingwebhookconfigurations/$NS");
        lab.apply(&format!(
            "{{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {{name: $NS}}, webhooks: [{{
              name: check.acme.test, admissionReviewVersions: [v1], sideEffects: None, failurePolicy: Fail,
              clientConfig: {{url: '{url}', caBundle: {authority}}},
              namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: $NS}}}},
              rules: [{{apiGroups: [acme.test, ''], apiVersions: [v1], resources: [widgets, secrets], operations: [CREATE, UPDATE, DELETE]}}]}}]}}"
        ));
        eventually(|| Self::blocks(lab));
        up.store(true, Ordering::SeqCst);
        Self { up, server }
    }

    /// One that is registered and hangs up on every call.
    pub fn dead(lab: &Sandbox) -> Self {
        let webhook = Self::new(lab, |_| json!({}));
        webhook.set_up(false);
        webhook
    }

    pub fn set_up(&self, up: bool) {
        self.up.store(up, Ordering::SeqCst);
    }

    /// Whether writes to widgets fail because it does not answer.
    pub fn blocks(lab: &Sandbox) -> bool {
        let probe = lab.yaml("{apiVersion: acme.test/v1, kind: Widget, metadata: {name: probe}}");
        lab.try_apply(&probe, "fieldManager=tester&dryRun=All").0 == 500
    }

    pub fn deny(message: &str) -> Value {
        json!({"allowed": false, "status": {"message": message}})
    }
}

impl Drop for Webhook {
    fn drop(&mut self) {
        self.server.abort();
    }
}
