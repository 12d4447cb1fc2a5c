//! One attempt at one request. Octocrab carries it over our [`Network`]; deciding to try again is the client's job.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use http::{HeaderValue, Method, StatusCode, header};
use http_body_util::BodyExt;
use octocrab::{AuthState, OctoBody, Octocrab, OctocrabBuilder};
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tower_http::follow_redirect::FollowRedirectLayer;

pub(super) use super::response::Response;
use super::unchanged::{EarlierAnswers, Question};
use crate::forge::InstallationId;
use crate::network::Network;

/// Later versions drop `merge_commit_sha`.
const API_VERSION: &str = "2022-11-28";
const DEADLINE: Duration = Duration::from_secs(30);
/// GitHub allows 100, which several nodes share.
const REQUESTS_AT_ONCE: usize = 20;

pub struct Transport {
    octocrab: Octocrab,
    api_url: String,
    in_flight: Semaphore,
    earlier: EarlierAnswers,
    limited_until: Mutex<HashMap<Option<InstallationId>, Instant>>,
    /// When each write of the last hour was sent, oldest first.
    writes: Mutex<HashMap<InstallationId, VecDeque<Instant>>>,
}

/// What this process has written for one installation. GitHub limits both numbers.
#[derive(Clone, Copy, Debug, Default)]
pub struct RecentWrites {
    pub in_a_minute: usize,
    pub in_an_hour: usize,
}

/// Once one request has met a rate limit, all that share it wait: GitHub bans those who go on.
pub(super) struct RateLimit<'a> {
    transport: &'a Transport,
    installation: Option<InstallationId>,
}

impl RateLimit<'_> {
    pub fn wait(&self) -> Option<Duration> {
        let limits = self.transport.limited_until.lock();
        limits.get(&self.installation)?.checked_duration_since(Instant::now())
    }

    pub fn impose(&self, wait: Duration) {
        let mut limits = self.transport.limited_until.lock();
        let until = limits.entry(self.installation).or_insert_with(Instant::now);
        *until = (Instant::now() + wait).max(*until);
    }

    pub fn note_write(&self) {
        let Some(installation) = self.installation else { return };
        let mut all = self.transport.writes.lock();
        let times = all.entry(installation).or_default();
        times.drain(..times.partition_point(|at| at.elapsed() > Duration::from_hours(1)));
        times.push_back(Instant::now());
    }

    pub fn recent_writes(&self) -> RecentWrites {
        let all = self.transport.writes.lock();
        let Some(times) = self.installation.and_then(|id| all.get(&id)) else { return RecentWrites::default() };
        let within = |time| times.len() - times.partition_point(|at| at.elapsed() > time);
        RecentWrites { in_a_minute: within(Duration::from_mins(1)), in_an_hour: within(Duration::from_hours(1)) }
    }
}

/// It takes whole URLs, follows a read's redirects, and drops the token at another host. It repeats nothing, since
/// octocrab's own retries would post a comment again after a lost response.
fn octocrab(network: Network) -> Octocrab {
    let send = tower::service_fn(move |request: http::Request<OctoBody>| {
        let network = network.clone();
        Box::pin(async move {
            let (head, body) = request.into_parts();
            let body = String::from_utf8(body.collect().await?.to_bytes().into())?;
            network.send(http::Request::from_parts(head, body), DEADLINE).await
        })
    });
    let builder = OctocrabBuilder::new_empty().with_service(send).with_layer(&FollowRedirectLayer::new());
    let Ok(octocrab) = builder.with_auth(AuthState::None).build();
    octocrab
}

impl Transport {
    /// `api_url` may carry a path, as Enterprise Server's `/api/v3` does.
    pub fn new(api_url: &str) -> anyhow::Result<Self> {
        let uri = api_url.parse::<http::Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
        uri.with_context(|| format!("GitHub's API URL must start with https://, and {api_url:?} does not"))?;
        Ok(Self {
            octocrab: octocrab(Network::from_environment()),
            api_url: api_url.trim_end_matches('/').to_owned(),
            in_flight: Semaphore::new(REQUESTS_AT_ONCE),
            earlier: EarlierAnswers::default(),
            limited_until: Mutex::default(),
            writes: Mutex::default(),
        })
    }

