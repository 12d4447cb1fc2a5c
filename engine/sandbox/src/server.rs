//! The sandbox on a port.

use std::io;

use axum::Router;
use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use tokio::net::TcpListener;

use crate::Sandbox;

/// Room for the largest object that a stack can upload.
const MAX_BODY_BYTES: usize = 256 << 20;

impl Sandbox {
    /// Answers on `listener` until the future is dropped.
    pub async fn serve(&self, listener: TcpListener) -> io::Result<()> {
        axum::serve(listener, Router::new().fallback(answer).with_state(self.clone())).await
    }
}

async fn answer(State(sandbox): State<Sandbox>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let Ok(body) = to_bytes(body, MAX_BODY_BYTES).await else { return StatusCode::PAYLOAD_TOO_LARGE.into_response() };
    match sandbox.call(Request::from_parts(head, body.into())).await {
        Ok(response) => response.map(Body::from),
        // A body that fails makes the server drop the connection.
        Err(lost) => Response::new(Body::from_stream(futures::stream::iter([Err::<Bytes, _>(lost)]))),
    }
}
