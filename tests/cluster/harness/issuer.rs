//! As much of an OpenID Connect issuer as a refresh needs, on loopback.

use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::{net::TcpListener, task::JoinHandle};

use super::api::{RUNTIME, server::acceptor};

pub struct Issuer {
    pub url: String,
    server: JoinHandle<()>,
}

impl Issuer {
    /// It gives `id_token` for `refresh_token`, and refuses any other.
    pub fn new(refresh_token: &str, id_token: &str) -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        let (metadata, granted) = (json!({"token_endpoint": format!("{url}/token")}), json!({"id_token": id_token}));
        let wanted = format!("refresh_token={refresh_token}");
        let server = RUNTIME.spawn(async move {
            let answer = async |request: Request<Incoming>| {
                let is_discovery = request.uri() == "/.well-known/openid-configuration";
                let form = request.collect().await.unwrap().to_bytes();
                let response = Response::builder();
                match (is_discovery, String::from_utf8_lossy(&form).contains(&wanted)) {
                    (true, _) => response.body(metadata.to_string()),
                    (false, true) => response.body(granted.to_string()),
                    (false, false) => response.status(400).body(String::new()),
                }
            };
            while let Ok((connection, _)) = listener.accept().await {
                let connection = TokioIo::new(acceptor().accept(connection).await.unwrap());
                let service = service_fn(&answer);
                let _ = http1::Builder::new().keep_alive(false).serve_connection(connection, service).await;
            }
        });
        Self { url, server }
    }
}

impl Drop for Issuer {
    fn drop(&mut self) {
        self.server.abort();
    }
}
