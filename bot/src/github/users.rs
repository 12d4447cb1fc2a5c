//! People who sign in through the App, and the repositories that they have been given.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderValue, Method, StatusCode, header};
use oauth2::basic::BasicClient;
use oauth2::{
    AuthType, AuthUrl, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointNotSet, EndpointSet, HttpRequest,
    HttpResponse, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, RequestTokenError, TokenResponse, TokenUrl,
};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

use super::client::Client;
use super::{Credentials, Host, Transport};
use crate::forge::{ForgeError, InstallationId, Login, RepoId, RepoName, url_segment};

/// What GitHub calls the App's client ID and client secret.
#[derive(Clone, Debug)]
pub struct OAuthApp {
    pub client_id: String,
    pub client_secret: SecretString,
}

/// It has connections and rate limits of its own, so that no visitor uses up those of the jobs.
pub struct Users {
    app: OAuthApp,
    oauth: BasicClient<EndpointSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointSet>,
    api_url: String,
    transport: Arc<Transport>,
}

/// What must be known again when the browser comes back. Only that browser may be given it.
#[derive(Serialize, Deserialize)]
pub struct Attempt {
    state: String,
    verifier: String,
}

pub struct UserToken {
    pub token: SecretString,
    /// `None` if the App's tokens do not expire.
    pub lasts: Option<Duration>,
}

pub struct GivenRepository {
    pub id: RepoId,
    pub name: RepoName,
    pub default_branch: String,
    pub installation: InstallationId,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct NoAnswer(String);

impl Attempt {
    pub fn has_state(&self, state: &str) -> bool {
        self.state == state
    }
}

impl Users {
    pub fn new(host: &Host, app: OAuthApp, callback_url: String) -> anyhow::Result<Self> {
        let oauth = BasicClient::new(ClientId::new(app.client_id.clone()))
            .set_client_secret(ClientSecret::new(app.client_secret.expose_secret().to_owned()))
            .set_auth_type(AuthType::RequestBody)
            .set_auth_uri(AuthUrl::new(format!("{}/login/oauth/authorize", host.url))?)
            .set_token_uri(TokenUrl::new(format!("{}/login/oauth/access_token", host.url))?)
            .set_redirect_uri(RedirectUrl::new(callback_url)?);
        Ok(Self { app, oauth, api_url: host.api_url.clone(), transport: Arc::new(Transport::new(&host.api_url)?) })
    }

    /// Gives the page on GitHub to send the browser to.
    pub fn begin(&self) -> (String, Attempt) {
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let (url, state) = self.oauth.authorize_url(CsrfToken::new_random).set_pkce_challenge(challenge).url();
        (url.into(), Attempt { state: state.into_secret(), verifier: verifier.into_secret() })
    }

    pub async fn finish(&self, attempt: Attempt, code: String) -> anyhow::Result<UserToken> {
        let send = |request| {
            let transport = Arc::clone(&self.transport);
            async move { ask_for_token(&transport, request).await.map_err(|error| NoAnswer(format!("{error:#}"))) }
        };
        let request = self.oauth.exchange_code(AuthorizationCode::new(code));
        match request.set_pkce_verifier(PkceCodeVerifier::new(attempt.verifier)).request_async(&send).await {
            Ok(answer) => {
                Ok(UserToken { token: answer.access_token().secret().as_str().into(), lasts: answer.expires_in() })
            }
            Err(RequestTokenError::ServerResponse(refusal)) => bail!("GitHub refused the code: {refusal}"),
            Err(RequestTokenError::Request(error)) => bail!("GitHub is not answering: {error}"),
            // The error would quote the answer, which may hold a token.
            Err(_) => bail!("GitHub's answer has no token in a form that we understand"),
        }
    }

    pub async fn login(&self, token: &SecretString) -> Result<Login, ForgeError> {
        #[derive(Deserialize)]
        struct User {
            login: Login,
        }
        Ok(Client::new(&self.transport, &credentials(token)).get::<User>("/user").await?.login)
    }

    /// GitHub lists a repository here only for its owner, its collaborators and those whom its organisation gives
    /// access. So a public one is not listed for a stranger.
    pub async fn repositories(&self, token: &SecretString) -> Result<Vec<GivenRepository>, ForgeError> {
        #[derive(Deserialize)]
        struct Installations {
            installations: Vec<Installation>,
        }
        #[derive(Deserialize)]
        struct Installation {
            id: InstallationId,
        }
        #[derive(Deserialize)]
        struct Repositories {
            repositories: Vec<Repository>,
        }
        #[derive(Deserialize)]
        struct Repository {
            id: RepoId,
            full_name: RepoName,
            default_branch: String,
        }
        let credentials = credentials(token);
        let client = Client::new(&self.transport, &credentials);
        let mut given = Vec::new();
        let installations = client.list_within("/user/installations", |page: Installations| page.installations).await?;
        for Installation { id: installation } in installations {
            let path = format!("/user/installations/{installation}/repositories");
            let repositories = match client.list_within(&path, |page: Repositories| page.repositories).await {
                // It was suspended, or wants a single sign-on that this person has not done.
                Err(ForgeError::Forbidden(_) | ForgeError::NotFound(_)) => Vec::new(),
                listed => listed?,
            };
            given.extend(repositories.into_iter().map(|Repository { id, full_name, default_branch }| {
                GivenRepository { id, name: full_name, default_branch, installation }
            }));
        }
        Ok(given)
    }

    pub async fn revoke(&self, token: &SecretString) -> anyhow::Result<()> {
        let OAuthApp { client_id, client_secret } = &self.app;
        let pair = BASE64_STANDARD.encode(format!("{client_id}:{}", client_secret.expose_secret()));
        let mut authorization = HeaderValue::try_from(format!("Basic {pair}"))?;
        authorization.set_sensitive(true);
        let request = super::transport::api_request(
            &Method::DELETE,
            &format!("{}/applications/{}/token", self.api_url, url_segment(client_id)),
        )
        .header(header::AUTHORIZATION, authorization)
        .header(header::CONTENT_TYPE, "application/json");
        let body = serde_json::json!({ "access_token": token.expose_secret() }).to_string();
        let status =
            self.transport.execute(request.header(header::CONTENT_LENGTH, body.len()).body(body)?).await?.status;
        anyhow::ensure!(status.is_success() || status == StatusCode::NOT_FOUND, "GitHub answered {status}");
        Ok(())
    }
}

fn credentials(token: &SecretString) -> Credentials {
    // Nothing is posted with it, so no comment's author is compared with this name.
    Credentials::Token { token: token.clone(), login: Login::ghost() }
}

/// GitHub refuses a code with status 200, where OAuth has 400.
async fn ask_for_token(transport: &Transport, request: HttpRequest) -> anyhow::Result<HttpResponse> {
    #[derive(Deserialize)]
    struct Refusal {
        error: Option<String>,
    }
    let (mut parts, body) = request.into_parts();
    parts.headers.insert(header::CONTENT_LENGTH, body.len().into());
    let body = String::from_utf8(body).context("a form is ASCII")?;
    let response = transport.execute(http::Request::from_parts(parts, body)).await?;
    let is_refusal = serde_json::from_str(&response.body).is_ok_and(|answer: Refusal| answer.error.is_some());
    let status = if is_refusal { StatusCode::BAD_REQUEST } else { response.status };
    Ok(http::Response::builder().status(status).body(response.body.into_bytes())?)
}
