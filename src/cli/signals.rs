//! SIGTERM and SIGINT, and SIGHUP for a command that asks for it. The first asks a mode to finish up, and the second aborts.
//!
//! As PID 1 a process gets no default action for either, so every wait has to heed them.

use std::{convert::Infallible, io};

use tokio::sync::watch;

#[derive(Default)]
pub struct Signals(watch::Sender<u8>);

impl Signals {
    /// Installs the handlers at once, and counts signals for as long as the future is polled.
    pub fn listen(&self) -> io::Result<impl Future<Output = Infallible>> {
        #[cfg(unix)]
        let (mut terminate, mut interrupt) = {
            use tokio::signal::unix::{SignalKind, signal};
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?)
        };
        #[cfg(windows)]
        let (mut terminate, mut interrupt) = (tokio::signal::windows::ctrl_close()?, tokio::signal::windows::ctrl_c()?);
        Ok(async move {
            loop {
                tokio::select! {
                    _ = terminate.recv() => {}
                    _ = interrupt.recv() => {}
                }
                self.0.send_modify(|count| *count = count.saturating_add(1));
            }
        })
    }

    /// Ends at the first signal, or when the terminal goes away. The handler is installed at once.
    pub fn first_or_hangup(&self) -> impl Future<Output = ()> {
        #[cfg(unix)]
        let hangup = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup());
        #[cfg(windows)]
        let hangup = tokio::signal::windows::ctrl_logoff();
        async move {
            let Ok(mut hangup) = hangup else { return self.first().await };
            tokio::select! {
                () = self.first() => {}
                _ = hangup.recv() => {}
            }
        }
    }

    pub fn has_come(&self) -> bool {
        *self.0.borrow() > 0
    }

    pub async fn first(&self) {
        self.nth(1).await;
    }

    pub async fn second(&self) {
        self.nth(2).await;
    }

    async fn nth(&self, n: u8) {
        let _ = self.0.subscribe().wait_for(|count| *count >= n).await;
    }
}
