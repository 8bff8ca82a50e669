//! Keeps work that blocks off the one thread that runs everything else.

use std::io;

/// Runs something that blocks on a person or a pipe, so that a signal is still heard.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
