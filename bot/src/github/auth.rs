//! Who we are to GitHub: an App's installation, or the holder of a workflow's token.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Context;
use http::Method;
use jiff::{SignedDuration, Timestamp};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use parking_lot::Mutex;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use super::client::{Client, Repeat};
use super::{Transport, wire};
use crate::forge::{ForgeError, InstallationId, Login};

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
            None => {
                let path = format!("/app/installations/{installation}/access_tokens");
                let client = Client::as_app(transport, app);
                client.send(Method::POST, &path, &serde_json::json!({}), Repeat::Harmless).await?
            }
        };
        Ok(cached.insert(token).token.as_str().into())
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
        let app = match self {
            Self::Token { login, .. } => return Ok(author.login == *login),
            Self::Installation(..) if !author.is_bot() => return Ok(false),
            Self::Installation(app, _) => app,
        };
        if by.performed_via_github_app.as_ref().is_some_and(|via| via.id.to_string() == app.issuer) {
            return Ok(true);
        }
        let login = app.login.get_or_try_init(|| async {
            let profile: wire::AppProfile = Client::as_app(transport, app).get("/app").await?;
            Ok::<_, ForgeError>(Login::new(&format!("{}[bot]", profile.slug)))
        });
        Ok(author.login == *login.await?)
    }
}
