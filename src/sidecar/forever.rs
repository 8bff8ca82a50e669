//! Loops that end only by being dropped.

use std::convert::Infallible;

use futures::{StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};

pub type Forever<'a> = LocalBoxFuture<'a, Infallible>;

/// Polls all of `loops`, none of which ends.
pub async fn together<'a>(loops: impl IntoIterator<Item = Forever<'a>>) -> Infallible {
    match loops.into_iter().collect::<FuturesUnordered<_>>().next().await {
        Some(never) => never,
        None => std::future::pending().await,
    }
}

pub async fn then_idle(work: impl Future<Output = ()>) -> Infallible {
    work.await;
    std::future::pending().await
}
