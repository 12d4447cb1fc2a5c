//! Where the dashboard's pages are. Comments link to them, so a path that was released keeps working.

use std::fmt;
use std::str::FromStr;

use carina_lang::Address;
use url::Url;

use crate::forge::{PullNumber, RepoName, url_segment};
use crate::repo::StackPath;

/// Where browsers reach the service: a scheme, a host and perhaps a port.
#[derive(Clone, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct PublicUrl(String);

impl PublicUrl {
    /// GitHub sends a browser back there, and the App must list it as a callback URL.
    pub const CALLBACK_PATH: &str = "/sign-in/callback";

    pub fn join(&self, path: &str) -> String {
        format!("{self}{path}")
    }

    pub fn is_https(&self) -> bool {
        self.0.starts_with("https:")
    }
}

impl FromStr for PublicUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let origin = url.as_ref().map(|url| url.origin().ascii_serialization());
        // A host may hold brackets and the like, which would end a link in a comment.
        let is_plain = |origin: &String| origin.bytes().all(|c| c.is_ascii_alphanumeric() || b":/.-_[]".contains(&c));
        match url.zip(origin.filter(is_plain)) {
            Some((url, origin)) if url.as_str() == format!("{origin}/") => Ok(Self(origin)),
            Some((_, origin)) => Err(format!("the dashboard is at the top of its host, so write only \"{origin}\"")),
            None => Err("write the service's address, as in \"https://carina.example.com\"".to_owned()),
        }
    }
}

impl TryFrom<String> for PublicUrl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for PublicUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

pub fn repository(repo: &RepoName) -> String {
    format!("/r/{repo}")
}

pub fn pull(repo: &RepoName, pull: PullNumber) -> String {
    format!("/r/{repo}/pull/{pull}")
}

/// A stack's path is in the query, since it may be `.` or hold anything.
pub fn stack(repo: &RepoName, stack: &StackPath) -> String {
    format!("/r/{repo}/stack?path={}", url_segment(stack.as_str()))
}

pub fn progress(repo: &RepoName, stack: &StackPath) -> String {
    format!("/r/{repo}/progress?path={}", url_segment(stack.as_str()))
}

pub fn resource(repo: &RepoName, stack: &StackPath, address: &Address) -> String {
    format!("/r/{repo}/resource?path={}&address={}", url_segment(stack.as_str()), url_segment(&address.to_string()))
}