    pub(super) fn rate_limit(&self, installation: Option<InstallationId>) -> RateLimit<'_> {
        RateLimit { transport: self, installation }
    }

    /// An error means that the request may or may not have taken effect.
    pub(super) async fn send(
        &self,
        method: &Method,
        path: &str,
        token: Option<&SecretString>,
        body: Option<&str>,
    ) -> anyhow::Result<Response> {
        if let (&Method::GET, Some(token)) = (method, token) {
            return self.read(path, token).await;
        }
        let response = self.send_once(method, path, token, body, None).await?;
        // A renamed repository's old name redirects, and octocrab does not follow that with a body. The token goes to
        // no other host.
        let moved_to = response.header("location").and_then(|url| url.strip_prefix(&self.api_url));
        match moved_to.filter(|path| response.status == StatusCode::TEMPORARY_REDIRECT && path.starts_with('/')) {
            Some(path) => self.send_once(method, path, token, body, None).await,
            None => Ok(response),
        }
    }

    async fn read(&self, path: &str, token: &SecretString) -> anyhow::Result<Response> {
        let question = Question::new(token, path);
        let earlier = self.earlier.get(question);
        let etag = earlier.as_ref().and_then(|answer| answer.header("etag"));
        let response = self.send_once(&Method::GET, path, Some(token), None, etag).await?;
        let answer = match (response.status, earlier) {
            (StatusCode::NOT_MODIFIED, Some(earlier)) => earlier,
            (StatusCode::OK, _) => Arc::new(response),
            _ => return Ok(response),
        };
        self.earlier.keep(question, &answer);
        Ok(Arc::unwrap_or_clone(answer))
    }

    async fn send_once(
        &self,
        method: &Method,
        path: &str,
        token: Option<&SecretString>,
        body: Option<&str>,
        unless_still: Option<&str>,
    ) -> anyhow::Result<Response> {
        let mut request = api_request(method, &format!("{}{path}", self.api_url));
        if let Some(token) = token {
            let mut authorization = HeaderValue::try_from(format!("Bearer {}", token.expose_secret()))
                .context("the token holds characters that no token has")?;
            authorization.set_sensitive(true);
            request = request.header(header::AUTHORIZATION, authorization);
        }
        if let Some(etag) = unless_still {
            request = request.header(header::IF_NONE_MATCH, etag);
        }
        if let Some(body) = body {
            request =
                request.header(header::CONTENT_TYPE, "application/json").header(header::CONTENT_LENGTH, body.len());
        } else if method == Method::POST {
            request = request.header(header::CONTENT_LENGTH, 0);
        }
        self.execute(request.body(body.unwrap_or_default().to_owned())?).await
    }

    /// Sends the request as it is, also to the web host.
    pub(super) async fn execute(&self, request: http::Request<String>) -> anyhow::Result<Response> {
        let _turn = self.in_flight.acquire().await?;
        let exchange = async {
            let response = self.octocrab.execute(request).await?;
            let (status, headers) = (response.status(), response.headers().clone());
            let body = self.octocrab.body_to_string(response).await?;
            Ok::<_, octocrab::Error>(Response { status, headers, body })
        };
        let answered = tokio::time::timeout(DEADLINE, exchange).await.context("no answer in 30 seconds")?;
        // Octocrab's own message is one word and a backtrace; the cause is at the end of the chain.
        answered.map_err(|error| anyhow::anyhow!("{}", anyhow::Error::from(error).root_cause()))
    }
}

pub(super) fn api_request(method: &Method, url: &str) -> http::request::Builder {
    let request = http::Request::builder().method(method).uri(url);
    request.header(header::ACCEPT, "application/vnd.github+json").header("x-github-api-version", API_VERSION)
}
