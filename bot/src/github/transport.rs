//! One attempt at one request. Octocrab carries it; deciding to try again is the client's job.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Context;
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use octocrab::Octocrab;
use octocrab::service::middleware::retry::RetryConfig;
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::forge::InstallationId;

/// Later versions drop `merge_commit_sha`.
const API_VERSION: &str = "2022-11-28";
const DEADLINE: Duration = Duration::from_secs(30);
/// GitHub allows 100, which several nodes share.
const REQUESTS_AT_ONCE: usize = 20;

pub struct Transport {
    octocrab: Octocrab,
    api_url: String,
    in_flight: Semaphore,
    limited_until: Mutex<HashMap<Option<InstallationId>, Instant>>,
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
}

pub(super) struct Response {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: String,
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

impl Transport {
    /// `api_url` may carry a path, as Enterprise Server's `/api/v3` does.
    pub fn new(api_url: &str) -> anyhow::Result<Self> {
        let uri = api_url.parse::<http::Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
        uri.with_context(|| format!("GitHub's API URL must start with https://, and {api_url:?} does not"))?;
        // Octocrab's own retries would post a comment again after a lost response.
        let octocrab = Octocrab::builder().add_retry_config(RetryConfig::None).build();
        Ok(Self {
            octocrab: octocrab.context("cannot set up HTTPS")?,
            api_url: api_url.trim_end_matches('/').to_owned(),
            in_flight: Semaphore::new(REQUESTS_AT_ONCE),
            limited_until: Mutex::default(),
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
        let response = self.send_once(method, path, token, body).await?;
        // A renamed repository's old name redirects, and octocrab does not follow that with a body. The token goes to
        // no other host.
        let moved_to = response.header("location").and_then(|url| url.strip_prefix(&self.api_url));
        match moved_to.filter(|path| response.status == StatusCode::TEMPORARY_REDIRECT && path.starts_with('/')) {
            Some(path) => self.send_once(method, path, token, body).await,
            None => Ok(response),
        }
    }

    async fn send_once(
        &self,
        method: &Method,
        path: &str,
        token: Option<&SecretString>,
        body: Option<&str>,
    ) -> anyhow::Result<Response> {
        let mut request = api_request(method, &format!("{}{path}", self.api_url));
        if let Some(token) = token {
            let mut authorization = HeaderValue::try_from(format!("Bearer {}", token.expose_secret()))
                .context("the token holds characters that no token has")?;
            authorization.set_sensitive(true);
            request = request.header(header::AUTHORIZATION, authorization);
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
