//! Reads the JSON that the bot stores.

use serde::Deserialize;
use serde::de::DeserializeOwned;

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("it has format version {0}; upgrade carina-bot")]
    Version(u32),
    #[error(transparent)]
    Shape(#[from] serde_json::Error),
}

/// The version is looked at first, since a later one may have changed everything else.
pub fn decode<T: DeserializeOwned>(body: &[u8], version: u32) -> Result<T, Unreadable> {
    #[derive(Deserialize)]
    struct Header {
        format_version: u32,
    }
    match serde_json::from_slice::<Header>(body)?.format_version {
        found if found == version => Ok(serde_json::from_slice(body)?),
        found => Err(Unreadable::Version(found)),
    }
}
