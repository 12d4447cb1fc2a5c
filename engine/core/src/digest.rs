//! The text that stands in a secret's place in state and in plans, such as `_secret:argon2:f149…`.
//!
//! This module only tells a digest from plain text. Making and checking one is in `secrets`.

use argon2::password_hash::PasswordHash;
use carina_lang::Value;
use carina_schema::Data;
use serde::{Deserialize, Serialize};

pub(crate) const MARK: &str = "_secret:";
const DOUBTFUL: &str = "_secret:unconfirmed";
pub(crate) const SALTED_BY_PLACE: &str = "_secret:argon2:";

/// What is stored in a secret's place.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Digest(pub(crate) String);

impl Digest {
    pub fn parse(text: &str) -> Option<Self> {
        is_digest_text(text).then(|| Self(text.to_owned()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// From Carina's later versions, which tag a digest as one. A kind that is unknown here matches nothing.
    pub(crate) fn from_tagged(digest: &str) -> Data {
        Self::parse(&format!("{MARK}{digest}")).map_or_else(Self::doubtful, |Self(text)| Data::String(text))
    }

    /// Stands for a write-only value that may or may not have been changed. It matches nothing.
    pub(crate) fn doubtful() -> Data {
        Data::from(DOUBTFUL)
    }
}

pub(crate) fn is_digest(data: &Data) -> bool {
    data.as_str().is_some_and(is_digest_text)
}

/// Only the exact forms count, since a tag such as `_secret:db` is plain text.
fn is_digest_text(text: &str) -> bool {
    match text.strip_prefix(SALTED_BY_PLACE) {
        Some(hash) => hash.len() == 64 && hash.bytes().all(|digit| digit.is_ascii_hexdigit()),
        None => text == DOUBTFUL || salt_and_hash(text).is_some(),
    }
}

pub(crate) fn holds_digest(data: &Data) -> bool {
    match data {
        Data::List(items) => items.iter().any(holds_digest),
        Data::Map(fields) => fields.values().any(holds_digest),
        _ => is_digest(data),
    }
}

/// A digest must never be passed on as if it were the value.
pub(crate) fn shows_digest(value: &Value) -> bool {
    match value {
        Value::String(text) => is_digest(&Data::from(text.as_str())),
        Value::List(items) => items.iter().any(shows_digest),
        Value::Map(fields) => fields.values().any(shows_digest),
        Value::Secret(secret) => shows_digest(secret.expose()),
        _ => false,
    }
}

/// Reads the two forms of Carina's later versions, which carry their own salt.
pub(crate) fn salt_and_hash(digest: &str) -> Option<(Vec<u8>, Vec<u8>)> {
    let digest = digest.strip_prefix(MARK)?;
    if let Some((salt, hash)) = digest.strip_prefix("argon2-legacy:").and_then(|rest| rest.split_once(':')) {
        return Some((hex::decode(salt).ok()?, hex::decode(hash).ok()?));
    }
    let parsed = PasswordHash::new(digest).ok()?;
    let salt = parsed.salt?.decode_b64(&mut [0; 64]).ok()?.to_vec();
    Some((salt, parsed.hash?.as_bytes().to_vec()))
}
