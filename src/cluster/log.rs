//! Reads the end of a container's log.

use super::{Cluster, Object, Result, request::Call};

/// A single line of a log can be of any length.
const MAX_BYTES: &str = "65536";

impl Cluster {
    /// Returns the last `lines` lines that a container of `pod` has written.
    pub async fn log_tail(&self, pod: &Object, container: &str, lines: usize) -> Result<String> {
        let parameters = [("container", container), ("tailLines", &lines.to_string()), ("limitBytes", MAX_BYTES)];
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(parameters).finish();
        let call = Call::get(format!("read the log of {}", pod.reference()), format!("{}/log?{query}", pod.path()));
        Ok(String::from_utf8_lossy(&self.fetch(&call).await?).into_owned())
    }
}
