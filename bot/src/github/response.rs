//! An answer of GitHub's, read whole.

use http::{HeaderMap, StatusCode};
use http_body_util::{BodyExt, Full};
use octocrab::{FromResponse, Page};
use serde::de::IgnoredAny;

/// The most that GitHub gives.
pub(super) const PAGE_SIZE: usize = 100;

#[derive(Clone)]
pub(super) struct Response {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: String,
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Only the query of the link to the next page, so that the token goes to no other host.
    pub async fn next_query(&self) -> Result<Option<String>, octocrab::Error> {
        let mut links = http::Response::new(Full::<axum::body::Bytes>::from("[]").map_err(|never| match never {}));
        links.headers_mut().clone_from(&self.headers);
        Ok(Page::<IgnoredAny>::from_response(links).await?.next.and_then(|next| next.query().map(str::to_owned)))
    }
}
