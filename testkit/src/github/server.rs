//! HTTP: takes a request through the faults to the API or to git.

use std::net::TcpListener;
use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use tokio::runtime::Runtime;

use super::faults::{Effect, next_effect};
use super::state::{Request, now};
use super::{Shared, Visibility, api, auth, budget, git, transcript, users};

pub(super) const API_PATH: &str = "/api/v3";

pub(super) struct Incoming {
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Incoming {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    pub fn query(&self, name: &str) -> Option<&str> {
        self.uri.query()?.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }
}

pub(super) fn spawn(listener: TcpListener, shared: Arc<Shared>) -> Runtime {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().expect("a runtime");
    listener.set_nonblocking(true).expect("a non-blocking socket");
    let router = Router::new().fallback(receive).layer(DefaultBodyLimit::disable()).with_state(shared);
    runtime.spawn(async move {
        let listener = tokio::net::TcpListener::from_std(listener).expect("a usable socket");
        axum::serve(listener, router).await
    });
    runtime
}

async fn receive(
    State(shared): State<Arc<Shared>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let request = Incoming { method, uri, headers, body };
    tokio::task::spawn_blocking(move || answer(&shared, &request)).await.expect("the fake to answer")
}

fn answer(shared: &Shared, request: &Incoming) -> Response {
    let response = answer_through_faults(shared, request);
    if let Some(path) = request.uri.path().strip_prefix(API_PATH) {
        shared.state().requests.push(Request {
            method: request.method.to_string(),
            path: path.to_owned(),
            status: response.status().as_u16(),
        });
    }
    response
}

fn answer_through_faults(shared: &Shared, request: &Incoming) -> Response {
    let effect = next_effect(&mut shared.state().faults, request.method.as_str(), request.uri.path());
    match effect {
        None | Some(Effect::None) => route(shared, request),
        Some(Effect::Status(status)) => api::error(status, "An injected failure"),
        Some(Effect::LoseResponse) => {
            route(shared, request);
            api::error(502, "Bad Gateway")
        }
        Some(Effect::PrimaryRateLimit) => {
            let reset = (now().as_second() + 1).to_string();
            let headers = [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", &reset)];
            (headers, api::error(403, "API rate limit exceeded")).into_response()
        }
        Some(Effect::SecondaryRateLimit) => {
            let refusal = api::error(403, "You have exceeded a secondary rate limit");
            ([("retry-after", "1")], refusal).into_response()
        }
        Some(Effect::Wait(waiter)) => {
            waiter.wait();
            route(shared, request)
        }
    }
}

fn route(shared: &Shared, request: &Incoming) -> Response {
    if let Some(path) = request.uri.path().strip_prefix(API_PATH) {
        if let Some(refusal) = budget::refuse_write(&mut shared.state(), request, path) {
            return refusal;
        }
        return budget::unless_unchanged(
            request,
            transcript::exchange(request, path, api::answer(shared, request, path)),
        );
    }
    if let Some(response) = users::web(&mut shared.state(), request) {
        return response;
    }
    let name = request.uri.path().trim_start_matches('/').split_once(".git/").map_or("", |(name, _)| name);
    let (visibility, authorization) = (shared.state().visibility(name), request.header("authorization"));
    let needs_token = visibility != Some(Visibility::Public) || !authorization.is_empty();
    if needs_token && auth::token_kind(&shared.state(), authorization).is_none() {
        return (StatusCode::UNAUTHORIZED, [("www-authenticate", "Basic realm=\"GitHub\"")]).into_response();
    }
    if visibility == Some(Visibility::Hidden) {
        return (StatusCode::NOT_FOUND, "Repository not found.").into_response();
    }
    let response = git::serve(shared.root.path(), request);
    let (fetches, bytes) = &mut shared.state().git_traffic;
    *fetches += usize::from(request.uri.path().ends_with("/info/refs"));
    *bytes += axum::body::HttpBody::size_hint(response.body()).lower();
    response
}
