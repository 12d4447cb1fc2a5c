//! Issues, which only drift reports use.

use async_trait::async_trait;

use super::{ForgeError, PullNumber};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[serde(transparent)]
pub struct IssueNumber(pub u64);

impl IssueNumber {
    /// Issues and pull requests share their numbers, and the calls about comments.
    pub fn thread(self) -> PullNumber {
        PullNumber(self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct IssueText {
    pub title: String,
    /// Its first line must tell it from our other issues.
    pub body: String,
}

#[derive(Clone, Debug)]
pub struct Issue {
    pub number: IssueNumber,
    pub text: IssueText,
}

#[async_trait]
pub trait Issues: Send + Sync {
    /// Those that this very App or token opened, oldest first.
    async fn our_open_issues(&self) -> Result<Vec<Issue>, ForgeError>;

    /// Opens at most one.
    async fn open_issue(&self, text: &IssueText) -> Result<IssueNumber, ForgeError>;

    async fn edit_issue(&self, number: IssueNumber, text: &IssueText) -> Result<(), ForgeError>;

    async fn close_issue(&self, number: IssueNumber, body: &str) -> Result<(), ForgeError>;
}
