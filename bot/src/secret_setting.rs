//! A setting that no error may quote.

use std::convert::Infallible;
use std::str::FromStr;

use secrecy::SecretString;
use serde::Deserialize;

#[derive(Clone, Debug)]
pub struct Secret(pub SecretString);

impl FromStr for Secret {
    type Err = Infallible;

    /// A secret that came from a file often ends in a line break, which GitHub's form cannot hold.
    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(Self(text.trim_end_matches(['\r', '\n']).into()))
    }
}

impl<'de> Deserialize<'de> for Secret {
    /// Serde's own error would quote a secret that was written as a number.
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer).map_err(|_| serde::de::Error::custom("put it in quotes"))?;
        let Ok(secret) = text.parse();
        Ok(secret)
    }
}
