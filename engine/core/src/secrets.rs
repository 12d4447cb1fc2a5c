//! Secrets as digests.

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Digest(String);

impl Digest {
    pub fn parse(text: &str) -> Option<Self> {
        text.starts_with("_secret:").then(|| Self(text.to_owned()))
    }
}
