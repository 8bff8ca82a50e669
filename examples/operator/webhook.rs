//! The validating webhook, and its registration.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use http_body_util::BodyExt;
use hyper::{Request, Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use kube::{Api, Client, api::PostParams};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        crypto::ring,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
};

use crate::{Result, Settings};

const ADDR: &str = "0.0.0.0:8443";
/// The kubelet points this link at a whole new folder when the mounted Secret changes.
const SECRET: &str = "/tls/..data";

/// Creates the configuration if it is missing. An existing one is not changed.
pub async fn register(client: &Client, settings: &Settings) -> Result {
    let api = Api::<ValidatingWebhookConfiguration>::all(client.clone());
    if api.get_opt(&settings.webhook_configuration).await?.is_none() {
        api.create(&PostParams::default(), &configuration(settings)?).await?;
    }
    Ok(())
}

pub struct Server {
    listener: TcpListener,
    tls: TlsAcceptor,
    /// The folder that `tls` was loaded from.
    loaded: PathBuf,
}

fn load(folder: &Path) -> Result<TlsAcceptor> {
    let certificate = CertificateDer::from_pem_file(folder.join("tls.crt"))?;
    let key = PrivateKeyDer::from_pem_file(folder.join("tls.key"))?;
    #[expect(deprecated, reason = "the provider that kube is built with")]
    let config = ServerConfig::builder_with_provider(ring::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key)?;
    Ok(Arc::new(config).into())
}

impl Server {
    pub async fn bind() -> Result<Self> {
        let loaded = std::fs::canonicalize(SECRET)?;
        Ok(Self { listener: TcpListener::bind(ADDR).await?, tls: load(&loaded)?, loaded })
    }

    fn reload(&mut self) -> Result {
        let folder = std::fs::canonicalize(SECRET)?;
        if folder != self.loaded {
            self.tls = load(&folder)?;
            self.loaded = folder;
            eprintln!("loaded a new certificate");
        }
        Ok(())
    }

    /// Hangs up on every caller until `warm_up` after the first, like a webhook whose pod is
    /// still starting when its configuration is already in force.
    pub async fn serve(mut self, warm_up: Duration) -> Result {
        let mut first_call = None;
        loop {
            let (stream, _) = self.listener.accept().await?;
            if first_call.get_or_insert_with(Instant::now).elapsed() < warm_up {
                eprintln!("warming up: hung up on a caller");
                continue;
            }
            if let Err(error) = self.reload() {
                eprintln!("keeping the last certificate: {error}");
            }
            let tls = self.tls.clone();
            tokio::spawn(async move {
                if let Err(error) = converse(tls, stream).await {
                    eprintln!("serving the webhook: {error}");
                }
            });
        }
    }
}

fn configuration(settings: &Settings) -> serde_json::Result<ValidatingWebhookConfiguration> {
    let rule = |operations: &[&str], resources: &[&str]| {
        json!({
            "apiGroups": [settings.group],
            "apiVersions": ["v1"],
            "operations": operations,
            "resources": resources,
        })
    };
    serde_json::from_value(json!({
        "metadata": {"name": settings.webhook_configuration},
        "webhooks": [{
            "name": format!("validate.{}", settings.group),
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": "Fail",
            "timeoutSeconds": 5,
            "clientConfig": {
                "service": {"namespace": settings.namespace, "name": settings.service},
                "caBundle": settings.ca_bundle,
            },
            "rules": [
                rule(&["CREATE", "UPDATE", "DELETE"], &["operatorconfigs"]),
                rule(&["CREATE", "UPDATE"], &["networks", "policies"]),
            ],
        }],
    }))
}

async fn converse(tls: TlsAcceptor, stream: TcpStream) -> Result {
    let stream = TokioIo::new(tls.accept(stream).await?);
    // With a connection for each call, a certificate that is not trusted shows at once.
    let connection = http1::Builder::new().keep_alive(false).serve_connection(stream, service_fn(review));
    Ok(connection.await?)
}

async fn review(call: Request<Incoming>) -> Result<Response<String>> {
    let review: Value = serde_json::from_slice(&call.collect().await?.to_bytes())?;
    let request = &review["request"];
    let objection = objection(request);
    let [operation, resource, name] = [&request["operation"], &request["resource"]["resource"], &request["name"]]
        .map(|field| field.as_str().unwrap_or_default());
    let verdict = objection.map_or("admitted", |_| "denied");
    eprintln!("{verdict} {operation} {resource} {name}");

    let body = json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "response": {
            "uid": request["uid"],
            "allowed": objection.is_none(),
            "status": {"message": objection},
        },
    });
    Ok(Response::builder().header("content-type", "application/json").body(body.to_string())?)
}

fn objection(request: &Value) -> Option<&'static str> {
    let log_level = request["object"]["spec"]["logLevel"].as_i64();
    if request["operation"] == "DELETE" && request["oldObject"]["metadata"]["name"] == "default" {
        Some("the default OperatorConfig cannot be deleted")
    } else if log_level.is_some_and(|level| !(0..=4).contains(&level)) {
        Some("spec.logLevel must be from 0 to 4")
    } else {
        None
    }
}
