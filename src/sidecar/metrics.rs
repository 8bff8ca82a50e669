//! `/metrics` and `/healthz`.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    convert::Infallible,
    fmt::Write,
    net::SocketAddr,
    time::Duration,
};

use futures::{StreamExt, stream};
use http::{Request, Response, StatusCode, header::CONTENT_TYPE};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use jiff::Timestamp;
use tokio::{
    net::TcpListener,
    time::{sleep, timeout},
};

use crate::report::Reporter;

const CONNECTIONS: usize = 16;
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Health {
    /// Whether it has a valid plan and a configuration for the cluster.
    pub configured: Cell<bool>,
    pub leading: Cell<bool>,
    pub paused: Cell<bool>,
    /// By Secret. Only the replica that holds the Lease keeps them up to date.
    pub certificate_expiries: RefCell<BTreeMap<String, Timestamp>>,
}

/// Takes `HOST:PORT`, or `:PORT` for every IPv4 address.
pub fn address(text: &str) -> Result<SocketAddr, String> {
    let text = if text.starts_with(':') { format!("0.0.0.0{text}") } else { text.to_owned() };
    text.parse().map_err(|_| "not an address such as :9090, 127.0.0.1:9090 or [::]:9090".into())
}

fn exposition(health: &Health, reporter: &Reporter) -> String {
    let mut text = String::new();
    let mut family = |name: &str, kind: &str, help: &str, samples: Vec<(String, u64)>| {
        let _ = writeln!(text, "# HELP bookend_{name} {help}\n# TYPE bookend_{name} {kind}");
        for (labels, value) in samples {
            let _ = writeln!(text, "bookend_{name}{labels} {value}");
        }
    };
    let one = |value: u64| vec![(String::new(), value)];
    family("configured", "gauge", "Whether the sidecar has a valid plan.", one(health.configured.get().into()));
    family("leader", "gauge", "Whether this replica holds the Lease.", one(health.leading.get().into()));
    family("paused", "gauge", "Whether a teardown is under way.", one(health.paused.get().into()));
    family("warnings_total", "counter", "Warnings printed.", one(reporter.warnings()));
    let changes = reporter.changed().into_iter().map(|(action, count)| (format!("{{action=\"{action}\"}}"), count));
    family("changes_total", "counter", "Objects changed.", changes.collect());
    let expiries = health.certificate_expiries.borrow();
    if health.leading.get() && !expiries.is_empty() {
        let ends =
            expiries.iter().map(|(name, end)| (format!("{{secret=\"{name}\"}}"), end.as_second().unsigned_abs()));
        family("certificate_expiration_timestamp_seconds", "gauge", "When the certificate ends.", ends.collect());
    }
    text
}

fn respond(path: &str, health: &Health, reporter: &Reporter) -> http::Result<Response<String>> {
    let (status, body) = match path {
        "/metrics" => (StatusCode::OK, exposition(health, reporter)),
        // It says only that the process answers. Were it to follow the plan or the API server, a
        // probe on it would take the operator down with them.
        "/healthz" => (StatusCode::OK, "ok\n".to_owned()),
        _ => (StatusCode::NOT_FOUND, "try /metrics or /healthz\n".to_owned()),
    };
    Response::builder().status(status).header(CONTENT_TYPE, "text/plain; version=0.0.4").body(body)
}

pub async fn serve(address: Option<SocketAddr>, health: &Health, reporter: &Reporter) -> Infallible {
    let Some(address) = address else { return std::future::pending().await };
    loop {
        match TcpListener::bind(address).await.and_then(|listener| Ok((listener.local_addr()?, listener))) {
            Ok((bound, listener)) => {
                reporter.note(format!("serving metrics on {bound}"));
                let connections =
                    stream::unfold(&listener, async |listener| Some((listener.accept().await.ok()?.0, listener)));
                let answer = async |connection| {
                    let service = service_fn(|request: Request<_>| {
                        std::future::ready(respond(request.uri().path(), health, reporter))
                    });
                    let exchange =
                        http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(connection), service);
                    let _ = timeout(CONNECTION_TIMEOUT, exchange).await;
                };
                connections.for_each_concurrent(CONNECTIONS, answer).await;
            }
            Err(error) => {
                reporter.warn(format!("cannot serve metrics on {address}: {error}"));
            }
        }
        sleep(RETRY).await;
    }
}
