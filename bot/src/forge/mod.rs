//! What the workflow needs from the place where pull requests live. GitHub provides it, and so does the
//! in-memory forge that the demo runs on.

mod issues;
mod model;
mod writing;

use std::sync::Arc;

use async_trait::async_trait;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

pub use issues::{Issue, IssueNumber, IssueText, Issues};
pub use model::*;
pub use writing::{NewCommit, NewFile, NewPull, Writer};

pub use crate::people::{Login, Team};
use crate::repo::{ObjectId, Remote};

/// One repository.
#[async_trait]
pub trait Forge: Send + Sync {
    async fn remote(&self) -> Result<Remote, ForgeError>;

    /// The page of the repository, from which links to files are made.
    fn web_url(&self) -> Option<String>;

    /// `None` where there is no other repository.
    fn server(&self) -> Option<Arc<dyn Server>> {
        None
    }

    /// `None` where there are none.
    fn issues(&self) -> Option<&dyn Issues> {
        None
    }

    /// Its credentials may write to this repository's files, and those of every other call may not.
    async fn writer(&self) -> Result<Box<dyn Writer>, ForgeError> {
        Err(ForgeError::Forbidden("to write".to_owned()))
    }

    /// Whether that is the name under which we comment.
    async fn is_us(&self, _: &Login) -> Result<bool, ForgeError> {
        Ok(false)
    }

    async fn pull_request(&self, number: PullNumber) -> Result<PullRequest, ForgeError>;

    /// What the repository keeps when it is renamed or transferred. `None` where it can be neither.
    async fn id(&self) -> Result<Option<RepoId>, ForgeError> {
        Ok(None)
    }

    /// Whether a name that the repository may have had still leads to it.
    async fn answers_to(&self, _: &RepoName) -> Result<bool, ForgeError> {
        Ok(false)
    }

    /// This repository's merged pull requests that put `commit` on the default branch. The answer can lack a merge for
    /// tens of seconds.
    async fn pull_requests_that_merged(&self, commit: &ObjectId) -> Result<Vec<PullNumber>, ForgeError>;

    /// The merged ones among the closed pull requests that changed last.
    async fn recent_merges(&self) -> Result<Vec<ListedMerge>, ForgeError>;

    async fn open_pull_numbers(&self) -> Result<Vec<PullNumber>, ForgeError>;

    /// The open pull requests that have this head.
    async fn open_pulls_at(&self, _head: &ObjectId) -> Result<Vec<PullNumber>, ForgeError> {
        Ok(Vec::new())
    }

    /// The last moves of a branch, newest first. `None` if the forge has no such log, or withholds it.
    async fn branch_log(&self, _branch: &str) -> Result<Option<Vec<BranchMove>>, ForgeError> {
        Ok(None)
    }

    /// Oldest first.
    async fn reviews(&self, number: PullNumber) -> Result<Vec<PullReview>, ForgeError>;

    /// There are none where only its author can push to a pull request.
    async fn pushes(&self, _: PullNumber) -> Result<PushLog, ForgeError> {
        Ok(PushLog { pushes: Vec::new(), reaches_head: true })
    }

    /// Asked anew each time.
    async fn may_write(&self, login: &Login) -> Result<bool, ForgeError>;

    async fn is_member(&self, team: &Team, login: &Login) -> Result<bool, ForgeError>;

    /// Oldest first.
    async fn comments(&self, number: PullNumber) -> Result<Vec<Comment>, ForgeError>;

    /// Posts at most once. The first line of `body` must tell it from our other comments.
    async fn post_comment(&self, number: PullNumber, body: &str) -> Result<Comment, ForgeError>;

    async fn edit_comment(&self, id: CommentId, body: &str) -> Result<Comment, ForgeError>;

    async fn delete_comment(&self, id: CommentId) -> Result<(), ForgeError>;

    /// Shows that a comment has been seen.
    async fn acknowledge(&self, id: CommentId) -> Result<(), ForgeError>;

    async fn start_check(&self, check: &Check) -> Result<CheckId, ForgeError>;

    async fn finish_check(&self, id: CheckId, report: &CheckReport) -> Result<(), ForgeError>;

    /// Whether the newest check of that name on `commit` has ended, and was not cancelled.
    async fn has_concluded(&self, check: &str, commit: &ObjectId) -> Result<bool, ForgeError>;
}

/// The other repositories that the same credentials reach.
#[async_trait]
pub trait Server: Send + Sync {
    /// Where the pages are.
    fn url(&self) -> String;

    async fn repository(&self, name: &RepoName) -> Result<OtherRepository, ForgeError>;
}

pub struct OtherRepository {
    pub id: RepoId,
    /// What it is called today.
    pub name: RepoName,
    pub is_private: bool,
    pub remote: Remote,
}

#[derive(Debug, thiserror::Error)]
pub enum ForgeError {
    #[error("GitHub refused {0}")]
    Forbidden(String),
    #[error("GitHub did not find {0}")]
    NotFound(String),
    /// Trying again later may work.
    #[error("GitHub is not answering {0}")]
    Unavailable(String),
    #[error("GitHub rejected {0}")]
    Rejected(String),
}

/// Text as one segment of a URL's path or query.
pub fn url_segment(text: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(text, ESCAPED).to_string()
}
