//! The service's four routes.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{get, post};

use super::{Node, webhook};

pub(super) fn router(node: Arc<Node>) -> Router {
    Router::new()
        .route("/webhook", post(webhook::receive))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics))
        .with_state(node)
}

/// Whether this node should be sent webhooks. GitHub and AWS being down is no reason not to store them.
async fn readiness(State(node): State<Arc<Node>>) -> (StatusCode, String) {
    if node.stopping.is_cancelled() {
        (StatusCode::SERVICE_UNAVAILABLE, "stopping\n".to_owned())
    } else if let Some(ailment) = node.health.ailment() {
        (StatusCode::SERVICE_UNAVAILABLE, format!("{ailment}\n"))
    } else {
        (StatusCode::OK, "ready\n".to_owned())
    }
}

async fn metrics(State(node): State<Arc<Node>>) -> Result<impl IntoResponse, StatusCode> {
    let text = node.metrics.text().map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}
