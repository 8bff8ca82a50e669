//! What bookend knows of the process that it runs in.

use std::{io, path::Path};

pub fn is_plugin() -> bool {
    std::env::args_os()
        .next()
        .is_some_and(|path| Path::new(&path).file_stem().is_some_and(|name| name == "kubectl-bookend"))
}

/// Runs something that blocks on a person or a pipe, so that a signal is still heard.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
