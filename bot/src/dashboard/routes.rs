//! The dashboard's routes, and what every answer has in common.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::Router;
use axum::extract::{Query, Request, State};
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state, map_response};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use serde::Deserialize;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use super::pages::{attention, pull, repository, search, stack};
use super::parts::STYLE;
use super::sign_in::{Onward, Refused};
use super::visit::{Message, Page, Visit};
use super::{Dashboard, Entrance};
use crate::dashboard_url::PublicUrl;

const PAGES_AT_ONCE: usize = 8;
/// Each keeps one of the connections that webhooks use too.
const MOST_WAITING: usize = 64;
/// API Gateway and most load balancers give up after 30 seconds or more.
const LONGEST_PAGE: Duration = Duration::from_secs(25);

const ICON: &str = include_str!("../../../templates/dashboard/icon.svg");
/// A stack's page has a frame of its own progress.
const POLICY: &str = "default-src 'none'; style-src 'self'; img-src 'self'; frame-src 'self'; frame-ancestors 'self'; \
                      form-action 'self'; base-uri 'none'";

static ALWAYS: LazyLock<HeaderMap> = LazyLock::new(|| {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
        (HeaderName::from_static("x-robots-tag"), "noindex"),
    ];
    headers.into_iter().map(|(name, value)| (name, HeaderValue::from_static(value))).collect()
});

struct Turns {
    runtime: Handle,
    waiting: Arc<Semaphore>,
    running: Semaphore,
}

pub(super) fn router(dashboard: Arc<Dashboard>) -> Router {
    let (waiting, running) = (Arc::new(Semaphore::new(MOST_WAITING)), Semaphore::new(PAGES_AT_ONCE));
    let turns = Arc::new(Turns { runtime: Handle::current(), waiting, running });
    Router::new()
        .route("/", get(attention::page))
        .route("/search", get(search::page))
        .route("/r/{owner}/{name}", get(repository::page))
        .route("/r/{owner}/{name}/stack", get(stack::page))
        .route("/r/{owner}/{name}/progress", get(stack::progress))
        .route("/r/{owner}/{name}/resource", get(stack::resource))
        .route("/r/{owner}/{name}/pull/{number}", get(pull::page))
        .route("/sign-in", get(sign_in))
        .route(PublicUrl::CALLBACK_PATH, get(callback))
        .route("/sign-out", post(sign_out))
        .fallback(no_such_page)
        .layer(from_fn_with_state(turns, in_turn))
        .route("/assets/style.css", get(async || asset("text/css; charset=utf-8", STYLE)))
        .route("/assets/icon.svg", get(async || asset("image/svg+xml", ICON)))
        .layer(map_response(with_headers))
        .with_state(dashboard)
}

/// The thread that takes requests also takes the webhooks, so it makes no page, and only so many may wait.
async fn in_turn(State(turns): State<Arc<Turns>>, request: Request, next: Next) -> Response {
    let here = request.uri().path_and_query().map_or("/", |here| here.as_str());
    let busy =
        Message::new(StatusCode::SERVICE_UNAVAILABLE, "That took too long", "The dashboard is busy, or AWS is slow.");
    let busy =
        busy.with_button("Try again", if here.starts_with("/r/") || here.starts_with("/search") { here } else { "/" });
    let Ok(place) = Arc::clone(&turns.waiting).try_acquire_owned() else { return busy.into_response() };
    let making = turns.runtime.clone().spawn(tokio::time::timeout(LONGEST_PAGE, async move {
        let _held = (place, turns.running.acquire().await);
        next.run(request).await
    }));
    match making.await {
        Ok(Ok(response)) => response,
        Ok(Err(_)) => busy.into_response(),
        Err(_) => {
            let text = "The service's log has the cause. Nothing was changed.";
            Message::new(StatusCode::INTERNAL_SERVER_ERROR, "This page could not be made", text).into_response()
        }
    }
}

async fn with_headers(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.extend(ALWAYS.clone());
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response
}

/// A page names the style sheet with its digest, so a browser may keep it.
fn asset(content_type: &'static str, body: &'static str) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, content_type), (header::CACHE_CONTROL, "max-age=86400")], body)
}

async fn no_such_page(visit: Visit) -> Page {
    Err(visit.not_found("No such page", "Check the address, or start from the first page."))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SignInQuery {
    return_to: String,
    state: String,
    code: String,
}

async fn sign_in(State(dashboard): State<Arc<Dashboard>>, Query(query): Query<SignInQuery>) -> Response {
    match &dashboard.entrance {
        Entrance::GitHub(sign_in) => send_on(sign_in.begin(&query.return_to)),
        Entrance::Open(_) => Redirect::to("/").into_response(),
    }
}

async fn callback(
    State(dashboard): State<Arc<Dashboard>>,
    Query(query): Query<SignInQuery>,
    headers: HeaderMap,
) -> Response {
    let Entrance::GitHub(sign_in) = &dashboard.entrance else { return Redirect::to("/").into_response() };
    let refused = |status, text| Message::new(status, "You are not signed in", text).to_sign_in("/").into_response();
    if query.code.is_empty() {
        return refused(StatusCode::BAD_REQUEST, "Signing in was cancelled on GitHub, or GitHub refused it.");
    }
    match sign_in.finish(&headers, &query.state, query.code).await {
        Ok(onward) => send_on(onward),
        Err(Refused::NotBegunHere) => refused(
            StatusCode::BAD_REQUEST,
            "This sign-in was begun in another browser or at another address, or over ten minutes ago. It needs cookies.",
        ),
        Err(Refused::ByGitHub(error)) => {
            tracing::warn!("someone could not sign in to the dashboard: {error:#}");
            refused(
                StatusCode::BAD_GATEWAY,
                "GitHub did not complete it. If that happens again, the service's log says why.",
            )
        }
    }
}

async fn sign_out(State(dashboard): State<Arc<Dashboard>>, headers: HeaderMap) -> Response {
    match &dashboard.entrance {
        Entrance::GitHub(sign_in) => send_on(sign_in.sign_out(&headers).await),
        Entrance::Open(_) => Redirect::to("/").into_response(),
    }
}

fn send_on(Onward { to, cookies }: Onward) -> Response {
    (AppendHeaders(cookies.into_iter().map(|cookie| (header::SET_COOKIE, cookie))), Redirect::to(&to)).into_response()
}
