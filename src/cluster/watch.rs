//! Follows a query on from a list, across ended, cut and silent connections.

use std::{io, pin::Pin, rc::Rc, time::Duration};

use futures::{Stream, TryStreamExt, stream};
use http_body_util::BodyExt;
use kube::client::Body;
use serde::Deserialize;
use serde_json::Value;
use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt},
    time::{Instant, sleep_until, timeout_at},
};
use tokio_util::io::StreamReader;

use super::{
    Api, Cluster, ErrorKind, Object, Query, Result,
    list::Listing,
    request::{Call, JSON, METADATA},
};

/// A server that ends every watch at once is not asked again any sooner.
const RECONNECT_INTERVAL: Duration = Duration::from_millis(250);

pub enum WatchEvent {
    Put(Object),
    /// It was deleted or no longer matches.
    Gone(Object),
}

#[derive(Deserialize)]
struct Line {
    r#type: String,
    object: Value,
}

struct OpenWatch {
    body: Pin<Box<dyn AsyncBufRead>>,
    opened: Instant,
}

impl OpenWatch {
    fn new(body: Body) -> Self {
        let bytes = body.into_data_stream().map_err(io::Error::other);
        Self { body: Box::pin(StreamReader::new(bytes)), opened: Instant::now() }
    }

    /// `None` once the connection has ended, however it did.
    async fn line(&mut self, silent_after: Duration) -> Option<Vec<u8>> {
        let mut line = Vec::new();
        timeout_at(self.opened + silent_after, self.body.read_until(b'\n', &mut line)).await.ok()?.ok()?;
        line.ends_with(b"\n").then_some(line)
    }
}

pub struct Watch<'a> {
    cluster: &'a Cluster,
    query: &'a Query,
    api: Rc<Api>,
    resource_version: String,
    /// The server is asked to end each connection after this long. One that outlives that has
    /// gone silent, which nothing else would reveal.
    window: Duration,
    connection: Option<OpenWatch>,
}

impl Watch<'_> {
    fn call(&self) -> Call {
        let seconds = self.window.as_secs().max(1).to_string();
        let parameters = [
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("resourceVersion", &self.resource_version),
            ("timeoutSeconds", &seconds),
        ];
        let accept = if self.query.needs_body() { JSON } else { METADATA };
        Call { accept, ..Call::get(format!("watch {}", self.query), self.query.path(&self.api, &parameters)) }
    }

    async fn next(&mut self) -> Result<WatchEvent> {
        loop {
            let Some(connection) = &mut self.connection else {
                let body = self.cluster.stream(&self.call()).await?;
                self.connection = Some(OpenWatch::new(body));
                continue;
            };
            let Some(line) = connection.line(self.window + self.window / 4 + Duration::from_secs(1)).await else {
                sleep_until(connection.opened + RECONNECT_INTERVAL).await;
                self.connection = None;
                continue;
            };
            let Ok(Line { r#type, object: value }) = serde_json::from_slice(&line) else {
                return Err(self.call().error(ErrorKind::Server, "the answer is not what the API server sends"));
            };
            if r#type == "ERROR" {
                let code = value["code"].as_u64().and_then(|code| code.try_into().ok()).unwrap_or(500);
                return Err(self.call().refusal(code, value.to_string().as_bytes()));
            }
            let object = Object { api: self.api.clone(), value };
            object.resource_version().clone_into(&mut self.resource_version);
            match r#type.as_str() {
                "BOOKMARK" => {}
                "ADDED" | "MODIFIED" if self.query.matches(&object) => return Ok(WatchEvent::Put(object)),
                _ => return Ok(WatchEvent::Gone(object)),
            }
        }
    }
}

impl Cluster {
    /// The changes since `listing`, or `None` if it had nothing to watch. After an error the
    /// caller has to list again.
    ///
    /// A silent connection is noticed after about `windows` request timeouts.
    pub fn watch<'a>(
        &'a self,
        query: &'a Query,
        listing: Listing<'_>,
        windows: u32,
    ) -> Option<impl Stream<Item = Result<WatchEvent>> + use<'a>> {
        let resource_version = listing.resource_version().to_owned();
        let window = self.shared.request_timeout * windows;
        let watch = Watch { cluster: self, query, api: listing.api?, resource_version, window, connection: None };
        Some(stream::try_unfold(watch, async |mut watch| Ok(Some((watch.next().await?, watch)))))
    }
}
