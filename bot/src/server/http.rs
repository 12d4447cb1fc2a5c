//! Connections. Axum's own server would wait for ever on a client that never finishes its headers.

use std::io;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};
use tokio_util::sync::CancellationToken;

const MAX_CONNECTIONS: usize = 512;
/// It also ends an idle connection, so it outlasts the 60 seconds for which load balancers keep theirs.
const TIME_FOR_HEADERS: Duration = Duration::from_secs(65);
const LARGEST_HEADERS: usize = 64 * 1024;
const TIME_TO_FINISH: Duration = Duration::from_secs(2);

/// As [`serve`], on a thread of its own: planning keeps the other threads busy for longer than a webhook may wait.
pub(super) fn serve_apart(
    listener: TcpListener,
    router: Router,
    closing: CancellationToken,
) -> io::Result<JoinHandle<io::Result<()>>> {
    let listener = listener.into_std()?;
    Ok(tokio::task::spawn_blocking(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async {
            serve(TcpListener::from_std(listener)?, router, closing).await;
            Ok(())
        })
    }))
}

/// Once `closing` is cancelled, requests that have begun are still answered.
pub async fn serve(listener: TcpListener, router: Router, closing: CancellationToken) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
                    () = closing.cancelled() => break,
                    Some(_) = connections.join_next() => {}
                    accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                        Ok((stream, _)) => {
        connections.spawn(converse(stream, router.clone(), closing.clone()));
        }
                        Err(error) => {
                            tracing::warn!("cannot accept a connection: {error}");
                            tokio::time::sleep(Duration::from_millis(200)).await;
                        }
                    },
                }
    }
    drop(listener);
    let _ = tokio::time::timeout(TIME_TO_FINISH, async { while connections.join_next().await.is_some() {} }).await;
}

/// A connection that breaks is the client's concern.
async fn converse(stream: TcpStream, router: Router, closing: CancellationToken) {
    let _ = stream.set_nodelay(true);
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(TIME_FOR_HEADERS)
        .max_buf_size(LARGEST_HEADERS)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
    let mut connection = std::pin::pin!(connection);
    if closing.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}
