//! The operator that `examples/acme` installs. It is small, and has the habits that make real
//! operators hard to uninstall: finalizers, a webhook that it registers itself, and a default
//! object that it defends. It knows nothing about bookend.

mod controllers;
mod webhook;

use std::time::Duration;

use kube::{Client, Config};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::Notify,
};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const READINESS_ADDR: &str = "0.0.0.0:8081";
const RETRY_AFTER: Duration = Duration::from_millis(500);

/// What the chart tells the operator.
struct Settings {
    group: String,
    namespace: String,
    service: String,
    webhook_configuration: String,
    /// In base64. Without it, something else has to inject the CA.
    ca_bundle: Option<String>,
    webhook_warm_up: Duration,
    needs_default: bool,
}

impl Settings {
    fn from_env() -> Result<Self> {
        let var = |name: &str| std::env::var(name).map_err(|error| format!("{name}: {error}"));
        Ok(Self {
            group: var("GROUP")?,
            namespace: var("NAMESPACE")?,
            service: var("SERVICE")?,
            webhook_configuration: var("WEBHOOK_CONFIGURATION")?,
            ca_bundle: var("CA_BUNDLE").ok(),
            webhook_warm_up: Duration::from_secs(var("WEBHOOK_WARM_UP_SECONDS")?.parse()?),
            needs_default: var("NEEDS_DEFAULT")?.parse()?,
        })
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result {
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        _ = terminate.recv() => Ok(()),
        result = run() => result,
    }
}

async fn run() -> Result {
    let settings = Settings::from_env()?;
    let mut config = Config::infer().await?;
    // The API server takes the field manager from this.
    config.headers.push((http::header::USER_AGENT, http::HeaderValue::from_static("acme-operator")));
    let client = Client::try_from(config)?;

    let server = webhook::Server::bind().await?;
    while let Err(error) = webhook::register(&client, &settings).await {
        eprintln!("registering the webhook: {error}");
        tokio::time::sleep(RETRY_AFTER).await;
    }
    let ready = Notify::new();
    if !settings.needs_default {
        ready.notify_one();
    }

    tokio::select! {
        result = server.serve(settings.webhook_warm_up) => result,
        result = answer_probes(&ready) => result,
        () = controllers::run(&client, &settings, &ready) => Ok(()),
    }
}

async fn answer_probes(ready: &Notify) -> Result {
    ready.notified().await;
    let listener = TcpListener::bind(READINESS_ADDR).await?;
    loop {
        listener.accept().await?;
    }
}
