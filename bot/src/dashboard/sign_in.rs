//! Signing in through the GitHub App.
//!
//! A session is an encrypted cookie that holds the person's own token, so any node can serve it and none stores it. What
//! the token may see is asked of GitHub again every two minutes.

use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderMap, header};
use cookie::{Cookie, CookieJar, Key, SameSite};
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use moka::future::Cache;
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256, Sha512};

use super::Viewer;
use crate::dashboard_url::PublicUrl;
use crate::forge::{ForgeError, Login, RepoName};
use crate::github::{Attempt, Host, OAuthApp, Users};
use crate::status::ServedRepo;

/// As long as GitHub's tokens last, so that none has to be refreshed.
const LONGEST_SESSION: Duration = Duration::from_hours(8);
/// As long as GitHub's codes last.
const LONGEST_ATTEMPT: Duration = Duration::from_mins(10);
const ACCESS_KEPT_FOR: Duration = Duration::from_mins(2);
const SESSIONS_KEPT: u64 = 2048;
const LONGEST_RETURN_PATH: usize = 2000;

/// A cookie of another form gets another name, and then everyone signs in again.
const SESSION: &str = "carina-session-1";
const ATTEMPT: &str = "carina-sign-in-1";

pub struct SignIn {
    users: Users,
    key: Key,
    url: PublicUrl,
    is_served: Box<dyn Fn(&RepoName) -> bool + Send + Sync>,
    /// By the token's digest. `None` if GitHub no longer takes the token.
    viewers: Cache<[u8; 32], Option<Arc<Viewer>>>,
}

#[derive(Serialize, Deserialize)]
struct Sealed<T> {
    /// A browser's own limit is only a request, which a copy of the cookie ignores.
    expires: Timestamp,
    content: T,
}

#[derive(Serialize, Deserialize)]
struct Session {
    login: Login,
    token: String,
}

#[derive(Serialize, Deserialize)]
struct Pending {
    attempt: Attempt,
    return_to: String,
}

/// Where to send the browser, and the `Set-Cookie` headers that go with that.
pub(super) struct Onward {
    pub to: String,
    pub cookies: Vec<String>,
}

pub(super) enum Refused {
    /// This browser did not begin it, or did so too long ago.
    NotBegunHere,
    ByGitHub(anyhow::Error),
}

impl SignIn {
    /// The cookies' key follows from `app` and `webhook_secret`, so all nodes have the same, and changing either secret
    /// signs everyone out.
    pub fn new(
        host: &Host,
        app: OAuthApp,
        url: PublicUrl,
        webhook_secret: &SecretString,
        is_served: impl Fn(&RepoName) -> bool + Send + Sync + 'static,
    ) -> anyhow::Result<Self> {
        let key = Hmac::<Sha512>::new_from_slice(app.client_secret.expose_secret().as_bytes())?
            .chain_update("carina-bot cookies\n")
            .chain_update(webhook_secret.expose_secret())
            .finalize();
        Ok(Self {
            users: Users::new(host, app, url.join(PublicUrl::CALLBACK_PATH))?,
            key: Key::from(&key.into_bytes()),
            url,
            is_served: Box::new(is_served),
            viewers: Cache::builder().max_capacity(SESSIONS_KEPT).time_to_live(ACCESS_KEPT_FOR).build(),
        })
    }

    /// `None` for someone who is not signed in. If GitHub cannot say what they may see, they see nothing.
    pub(super) async fn viewer(&self, headers: &HeaderMap) -> Result<Option<Arc<Viewer>>, Arc<ForgeError>> {
        let Some(Session { login, token }) = self.open(SESSION, headers) else { return Ok(None) };
        let ask = async {
            let given = match self.users.repositories(&token.as_str().into()).await {
                Err(ForgeError::Rejected(_)) => return Ok(None),
                given => given?,
            };
            let served = given.into_iter().filter(|repo| (self.is_served)(&repo.name)).map(|repo| ServedRepo {
                name: repo.name,
                id: Some(repo.id),
                default_branch: repo.default_branch,
                installation: Some(repo.installation),
            });
            Ok(Some(Arc::new(Viewer::new(Some(login), served.collect()))))
        };
        self.viewers.try_get_with(Sha256::digest(&token).into(), ask).await
    }

