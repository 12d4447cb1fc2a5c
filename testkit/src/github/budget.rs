//! What GitHub counts: reads that are not conditional, and writes.

use std::time::{Duration, Instant};

use axum::body::{Body, to_bytes};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use sha2::{Digest, Sha256};

use super::server::Incoming;
use super::state::{Request, State};
use super::{FakeGitHub, api};

const LIMITS: [(Duration, usize); 2] = [(Duration::from_mins(1), 80), (Duration::from_hours(1), 500)];

impl FakeGitHub {
    /// From now on, writes beyond 80 a minute or 500 an hour are refused.
    pub fn limit_writes(&self) {
        self.shared.state().writes = Some(Vec::new());
    }
}

impl Request {
    /// Whether it counts against the hourly limit on requests.
    pub fn counts(&self) -> bool {
        self.status != 304
    }

    pub fn is_write(&self) -> bool {
        self.method != "GET" && self.path.starts_with("/repos")
    }
}

pub(super) fn refuse_write(state: &mut State, request: &Incoming, path: &str) -> Option<Response> {
    let writes = state.writes.as_mut().filter(|_| request.method != Method::GET && path.starts_with("/repos"))?;
    if LIMITS.iter().any(|(time, most)| writes.iter().filter(|at| at.elapsed() < *time).count() >= *most) {
        let refusal = api::error(403, "You have exceeded a secondary rate limit");
        return Some(([("retry-after", "60")], refusal).into_response());
    }
    writes.push(Instant::now());
    None
}

/// The tag depends on the token and the body, and not on the links. Must be called on a blocking thread.
pub(super) fn unless_unchanged(request: &Incoming, response: Response) -> Response {
    if request.method != Method::GET || response.status() != StatusCode::OK {
        return response;
    }
    let (head, body) = response.into_parts();
    let body = tokio::runtime::Handle::current().block_on(to_bytes(body, usize::MAX)).expect("a whole body");
    let digest = Sha256::new().chain_update(request.header("authorization")).chain_update(&body).finalize();
    let etag = format!("W/\"{}\"", hex::encode(digest));
    if request.header("if-none-match") == etag {
        return (StatusCode::NOT_MODIFIED, [("etag", etag)]).into_response();
    }
    ([("etag", etag)], Response::from_parts(head, Body::from(body))).into_response()
}
