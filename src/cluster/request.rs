//! One request, with its retries and deadlines.

use std::time::Duration;

use http::{HeaderMap, Method, Request, Response, header};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Bytes;
use kube::client::Body;
use serde_json::Value;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::{Backoff, Cluster, Error, ErrorKind, Result, error::chain, redact, throttle::RequestSlot};
use crate::report::truncate;

pub const JSON: &str = "application/json";
/// A server that cannot give metadata alone gives the whole object.
pub const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
pub const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// Every write is guarded or idempotent, so any call may be sent again.
pub struct Call {
    /// Completes "could not ...".
    pub operation: String,
    pub method: Method,
    pub path: String,
    pub accept: &'static str,
    pub content_type: &'static str,
    pub body: Vec<u8>,
    /// Text that must not be printed if the answer quotes it.
    pub secrets: Vec<String>,
    /// Whether a 404 after a lost answer means that the first attempt removed the object.
    pub removes: bool,
}

impl Call {
    pub fn get(operation: String, path: String) -> Self {
        Self {
            operation,
            method: Method::GET,
            path,
            accept: JSON,
            content_type: JSON,
            body: Vec::new(),
            secrets: Vec::new(),
            removes: false,
        }
    }

    pub fn send(method: Method, operation: String, path: String, body: &impl serde::Serialize) -> Self {
        Self { method, body: serde_json::to_vec(body).unwrap_or_default(), ..Self::get(operation, path) }
    }

    /// Every request takes its path from here, which is what keeps a dry run from storing anything.
    fn path_to_send(&self, is_dry_run: bool) -> Result<String> {
        if !is_dry_run || self.method == Method::GET {
            return Ok(self.path.clone());
        }
        // The API server ignores the query of a DELETE that has a body, and would delete the object.
        if self.method == Method::DELETE {
            return Err(self.error(ErrorKind::Invalid, "this is a dry run"));
        }
        let separator = if self.path.contains('?') { '&' } else { '?' };
        Ok(format!("{}{separator}dryRun=All", self.path))
    }

    pub fn error(&self, kind: ErrorKind, message: impl AsRef<str>) -> Error {
        let message = redact::hide(message.as_ref(), &self.secrets);
        Error::new(kind, &self.operation, truncate(message.trim(), 2000))
    }

    pub fn refusal(&self, code: u16, body: &[u8]) -> Error {
        let status: Value = serde_json::from_slice(body).unwrap_or_default();
        let fallback = || format!("HTTP {code} {}", truncate(&String::from_utf8_lossy(body), 200));
        let kind = match ErrorKind::of(code, &status) {
            // Only a path of `/api/v1/namespaces/NAME` is about the namespace itself.
            ErrorKind::NotFound if status["details"]["kind"] == "namespaces" && self.path.split('/').count() > 5 => {
                ErrorKind::NoNamespace
            }
            kind => kind,
        };
        self.error(kind, status["message"].as_str().map_or_else(fallback, str::to_owned))
    }

    /// The parser's own message is left out, as it may quote the body.
    pub fn parse<T: serde::de::DeserializeOwned>(&self, body: &[u8]) -> Result<T> {
        serde_json::from_slice(body)
            .map_err(|_| self.error(ErrorKind::Server, "the answer is not what the API server sends"))
    }
}

/// A failed attempt, and how long the server asked to be left alone.
type AttemptError = (Error, Option<Duration>);

impl Cluster {
    pub(super) async fn call(&self, call: Call) -> Result<Value> {
        let body = self.fetch(&call).await?;
        call.parse(&body)
    }

    pub(super) async fn fetch(&self, call: &Call) -> Result<Bytes> {
        let _in_flight = if call.method == Method::GET { None } else { Some(self.writes.read().await) };
        let read = async |body: Body| body.collect_bytes().await;
        self.exchange(call, read, || call.removes.then(Bytes::new)).await
    }

    /// For a write whose answer is not needed. A dry run does not send it.
    pub(super) async fn send(&self, call: &Call) -> Result<()> {
        if !self.is_dry_run {
            self.fetch(call).await?;
        }
        Ok(())
    }

    /// For a read. `None` where the answer is longer than `most` bytes, and so was left unread.
    pub(super) async fn fetch_at_most(&self, call: &Call, most: usize) -> Result<Option<Bytes>> {
        let read = async |body: Body| match Limited::new(body, most).collect().await {
            Ok(collected) => Ok(Some(collected.to_bytes())),
            Err(error) if error.is::<LengthLimitError>() => Ok(None),
            Err(error) => Err(kube::Error::Service(error)),
        };
        self.exchange(call, read, || None).await
    }

    /// Runs `work`, and then waits for the answers to whatever is being written beside it. A watch
    /// can show a write before its answer comes, and a write dropped then would go unreported.
    pub async fn settling<T>(&self, work: impl Future<Output = T>) -> T {
        let outcome = work.await;
        let _ = timeout_at(self.deadline, self.writes.write()).await;
        outcome
    }

    /// Returns as soon as the headers are in, for a watch.
    pub(super) async fn stream(&self, call: &Call) -> Result<Body> {
        self.exchange(call, async |body| Ok(body), || None).await
    }