    pub(super) fn begin(&self, return_to: &str) -> Onward {
        let (to, attempt) = self.users.begin();
        let pending = Pending { attempt, return_to: own_path(return_to).to_owned() };
        Onward { to, cookies: vec![self.seal(ATTEMPT, pending, LONGEST_ATTEMPT)] }
    }

    pub(super) async fn finish(&self, headers: &HeaderMap, state: &str, code: String) -> Result<Onward, Refused> {
        let pending = self.open(ATTEMPT, headers).filter(|pending: &Pending| pending.attempt.has_state(state));
        let Pending { attempt, return_to } = pending.ok_or(Refused::NotBegunHere)?;
        let token = self.users.finish(attempt, code).await.map_err(Refused::ByGitHub)?;
        let login = self.users.login(&token.token).await.map_err(|error| Refused::ByGitHub(error.into()))?;
        tracing::info!(%login, "signed in to the dashboard");
        let session = Session { login, token: token.token.expose_secret().to_owned() };
        let lasts = token.lasts.map_or(LONGEST_SESSION, |lasts| lasts.min(LONGEST_SESSION));
        Ok(Onward { to: return_to, cookies: vec![self.seal(SESSION, session, lasts), self.removal(ATTEMPT)] })
    }

    /// The token is revoked too, so that a copy of the cookie is soon worth nothing on any node.
    pub(super) async fn sign_out(&self, headers: &HeaderMap) -> Onward {
        // Another site's form is sent without the cookie, and must not make the browser drop it.
        let Some(Session { token, .. }) = self.open(SESSION, headers) else {
            return Onward { to: "/".to_owned(), cookies: Vec::new() };
        };
        self.viewers.insert(Sha256::digest(&token).into(), None).await;
        if let Err(error) = self.users.revoke(&token.into()).await {
            tracing::warn!("a token was not revoked on signing out, and lasts until it expires: {error:#}");
        }
        Onward { to: "/".to_owned(), cookies: vec![self.removal(SESSION)] }
    }

    fn seal(&self, name: &str, content: impl Serialize, lasts: Duration) -> String {
        let value = serde_json::to_string(&Sealed { expires: Timestamp::now() + lasts, content }).unwrap_or_default();
        let mut cookie = self.cookie(name, value);
        cookie.set_max_age(cookie::time::Duration::try_from(lasts).ok());
        let mut jar = CookieJar::new();
        jar.private_mut(&self.key).add(cookie);
        jar.delta().map(|cookie| cookie.encoded().to_string()).collect()
    }

    fn open<T: DeserializeOwned>(&self, name: &str, headers: &HeaderMap) -> Option<T> {
        let (jar, name) = (CookieJar::new(), self.full_name(name));
        let lines = headers.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok());
        let named = lines.flat_map(Cookie::split_parse_encoded).flatten().filter(|cookie| cookie.name() == name);
        let cookie = named.into_iter().find_map(|cookie| jar.private(&self.key).decrypt(cookie.into_owned()))?;
        let Sealed { expires, content } = serde_json::from_str(cookie.value()).ok()?;
        (Timestamp::now() < expires).then_some(content)
    }

    fn removal(&self, name: &str) -> String {
        let mut cookie = self.cookie(name, String::new());
        cookie.make_removal();
        cookie.to_string()
    }

    /// `Lax`, since a link in a comment and the way back from GitHub both come from another site.
    fn cookie(&self, name: &str, value: String) -> Cookie<'static> {
        let cookie = Cookie::build((self.full_name(name), value)).path("/").http_only(true).same_site(SameSite::Lax);
        cookie.secure(self.url.is_https()).build()
    }

    /// With the prefix, no sibling host can set it.
    fn full_name(&self, name: &str) -> String {
        format!("{}{name}", if self.url.is_https() { "__Host-" } else { "" })
    }
}

/// A link to us must not lead on to another site. Browsers read `//host` and `/\host` as one.
fn own_path(path: &str) -> &str {
    let is_plain = path.len() <= LONGEST_RETURN_PATH && path.bytes().all(|c| c.is_ascii_graphic() && c != b'\\');
    if is_plain && (path.starts_with("/r/") || path.starts_with("/search")) { path } else { "/" }
}
