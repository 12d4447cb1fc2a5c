//! Retries, rate limits and paging, for every request that we send.
//!
//! A request that fails with a 502 may have taken effect. A read is simply sent again. Before a write such as a new
//! comment is, its caller looks for the effect.

use std::time::Duration;

use carina_core::retry::Backoff;
use futures::future::BoxFuture;
use http::{Method, StatusCode};
use jiff::Timestamp;
use secrecy::SecretString;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::response::PAGE_SIZE;
use super::transport::{RateLimit, Response};
use super::{App, Credentials, Transport};
use crate::forge::ForgeError;

const ATTEMPTS: usize = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(400);
/// A job that would have to wait longer fails, and frees its worker until it is tried again.
const LONGEST_WAIT: Duration = Duration::from_secs(120);
/// No limit lasts longer, whatever a header or our clock says.
const LONGEST_LIMIT: Duration = Duration::from_hours(1);
const MAX_PAGES: usize = 1000;

pub(super) struct Client<'a> {
    transport: &'a Transport,
    identity: Identity<'a>,
}

enum Identity<'a> {
    Nobody,
    App(&'a App),
    Holder(&'a Credentials),
}

/// What to do after a failure that may or may not have taken effect.
pub(super) enum Repeat<'a, T> {
    Harmless,
    /// Look for the effect first, and send again only if it is not there.
    Unless(&'a (dyn Fn() -> BoxFuture<'a, Result<Option<T>, ForgeError>> + Sync)),
}

enum Setback {
    /// GitHub did nothing, and says when to come back.
    RateLimited(Duration),
    TokenRefused,
    Uncertain,
}

impl<'a> Client<'a> {
    pub fn new(transport: &'a Transport, credentials: &'a Credentials) -> Self {
        Self { transport, identity: Identity::Holder(credentials) }
    }

    pub fn as_app(transport: &'a Transport, app: &'a App) -> Self {
        Self { transport, identity: Identity::App(app) }
    }

    pub fn anonymous(transport: &'a Transport) -> Self {
        Self { transport, identity: Identity::Nobody }
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, ForgeError> {
        self.exchange(&Method::GET, path, None, Repeat::Harmless, |response| decode(path, response)).await
    }

    /// Every page of a list.
    pub async fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>, ForgeError> {
        self.list_within(path, |page: Vec<T>| page).await
    }

    /// As [`Client::list`], for pages that wrap their items in an object.
    pub async fn list_within<Page: DeserializeOwned, T>(
        &self,
        path: &str,
        items_of: impl Fn(Page) -> Vec<T>,
    ) -> Result<Vec<T>, ForgeError> {
        let mut items = Vec::new();
        let (path, mut query) = match path.split_once('?') {
            Some((path, filter)) => (path, format!("{filter}&per_page={PAGE_SIZE}")),
            None => (path, format!("per_page={PAGE_SIZE}")),
        };
        for _ in 0..MAX_PAGES {
            let read = |response: &Response| Ok((items_of(decode(path, response)?), response.clone()));
            let (page, response) =
                self.exchange(&Method::GET, &format!("{path}?{query}"), None, Repeat::Harmless, read).await?;
            items.extend(page);
            let unreadable = |_| ForgeError::Unavailable(format!("{path} with a link that we understand"));
            match response.next_query().await.map_err(unreadable)? {
                Some(next) => query = next,
                None => return Ok(items),
            }
        }
        Err(ForgeError::Rejected(format!("GET {path}: the list has more than {MAX_PAGES} pages")))
    }

    pub async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &impl Serialize,
        repeat: Repeat<'_, T>,
    ) -> Result<T, ForgeError> {
        let body = serde_json::to_string(body).map_err(|error| ForgeError::Rejected(format!("{path}: {error}")))?;
        self.exchange(&method, path, Some(&body), repeat, |response| decode(path, response)).await
    }

    pub async fn post_nothing<T: DeserializeOwned>(&self, path: &str, repeat: Repeat<'_, T>) -> Result<T, ForgeError> {
        self.exchange(&Method::POST, path, None, repeat, |response| decode(path, response)).await
    }

    pub async fn delete(&self, path: &str) -> Result<(), ForgeError> {
        match self.exchange(&Method::DELETE, path, None, Repeat::Harmless, |_| Ok(())).await {
            Err(ForgeError::NotFound(_)) => Ok(()),
            other => other,
        }
    }

