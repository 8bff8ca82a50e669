//! Kubernetes Events.

use std::time::Duration;

use http::Method;
use serde_json::json;

use super::{Cluster, ErrorKind, Object, request::Call};
use crate::{
    plan::known,
    report::{escape, truncate},
};

const EVENT_TIMEOUT: Duration = Duration::from_secs(3);
const EVENT_BYTES: usize = 4096;

#[derive(Clone, Copy)]
pub enum Notice {
    Normal,
    Warning,
}

impl Cluster {
    /// Leaves a Kubernetes Event on `object`. Nothing depends on one, so a failure is a warning.
    pub async fn announce(&self, object: &Object, notice: Notice, reason: &str, message: &str) {
        let cluster = self.within(EVENT_TIMEOUT);
        let namespace = object.namespace().unwrap_or("default");
        let message = message.lines().map(escape).collect::<Vec<_>>().join("\n");
        let now = self.now().strftime("%FT%TZ").to_string();
        let event = json!({
            "metadata": {"generateName": "bookend."},
            "involvedObject": {
                "apiVersion": object.api.api_version, "kind": object.api.kind,
                "namespace": object.namespace(), "name": object.name(), "uid": object.metadata()["uid"],
            },
            "type": match notice { Notice::Normal => "Normal", Notice::Warning => "Warning" },
            "reason": reason,
            "message": truncate(&message, EVENT_BYTES),
            "source": {"component": "bookend"},
            "firstTimestamp": now, "lastTimestamp": now, "count": 1,
        });
        let post = async {
            let path = cluster.builtin(known::EVENTS).await?.path(Some(namespace), None);
            cluster.send(&Call::send(Method::POST, format!("record an Event in {namespace}"), path, &event)).await
        };
        // A namespace that is going takes no Events, and would not keep them.
        if let Some(error) =
            post.await.err().filter(|error| !matches!(error.kind, ErrorKind::Terminating | ErrorKind::NoNamespace))
        {
            self.reporter().warn(error.to_string());
        }
    }
}
