//! The App's key, its JWTs and the tokens.

use std::sync::LazyLock;

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::KeyPair as _;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde::Deserialize;

use super::state::{State, now};

pub const APP_ID: u64 = 4242;
pub const APP_LOGIN: &str = "carina[bot]";
pub const WORKFLOW_LOGIN: &str = "github-actions[bot]";
pub const INSTALLATION_ID: u64 = 77;

const LONGEST_JWT_SECONDS: i64 = 600;

static KEY: LazyLock<KeyPair> = LazyLock::new(|| KeyPair::generate(KeySize::Rsa2048).expect("an RSA key"));

/// The App's private key, generated once for each test process.
pub fn private_key_pem() -> String {
    let der = KEY.as_der().expect("a key that encodes");
    let text = BASE64_STANDARD.encode(der.as_ref());
    let lines: Vec<_> = text.as_bytes().chunks(64).map(String::from_utf8_lossy).collect();
    let label = "PRIVATE KEY";
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", lines.join("\n"))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    Installation,
    Workflow,
    /// What a fork's `pull_request` run gets.
    ReadOnlyWorkflow,
}

impl TokenKind {
    pub(super) fn login(self) -> &'static str {
        match self {
            Self::Installation => APP_LOGIN,
            Self::Workflow | Self::ReadOnlyWorkflow => WORKFLOW_LOGIN,
        }
    }
}

pub(super) fn issue(state: &mut State, kind: TokenKind) -> String {
    let token = format!("ghs_{APP_ID}_fake.{}", state.next_id());
    state.tokens.insert(token.clone(), kind);
    token
}

pub(super) fn is_app_jwt(authorization: &str) -> bool {
    #[derive(Clone, Deserialize)]
    struct Claims {
        iat: i64,
        exp: i64,
        iss: serde_json::Value,
    }
    let Some(jwt) = authorization.strip_prefix("Bearer ") else {
        return false;
    };
    let key = DecodingKey::from_rsa_der(KEY.public_key().as_ref());
    let Ok(token) = jsonwebtoken::decode::<Claims>(jwt, &key, &Validation::new(Algorithm::RS256)) else {
        return false;
    };
    let Claims { iat, exp, iss } = token.claims;
    let now = now().as_second();
    let from_app = iss == APP_ID || iss.as_str() == Some(&APP_ID.to_string());
    from_app && iat <= now && (now..=now + LONGEST_JWT_SECONDS).contains(&exp)
}

/// The API takes a token bare; git takes it as the password of `x-access-token`.
pub(super) fn token_kind(state: &State, authorization: &str) -> Option<TokenKind> {
    let (scheme, credential) = authorization.split_once(' ')?;
    let token = match scheme.to_ascii_lowercase().as_str() {
        "bearer" | "token" => credential.to_owned(),
        "basic" => {
            let pair = String::from_utf8(BASE64_STANDARD.decode(credential).ok()?).ok()?;
            pair.strip_prefix("x-access-token:")?.to_owned()
        }
        _ => return None,
    };
    state.tokens.get(&token).copied()
}
