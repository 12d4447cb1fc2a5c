//! The endpoints of a repository's issues.

use async_trait::async_trait;
use futures::FutureExt;
use http::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::client::Repeat;
use super::{GitHub, wire};
use crate::forge::{ForgeError, Issue, IssueNumber, IssueText, Issues};

#[derive(Deserialize)]
struct WireIssue {
    number: IssueNumber,
    title: String,
    body: Option<String>,
    #[serde(flatten)]
    author: wire::Author,
    /// The list holds pull requests too.
    pull_request: Option<IgnoredAny>,
}

impl GitHub {
    async fn our_wire_issues(&self) -> Result<Vec<WireIssue>, ForgeError> {
        let mut ours = Vec::new();
        let all = match self.client().list::<WireIssue>(&self.path("issues?state=open")).await {
            // They are disabled.
            Err(ForgeError::NotFound(_)) => Vec::new(),
            all => all?,
        };
        for issue in all {
            if issue.pull_request.is_none() && self.credentials.wrote(&self.transport, &issue.author).await? {
                ours.push(issue);
            }
        }
        ours.sort_by_key(|issue| issue.number.0);
        Ok(ours)
    }

    async fn update_issue(&self, number: IssueNumber, change: &impl serde::Serialize) -> Result<(), ForgeError> {
        let path = self.path(&format!("issues/{}", number.0));
        self.client().send::<IgnoredAny>(Method::PATCH, &path, change, Repeat::Harmless).await.map(drop)
    }
}

#[async_trait]
impl Issues for GitHub {
    async fn our_open_issues(&self) -> Result<Vec<Issue>, ForgeError> {
        let issue = |WireIssue { number, title, body, .. }| Issue {
            number,
            text: IssueText { title, body: body.unwrap_or_default() },
        };
        Ok(self.our_wire_issues().await?.into_iter().map(issue).collect())
    }

    async fn open_issue(&self, text: &IssueText) -> Result<IssueNumber, ForgeError> {
        let marker = text.body.lines().next();
        let is_it = |issue: &WireIssue| issue.body.as_deref().and_then(|body| body.lines().next()) == marker;
        let find = || async move { Ok(self.our_wire_issues().await?.into_iter().find(is_it)) }.boxed();
        Ok(self.client().send(Method::POST, &self.path("issues"), text, Repeat::Unless(&find)).await?.number)
    }

    async fn edit_issue(&self, number: IssueNumber, text: &IssueText) -> Result<(), ForgeError> {
        self.update_issue(number, text).await
    }

    async fn close_issue(&self, number: IssueNumber, body: &str) -> Result<(), ForgeError> {
        self.update_issue(number, &json!({ "body": body, "state": "closed", "state_reason": "completed" })).await
    }
}
