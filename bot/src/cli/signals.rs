//! SIGINT and SIGTERM.

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::Exit;

/// A token that the first signal cancels. The second ends the process, which the journal makes safe.
pub fn on_interrupt() -> std::io::Result<CancellationToken> {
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
        eprintln!("Stopping: saving and unlocking. A second signal ends the process at once.");
        cancel.cancel();
        next().await;
        std::process::exit(Exit::Interrupted as i32);
    });
    Ok(token)
}