    async fn exchange<T>(
        &self,
        method: &Method,
        path: &str,
        body: Option<&str>,
        repeat: Repeat<'_, T>,
        read: impl Fn(&Response) -> Result<T, ForgeError>,
    ) -> Result<T, ForgeError> {
        let mut problem = format!("{method} {path}: its rate limit is used up");
        let mut backoff = Backoff::new(FIRST_PAUSE, LONGEST_WAIT, ATTEMPTS);
        for attempt in 0..ATTEMPTS {
            match self.rate_limit().wait() {
                Some(wait) if wait > LONGEST_WAIT => break,
                Some(wait) => tokio::time::sleep(wait).await,
                None => {}
            }
            let token = self.token().await?;
            if method != Method::GET {
                self.rate_limit().note_write();
            }
            let (setback, cause) = match self.transport.send(method, path, token.as_ref(), body).await {
                Err(error) => (Setback::Uncertain, format!("{error:#}")),
                Ok(response) if response.status.is_success() => return read(&response),
                Ok(response) => match setback(&response) {
                    Some(setback) => (setback, explain(&response)),
                    None => return Err(refusal(response.status, format!("{method} {path}: {}", explain(&response)))),
                },
            };
            problem = format!("{method} {path}: {cause}");
            if !matches!(self.identity, Identity::Nobody) {
                tracing::warn!(attempt, "{problem}");
            }
            match setback {
                Setback::RateLimited(wait) => self.rate_limit().impose(wait),
                Setback::TokenRefused if self.renew_token().await => {}
                Setback::TokenRefused => return Err(ForgeError::Rejected(problem)),
                Setback::Uncertain => {
                    backoff.wait().await;
                    if let Repeat::Unless(find) = repeat
                        && let Some(done) = find().await?
                    {
                        return Ok(done);
                    }
                }
            }
        }
        Err(ForgeError::Unavailable(problem))
    }

    async fn token(&self) -> Result<Option<SecretString>, ForgeError> {
        match self.identity {
            Identity::Nobody => Ok(None),
            Identity::App(app) => app.jwt().map(Some),
            Identity::Holder(credentials) => self.holder_token(credentials).await.map(Some),
        }
    }

    /// GitHub counts each installation apart.
    fn rate_limit(&self) -> RateLimit<'_> {
        let installation = match self.identity {
            Identity::Holder(Credentials::Installation(_, installation)) => Some(*installation),
            _ => None,
        };
        self.transport.rate_limit(installation)
    }

    /// Boxed, because minting a token is a request in its turn.
    fn holder_token(&self, credentials: &'a Credentials) -> BoxFuture<'a, Result<SecretString, ForgeError>> {
        Box::pin(credentials.token(self.transport))
    }

    async fn renew_token(&self) -> bool {
        match self.identity {
            Identity::Nobody | Identity::App(_) => false,
            Identity::Holder(credentials) => credentials.forget_token().await,
        }
    }
}

/// `None` for an answer that trying again would not change.
fn setback(response: &Response) -> Option<Setback> {
    let seconds = |name| response.header(name)?.parse::<u64>().ok();
    match response.status {
        StatusCode::UNAUTHORIZED => Some(Setback::TokenRefused),
        StatusCode::FORBIDDEN | StatusCode::TOO_MANY_REQUESTS => {
            let until_reset = || {
                let reset = seconds("x-ratelimit-reset").filter(|_| seconds("x-ratelimit-remaining") == Some(0))?;
                Some(reset.saturating_sub(Timestamp::now().as_second().unsigned_abs()).max(1))
            };
            let unstated =
                || (response.status != StatusCode::FORBIDDEN || response.body.contains("rate limit")).then_some(60);
            let wait = seconds("retry-after").or_else(until_reset).or_else(unstated)?;
            Some(Setback::RateLimited(Duration::from_secs(wait).min(LONGEST_LIMIT)))
        }
        status if status.is_server_error() => Some(Setback::Uncertain),
        _ => None,
    }
}

fn refusal(status: StatusCode, problem: String) -> ForgeError {
    match status {
        StatusCode::FORBIDDEN => ForgeError::Forbidden(problem),
        StatusCode::NOT_FOUND | StatusCode::GONE => ForgeError::NotFound(problem),
        _ => ForgeError::Rejected(problem),
    }
}

fn explain(response: &Response) -> String {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Problem {
        message: String,
        errors: Vec<serde_json::Value>,
    }
    let problem: Problem = serde_json::from_str(&response.body).unwrap_or_default();
    let details = problem.errors.iter().map(|error| format!("; {}", error.get("message").unwrap_or(error)));
    format!("{} {}{}", response.status.as_u16(), problem.message, details.collect::<String>())
}

fn decode<T: DeserializeOwned>(path: &str, response: &Response) -> Result<T, ForgeError> {
    serde_json::from_str(&response.body)
        .map_err(|error| ForgeError::Unavailable(format!("{path} in a way that we understand: {error}")))
}
