//! Signing in through the App, and what a person's own token can list.

use std::collections::BTreeMap;

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Redirect, Response};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::api::{error, reply};
use super::auth::INSTALLATION_ID;
use super::server::Incoming;
use super::state::State;
use super::{FakeGitHub, Repo, json};

pub const CLIENT_ID: &str = "Iv23fakeclient";
pub const CLIENT_SECRET: &str = "fake0client0secret0of0the0app";

#[derive(Default)]
pub(super) struct Users {
    pub callback_urls: Vec<String>,
    /// Each is good once.
    codes: BTreeMap<String, Grant>,
    /// Each with its login.
    tokens: BTreeMap<String, String>,
}

struct Grant {
    login: String,
    redirect_uri: String,
    challenge: Option<String>,
}

impl FakeGitHub {
    pub fn add_callback_url(&self, url: &str) {
        self.shared.state().users.callback_urls.push(url.to_owned());
    }

    /// Those that have been issued to people and not revoked.
    pub fn user_tokens(&self) -> Vec<String> {
        self.shared.state().users.tokens.keys().cloned().collect()
    }

    /// As when each person revokes the App in their settings.
    pub fn revoke_user_tokens(&self) {
        self.shared.state().users.tokens.clear();
    }
}

impl Repo {
    /// They can still read it if it is public.
    pub fn remove_role(&self, login: &str) {
        self.shared.state().repo(&self.name).roles.remove(login);
    }
}

/// `None` for a path that is none of these. In place of GitHub's own session, the parameter `as` says who is there.
pub(super) fn web(state: &mut State, request: &Incoming) -> Option<Response> {
    let form = |text: &[u8]| BTreeMap::from_iter(form_urlencoded::parse(text).into_owned());
    match (request.method.as_str(), request.uri.path()) {
        ("GET", "/login/oauth/authorize") => Some(authorize(state, form(request.uri.query()?.as_bytes()))),
        ("POST", "/login/oauth/access_token") => {
            let answer = exchange(state, &form(&request.body));
            if request.header("accept") == "application/json" {
                return Some(reply(200, answer));
            }
            let pairs = answer.as_object()?.iter().map(|(name, value)| (name, value.to_string().replace('"', "")));
            Some(form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish().into_response())
        }
        _ => None,
    }
}

fn authorize(state: &mut State, mut query: BTreeMap<String, String>) -> Response {
    let get = |name| query.get(name).map_or("", String::as_str);
    let has_odd_challenge = query.contains_key("code_challenge") && get("code_challenge_method") != "S256";
    if get("client_id") != CLIENT_ID || has_odd_challenge {
        return StatusCode::NOT_FOUND.into_response();
    }
    if !state.users.callback_urls.iter().any(|url| url == get("redirect_uri")) {
        return (StatusCode::BAD_REQUEST, "The redirect_uri is not associated with this application.").into_response();
    }
    let Some(login) = query.remove("as") else {
        let hidden =
            query.iter().map(|(name, value)| format!(r#"<input type="hidden" name="{name}" value="{value}">"#));
        return Html(format!(
            r#"<form>{}<input name="as"><button>Authorize</button></form>"#,
            String::from_iter(hidden)
        ))
        .into_response();
    };
    let (code, redirect_uri) = (format!("code{}", state.next_id()), query["redirect_uri"].clone());
    let mut back = form_urlencoded::Serializer::new(String::new());
    back.append_pair("code", &code).extend_pairs(query.get_key_value("state"));
    let to = format!("{redirect_uri}?{}", back.finish());
    state.users.codes.insert(code, Grant { login, redirect_uri, challenge: query.remove("code_challenge") });
    Redirect::to(&to).into_response()
}

/// A refusal has status 200 too.
fn exchange(state: &mut State, form: &BTreeMap<String, String>) -> Value {
    let get = |name| form.get(name).map_or("", String::as_str);
    if (get("client_id"), get("client_secret")) != (CLIENT_ID, CLIENT_SECRET) {
        return json!({ "error": "incorrect_client_credentials" });
    }
    let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(get("code_verifier")));
    // GitHub only recommends PKCE. The fake demands it, so that a test fails if it is dropped.
    let grant = state.users.codes.remove(get("code")).filter(|grant| grant.challenge.as_ref() == Some(&challenge));
    let Some(Grant { login, redirect_uri, .. }) = grant else {
        return json!({ "error": "bad_verification_code", "error_description": "The code passed is incorrect or expired." });
    };
    if form.get("redirect_uri").is_some_and(|given| *given != redirect_uri) {
        return json!({ "error": "redirect_uri_mismatch" });
    }
    let token = format!("ghu_fake{}", state.next_id());
    state.users.tokens.insert(token.clone(), login);
    json!({ "access_token": token, "expires_in": 28_800, "refresh_token": "ghr_fake", "refresh_token_expires_in": 15_811_200,
        "scope": "", "token_type": "bearer" })
}

/// The routes below `/user` and `/applications`. `None` gives a 404.
pub(super) fn api(state: &mut State, request: &Incoming, segments: &[&str]) -> Option<Response> {
    let authorization = request.header("authorization");
    if let ("DELETE", ["applications", CLIENT_ID, "token"]) = (request.method.as_str(), segments) {
        if authorization != format!("Basic {}", BASE64_STANDARD.encode(format!("{CLIENT_ID}:{CLIENT_SECRET}"))) {
            return Some(error(401, "Requires authentication"));
        }
        let body: Value = serde_json::from_slice(&request.body).ok()?;
        return state
            .users
            .tokens
            .remove(body["access_token"].as_str()?)
            .map(|_| StatusCode::NO_CONTENT.into_response());
    }
    let Some(login) = authorization.strip_prefix("Bearer ").and_then(|token| state.users.tokens.get(token)) else {
        return Some(error(401, "Bad credentials"));
    };
    // Only explicit access counts, whatever the repository's visibility.
    let given = state.repos.values().filter(|repo| repo.roles.contains_key(login));
    let given = Vec::from_iter(given.map(|repo| json::repository(state, &repo.full_name)));
    Some(match segments {
        ["user"] => reply(200, json::user(login)),
        ["user", "installations"] => {
            let installations = Vec::from_iter(given.first().map(|_| json!({ "id": INSTALLATION_ID })));
            reply(200, json!({ "total_count": installations.len(), "installations": installations }))
        }
        ["user", "installations", id, "repositories"] if id.parse() == Ok(INSTALLATION_ID) => {
            reply(200, json!({ "total_count": given.len(), "repositories": given }))
        }
        _ => return None,
    })
}
