//! A server on loopback that the API server can call as a webhook.

use std::sync::Arc;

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

use super::{RUNTIME, lab_dir};

pub fn acceptor() -> TlsAcceptor {
    let pki = lab_dir().join("pki");
    let (certificate, key) =
        (CertificateDer::from_pem_file(pki.join("api.crt")), PrivateKeyDer::from_pem_file(pki.join("api.key")));
    acceptor_with(certificate.unwrap(), key.unwrap())
}

fn acceptor_with(certificate: CertificateDer<'static>, key: PrivateKeyDer<'static>) -> TlsAcceptor {
    #[expect(deprecated, reason = "the provider that kube is built with")]
    let config = ServerConfig::builder().with_no_client_auth().with_single_cert(vec![certificate], key);
    Arc::new(config.unwrap()).into()
}

pub struct Server {
    /// The `clientConfig` of a webhook that calls it.
    pub client: Value,
    task: JoinHandle<()>,
}

/// What a conversion webhook does with `spec.vault` of v1, which v2 calls `spec.secret`.
#[derive(Clone, Copy, PartialEq)]
pub enum Conversion {
    Down,
    Drops,
    Renames,
}

impl Server {
    /// `answer` takes the request of a review, and gives the fields of the response. With `None` it hangs up.
    pub fn new(answer: impl Fn(&Value) -> Option<Value> + Send + Sync + 'static) -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("https://{}/", listener.local_addr().unwrap());
        let authority = BASE64_STANDARD.encode(std::fs::read(lab_dir().join("pki/ca.crt")).unwrap());
        Self::on(listener, acceptor(), json!({"url": url, "caBundle": authority}), answer)
    }

    /// The same on a listener and with a certificate of the caller's.
    pub fn on(
        listener: TcpListener,
        acceptor: TlsAcceptor,
        client: Value,
        answer: impl Fn(&Value) -> Option<Value> + Send + Sync + 'static,
    ) -> Self {
        let answer = Arc::new(answer);
        let service = service_fn(move |request: Request<Incoming>| {
            let answer = answer.clone();
            async move {
                let bytes = request.collect().await.map_err(|_| "the caller has gone")?.to_bytes();
                let mut body: Value = serde_json::from_slice(&bytes).unwrap();
                let request = body["request"].take();
                body["response"] = json!({"uid": request["uid"]});
                let fields =
                    tokio::task::spawn_blocking(move || answer(&request)).await.unwrap().ok_or("it is down")?;
                json_patch::merge(&mut body["response"], &fields);
                Ok::<_, &str>(Response::new(body.to_string()))
            }
        });
        let task = RUNTIME.spawn(async move {
            while let Ok((connection, _)) = listener.accept().await {
                let (service, acceptor) = (service.clone(), acceptor.clone());
                tokio::spawn(async move {
                    let connection = TokioIo::new(acceptor.accept(connection).await.ok()?);
                    http1::Builder::new().keep_alive(false).serve_connection(connection, service).await.ok()
                });
            }
        });
        Self { client, task }
    }

    /// A conversion webhook, which asks `behaviour` at each call.
    pub fn converter(behaviour: impl Fn() -> Conversion + Send + Sync + 'static) -> Self {
        Self::new(move |request| convert(request, behaviour()))
    }

    /// The same on the node's address, for a Service whose endpoint the caller points there.
    #[allow(dead_code, reason = "only the Helm tests have a release with such a Service")]
    pub fn converter_behind(namespace: &str, service: &str, behaviour: fn() -> Conversion) -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind("10.244.0.1:0")).unwrap();
        let identity = rcgen::generate_simple_self_signed([format!("{service}.{namespace}.svc")]).unwrap();
        let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
        let service = json!({"namespace": namespace, "name": service, "port": listener.local_addr().unwrap().port()});
        let client = json!({"service": service, "caBundle": BASE64_STANDARD.encode(identity.cert.pem())});
        let acceptor = acceptor_with(identity.cert.der().clone(), key);
        Self::on(listener, acceptor, client, move |request| convert(request, behaviour()))
    }

    /// The `spec.conversion` of a CRD that calls it.
    pub fn conversion(&self) -> Value {
        json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": self.client}})
    }
}

fn convert(request: &Value, behaviour: Conversion) -> Option<Value> {
    let version = request["desiredAPIVersion"].as_str().filter(|_| behaviour != Conversion::Down)?;
    let (from, to) = if version.ends_with("/v2") { ("vault", "secret") } else { ("secret", "vault") };
    let mut objects = request["objects"].as_array()?.clone();
    for object in &mut objects {
        object["apiVersion"] = version.into();
        let value = object["spec"].as_object_mut().and_then(|spec| spec.remove(from));
        value.filter(|_| behaviour != Conversion::Drops).into_iter().for_each(|it| object["spec"][to] = it);
    }
    Some(json!({"result": {"status": "Success"}, "convertedObjects": objects}))
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}
