//! An HTTP proxy on loopback in front of the real API server. A callback decides the reply to each
//! request, and may change the cluster first.

use std::{
    future::pending,
    net::SocketAddr,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use futures::stream;
use http::{Request, Response, header};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    body::{Bytes, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::{
    net::TcpListener,
    task::{JoinHandle, JoinSet},
};

use super::api::{CLIENT, RUNTIME};

#[derive(Clone, Debug)]
pub struct Seen {
    pub method: String,
    /// With its query.
    pub path: String,
}

impl Seen {
    pub fn is_watch(&self) -> bool {
        self.path.contains("watch=true")
    }

    /// Whether it can change an object.
    pub fn is_write(&self) -> bool {
        self.method != "GET" && !self.path.contains("selfsubjectaccessreviews")
    }

    pub fn is(&self, method: &str, part_of_path: &str) -> bool {
        self.method == method && self.path.contains(part_of_path)
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Reply {
    Pass,
    /// The request does not reach the API server. A 429 has `Retry-After: 1`.
    Status(u16),
    /// The connection closes before the request is passed on.
    Cut,
    /// The request takes effect, and the connection closes before the answer.
    PassThenCut,
    /// No answer, ever.
    Stall,
    /// The request takes effect, and there is no answer.
    PassThenStall,
    /// The headers of a 200, and then silence.
    GoSilent,
    /// A watch whose first event says that its resourceVersion is too old.
    ExpireWatch,
}

type Decide = Arc<Mutex<dyn FnMut(&Seen) -> Reply + Send>>;
type Body = UnsyncBoxBody<Bytes, String>;

pub struct Proxy {
    address: SocketAddr,
    log: Arc<Mutex<Vec<Seen>>>,
    stalling: Arc<AtomicBool>,
    server: JoinHandle<()>,
}

impl Proxy {
    pub fn new(decide: impl FnMut(&Seen) -> Reply + Send + 'static) -> Self {
        Self::on("127.0.0.1:0", decide)
    }

    pub fn on(address: &str, mut decide: impl FnMut(&Seen) -> Reply + Send + 'static) -> Self {
        let _ = &*CLIENT;
        let listener = RUNTIME.block_on(TcpListener::bind(address)).unwrap();
        let (address, log) = (listener.local_addr().unwrap(), Arc::<Mutex<Vec<Seen>>>::default());
        let recorder = log.clone();
        let decide: Decide = Arc::new(Mutex::new(move |seen: &Seen| {
            recorder.lock().unwrap().push(seen.clone());
            decide(seen)
        }));
        let stalling = Arc::<AtomicBool>::default();
        let flag = stalling.clone();
        let server = RUNTIME.spawn(async move {
            // Dropping these with the server cuts the watches that are open.
            let mut connections = JoinSet::new();
            while let Ok((connection, _)) = listener.accept().await {
                connection.set_nodelay(true).unwrap();
                let (decide, flag) = (decide.clone(), flag.clone());
                let service = service_fn(move |request| relay(request, decide.clone(), flag.clone()));
                connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(connection), service));
            }
        });
        Self { address, log, stalling, server }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Whether it has left a request without an answer.
    pub fn is_stalling(&self) -> bool {
        self.stalling.load(Ordering::SeqCst)
    }

    /// Every request so far.
    pub fn log(&self) -> Vec<Seen> {
        self.log.lock().unwrap().clone()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.server.abort();
    }
}

fn answer(code: u16, body: String) -> Response<Body> {
    let response = Response::builder().status(code).header(header::CONTENT_TYPE, "application/json");
    let response = if code == 429 { response.header(header::RETRY_AFTER, "1") } else { response };
    response.body(Full::from(body).map_err(|never| match never {}).boxed_unsync()).unwrap()
}

async fn relay(
    request: Request<Incoming>,
    decide: Decide,
    stalling: Arc<AtomicBool>,
) -> Result<Response<Body>, String> {
    let (mut head, body) = request.into_parts();
    let body = body.collect().await.map_err(|error| error.to_string())?.to_bytes();
    let seen = Seen { method: head.method.to_string(), path: head.uri.to_string() };
    let reply =
        tokio::task::spawn_blocking(move || decide.lock().unwrap()(&seen)).await.map_err(|error| error.to_string())?;
    let status =
        |code: u16| json!({"kind": "Status", "status": "Failure", "code": code, "message": format!("injected {code}")});
    let stall = async || {
        stalling.store(true, Ordering::SeqCst);
        pending().await
    };
    match reply {
        Reply::Status(code) => Ok(answer(code, status(code).to_string())),
        Reply::Cut => Err("cut".into()),
        Reply::Stall => stall().await,
        Reply::GoSilent => Ok(Response::new(StreamBody::new(stream::pending()).boxed_unsync())),
        Reply::ExpireWatch => Ok(answer(200, format!("{}\n", json!({"type": "ERROR", "object": status(410)})))),
        Reply::Pass | Reply::PassThenCut | Reply::PassThenStall => {
            head.headers.remove(header::HOST);
            // Spawned, so that a write lands even if its sender is killed meanwhile.
            let sent = tokio::spawn(CLIENT.send(Request::from_parts(head, body.into()))).await.unwrap();
            let response = sent
                .map_err(|error| error.to_string())?
                .map(|body| body.map_err(|error| error.to_string()).boxed_unsync());
            match reply {
                Reply::PassThenCut => Err("cut".into()),
                Reply::PassThenStall => stall().await,
                _ => Ok(response),
            }
        }
    }
}
