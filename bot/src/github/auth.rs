//! Who we are to GitHub: an App's installation, or the holder of a workflow's token.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::Context;
use http::Method;
use jiff::{SignedDuration, Timestamp};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use parking_lot::Mutex;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::OnceCell;

use super::client::{Client, Repeat};
use super::{Transport, wire};
use crate::forge::{ForgeError, InstallationId, Login, RepoName};

/// A fetch that starts with a token must be able to finish with it.
const RENEW_BEFORE_EXPIRY: SignedDuration = SignedDuration::from_mins(10);

#[derive(Clone)]
pub enum Credentials {
    Installation(Arc<App>, InstallationId),
    /// `login` is the name under which the token's comments appear.
    Token {
        token: SecretString,
        login: Login,
    },
}

pub struct App {
    /// The App ID or the client ID.
    issuer: String,
    key: EncodingKey,
    login: OnceCell<Login>,
    tokens: Mutex<HashMap<InstallationId, Arc<TokenSlot>>>,
}

type TokenSlot = tokio::sync::Mutex<Option<InstallationToken>>;

#[derive(Deserialize)]
struct InstallationToken {
    token: String,
    expires_at: Timestamp,
    #[serde(default)]
    permissions: BTreeMap<String, String>,
}

impl App {
    pub fn new(issuer: &str, private_key_pem: &[u8]) -> anyhow::Result<Self> {
        let not_a_key = "it is not an RSA private key in PEM form; download one from the App's settings page";
        let key = EncodingKey::from_rsa_pem(private_key_pem).context(not_a_key)?;
        let app = Self { issuer: issuer.to_owned(), key, login: OnceCell::new(), tokens: Mutex::default() };
        app.jwt().context(not_a_key)?;
        Ok(app)
    }

    pub(super) fn jwt(&self) -> Result<SecretString, ForgeError> {
        #[derive(Serialize)]
        struct Claims<'a> {
            iat: i64,
            exp: i64,
            iss: &'a str,
        }
        // Both ends leave a minute for our clock to differ from GitHub's.
        let now = Timestamp::now().as_second();
        let claims = Claims { iat: now - 60, exp: now + 540, iss: &self.issuer };
        let jwt = jsonwebtoken::encode(&Header::new(Algorithm::RS256), &claims, &self.key);
        jwt.map(SecretString::from).map_err(|error| ForgeError::Rejected(format!("the App's key: {error}")))
    }

    async fn mint(
        &self,
        transport: &Transport,
        installation: InstallationId,
        scope: &serde_json::Value,
    ) -> Result<InstallationToken, ForgeError> {
        let path = format!("/app/installations/{installation}/access_tokens");
        Client::as_app(transport, self).send(Method::POST, &path, scope, Repeat::Harmless).await
    }

    /// An App that may write files does all else with a token that may not. To ask for a fixed list at once would fail
    /// wherever an installation lacks one of them.
    async fn mint_for_reading(
        &self,
        transport: &Transport,
        installation: InstallationId,
    ) -> Result<InstallationToken, ForgeError> {
        let mut token = self.mint(transport, installation, &json!({})).await?;
        match token.permissions.insert("contents".to_owned(), "read".to_owned()).as_deref() {
            Some("write") => self.mint(transport, installation, &json!({ "permissions": token.permissions })).await,
            _ => Ok(token),
        }
    }

    fn slot(&self, installation: InstallationId) -> Arc<TokenSlot> {
        self.tokens.lock().entry(installation).or_default().clone()
    }
}

impl Credentials {
    pub(super) async fn token(&self, transport: &Transport) -> Result<SecretString, ForgeError> {
        let (app, installation) = match self {
            Self::Token { token, .. } => return Ok(token.clone()),
            Self::Installation(app, installation) => (app, installation),
        };
        let slot = app.slot(*installation);
        let mut cached = slot.lock().await;
        let token = match cached.take().filter(|token| token.expires_at > Timestamp::now() + RENEW_BEFORE_EXPIRY) {
            Some(token) => token,
            None => app.mint_for_reading(transport, *installation).await?,
        };
        Ok(cached.insert(token).token.as_str().into())
    }

    /// An App's are good for this one repository, and are not kept.
    pub(super) async fn for_writing(&self, transport: &Transport, repo: &RepoName) -> Result<Self, ForgeError> {
        let Self::Installation(app, installation) = self else { return Ok(self.clone()) };
        let scope = json!({
            "repositories": [repo.as_str().rsplit('/').next()],
            "permissions": { "contents": "write", "pull_requests": "write" },
        });
        let token = app.mint(transport, *installation, &scope).await?.token.into();
        Ok(Self::Token { token, login: self.login(transport).await? })
    }

    pub(super) async fn login(&self, transport: &Transport) -> Result<Login, ForgeError> {
        let app = match self {
            Self::Token { login, .. } => return Ok(login.clone()),
            Self::Installation(app, _) => app,
        };
        let login = app.login.get_or_try_init(|| async {
            let profile: wire::AppProfile = Client::as_app(transport, app).get("/app").await?;
            Ok(Login::new(&format!("{}[bot]", profile.slug)))
        });
        login.await.cloned()
    }

    /// Drops a token that GitHub no longer takes. Returns whether another can be had.
    pub(super) async fn forget_token(&self) -> bool {
        match self {
            Self::Token { .. } => false,
            Self::Installation(app, installation) => {
                app.slot(*installation).lock().await.take();
                true
            }
        }
    }

    /// Anyone can post our marker, so only the author tells.
    pub(super) async fn wrote(&self, transport: &Transport, by: &wire::Author) -> Result<bool, ForgeError> {
        let Some(author) = &by.user else { return Ok(false) };
        if let Self::Installation(app, _) = self {
            if !author.is_bot() {
                return Ok(false);
            }
            if by.performed_via_github_app.as_ref().is_some_and(|via| via.id.to_string() == app.issuer) {
                return Ok(true);
            }
        }
        Ok(author.login == self.login(transport).await?)
    }
}
