//! SIGINT and SIGTERM.

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::{Exit, terminal};

/// A token that the first signal cancels. The second ends the process, which the journal makes safe.
pub fn on_interrupt() -> std::io::Result<CancellationToken> {
    on_interrupt_with(|| terminal::say("Stopping: saving and unlocking. A second signal ends the process at once."))
}

/// As [`on_interrupt`], for a command that has its own way of saying so.
pub fn on_interrupt_with(announce: fn()) -> std::io::Result<CancellationToken> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let token = CancellationToken::new();
    let cancel = token.clone();
    tokio::spawn(async move {
        let mut next = async || {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
        };
        next().await;
        announce();
        cancel.cancel();
        next().await;
        std::process::exit(Exit::Interrupted as i32);
    });
    Ok(token)
}