    pub(super) async fn exchange<T>(
        &self,
        call: &Call,
        read: impl AsyncFn(Body) -> kube::Result<T>,
        when_removed: impl Fn() -> Option<T>,
    ) -> Result<T> {
        let give_up = self.deadline.min(Instant::now() + self.retry_budget);
        let mut backoff = Backoff::up_to(Duration::from_secs(1));
        let mut last = None;
        let mut attempts = 0_u32;
        let mut may_have_landed = false;
        while !self.is_out_of_time() {
            // A webhook may take 30 s to fail, and only its failure names it.
            let limit = self.shared.request_timeout * 3_u32.pow(attempts.min(1));
            let Ok(attempt) = timeout_at(self.deadline, self.attempt(call, limit, &read)).await else { break };
            let (error, retry_after) = match attempt {
                Ok(answer) => return Ok(answer),
                Err(failed) => failed,
            };
            tracing::debug!(method = %call.method, path = call.path, kind = ?error.kind, "request failed");
            if error.kind == ErrorKind::NotFound && may_have_landed {
                return when_removed().ok_or(error);
            }
            may_have_landed |= matches!(error.kind, ErrorKind::Unreachable | ErrorKind::Server);
            let resume = Instant::now() + backoff.next().max(retry_after.unwrap_or_default());
            if !error.kind.is_outage() || resume > give_up {
                return Err(error);
            }
            attempts += 1;
            if attempts == 5 {
                self.reporter().warn(format!("trouble with the API server, still trying: {}", error.message));
            }
            last = Some(error);
            sleep_until(resume).await;
        }
        Err(last.unwrap_or_else(|| call.error(ErrorKind::OutOfTime, "time ran out")))
    }

    async fn attempt<T>(
        &self,
        call: &Call,
        limit: Duration,
        read: &impl AsyncFn(Body) -> kube::Result<T>,
    ) -> std::result::Result<T, AttemptError> {
        let lost = |error: kube::Error| {
            let kind =
                if matches!(error, kube::Error::Auth(_)) { ErrorKind::Unauthorized } else { ErrorKind::Unreachable };
            // kube's wrapper adds only its own name to the message.
            let message = if let kube::Error::Service(inner) = &error { chain(&**inner) } else { chain(&error) };
            (call.error(kind, message).caused_by(error), None)
        };
        let path = call.path_to_send(self.is_dry_run).map_err(|error| (error, None))?;
        let request = Request::builder()
            .method(&call.method)
            .uri(&path)
            .header(header::ACCEPT, call.accept)
            .header(header::CONTENT_TYPE, call.content_type)
            .body(Body::from(call.body.clone()))
            .map_err(|error| (call.error(ErrorKind::Invalid, error.to_string()).caused_by(error), None))?;
        let slot = self.admit(call).await.map_err(|error| (error, None))?;
        let round_trip = async {
            let (head, body) = Response::into_parts(self.client.send(request).await.map_err(lost)?);
            tracing::trace!(method = %call.method, path, status = head.status.as_u16());
            self.learn_from(&head.headers, call);
            if head.status.is_success() {
                slot.was_served();
                return read(body).await.map_err(lost);
            }
            let error = call.refusal(head.status.as_u16(), &body.collect_bytes().await.map_err(lost)?);
            if error.kind == ErrorKind::Busy {
                slot.was_refused();
            }
            let seconds = head.headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
            Err((error, seconds.map(|seconds: u64| Duration::from_secs(seconds.min(60)))))
        };
        let silence = |_| (call.error(ErrorKind::Unreachable, format!("no answer in {limit:.0?}")), None);
        tokio::time::timeout(limit, round_trip).await.map_err(silence)?
    }

    /// Waits for the call's turn. The fence has the last word, since a turn can be long in coming.
    async fn admit(&self, call: &Call) -> Result<RequestSlot<'_>> {
        // A POST only asks for permissions, a token or a dry run, or leaves an Event.
        let is_fenced = !self.is_dry_run && matches!(call.method, Method::PATCH | Method::DELETE);
        loop {
            if is_fenced && !self.fence.pass().await {
                return Err(call.error(ErrorKind::Overtaken, "another run has taken over"));
            }
            let slot = self.shared.throttle.slot().await;
            if !is_fenced || self.fence.verdict() == Some(true) {
                return Ok(slot);
            }
        }
    }

    fn learn_from(&self, headers: &HeaderMap, call: &Call) {
        if let Some(date) = headers.get(header::DATE).and_then(|date| date.to_str().ok()) {
            self.shared.clock.observe(date);
        }
        // On a read, a warning only says that the kind is deprecated.
        for warning in headers.get_all(header::WARNING).iter().filter(|_| call.method != Method::GET) {
            let warning = String::from_utf8_lossy(warning.as_bytes());
            let quoted = warning.splitn(3, ' ').last().unwrap_or_default();
            let text = serde_json::from_str(quoted).unwrap_or_else(|_| quoted.to_owned());
            self.reporter().warn(format!("the cluster warns: {}", redact::hide(&text, &call.secrets)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn in_a_dry_run_every_request_but_a_read_is_marked_or_refused() {
        for (method, path, expected) in [
            (Method::GET, "/a?limit=1", Some("/a?limit=1")),
            (Method::POST, "/a", Some("/a?dryRun=All")),
            (Method::PUT, "/a", Some("/a?dryRun=All")),
            (Method::PATCH, "/a?force=true", Some("/a?force=true&dryRun=All")),
            (Method::DELETE, "/a", None),
        ] {
            let call = Call::send(method.clone(), "try".into(), path.into(), &());
            assert_eq!(call.path_to_send(true).ok().as_deref(), expected, "{method}");
            assert_eq!(call.path_to_send(false).unwrap(), path, "{method}");
        }
    }
}
